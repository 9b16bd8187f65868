"""Add the sky layer to a scene's world, and remove it without losing the user's edits."""

import bpy

from ...shaders import skybox as shader
from ...shaders.graph.animation import get_animated_paths
from ...shaders.graph.arrange import arrange_nodes
from ...shaders.graph.builder import add_node, get_or_create_node_tree, uses_nodes
from ...shaders.graph.expression_nodes import remove_helpers
from ...shaders.graph.layers import add_layer, get_active_outputs, get_layers, remove_layer
from ...shaders.graph.roles import Role, get_role, set_role
from ...shaders.graph.tree_digest import compute_tree_digest
from ..blender.cleanup import CleanupStack
from ..blender.migrations import OutdatedData
from ..cube.cubemap import Cubemap
from ..materials.overrides import (
    add_overrides,
    get_setting,
    is_setting_available,
    record_override,
    restore_overrides,
)
from ..materials.slots import remove_unused_datablocks
from ..render.importance_map import compute_map_resolution

_ROLE = shader.LAYER_ROLE
#: On a world that we created: the world that it replaced.
_PREVIOUS_WORLD_KEY = "cubelight_earlier_world"
_FIXED_SETTINGS = {"cycles.sampling_method": "MANUAL"} | {
    f"cycles_visibility.{ray}": True for ray in ("camera", "diffuse", "glossy", "transmission", "scatter")
}


def add_sky_layer(scene: bpy.types.Scene, sky: bpy.types.NodeTree) -> None:
    """Modify the scene's world in place or, if it is absent, shared, linked or has no nodes, a copy."""
    previous = scene.world
    if not (
        previous
        and not (previous.library or previous.override_library)
        and all(other.world != previous for other in bpy.data.scenes if other != scene)
        and uses_nodes(previous)
        and get_active_outputs(previous.node_tree)
    ):
        scene.world = set_role(_create_world(previous), _ROLE)
        if previous:
            scene.world[_PREVIOUS_WORLD_KEY] = previous
    add_layer(scene.world.node_tree, shader.create_world_layer(sky))


def set_sky_settings(world: bpy.types.World, cube: Cubemap) -> None:
    stride = cube.size // 32 + 1
    mean_color = cube.faces[:, ::stride, ::stride, :3].mean(axis=(0, 1, 2))
    resolution = compute_map_resolution(cube.faces.reshape(-1, cube.size, 4), 4 * cube.size)
    settings = {"cycles.sample_map_resolution": resolution, "color": mean_color.tolist()}
    add_overrides(world, _FIXED_SETTINGS | settings)


def remove_sky_layer(scene: bpy.types.Scene) -> None:
    """Remove the sky layer. An unedited copy is replaced by the previous world; an edited one is kept."""
    world = scene.world
    is_copy = get_role(world) == _ROLE
    if world.library or any(other.world == world for other in bpy.data.scenes if other != scene):
        world = scene.world = world.copy()  # The other scenes keep their sky.
    groups = [layer.node_tree for layer in get_layers(world.node_tree, _ROLE)]
    remove_layer(world.node_tree, _ROLE)
    restore_overrides(world)
    if is_copy:
        previous = world.get(_PREVIOUS_WORLD_KEY)
        for key in (_PREVIOUS_WORLD_KEY, "cubelight_role", "cubelight_schema"):
            world.pop(key, None)
        if _is_unedited_copy(world, previous):
            scene.world = previous
            bpy.data.worlds.remove(world)
        else:
            world.name = previous.name if previous else "World"
    remove_unused_datablocks(groups)


def migrate_worlds(data: OutdatedData) -> None:
    """Schema 1 always used a copy of the world, and did not record the settings that it changed."""
    for world in data.datablocks:
        if isinstance(world, bpy.types.World) and (previous := world.get(_PREVIOUS_WORLD_KEY)):
            paths = (*_FIXED_SETTINGS, "cycles.sample_map_resolution", "color")
            for path in filter(is_setting_available, paths):
                record_override(world, path, get_setting(previous, path))


def _create_world(previous: bpy.types.World | None) -> bpy.types.World:
    """Return a world with an output node that renders as `previous` does."""
    world = previous.copy() if previous else bpy.data.worlds.new("Skybox")
    world.name, world.use_fake_user = "Skybox", False
    had_nodes = previous and uses_nodes(previous)
    tree = get_or_create_node_tree(world)
    if not had_nodes or not get_active_outputs(tree):
        tree.nodes.clear()
        color = previous.color if previous and not had_nodes else 0
        add_node(tree, "OutputWorld", {"Surface": add_node(tree, "Background", {"Color": color})[0]})
        arrange_nodes(tree)
    return world


def _is_unedited_copy(world: bpy.types.World, previous: bpy.types.World | None) -> bool:
    with CleanupStack() as cleanup:
        actual = cleanup.register_temporary(world.copy())
        expected = cleanup.register_temporary(_create_world(previous))
        return _describe_world(actual) == _describe_world(expected)


def _describe_world(world: bpy.types.World) -> list[object]:
    """Return comparable values of a temporary `world`, from which fog is removed."""
    tree = world.node_tree
    remove_helpers(tree, Role.FOG)
    remove_layer(tree, Role.FOG)
    settings = [
        getattr(owner, prop.identifier)
        for owner in (world, world.mist_settings, world.light_settings, world.cycles)
        for prop in owner.bl_rna.properties
        if not (prop.is_readonly or getattr(prop, "is_array", False))
        and prop.identifier not in ("name", "tag", "sampling_method", "sample_map_resolution")
    ]
    user_keys = {key for key in world.keys() if not key.startswith(("cubelight_", "cycles"))}  # noqa: SIM118
    properties = {key: str(getattr(world[key], "to_dict", lambda key=key: world[key])()) for key in user_keys}
    return [
        compute_tree_digest(tree),
        settings,
        properties,
        get_animated_paths(world),
        get_animated_paths(tree),
    ]
