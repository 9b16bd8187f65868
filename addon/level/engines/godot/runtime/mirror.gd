extends Node3D
## Renders the reflection in this node's XY plane, whose front is +Z, for the active camera.

## Below it are the 20 layers that the editor shows. view.gdshaderinc reads the bits from here up.
const INDEX_SHIFT := 20
const MAX_MIRROR_COUNT := 14

@export var index := 0
@export var reflects_sky := true
## The size of the reflected image, relative to the viewport's.
@export_range(0.1, 1.0) var resolution_scale := 1.0
## The materials that show the reflection.
@export var surface_materials: Array[ShaderMaterial] = []
## The materials that are cut at the plane, so that nothing behind the mirror is reflected.
@export var clipped_materials: Array[ShaderMaterial] = []

var _viewport := SubViewport.new()
var _camera := Camera3D.new()
var _plane := Plane()


func _ready() -> void:
	_viewport.use_hdr_2d = true
	_viewport.transparent_bg = not reflects_sky
	_viewport.msaa_3d = get_viewport().msaa_3d
	_camera.physics_interpolation_mode = Node.PHYSICS_INTERPOLATION_MODE_OFF
	_viewport.add_child(_camera)
	add_child(_viewport)
	for material in surface_materials:
		material.set_shader_parameter("mirror_image", _viewport.get_texture())
	RenderingServer.frame_pre_draw.connect(_update_reflection)


func _update_reflection() -> void:
	var viewer := get_viewport().get_camera_3d() if is_inside_tree() else null
	if viewer == null:
		return
	_update_plane()
	_update_camera(viewer)
	var view := _camera.global_transform.affine_inverse()
	var world_to_clip := _camera.get_camera_projection() * Projection(view)
	for material in surface_materials:
		material.set_shader_parameter("mirror_world_to_clip", world_to_clip)
		material.set_shader_parameter("mirror_has_image", true)


func _update_plane() -> void:
	var plane := global_transform * Plane.PLANE_XY
	if plane == _plane:
		return
	_plane = plane
	for material in clipped_materials:
		var stored: Variant = material.get_shader_parameter("mirror_planes")
		var planes := PackedVector4Array(stored if stored != null else [])
		planes.resize(MAX_MIRROR_COUNT)
		planes[index] = Vector4(plane.x, plane.y, plane.z, plane.d)
		material.set_shader_parameter("mirror_planes", planes)


func _update_camera(viewer: Camera3D) -> void:
	var source := viewer.get_camera_transform()
	var normal := _plane.normal
	var is_in_front := _plane.is_point_over(source.origin) or viewer.projection == Camera3D.PROJECTION_ORTHOGONAL
	_viewport.render_target_update_mode = (
		SubViewport.UPDATE_WHEN_VISIBLE if is_in_front else SubViewport.UPDATE_DISABLED
	)
	_viewport.size = Vector2i(get_viewport().get_visible_rect().size * resolution_scale).maxi(2)
	# X is negated, so that the camera stays right-handed.
	_camera.global_transform = Transform3D(
		-source.basis.x.bounce(normal),
		source.basis.y.bounce(normal),
		source.basis.z.bounce(normal),
		source.origin - 2.0 * _plane.distance_to(source.origin) * normal
	)
	_camera.force_update_transform()
	for property: StringName in [&"projection", &"keep_aspect", &"fov", &"size", &"near", &"far"]:
		_camera.set(property, viewer.get(property))
	_camera.frustum_offset = viewer.frustum_offset * Vector2(-1.0, 1.0)
	_camera.cull_mask = viewer.cull_mask & ((1 << INDEX_SHIFT) - 1) | (index + 1) << INDEX_SHIFT
	if _camera.environment == null:
		_camera.environment = _create_linear_environment(viewer.environment)


## The reflection must stay linear light, as the main view applies the view transform to it.
func _create_linear_environment(override: Environment) -> Environment:
	var source := override if override else get_world_3d().environment
	var environment: Environment = source.duplicate() if source else Environment.new()
	environment.tonemap_mode = Environment.TONE_MAPPER_LINEAR
	environment.tonemap_exposure = 1.0
	environment.adjustment_enabled = false
	environment.glow_enabled = false
	return environment
