"""Render any world, procedural or not, to panoramas."""

from pathlib import Path

import bpy
import numpy as np

from ...shaders.graph.analysis import Expression, SocketReference, read_value
from ...shaders.graph.builder import uses_nodes
from ...shaders.graph.layers import get_base_shader_input
from ...shaders.graph.roles import get_role
from ..blender.cleanup import CleanupStack
from ..blender.color_management import convert_to_rec709
from ..blender.images import get_pixels
from ..core.arrays import Pixels
from ..jobs import Job, scale_progress
from ..reflections import skybox
from ..reflections.lookups import get_atlas_images, resolve_lookup
from ..render.world_renderer import WorldRenderer
from ..scene.lights import list_connected_nodes
from .assets import MIN_PANORAMA_WIDTH, write_panorama
from .description import Color, Sky
from .space import LevelSpace, to_vector

_PROCEDURAL_WIDTH, _LIGHTING_WIDTH, _MAX_WIDTH = 1024, 512, 4096
#: For detail that is finer than a texel, such as a sun disc.
_ANTIALIASING_SAMPLES = 4


def write_sky(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, space: LevelSpace, directory: Path
) -> Job[Sky]:
    world, has_skybox = view_layer.world_override or scene.world, bool(skybox.find_sky_group(scene))
    if not has_skybox and (pixels := _read_plain_world(world)) is not None:
        panorama = write_panorama(pixels, directory, "sky")
        return Sky(panorama, panorama, _find_uniform_color(pixels))
    user_nodes = [node for node in list_connected_nodes(world) if not get_role(node.id_data)]
    width, samples = _choose_resolution(scene, user_nodes)
    lights_scene = has_skybox and skybox.controls(scene)["Lights Scene"].default_value
    is_ray_dependent = not lights_scene and (
        has_skybox or any(node.type == "LIGHT_PATH" for node in user_nodes)
    )
    pixels = yield from scale_progress(
        _render_world(scene, world, width, samples, is_camera_ray=True), 0, 0.7
    )
    background = lighting = write_panorama(pixels, directory, "sky")
    color = _find_uniform_color(pixels)
    if is_ray_dependent:
        job = _render_world(
            scene, world, min(width, _LIGHTING_WIDTH), _ANTIALIASING_SAMPLES, is_camera_ray=False
        )
        lighting = write_panorama((yield from scale_progress(job, 0.7, 1)), directory, "sky_lighting")
    cube = skybox.find_cube_object(scene) if skybox.is_fixed(scene) else None
    box = cube and space.convert_box(cube.matrix_world.translation, 2 * cube.matrix_world.to_scale())
    return Sky(background, lighting, color, box)


def _find_uniform_color(pixels: Pixels) -> Color | None:
    is_uniform = all(np.allclose(pixels[::step, ::step], pixels[0, 0], rtol=1e-3) for step in (16, 1))
    return to_vector(pixels[0, 0, :3]) if is_uniform else None


def _read_plain_world(world: bpy.types.World | None) -> Pixels | None:
    """Return the panorama of a world that needs no render: a color, or a float image without mapping."""
    color: Expression = world.color[:] if world else 0.0
    strength: Expression = 1.0
    if world and uses_nodes(world) and world.node_tree:
        output = world.node_tree.get_output_node("CYCLES")
        if not (output and isinstance(shader := read_value(get_base_shader_input(output)), SocketReference)):
            color = 0.0
        elif shader.socket.node.type == "BACKGROUND":
            color, strength = (read_value(socket, shader.path) for socket in shader.socket.node.inputs[:2])
        else:
            return None
    if isinstance(color, SocketReference) and _is_plain_panorama(color.socket.node):
        pixels = get_pixels(color.socket.node.image)
    elif isinstance(color, float | tuple):
        pixels = np.ones((MIN_PANORAMA_WIDTH // 2, MIN_PANORAMA_WIDTH, 4), np.float32)
        pixels[..., :3] = color
    else:
        return None
    return convert_to_rec709(pixels * strength) if isinstance(strength, float) else None


def _is_plain_panorama(node: bpy.types.Node) -> bool:
    if node.type != "TEX_ENVIRONMENT" or node.projection != "EQUIRECTANGULAR" or node.inputs[0].is_linked:
        return False
    image, mapping = node.image, node.texture_mapping
    has_mapping = any((*mapping.translation, *mapping.rotation)) or mapping.scale[:] != (1, 1, 1)
    is_readable = image and image.source == "FILE" and image.is_float and not has_mapping
    return bool(is_readable) and MIN_PANORAMA_WIDTH <= image.size[0] == 2 * image.size[1] <= _MAX_WIDTH


def _choose_resolution(scene: bpy.types.Scene, user_nodes: list[bpy.types.Node]) -> tuple[int, int]:
    """Return the width that keeps the detail of the world's images, and a sample count."""
    if group := skybox.find_sky_group(scene):
        widths = [4 * (get_atlas_images(resolve_lookup(group))[0].size[0] // 3 - 2)]
    else:
        widths = [node.image.size[0] for node in user_nodes if node.type == "TEX_ENVIRONMENT" and node.image]
    if not widths:
        has_sun_disc = any(node.type == "TEX_SKY" for node in user_nodes)
        return _PROCEDURAL_WIDTH, _ANTIALIASING_SAMPLES if has_sun_disc else 1
    width = min(max(*widths, 4 * MIN_PANORAMA_WIDTH), _MAX_WIDTH) // 2 * 2
    return width, 1 if width >= max(widths) else _ANTIALIASING_SAMPLES


def _render_world(
    scene: bpy.types.Scene, world: bpy.types.World, width: int, samples: int, *, is_camera_ray: bool
) -> Job[Pixels]:
    with CleanupStack() as cleanup:
        renderer = WorldRenderer(cleanup, world, scene.frame_current, "cubemap", is_camera_ray=is_camera_ray)
        return (yield from renderer.render_panorama(width, samples))
