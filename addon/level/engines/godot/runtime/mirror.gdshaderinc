// A planar mirror, which shows the image that mirror.gd renders.

group_uniforms mirror;
uniform float mirror_strength;
uniform vec3 mirror_tint;
uniform int mirror_blend : hint_enum("Mix", "Add", "Multiply", "Screen");
uniform float mirror_blur;
uniform float mirror_fresnel;
uniform float mirror_ior = 1.5;
uniform float mirror_refraction;
uniform float mirror_distortion;
uniform int mirror_distortion_source : hint_enum("Surface", "Texture", "Bump Map", "Normal Map", "Ripples");
uniform float mirror_distortion_scale = 1.0;
uniform sampler2D mirror_distortion_map : filter_linear_mipmap, repeat_enable;
uniform float mirror_ripple_speed;
uniform float mirror_start_time;
// The script sets these three.
uniform bool mirror_has_image = false;
uniform sampler2D mirror_image : filter_linear, repeat_disable;
uniform mat4 mirror_world_to_clip;
group_uniforms;

const int BLUR_TAP_COUNT = 16;
// Meters from black to white in a bump map.
const float BUMP_HEIGHT = 0.01;

// Returns the surface gradient of `value`.
vec3 compute_gradient(float value, vec3 position, vec3 normal) {
	vec3 x_axis = cross(dFdy(position), normal);
	vec3 y_axis = cross(normal, dFdx(position));
	return (dFdx(value) * x_axis + dFdy(value) * y_axis) / dot(dFdx(position), x_axis);
}

vec3 distort_normal(vec3 plane_normal, vec3 mapped_normal, vec3 position, vec2 uv, vec3 color, float seconds) {
	vec3 texel = texture(mirror_distortion_map, vec2(uv.x, uv.y - 1.0) * mirror_distortion_scale).rgb;
	vec3 target = mapped_normal;
	if (mirror_distortion_source == 4) {
		vec3 point = position * mirror_distortion_scale + plane_normal * mirror_ripple_speed * seconds;
		vec3 slope = vec3(compute_noise(point), compute_noise(point + 17.3), compute_noise(point - 31.7)) - 0.5;
		target = plane_normal + slope - plane_normal * dot(slope, plane_normal);
	} else if (mirror_distortion_source == 3) {
		vec3 tangent = normalize(compute_gradient(uv.x, position, plane_normal));
		vec3 bitangent = -normalize(compute_gradient(uv.y, position, plane_normal));
		target = normalize(mat3(tangent, bitangent, plane_normal) * (texel * 2.0 - 1.0));
	} else {
		bool uses_height = mirror_distortion_source != 0;
#ifndef NORMAL_UV
		uses_height = true;
#endif
		if (uses_height) {
			float height = dot(mirror_distortion_source == 2 ? texel : color, vec3(0.2126, 0.7152, 0.0722));
			target = normalize(plane_normal - compute_gradient(height * BUMP_HEIGHT, position, plane_normal));
		}
	}
	return normalize(mix(plane_normal, target, mirror_distortion));
}

float compute_dielectric_reflectance(float cosine) {
	float squared = mirror_ior * mirror_ior - 1.0 + cosine * cosine;
	float root = sqrt(max(squared, 0.0));
	float first = (root - cosine) / max(root + cosine, 1e-6);
	float second = (cosine * (root + cosine) - 1.0) / (cosine * (root - cosine) + 1.0);
	return squared > 0.0 ? 0.5 * first * first * (1.0 + second * second) : 1.0;
}

// The image has no depth, so a bent ray is taken to end as far from the mirror as the camera is.
vec4 sample_mirror_image(vec3 position, vec3 to_surface, vec3 plane_normal, vec3 normal) {
	vec3 ray = reflect(to_surface, normal);
	// A ray that a bump bends into the mirror is reflected again.
	ray -= 2.0 * plane_normal * min(dot(ray, plane_normal), 0.0);
	vec4 clip_position = mirror_world_to_clip * vec4(position + ray, 1.0);
	vec4 texel = textureLod(mirror_image, clip_position.xy / clip_position.w * vec2(0.5, -0.5) + 0.5, 0.0);
	return vec4(decode_color(texel.rgb), texel.a);
}

// Returns the premultiplied reflection, averaged over a spiral of GGX microfacet normals.
vec4 compute_reflection(vec3 position, vec3 to_surface, vec3 plane_normal, vec3 normal) {
	if (mirror_blur == 0.0) {
		return sample_mirror_image(position, to_surface, plane_normal, normal);
	}
	vec3 tangent = normalize(cross(normal, vec3(0.36, 0.8, -0.48)));
	vec4 total = vec4(0.0);
	for (int tap = 0; tap < BLUR_TAP_COUNT; tap++) {
		float quantile = (float(tap) + 0.5) * 0.9 / float(BLUR_TAP_COUNT);
		float angle = float(tap) * 2.399963;
		vec3 axis = tangent * cos(angle) + cross(normal, tangent) * sin(angle);
		float slope = sqrt(quantile / (1.0 - quantile)) * mirror_blur * mirror_blur;
		total += sample_mirror_image(position, to_surface, plane_normal, normalize(normal + axis * slope));
	}
	return total / float(BLUR_TAP_COUNT);
}
