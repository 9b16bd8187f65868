@tool
extends Light3D
## Gives lightmapped meshes the highlights of a Static light. Its energy is tiny, and its specular amount large.


func _ready() -> void:
	# That renderer adds shadowed lights after sRGB encoding, where even this one's diffuse light would show.
	if shadow_enabled and RenderingServer.get_current_rendering_method() == "gl_compatibility":
		RenderingServer.instance_set_layer_mask(get_instance(), 0)
