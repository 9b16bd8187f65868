"""Replace the sun of a panorama or a Sky Texture by a sun lamp of equal light, during a bake.

A lamp's direct light is traced by itself and is not denoised, so its shadows stay sharp.
"""

from dataclasses import dataclass

import bpy
import numpy as np
from mathutils import Vector

from ...shaders.graph.builder import find_cycles_output
from ...shaders.graph.roles import Role, get_role, set_role
from ...shaders.lightmap.bake_materials import fill_world_cone
from ..blender.cleanup import CleanupStack
from ..core.arrays import Floats, Pixels, sum_components
from ..geometry.mesh import normalize_vectors
from ..jobs import Job
from ..render.importance_map import has_sun_disc, limit_map_resolution
from ..render.render_scene import RenderScene
from ..render.world_renderer import WorldRenderer
from ..scene.lights import list_connected_nodes
from ..scene.motion import is_time_image

#: The penumbra of a wider sun needs the denoiser.
MAX_HARD_SUN_ANGLE = np.radians(1.5)
#: The lamp takes the light within this angle of the sun's center.
_CONE_RADIUS = np.radians(1)
#: The view has too few samples on a smaller sun to measure its light.
_MIN_DIAMETER = np.radians(0.25)
#: Of the whole sky's light. The shadow of a weaker sun does not justify a pass.
_MIN_LIGHT_FRACTION = 0.05
_PANORAMA_WIDTH = 512
_VIEW_ANGLE, _VIEW_SIZE, _VIEW_SAMPLES = np.radians(4), 64, 16
_CONTEXT_NODES = {"ATTRIBUTE", "CAMERA", "LIGHT_PATH"}
#: Neither a bake nor a `WorldRenderer` has fog.
_FOG_ROLES = {role for role in Role if role.name.startswith("FOG")}


@dataclass(frozen=True)
class _Sun:
    direction: Vector
    #: (3,): on a surface that faces the sun, in the working space.
    irradiance: Floats
    #: Of the uniform disc with the same second moment, in radians.
    diameter: float
    #: (3,): the radiance at the edge of the cone. It stays in the world, where a black cone would add noise.
    halo: Floats


def extract_sky_sun(render_scene: RenderScene) -> Job[bpy.types.Object | None]:
    """Return the lamp, or None if the world has no sun. The changes are reverted with `render_scene`."""
    cleanup = render_scene.cleanup
    if not ((world := render_scene.world) and _can_replace_sun(world)):
        return None
    nodes = list_connected_nodes(world)
    sky_nodes = list(filter(has_sun_disc, nodes))
    has_image = any(getattr(node, "image", None) for node in nodes)
    if len(sky_nodes) > 1 or not (sky_nodes or has_image) or any(map(_is_context_dependent, nodes)):
        return None
    with CleanupStack() as search_cleanup:
        frame = render_scene.scene.frame_current
        renderer = WorldRenderer(search_cleanup, world, frame, "bake", is_camera_ray=False)
        if sky_nodes:
            direction = _compute_direction(sky_nodes[0].sun_elevation, np.pi / 2 - sky_nodes[0].sun_rotation)
            min_irradiance = 0.0
        else:
            panorama = yield from renderer.render_panorama(_PANORAMA_WIDTH, 1)
            direction, total_irradiance = _analyze_panorama(panorama)
            min_irradiance = _MIN_LIGHT_FRACTION * total_irradiance
        pixels = yield from renderer.render_view(direction, _VIEW_ANGLE, _VIEW_SIZE, _VIEW_SAMPLES)
        sun = _measure_sun(pixels, np.array(renderer.camera.rotation_euler.to_matrix()))
    if not sun or sun.irradiance.sum() < min_irradiance:
        return None
    for node in sky_nodes:  # Cycles would aim most of the sky's samples at the disc, even if it is masked.
        cleanup.override_attributes(node, sun_disc=False)
    masked_world = cleanup.register_temporary(world.copy())
    limit_map_resolution(cleanup, masked_world, masked_radius=0 if sky_nodes else _CONE_RADIUS)
    fill_world_cone(masked_world, sun.direction, _CONE_RADIUS, sun.halo.tolist())
    render_scene.scene.world, render_scene.view_layer.world_override = masked_world, None
    lamp = _create_lamp(cleanup, sun)
    lamp.data.cycles.max_bounces = world.cycles.max_bounces
    render_scene.scene.collection.objects.link(lamp)
    return lamp


