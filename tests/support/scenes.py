"""Build and render small scenes whose expected pixel values are known."""

from pathlib import Path

import bpy
import numpy as np
from mathutils import Vector

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.render.render_scene import RENDER_ENGINES
from cubelight.shaders.graph.builder import add_node, get_or_create_node_tree

from .checkout import run_without_addon


def _set_single_shader(owner, output, shader, color):
    tree = get_or_create_node_tree(owner)
    tree.nodes.clear()
    add_node(tree, output, {"Surface": add_node(tree, shader, {"Color": color})[0]})
    return owner


def create_emission_material(color):
    return _set_single_shader(bpy.data.materials.new("Glow"), "OutputMaterial", "Emission", color)


def create_diffuse_material(color):
    return _set_single_shader(bpy.data.materials.new("Matte"), "OutputMaterial", "BsdfDiffuse", color)


def set_world(color):
    bpy.context.scene.world = _set_single_shader(
        bpy.data.worlds.new("World"), "OutputWorld", "Background", color
    )
    bpy.context.scene.world.probe_resolution = "128"  # The default costs EEVEE 2 s in each software render.


def add_primitive(primitive, material=None, **arguments):
    """Add, select and activate a mesh `primitive` such as "plane". `arguments` go to its operator."""
    getattr(bpy.ops.mesh, f"primitive_{primitive}_add")(**arguments)
    if material:
        bpy.context.object.data.materials.append(material)
    return bpy.context.object


def _add_oriented_object(data, location, target):
    obj = bpy.data.objects.new(data.name, data)
    bpy.context.scene.collection.objects.link(obj)
    obj.location = location
    obj.rotation_euler = (Vector(target) - Vector(location)).to_track_quat("-Z", "Y").to_euler()
    bpy.context.view_layer.update()
    return obj


def add_camera(location, target=(0, 0, 0), **camera_settings):
    bpy.context.scene.camera = camera = _add_oriented_object(bpy.data.cameras.new("Camera"), location, target)
    for name, value in camera_settings.items():
        setattr(camera.data, name, value)
    return camera


def add_light(light_type, energy, location=(0, 0, 5), target=(0, 0, 0)):
    light = _add_oriented_object(bpy.data.lights.new(light_type.title(), light_type), location, target)
    light.data.energy = energy
    bpy.context.scene.eevee.use_shadows = True  # The `scene` fixture disables them.
    return light


def set_up_render(renderer="cycles", size=(64, 64), samples=4):
    scene = bpy.context.scene
    scene.render.engine = RENDER_ENGINES[renderer]
    scene.render.resolution_x, scene.render.resolution_y = size
    scene.render.resolution_percentage = 100
    scene.cycles.samples = scene.eevee.taa_render_samples = samples
    scene.cycles.use_denoising = False
    scene.cycles.filter_width = scene.render.filter_size = 0.01  # Sample only the pixel center.
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.image_settings.color_mode = "RGBA"
    scene.render.image_settings.color_depth = "32"


def render_image(*arguments, **keywords):
    """Render with `set_up_render`'s arguments. Return linear (height, width, 4) pixels, top row first."""
    set_up_render(*arguments, **keywords)
    scene = bpy.context.scene
    with CleanupStack() as cleanup:
        if scene.render.engine == RENDER_ENGINES["eevee"] and not scene.world:
            set_world(0)  # It looks the same, and is faster.
            cleanup.register_temporary(scene.world)
        scene.render.filepath = str(file := cleanup.create_temp_directory() / "render.exr")
        bpy.ops.render.render(write_still=True)
        return read_raw_pixels(file)


def render_without_addon(blend_path):
    """Render `blend_path` in a Blender without Cubelight. Call `set_up_render` before saving it."""
    file = Path(blend_path).with_suffix(".exr")
    run_without_addon(
        f"import bpy; bpy.ops.wm.open_mainfile(filepath={str(blend_path)!r}); "
        f"bpy.context.scene.render.filepath = {str(file)!r}; bpy.ops.render.render(write_still=True)"
    )
    return read_raw_pixels(file)


def compute_camera_rays(camera, size):
    """Return the world origins and unit directions of the pixel-center rays, each (height, width, 3)."""
    scene = bpy.context.scene
    scene.render.resolution_x, scene.render.resolution_y = width, height = size
    top_right, _, bottom_left, top_left = np.array(camera.data.view_frame(scene=scene))
    u, v = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    points = top_left + u[..., None] * (top_right - top_left) + v[..., None] * (bottom_left - top_left)
    is_orthographic = camera.data.type == "ORTHO"
    origins = points * ((1, 1, 0) if is_orthographic else 0)
    directions = points - origins
    rotation = np.array(camera.matrix_world.to_quaternion().to_matrix())
    directions = directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    return origins @ rotation.T + np.array(camera.matrix_world.translation), directions @ rotation.T
