// Chrome: a cubemap in the reflected direction.

group_uniforms chrome;
uniform samplerCube chrome_cubemap : filter_linear_mipmap;
uniform float chrome_amount;
uniform vec3 chrome_ambient_color;
uniform vec3 chrome_reflection_color;
uniform bool chrome_keep_material;
uniform float chrome_fresnel;
uniform vec3 chrome_origin;
group_uniforms;

// Returns the reflection, and its weight.
vec4 compute_chrome(vec3 position, vec3 incident, vec3 normal) {
	vec3 direction = reflect(incident, normal);
	if (box_size.x > 0.0) {
		direction = intersect_box(position, direction) - chrome_origin;
	}
	float reflectance = 0.04 + 0.96 * pow(max(1.0 - abs(dot(incident, normal)), 0.0), 5.0);
	vec3 reflection = chrome_reflection_color * texture(chrome_cubemap, direction).rgb;
	return vec4(reflection, chrome_amount * mix(1.0, reflectance, chrome_fresnel));
}
