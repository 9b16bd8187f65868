extends SceneTree
## Runs the requests of godot.py, and writes the results beside their file.


func _initialize() -> void:
	var request_file := OS.get_cmdline_user_args()[0]
	var requests: Array = JSON.parse_string(FileAccess.get_file_as_string(request_file))
	root.disable_3d = true
	await process_frame
	for index in requests.size():
		await run_request(requests[index], request_file.get_base_dir().path_join(str(index)))
	quit()


func run_request(request: Dictionary, output_stem: String) -> void:
	var viewport := SubViewport.new()
	viewport.size = Vector2i(request.size[0], request.size[1])
	viewport.own_world_3d = true
	viewport.msaa_3d = root.msaa_3d
	viewport.render_target_update_mode = SubViewport.UPDATE_ALWAYS
	var level: Node3D = load("res://" + request.scene).instantiate()
	viewport.add_child(level)
	root.add_child(viewport)
	if find_player(level):
		find_player(level).seek(request.get("time", 0.0), true)
		find_player(level).speed_scale = 0.0
	# Godot renders and filters one reflection probe at a time, in about 8 frames.
	for frame in 4 + 10 * level.find_children("*", "ReflectionProbe").size():
		await RenderingServer.frame_post_draw
	viewport.get_texture().get_image().save_png(output_stem + ".png")
	await physics_frame

	var result := {"hits": [], "values": []}
	for ray: Array in request.get("rays", []):
		var query := PhysicsRayQueryParameters3D.create(to_vector(ray[0]), to_vector(ray[1]))
		var hit := level.get_world_3d().direct_space_state.intersect_ray(query)
		result.hits.append([hit.position.x, hit.position.y, hit.position.z] if hit else null)
	for text: String in request.get("expressions", []):
		var expression := Expression.new()
		expression.parse(text)
		result.values.append(expression.execute([], level))
	FileAccess.open(output_stem + ".json", FileAccess.WRITE).store_string(JSON.stringify(result))
	viewport.free()


func find_player(level: Node) -> AnimationPlayer:
	return level.get_node_or_null("Model/AnimationPlayer")


func to_vector(values: Array) -> Vector3:
	return Vector3(values[0], values[1], values[2])
