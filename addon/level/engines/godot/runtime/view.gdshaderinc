// The view ray. A mirror's camera stands behind the mirror, so its rays start at the mirror's plane.

// mirror.gd sets each mirror's normal and distance, and puts its index + 1 in its camera's cull mask.
uniform vec4 mirror_planes[14];
// The environment's tonemap exposure. A mirror's camera has none.
uniform float screen_exposure = 1.0;

struct ViewRay {
	vec3 origin;
	vec3 direction;
	float start_length;
	float end_length;
	// -1 unless the camera is a mirror's.
	int mirror_index;
};

// Returns the ray to the view-space `vertex`.
ViewRay create_view_ray(vec3 vertex, mat4 view_to_world, mat4 projection, uint visible_layers) {
	vec3 view_origin = projection[2][3] == 0.0 ? vec3(vertex.xy, 0.0) : vec3(0.0);
	vec3 origin = (view_to_world * vec4(view_origin, 1.0)).xyz;
	vec3 direction = normalize(mat3(view_to_world) * (vertex - view_origin));
	int mirror_index = int(((visible_layers >> 20u) & 15u) % 15u) - 1;
	float start_length = 0.0;
	if (mirror_index >= 0) {
		vec4 plane = mirror_planes[mirror_index];
		start_length = (plane.w - dot(plane.xyz, origin)) / max(dot(plane.xyz, direction), 1e-6);
	}
	return ViewRay(origin, direction, start_length, distance(vertex, view_origin), mirror_index);
}
