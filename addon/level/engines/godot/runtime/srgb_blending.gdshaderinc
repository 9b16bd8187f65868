// The Compatibility renderer blends exposed sRGB values. These functions adjust a source term, so that over
// opaque surfaces the result is that of blending linear light.

#if CURRENT_RENDERER == RENDERER_COMPATIBILITY
uniform sampler2D screen_texture : hint_screen_texture, filter_nearest;

float get_exposure(ViewRay ray) {
	return ray.mirror_index < 0 ? screen_exposure : 1.0;
}

// That renderer's output curve, which has no linear toe.
vec3 encode_screen(ViewRay ray, vec3 light) {
	return max(1.055 * pow(max(light * get_exposure(ray), vec3(0.0)), vec3(1.0 / 2.4)) - 0.055, vec3(0.0));
}

vec3 decode_screen(ViewRay ray, vec3 encoded) {
	return pow((max(encoded, vec3(0.0)) + 0.055) / 1.055, vec3(2.4)) / get_exposure(ray);
}

vec3 read_destination(ViewRay ray, vec2 screen_uv) {
	return decode_screen(ray, textureLod(screen_texture, screen_uv, 0.0).rgb);
}

// Returns the light whose encoding gives that of `result`, when it is added to `weight` times that of `base`.
vec3 solve_source(ViewRay ray, vec3 result, vec3 base, float weight) {
	return decode_screen(ray, encode_screen(ray, result) - weight * encode_screen(ray, base));
}
#endif
