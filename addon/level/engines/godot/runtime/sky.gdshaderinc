// The sky: one panorama for the camera, with fog and optionally on a fixed cube, and one for reflections.

#include "common.gdshaderinc"
#include "fog.gdshaderinc"

uniform sampler2D background : filter_linear, repeat_enable;
uniform float background_strength = 1.0;
uniform sampler2D lighting : filter_linear, repeat_enable;
uniform float lighting_strength = 1.0;

const float SKY_DISTANCE = 100000.0;

void sky() {
	vec3 color;
	if (AT_CUBEMAP_PASS) {
		color = sample_panorama(lighting, EYEDIR) * lighting_strength;
	} else {
		vec3 direction = box_size.x > 0.0 ? normalize(intersect_box(VIEW_ORIGIN, EYEDIR) - box_center) : EYEDIR;
		color = sample_panorama(background, direction) * background_strength;
		vec4 haze = compute_fog(VIEW_ORIGIN, EYEDIR, 0.0, SKY_DISTANCE);
		if (fog_kind != 0 && fog_kind != HEIGHT_FOG) {
			haze = vec4(fog_color, 1.0) * (1.0 - smoothstep(0.0, max(sin(fog_horizon), 1e-4), EYEDIR.y));
		}
		color = color * (1.0 - haze.a) + haze.rgb;
	}
	COLOR = encode_color(color);
}
