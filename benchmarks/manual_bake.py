"""The best that Blender offers by hand: one joined mesh, Smart UV Project, one bake, and its denoiser."""

import bpy

from cubelight.addon.blender.compat import create_compositor_output
from cubelight.shaders.graph.builder import add_node

UV_MAP_NAME = "Manual lightmap"


def bake_joined_level(size, sample_count, output_path):
    """Bake the open level into a square EXR at `output_path`, and return the joined object."""
    scene = bpy.context.scene
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.object.duplicates_make_real()
    for obj in scene.objects:
        obj.select_set(obj.type == "MESH")
    level = bpy.context.view_layer.objects.active = bpy.context.selected_objects[0]
    bpy.ops.object.make_single_user(object=True, obdata=True)
    bpy.ops.object.convert(target="MESH")
    bpy.ops.object.join()
    bpy.ops.object.transform_apply()
    level.data.uv_layers.active = level.data.uv_layers.new(name=UV_MAP_NAME)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    # Imported meshes are split at every UV seam and hard edge, which would multiply the islands.
    bpy.ops.mesh.remove_doubles(use_sharp_edge_from_normals=True)
    bpy.ops.uv.smart_project(margin_method="FRACTION", island_margin=1 / size)
    bpy.ops.object.mode_set(mode="OBJECT")

    image = bpy.data.images.new("Atlas", size, size, float_buffer=True)
    if not level.data.materials:
        level.data.materials.append(bpy.data.materials.new("Default"))
    for tree in (material.node_tree for material in level.data.materials if material):
        tree.nodes.active = add_node(tree, "TexImage", image=image).node
    scene.render.engine, scene.cycles.samples = "CYCLES", sample_count
    scene.cycles.use_denoising, scene.cycles.sample_clamp_indirect = False, 0
    bpy.ops.object.bake(type="DIFFUSE", pass_filter={"DIRECT", "INDIRECT"}, margin=2, margin_type="EXTEND")
    denoise_image(image, output_path)
    return level


def denoise_image(image, output_path):
    scene = bpy.data.scenes.new("Denoiser")
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.render.engine, scene.render.compositor_device = "CYCLES", "CPU"
    scene.render.resolution_x, scene.render.resolution_y = image.size
    scene.render.image_settings.file_format, scene.render.filepath = "OPEN_EXR", str(output_path)
    output = create_compositor_output(scene)
    tree = output.id_data
    source, denoiser = tree.nodes.new("CompositorNodeImage"), tree.nodes.new("CompositorNodeDenoise")
    source.image = image
    tree.links.new(source.outputs[0], denoiser.inputs[0])
    tree.links.new(denoiser.outputs[0], output)
    bpy.ops.render.render(write_still=True, scene=scene.name)
