// A glTF material with the level's effects. Each surface_N.gdshader chooses its features with macros.
//
// A shader cannot read Godot's lit color, but FOG mixes it with any other. So the effects are accumulated as
// lit color * lit_weight + overlay, and written to FOG.

#include "common.gdshaderinc"
#include "fog.gdshaderinc"
#include "view.gdshaderinc"

uniform vec4 albedo = vec4(1.0);
uniform float metallic;
uniform float roughness = 1.0;
uniform float specular = 0.5;
uniform vec3 emission;
uniform float alpha_cutoff = 0.5;
// A bit for each mirror that does not reflect this material.
uniform int mirror_exclusion_mask = 0;

// Each texture has the rows of its UV transform.
#ifdef ALBEDO_UV
uniform sampler2D albedo_texture : source_color, ALBEDO_SAMPLER;
uniform vec3 albedo_u;
uniform vec3 albedo_v;
varying vec2 albedo_uv;
#endif
#ifdef METALLIC_ROUGHNESS_UV
uniform sampler2D metallic_roughness_texture : METALLIC_ROUGHNESS_SAMPLER;
uniform vec3 metallic_roughness_u;
uniform vec3 metallic_roughness_v;
varying vec2 metallic_roughness_uv;
#endif
#ifdef NORMAL_UV
uniform sampler2D normal_texture : NORMAL_SAMPLER;
uniform float normal_scale = 1.0;
uniform vec3 normal_u;
uniform vec3 normal_v;
varying vec2 normal_uv;
#endif
#ifdef EMISSION_UV
uniform sampler2D emission_texture : source_color, EMISSION_SAMPLER;
uniform vec3 emission_u;
uniform vec3 emission_v;
varying vec2 emission_uv;
#endif

#ifdef PHONG
group_uniforms phong;
uniform vec3 phong_ambient_color;
uniform vec3 phong_light_color;
uniform vec3 phong_specular_color;
uniform float phong_specular_power;
uniform bool phong_is_point;
// The position of a point light, or the direction to a sun.
uniform vec3 phong_light_vector;
uniform float phong_radius;
group_uniforms;

vec3 compute_phong(vec3 position, vec3 incident, vec3 normal, vec3 color) {
	vec3 to_light = phong_is_point ? phong_light_vector - position : phong_light_vector;
	float attenuation = phong_is_point && phong_radius > 0.0 ? max(1.0 - length(to_light) / phong_radius, 0.0) : 1.0;
	float cosine = dot(normal, normalize(to_light));
	float highlight = pow(max(dot(reflect(incident, normal), normalize(to_light)), 1e-9), phong_specular_power);
	vec3 direct = cosine > 0.0 ? phong_light_color * color * cosine + phong_specular_color * highlight : vec3(0.0);
	return phong_ambient_color * color + direct * attenuation;
}
#endif

#ifdef CHROME
#include "chrome.gdshaderinc"
#endif
#ifdef MIRROR
#include "mirror.gdshaderinc"
#endif

#if defined(SOURCE_TERM) || defined(REFRACTING_PASS)
#include "srgb_blending.gdshaderinc"
#endif

#ifdef SOURCE_TERM
group_uniforms blend;
uniform vec3 blend_factor;
uniform vec3 second_color;
uniform float second_alpha;
uniform float opacity : hint_range(0.0, 1.0) = 1.0;
// Negative if alpha is not masked.
uniform float blend_clip = -1.0;
uniform bool is_filter;
group_uniforms;

// The blend state is A + B * destination.
vec3 compute_source_term(vec3 color, float alpha) {
	return SOURCE_TERM;
}

vec3 compute_destination_weight(vec3 color, float alpha) {
	return DESTINATION_WEIGHT;
}
#endif

vec2 transform_uv(vec2 uv, vec3 u_row, vec3 v_row) {
	return vec2(dot(u_row, vec3(uv, 1.0)), dot(v_row, vec3(uv, 1.0)));
}

void vertex() {
#ifdef ALBEDO_UV
	albedo_uv = transform_uv(ALBEDO_UV, albedo_u, albedo_v);
#endif
#ifdef METALLIC_ROUGHNESS_UV
	metallic_roughness_uv = transform_uv(METALLIC_ROUGHNESS_UV, metallic_roughness_u, metallic_roughness_v);
#endif
#ifdef NORMAL_UV
	normal_uv = transform_uv(NORMAL_UV, normal_u, normal_v);
#endif
#ifdef EMISSION_UV
	emission_uv = transform_uv(EMISSION_UV, emission_u, emission_v);
#endif
}

