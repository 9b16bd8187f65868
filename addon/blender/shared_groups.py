"""Replace the shared node groups of an older release with their current definition."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import bpy

from ...shaders import blend, cube_lookup, phong, skybox
from ...shaders.fog import groups, volume
from ...shaders.graph.animation import get_action_users, get_fcurve_collections
from ...shaders.graph.roles import Role, get_role


def _rebuild_fog_formula(group: bpy.types.NodeTree) -> bpy.types.NodeTree:
    groups.rebuild_formula(group, group["kind"], group.get("probes", 0))
    return group


def _rebuild_fog_layer(group: bpy.types.NodeTree) -> bpy.types.NodeTree:
    controls_node = groups.find_inner_group_node(group)
    return groups.create_layer_group(controls_node.node_tree, group["variant"]) if controls_node else group


#: By role: takes the stored group, and returns the current equivalent or the same group rebuilt in place.
#: Groups that hold one object's data, such as a chrome layer, are left to their feature's migration.
GROUP_BUILDERS: dict[str, Callable[[bpy.types.NodeTree], bpy.types.NodeTree]] = {
    Role.BLEND: lambda group: blend.get_or_create_blend_group(blend.get_blend_state(group)),
    Role.CUBE_ATLAS: lambda _: cube_lookup.get_or_create_atlas_group(),
    Role.FOG: _rebuild_fog_layer,
    Role.FOG_FORMULA: _rebuild_fog_formula,
    Role.FOG_VOLUME: lambda group: volume.get_or_create_volume_group(group["shape"]),
    Role.PHONG: lambda _: phong.get_or_create_phong_group(),
    Role.SKY_CONTROLS: lambda _: skybox.get_or_create_controls_group(),
    Role.WITHOUT_MIPMAPS: lambda _: cube_lookup.get_or_create_unfiltered_group(),
}


def update_shared_group(group: bpy.types.NodeTree) -> None:
    """Update `group` to the current definition. It may be removed; a role without a builder is skipped."""
    role = get_role(group)
    if role not in GROUP_BUILDERS:
        return
    del group["cubelight_role"]  # Otherwise a get-or-create builder returns `group` itself.
    try:
        current = GROUP_BUILDERS[role](group)
    finally:
        group["cubelight_role"] = role
    if current != group:
        replace_node_group(group, current)


def replace_node_group(old_group: bpy.types.NodeTree, new_group: bpy.types.NodeTree) -> None:
    """Replace and remove `old_group`. Values, links and keyframes are matched by socket name."""
    if _get_interface_signature(old_group) != _get_interface_signature(new_group):
        for user in bpy.data.user_map(subset=[old_group])[old_group]:
            tree = getattr(user, "node_tree", user)
            for node in getattr(tree, "nodes", ()):
                if getattr(node, "node_tree", None) == old_group:
                    _switch_node_group(node, new_group)
    name, is_new = old_group.name, not new_group.users or new_group.name.startswith(f"{old_group.name}.")
    new_group.use_fake_user |= old_group.use_fake_user
    old_group.user_remap(new_group)
    bpy.data.node_groups.remove(old_group)
    if is_new:
        new_group.name = name


def _get_interface_signature(group: bpy.types.NodeTree) -> list[tuple[str, ...]]:
    sockets = (item for item in group.interface.items_tree if item.item_type == "SOCKET")
    return [(socket.in_out, socket.identifier, socket.name, socket.socket_type) for socket in sockets]


def _switch_node_group(node: bpy.types.Node, group: bpy.types.NodeTree) -> None:
    """Blender matches sockets by identifier, which shifts when a socket is inserted."""
    tree = node.id_data
    values = {
        (socket.name, socket.type): socket.default_value[:]
        if socket.type in ("RGBA", "VECTOR")
        else socket.default_value
        for socket in node.inputs
        if hasattr(socket, "default_value")
    }
    sources = [(link.from_socket, link.to_socket.name) for link in tree.links if link.to_node == node]
    targets = [(link.from_socket.name, link.to_socket) for link in tree.links if link.from_node == node]
    with _reindex_input_curves(node):
        node.node_tree = None
        node.node_tree = group
    for socket in node.inputs:
        if (socket.name, socket.type) in values:
            socket.default_value = values[socket.name, socket.type]
    for source, name in sources:
        if name in node.inputs:
            tree.links.new(source, node.inputs[name])
    for name, target in targets:
        if name in node.outputs:
            tree.links.new(node.outputs[name], target)


@contextmanager
def _reindex_input_curves(node: bpy.types.Node) -> Iterator[None]:
    """F-curves address an input by index: move them with its name, and delete those of a removed input."""
    animation = node.id_data.animation_data
    action_curves = (
        [
            curves
            for action_user in get_action_users(animation)
            for curves in get_fcurve_collections(action_user)
        ]
        if animation
        else []
    )
    sockets = (socket for socket in node.inputs if hasattr(socket, "default_value"))
    names = {socket.path_from_id("default_value"): socket.name for socket in sockets}
    detached = [
        (curves, curve, names[curve.data_path])
        for curves in ([animation.drivers, *action_curves] if animation else [])
        for curve in curves
        if curve.data_path in names
    ]
    for _, curve, name in detached:
        curve.data_path = f'["{name}"]'  # Blender 5 deletes the F-curves of a socket that it removes.
    yield
    for curves, curve, name in detached:
        if name in node.inputs:
            curve.data_path = node.inputs[name].path_from_id("default_value")
        else:
            curves.remove(curve)
