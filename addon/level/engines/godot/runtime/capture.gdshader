// The inside of the cube that a reflection probe renders: its captured panorama.
shader_type spatial;
render_mode unshaded, cull_front, fog_disabled;

#include "common.gdshaderinc"

uniform sampler2D panorama : filter_linear, repeat_enable;
uniform float strength = 1.0;

void fragment() {
	ALBEDO = encode_color(sample_panorama(panorama, normalize(mat3(INV_VIEW_MATRIX) * VERTEX)) * strength);
}