void fragment() {
	ViewRay ray = create_view_ray(VERTEX, INV_VIEW_MATRIX, PROJECTION_MATRIX, IN_SHADOW_PASS ? 0u : CAMERA_VISIBLE_LAYERS);
	vec3 position = ray.origin + ray.direction * ray.end_length;
	vec3 smooth_normal = normalize(mat3(INV_VIEW_MATRIX) * NORMAL);

	vec4 base = albedo * COLOR;
	vec2 metallic_roughness = vec2(metallic, roughness);
	vec3 emitted = emission;
#ifdef ALBEDO_UV
	vec4 albedo_texel = texture(albedo_texture, albedo_uv);
	base *= vec4(decode_color(albedo_texel.rgb), albedo_texel.a);
#endif
#ifdef METALLIC_ROUGHNESS_UV
	metallic_roughness *= texture(metallic_roughness_texture, metallic_roughness_uv).bg;
#endif
#ifdef EMISSION_UV
	emitted *= decode_color(texture(emission_texture, emission_uv).rgb);
#endif
#ifdef NORMAL_UV
	// Z is derived, as Godot's texture compression may drop it.
	vec2 tilt = texture(normal_texture, normal_uv).rg * 2.0 - 1.0;
	NORMAL = normalize(normal_scale * (TANGENT * tilt.x + BINORMAL * tilt.y) + NORMAL * sqrt(max(1.0 - dot(tilt, tilt), 1e-6)));
#endif
	vec3 normal = normalize(mat3(INV_VIEW_MATRIX) * NORMAL);

	float lit_weight = 1.0;
	vec3 overlay = emitted;
	vec3 lit_color = base.rgb;
	// The weight of what lies behind the surface.
	vec3 behind = vec3(0.0);
#ifdef UNLIT
	lit_weight = 0.0;
	overlay += base.rgb;
#endif
#ifdef PHONG
	overlay = compute_phong(position, ray.direction, smooth_normal, base.rgb);
#endif
#ifdef CHROME
	vec4 chrome = compute_chrome(position, ray.direction, normal);
	overlay = mix(chrome_keep_material ? overlay : chrome_ambient_color * base.rgb, chrome.rgb, chrome.a);
	lit_weight *= 1.0 - chrome.a;
#endif

#ifdef MIRROR
	vec3 mirror_normal = normalize(cross(dFdx(position), dFdy(position)));
	mirror_normal = faceforward(mirror_normal, ray.direction, mirror_normal);
	// The derivatives are imprecise, so they replace the normal only where smooth shading bends it.
	mirror_normal = distance(mirror_normal, smooth_normal) > 0.05 ? mirror_normal : smooth_normal;
	if (mirror_distortion != 0.0) {
		mirror_normal = distort_normal(mirror_normal, normal, position, UV, base.rgb, mirror_start_time + TIME);
	}
	if (FRONT_FACING) {
		float reflectance = compute_dielectric_reflectance(abs(dot(ray.direction, mirror_normal)));
		float amount = mirror_strength * mix(1.0, reflectance, mirror_fresnel);
		vec3 gain = mirror_tint;
		gain *= mirror_blend == 2 ? base.rgb : mirror_blend == 3 ? max(1.0 - base.rgb, vec3(0.0)) : vec3(1.0);
		lit_weight *= 1.0 - mirror_refraction;
		overlay *= 1.0 - mirror_refraction;
		// The image is for the main camera.
		bool has_image = mirror_has_image && ray.mirror_index < 0;
		vec4 reflection = vec4(0.0, 0.0, 0.0, 1.0);
		if (has_image) {
			reflection = compute_reflection(position, ray.direction * ray.end_length, smooth_normal, mirror_normal);
		}
		float remainder = mirror_blend == 0 || mirror_blend == 2 ? 1.0 - amount * reflection.a : 1.0;
		lit_weight *= remainder;
		overlay = overlay * remainder + reflection.rgb * gain * amount;
		behind = vec3(mirror_refraction * remainder);
		if (!has_image) {
			// Blend toward a metal, which shows the reflection probes.
			lit_weight += amount;
			float share = amount / max(lit_weight, 1e-6);
			lit_color = mix(lit_color, gain, share);
			metallic_roughness = mix(metallic_roughness, vec2(1.0, mirror_blur), share);
			lit_weight = min(lit_weight, 1.0);
		}
	}
#endif

	bool fades_to_destination = false;
#if defined(SOURCE_TERM)
	float alpha = blend_clip < 0.0 ? clamp(base.a, 0.0, 1.0) : step(blend_clip, base.a);
	behind = mix(vec3(1.0), compute_destination_weight(overlay, alpha), opacity);
	lit_weight *= compute_source_term(vec3(1.0), alpha).r * opacity;
	overlay = compute_source_term(overlay, alpha) * opacity;
	fades_to_destination = is_filter;
#elif defined(REFRACTING_PASS)
	lit_weight *= base.a;
	overlay *= base.a;
	behind = mix(vec3(1.0), behind, base.a);
#endif

	vec4 haze = compute_fog(ray.origin, ray.direction, ray.start_length, ray.end_length);
	lit_weight *= 1.0 - haze.a;
	overlay *= 1.0 - haze.a;
	if (fades_to_destination) {
		behind = mix(behind, vec3(1.0), haze.a);
	} else {
		overlay += haze.rgb * clamp(1.0 - behind, 0.0, 1.0);
	}

#if CURRENT_RENDERER == RENDERER_COMPATIBILITY && (defined(SOURCE_TERM) || defined(REFRACTING_PASS))
	vec3 destination = read_destination(ray, SCREEN_UV);
#if defined(MULTIPLYING_PASS)
	behind = decode_screen(ray, encode_screen(ray, behind * destination) / max(encode_screen(ray, destination), vec3(1e-4)));
#elif defined(SUBTRACTING_PASS)
	overlay = -solve_source(ray, destination, destination + overlay, 1.0);
#else
	// The lit color is unknown here. It is estimated as if the surface had the light of a gray destination.
	vec3 lit_estimate = min(2.0 * lit_color, vec3(1.0)) * dot(destination, vec3(1.0 / 3.0));
	vec3 source = overlay + lit_weight * lit_estimate;
#ifdef ADDING_PASS
	vec3 adjusted = solve_source(ray, source + behind * destination, behind * destination, 1.0);
#else
	vec3 adjusted = solve_source(ray, source + behind.r * destination, destination, behind.r);
#endif
	vec3 gains = min(adjusted / max(source, vec3(1e-6)), vec3(1.0));
	overlay = max(adjusted - lit_weight * gains * lit_estimate, vec3(0.0));
	// The albedo takes the differences between channels. As overlay, they would not follow the real light.
	float mean_gain = clamp(dot(gains, source) / max(dot(source, vec3(1.0)), 1e-6), 1e-3, 1.0);
	lit_weight *= mean_gain;
	lit_color *= gains / mean_gain;
#endif
#endif

#if defined(MULTIPLYING_PASS)
	lit_weight = 0.0;
	overlay = behind;
#elif defined(SUBTRACTING_PASS)
	overlay = -overlay;
#elif defined(PREMULTIPLIED_PASS) || defined(REFRACTING_PASS)
	ALPHA = 1.0 - behind.r;
#elif defined(ALPHA_BLEND)
	ALPHA = base.a;
#elif defined(ALPHA_MASK)
	ALPHA = base.a;
	ALPHA_SCISSOR_THRESHOLD = alpha_cutoff;
#endif
	ALBEDO = encode_color(lit_color);
	METALLIC = metallic_roughness.x;
	ROUGHNESS = metallic_roughness.y;
	SPECULAR = specular;
	// The minimum keeps the quotient within a half float.
	float overlay_share = max(1.0 - lit_weight, max(1e-3, length(overlay) / 60000.0));
	FOG = vec4(overlay / overlay_share, overlay_share);

#ifdef CLIP_AT_MIRRORS
	if (ray.mirror_index >= 0) {
		vec4 plane = mirror_planes[ray.mirror_index];
		bool is_excluded = ((mirror_exclusion_mask >> ray.mirror_index) & 1) != 0;
		if (is_excluded || dot(plane.xyz, position) - plane.w < 1e-3 + ray.end_length * 1e-5) {
			discard;
		}
	}
#endif
}
