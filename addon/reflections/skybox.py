"""The skybox. The world renders it at infinity; in fixed mode, a cube mesh renders it for camera rays."""

from collections.abc import Sequence
from typing import Any

import bpy

from ...shaders import skybox as shader
from ...shaders.graph.builder import set_input
from ...shaders.graph.layers import get_layers
from ...shaders.graph.roles import Role, filter_by_role, set_role
from ..blender.migrations import require_supported_file
from ..blender.preconditions import require_cycles
from ..blender.socket_parameters import check_values
from ..errors import CubelightError
from ..materials.slots import remove_unused_datablocks
from .lookups import get_atlas_images, get_or_create_lookup, replace_source, resolve_lookup
from .sources import Source, get_source_name, load_cubemap
from .world import add_sky_layer, remove_sky_layer, set_sky_settings

ROLE = shader.LAYER_ROLE
_HALF_WIDTH_METERS = 25
_CORNERS = [(x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]
_INWARD_FACES = [(2, 3, 1, 0), (6, 7, 3, 2), (4, 5, 7, 6), (0, 1, 5, 4), (0, 4, 6, 2), (5, 1, 3, 7)]


def add_skybox(
    scene: bpy.types.Scene, source: Source, name: str = "", *, fixed: bool | None = None, **values: Any
) -> bpy.types.Object:
    """Add a skybox to `scene`, or replace its cubemap. Return the cube. For `values`, see `adjust`."""
    require_supported_file()
    require_cycles()
    _check_parameters(values)
    sky = find_sky_group(scene)
    if scene.library or (sky and sky.library):
        raise CubelightError("The scene or its skybox is linked from another file: change the sky there")
    cube = load_cubemap(source)
    is_rough = sky is not None and len(get_atlas_images(resolve_lookup(sky))) > 1
    lookup = get_or_create_lookup(cube, name or get_source_name(source), is_rough=is_rough)
    if sky:
        replace_source(sky, lookup)
    else:
        remove_skybox(scene)  # A cube may remain if the user has replaced the world.
        add_sky_layer(scene, shader.create_sky_group(lookup))
    set_sky_settings(scene.world, cube)
    adjust(scene, **values)
    return set_fixed(scene, is_fixed(scene) if fixed is None else fixed)


def remove_skybox(scene: bpy.types.Scene) -> None:
    """Remove the skybox, and keep the user's edits of the world. Chrome keeps its reference to the sky."""
    require_cycles()
    for cube in filter_by_role(scene.objects, ROLE):
        mesh, materials = cube.data, cube.data.materials[:]
        bpy.data.objects.remove(cube)
        remove_unused_datablocks([mesh, *materials])
    if find_sky_group(scene):
        remove_sky_layer(scene)


def find_sky_group(scene: bpy.types.Scene) -> bpy.types.NodeTree | None:
    """Return the group that outputs the sky color, or None if `scene` has no skybox."""
    for layer in _get_world_layers(scene):
        return _get_group_node(layer.node_tree, shader.SKY_ROLE).node_tree
    return None


def controls(scene: bpy.types.Scene) -> dict[str, bpy.types.NodeSocket]:
    """Return the Rotation, Strength, Tint and Lights Scene sockets by name. They can be set and keyed."""
    if not (sky := find_sky_group(scene)):
        raise CubelightError(f"{scene.name} has no skybox")
    sockets = (
        *_get_group_node(sky, shader.CONTROLS_ROLE).inputs,
        _get_world_layers(scene)[0].inputs["Lights Scene"],
    )
    return {socket.name: socket for socket in sockets}


def adjust(
    scene: bpy.types.Scene,
    *,
    rotation: float | None = None,
    strength: float | None = None,
    tint: Sequence[float] | None = None,
    lights_scene: bool | None = None,
) -> None:
    """Set the controls whose argument is not None. `rotation` is in radians, counterclockwise about Z."""
    require_supported_file()
    values = {"rotation": rotation, "strength": strength, "tint": tint, "lights_scene": lights_scene}
    sockets = controls(scene)
    for name, value in _check_parameters(values).items():
        set_input(sockets[shader.PARAMETERS[name].label], value)


def _check_parameters(values: dict[str, Any]) -> dict[str, Any]:
    """Validate and return those of `values` that are not None."""
    explicit = {name: value for name, value in values.items() if value is not None}
    check_values(shader.PARAMETERS, explicit)
    return explicit


def find_cube_object(scene: bpy.types.Scene) -> bpy.types.Object | None:
    return next(iter(filter_by_role(scene.objects, ROLE)), None)


def is_fixed(scene: bpy.types.Scene) -> bool:
    return (cube := find_cube_object(scene)) is not None and not cube.hide_render


def set_fixed(scene: bpy.types.Scene, fixed: bool) -> bpy.types.Object:
    """Show the cube, which is sampled by position, if `fixed`; otherwise hide it. Return the cube."""
    if not (sky := find_sky_group(scene)):
        raise CubelightError(f"{scene.name} has no skybox")
    cube = find_cube_object(scene) or _create_cube(scene, sky)
    cube.hide_render = cube.hide_viewport = not fixed
    return cube


def _get_world_layers(scene: bpy.types.Scene) -> list[bpy.types.Node]:
    tree = scene.world and scene.world.node_tree
    return get_layers(tree, ROLE) if tree else []


def _get_group_node(tree: bpy.types.NodeTree, role: Role) -> bpy.types.Node:
    return get_layers(tree, role)[0]


def _create_cube(scene: bpy.types.Scene, sky: bpy.types.NodeTree) -> bpy.types.Object:
    mesh = set_role(bpy.data.meshes.new("Skybox"), ROLE)
    mesh.from_pydata(_CORNERS, [], _INWARD_FACES)
    mesh.materials.append(material := set_role(bpy.data.materials.new("Skybox"), ROLE))
    shader.build_cube_material(material, sky)
    cube = set_role(bpy.data.objects.new("Skybox", mesh), ROLE)
    cube.scale = (_HALF_WIDTH_METERS / scene.unit_settings.scale_length,) * 3
    cube.lock_rotation = (True,) * 3  # The lighting comes from the world and would not rotate with it.
    # Other rays pass through to the world, which Cycles can importance-sample.
    for ray in ("diffuse", "glossy", "transmission", "volume_scatter", "shadow"):
        setattr(cube, f"visible_{ray}", False)
    cube.hide_probe_volume = cube.hide_probe_sphere = cube.hide_probe_plane = True
    scene.collection.objects.link(cube)
    return cube
