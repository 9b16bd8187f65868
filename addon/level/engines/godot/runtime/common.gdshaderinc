// Functions that all of the level's shaders share. Colors are linear, and positions are in world space.

// A box that is rotated about Y. A size of zero disables it.
uniform vec3 box_center;
uniform vec3 box_size;
uniform float box_rotation;

// Returns the point where a ray leaves the box.
vec3 intersect_box(vec3 position, vec3 direction) {
	float cosine = cos(box_rotation);
	float sine = sin(box_rotation);
	mat3 to_local = mat3(vec3(cosine, 0.0, sine), vec3(0.0, 1.0, 0.0), vec3(-sine, 0.0, cosine));
	vec3 local_direction = to_local * direction;
	vec3 to_walls = 0.5 * box_size - to_local * (position - box_center) * sign(local_direction);
	vec3 distances = to_walls / max(abs(local_direction), vec3(1e-6));
	return position + direction * max(min(distances.x, min(distances.y, distances.z)), 0.0);
}

vec3 sample_panorama(sampler2D image, vec3 direction) {
	float half_row = 0.5 / float(textureSize(image, 0).y);
	float v = clamp(acos(clamp(direction.y, -1.0, 1.0)) / PI, half_row, 1.0 - half_row);
	return textureLod(image, vec2(0.5 + atan(direction.z, direction.x) / TAU, v), 0.0).rgb;
}

// The Compatibility renderer neither decodes color textures nor takes linear output.
vec3 decode_color(vec3 color) {
#if CURRENT_RENDERER == RENDERER_COMPATIBILITY
	return color * (color * (color * 0.305306 + 0.682171) + 0.012523);
#else
	return color;
#endif
}

vec3 encode_color(vec3 color) {
#if CURRENT_RENDERER == RENDERER_COMPATIBILITY
	// Newton's method inverts that renderer's own polynomial, also above 1.
	vec3 encoded = pow(max(color, vec3(0.0)), vec3(1.0 / 2.2));
	for (int iteration = 0; iteration < 3; iteration++) {
		encoded -= (decode_color(encoded) - color) / (encoded * (encoded * 0.915918 + 1.364342) + 0.012523);
	}
	return encoded;
#else
	return color;
#endif
}

float hash_cell(ivec3 cell) {
	uvec3 terms = uvec3(cell) * uvec3(73856093u, 19349663u, 83492791u);
	uint bits = terms.x ^ terms.y ^ terms.z;
	bits = (bits ^ (bits >> 15u)) * 739982445u;
	bits = (bits ^ (bits >> 12u)) * 695872825u;
	return float((bits ^ (bits >> 15u)) & 65535u) / 65535.0;
}

// Returns two octaves of value noise, with about the mean (0.5) and the contrast of Blender's noise texture.
float compute_noise(vec3 position) {
	float total = 0.0;
	for (int octave = 1; octave <= 2; octave++) {
		vec3 point = position * float(octave) * 1.5 + float(octave) * 0.37;
		vec3 fraction = smoothstep(vec3(0.0), vec3(1.0), fract(point));
		for (int corner_index = 0; corner_index < 8; corner_index++) {
			ivec3 corner = ivec3(corner_index & 1, (corner_index >> 1) & 1, corner_index >> 2);
			vec3 weights = mix(1.0 - fraction, fraction, vec3(corner));
			float value = hash_cell(ivec3(floor(point)) + corner) - 0.5;
			total += weights.x * weights.y * weights.z * value / float(octave);
		}
	}
	return 0.5 + 0.42 * total;
}
