// The scene's fog. Godot's own has no linear, squared or integrated height formula.

group_uniforms fog;
uniform int fog_kind : hint_enum("None", "Distance", "Exponential", "Exponential Squared", "Height") = 0;
uniform vec3 fog_color;
uniform float fog_start;
uniform float fog_range;
uniform float fog_density;
uniform float fog_height;
uniform float fog_height_falloff;
uniform float fog_max_opacity;
uniform float fog_cutoff_distance;
uniform float fog_second_density;
uniform float fog_second_height_falloff;
uniform float fog_second_height_offset;
uniform vec3 fog_directional_color;
uniform float fog_directional_exponent;
uniform float fog_directional_start;
uniform vec3 fog_to_sun;
uniform float fog_horizon;
group_uniforms;

const int HEIGHT_FOG = 4;

float compute_transmittance(float ray_length) {
	float depth = max(ray_length - fog_start, 0.0);
	if (fog_kind == 1) {
		return clamp(1.0 - depth / max(fog_range, 1e-3), 0.0, 1.0);
	}
	depth *= fog_density;
	return exp(fog_kind == 2 ? -depth : -depth * depth);
}

// Returns the mean of a layer's relative density between two heights above its base, times ln 2.
float compute_mean_density(float falloff, float first_height, float height_change) {
	float first_exponent = first_height * falloff * 0.1;
	float exponent_change = height_change * falloff * 0.1;
	float first = exp2(min(-first_exponent, 60.0));
	if (abs(exponent_change) <= 0.01) {
		return first * (0.693147 - exponent_change * 0.240227);
	}
	return (first - exp2(min(-first_exponent - exponent_change, 60.0))) / exponent_change;
}

// Returns the premultiplied color and the amount of the fog on a ray, between two distances from `origin`.
vec4 compute_fog(vec3 origin, vec3 direction, float start_length, float end_length) {
	if (fog_kind == 0) {
		return vec4(0.0);
	}
	if (fog_kind != HEIGHT_FOG) {
		float ratio = compute_transmittance(end_length) / max(compute_transmittance(start_length), 1e-6);
		return vec4(fog_color, 1.0) * clamp(1.0 - ratio, 0.0, 1.0);
	}
	if (fog_cutoff_distance > 0.0 && end_length > fog_cutoff_distance) {
		return vec4(0.0);
	}
	float first_length = max(start_length, fog_start);
	float fogged_length = max(end_length - first_length, 0.0);
	float height = origin.y + direction.y * first_length - fog_height;
	float height_change = direction.y * fogged_length;
	float density = 0.1 * (fog_density * compute_mean_density(fog_height_falloff, height, height_change)
			+ fog_second_density * compute_mean_density(
					fog_second_height_falloff, height - fog_second_height_offset, height_change));
	float amount = min(1.0 - exp2(-min(density * fogged_length, 60.0)), fog_max_opacity);
	float glow_length = max(fogged_length - max(fog_directional_start - start_length, 0.0), 0.0);
	float glow = pow(max(dot(direction, fog_to_sun), 1e-9), fog_directional_exponent)
			* (1.0 - exp2(-min(density * glow_length, 60.0)));
	return vec4(fog_color * amount + fog_directional_color * glow, amount);
}