def _can_replace_sun(world: bpy.types.World) -> bool:
    """Return whether `world` has an output to edit, casts shadows, and is visible to all rays that light."""
    output = find_cycles_output(world)
    return (
        bool(output and output.inputs["Surface"].is_linked)
        and getattr(world.cycles, "use_shadows", True)
        and all(
            getattr(world.cycles_visibility, ray) for ray in ("diffuse", "glossy", "transmission", "scatter")
        )
    )


def _is_context_dependent(node: bpy.types.Node) -> bool:
    """Return whether `node` may have other values in a bake than in the empty scene of a `WorldRenderer`.

    A bake uses the current values of animated properties, and a render evaluates them again.
    """
    role, image = get_role(node.id_data), getattr(node, "image", None)
    if node.id_data.animation_data and role not in _FOG_ROLES:
        return True
    if image:
        return is_time_image(image)
    if node.type == "TEX_COORD":
        return node.object is not None
    is_used = any(output.is_linked and output.name != "Is Camera Ray" for output in node.outputs)
    return node.type in _CONTEXT_NODES and is_used and not role


def _compute_direction(elevation: float, azimuth: float) -> Vector:
    """`azimuth` is counterclockwise from +X."""
    return Vector(
        (np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation))
    )


def _analyze_panorama(panorama: Pixels) -> tuple[Vector, float]:
    """Return the brightest direction, and the integral of the summed channels over the sphere."""
    radiance, step = sum_components(panorama[..., :3]), np.pi / len(panorama)
    elevations = np.pi / 2 - (np.arange(len(radiance)) + 0.5) * step
    row, column = np.unravel_index(radiance.argmax(), radiance.shape)
    total = radiance.sum(axis=1) @ np.cos(elevations) * step**2
    return _compute_direction(elevations[row], np.pi - (column + 0.5) * step), float(total)


def _measure_sun(pixels: Pixels, camera_rotation: Floats) -> _Sun | None:
    """Return the light in the cone around the brightest spot of a view, or None unless that is a sun."""
    step = 2 * np.tan(_VIEW_ANGLE / 2) / _VIEW_SIZE
    rows, columns = (np.indices(pixels.shape[:2]).reshape(2, -1) + 0.5 - _VIEW_SIZE / 2) * step
    directions = normalize_vectors(np.column_stack([columns, -rows, -np.ones_like(rows)])) @ camera_rotation.T
    colors = pixels[..., :3].reshape(-1, 3).astype(np.float64)
    radiance = colors.sum(axis=1)
    if not (np.isfinite(colors).all() and colors.min() >= 0 and radiance.any()):
        return None
    center = normalize_vectors(radiance**2 @ directions)
    angles = np.arccos((directions @ center).clip(max=1))
    if -camera_rotation[:, 2] @ center < np.cos(_VIEW_ANGLE / 2 - _CONE_RADIUS):
        return None
    halo = colors[np.abs(angles - _CONE_RADIUS) < step].mean(axis=0)
    excess = (colors - halo) * (angles < _CONE_RADIUS)[:, None]
    if (irradiance := excess.sum(axis=0) * step**2).min() < 0 or not irradiance.any():
        return None
    diameter = float(np.sqrt(8 * np.average(angles**2, weights=excess.sum(axis=1).clip(min=0))))
    return (
        _Sun(Vector(center), irradiance, diameter, halo)
        if _MIN_DIAMETER < diameter < MAX_HARD_SUN_ANGLE
        else None
    )


def _create_lamp(cleanup: CleanupStack, sun: _Sun) -> bpy.types.Object:
    light = cleanup.register_temporary(bpy.data.lights.new("Cubelight sun", "SUN"))
    light.energy, light.color = sun.irradiance.max(), sun.irradiance / sun.irradiance.max()
    light.angle = sun.diameter
    lamp = cleanup.register_temporary(set_role(bpy.data.objects.new(light.name, light), Role.BAKE_PROXY))
    lamp.rotation_euler = sun.direction.to_track_quat("Z", "Y").to_euler()
    return lamp
