// A fog volume, drawn on the back faces of a cube from -1 to 1. The ray ends at the nearest opaque surface.
shader_type spatial;
render_mode unshaded, blend_premul_alpha, cull_front, depth_test_disabled, depth_draw_never, fog_disabled;

#include "common.gdshaderinc"
#include "fog.gdshaderinc"
#include "view.gdshaderinc"
#include "srgb_blending.gdshaderinc"

uniform vec3 color;
uniform bool is_sphere;
uniform float density;
uniform float base_height;
uniform float height_falloff;
uniform float softness;
uniform float noise;
uniform float noise_size = 1.0;
uniform vec3 drift;
uniform float start_time;
uniform sampler2D depth_texture : hint_depth_texture, filter_nearest;

varying flat mat4 world_to_local;

// Returns the distances at which a ray in local space enters and leaves the shape.
vec2 intersect_shape(vec3 origin, vec3 direction) {
	if (is_sphere) {
		float middle = -dot(origin, direction) / dot(direction, direction);
		vec3 nearest = origin + direction * middle;
		return middle + vec2(-1.0, 1.0) * sqrt(max(1.0 - dot(nearest, nearest), 0.0) / dot(direction, direction));
	}
	vec3 half_lengths = 1.0 / max(abs(direction), vec3(1e-9));
	vec3 middles = -origin * (step(vec3(0.0), direction) * 2.0 - 1.0) * half_lengths;
	vec3 entries = middles - half_lengths;
	vec3 exits = middles + half_lengths;
	return vec2(max(entries.x, max(entries.y, entries.z)), min(exits.x, min(exits.y, exits.z)));
}

float compute_density_factor(vec3 position, vec3 local_position, float seconds) {
	float factor = exp2(-height_falloff * max(position.y - base_height, 0.0));
	if (softness > 0.0) {
		vec3 depths = is_sphere ? vec3(1.0 - length(local_position), 1.0, 1.0) : 1.0 - abs(local_position);
		vec3 falloffs = smoothstep(vec3(0.0), vec3(softness), depths);
		factor *= falloffs.x * falloffs.y * falloffs.z;
	}
	if (noise > 0.0) {
		float value = compute_noise((position - drift * seconds) / noise_size);
		factor *= mix(1.0, clamp(value * 8.0 - 3.0, 0.0, 2.0), noise);
	}
	return factor;
}

void vertex() {
	world_to_local = inverse(MODEL_MATRIX);
}

void fragment() {
	vec3 clip_position = vec3(SCREEN_UV * 2.0 - 1.0, texture(depth_texture, SCREEN_UV).r);
#if CURRENT_RENDERER == RENDERER_COMPATIBILITY
	clip_position.z = clip_position.z * 2.0 - 1.0;
#endif
	vec4 surface = INV_PROJECTION_MATRIX * vec4(clip_position, 1.0);
	ViewRay ray = create_view_ray(VERTEX, INV_VIEW_MATRIX, PROJECTION_MATRIX, CAMERA_VISIBLE_LAYERS);
	vec3 local_origin = (world_to_local * vec4(ray.origin, 1.0)).xyz;
	vec3 local_direction = mat3(world_to_local) * ray.direction;
	vec2 interval = intersect_shape(local_origin, local_direction);
	float first = max(interval.x, ray.start_length);
	float last = min(interval.y, ray.end_length * surface.z / surface.w / VERTEX.z);

	int step_count = height_falloff + softness + noise > 0.0 ? 24 : 1;
	float step_length = max(last - first, 0.0) / float(step_count);
	float optical_depth = 0.0;
	for (int index = 0; index < step_count; index++) {
		float ray_length = first + (float(index) + 0.5) * step_length;
		optical_depth += density * step_length * compute_density_factor(ray.origin + ray.direction * ray_length,
				local_origin + local_direction * ray_length, start_time + TIME);
	}
	// The scene's fog, up to the mean distance at which the volume scatters.
	float mean_length = first + max(last - first, 0.0) / (2.0 + optical_depth * optical_depth / (3.0 + optical_depth));
	vec4 haze = compute_fog(ray.origin, ray.direction, ray.start_length, mean_length);
	float opacity = 1.0 - exp(-optical_depth);
	vec3 light = (color * (1.0 - haze.a) + haze.rgb) * opacity;
#if CURRENT_RENDERER == RENDERER_COMPATIBILITY
	vec3 destination = read_destination(ray, SCREEN_UV);
	light = solve_source(ray, light + (1.0 - opacity) * destination, destination, 1.0 - opacity);
#endif
	ALPHA = opacity;
	ALBEDO = encode_color(light);
}
