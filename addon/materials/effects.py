"""The effect registry: how layers are added, refreshed, removed and bypassed.

An effect is one group node (a layer) between a material's base shader and its output. The order of the
layers is `shaders.graph.layers.LAYER_ORDER`, because the node builders need it too.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

import bpy

from ...shaders.graph.builder import add_node, iter_nested_nodes
from ...shaders.graph.expression_nodes import (
    GROUP_COPY_ROLE,
    LayerExpressions,
    are_layer_inputs_current,
    collect_group_copies,
    prepare_group_node,
    remove_helpers,
    set_layer_inputs,
)
from ...shaders.graph.layers import (
    LAYER_ORDER,
    add_layer,
    create_layer_node,
    find_shader_source,
    find_single_output,
    get_active_outputs,
    get_layer_role,
    get_layers,
    insert_layer,
    is_export_output_current,
    remove_layer,
    restack_layers,
    update_export_output,
)
from ...shaders.graph.node_batch import edit_node_trees
from ...shaders.graph.roles import Role, filter_by_role
from ..blender.handlers import suspend_handlers
from ..blender.registration import register_list_entry
from . import slots
from .layout import arrange_layers, is_layout_current
from .overrides import Setting, set_overrides
from .synchronization import compute_digests, sync_private_materials

#: The roles of the layers that modify a base shader. A skybox layer is its material's only shader.
SURFACE_ROLES = tuple(role for role in LAYER_ORDER if role != Role.SKYBOX)


@dataclass(frozen=True)
class Effect:
    """Register it with `Registration(contexts=[register_effect(effect)])`."""

    #: The role of its layer groups, from `LAYER_ORDER`.
    role: Role
    #: Update the inputs of its layers. It runs in a handler, after the upstream effects,
    #: so it writes only what differs and frees no datablock.
    refresh: Callable[[Sequence[bpy.types.Material]], None]
    #: The settings, by dotted path, that a material with this layer needs. An outer layer's value wins.
    get_material_settings: Callable[[bpy.types.Material], Mapping[str, Setting]] = lambda material: {}
    #: Remove what it added to a material other than its layer, helper nodes and settings.
    clean_up: Callable[[bpy.types.Material], None] = lambda material: None
    #: Whether it requires EEVEE's ray tracing in this scene.
    needs_ray_tracing: Callable[[bpy.types.Scene], bool] = lambda scene: False
    #: True: its layers are in the user's shared materials, and `refresh` gets every material.
    #: False: they are in private materials, and `refresh` gets those that it has acquired.
    is_scene_wide: bool = False
    #: The group with which to restore a layer that the user deleted from this object. None removes the
    #: effect instead, which is right where the node held its settings.
    find_lost_group: Callable[[bpy.types.Object], bpy.types.NodeTree | None] = lambda obj: None


_effects: list[Effect] = []


def register_effect(effect: Effect) -> Callable[[], AbstractContextManager[None]]:
    return register_list_entry(_effects, effect)


def get_effects() -> list[Effect]:
    """Return the registered effects from the surface outward."""
    return sorted(_effects, key=lambda effect: LAYER_ORDER.index(effect.role))


def needs_ray_tracing(scene: bpy.types.Scene) -> bool:
    return any(effect.needs_ray_tracing(scene) for effect in _effects)


def add_effect(obj: bpy.types.Object, index: int, group: bpy.types.NodeTree) -> bpy.types.Material:
    """Give slot `index` a private material whose layer of that role calls `group`, and return it.

    Set the layer's inputs, then call `refresh_materials` once for all materials.
    """
    role = group["cubelight_role"]
    material = slots.acquire_material_override(obj, index, role)
    tree = material.node_tree
    if not get_active_outputs(tree):
        add_node(tree, "OutputMaterial")
    restack_layers(tree)
    add_layer(tree, group)
    set_layer_group(material, group)
    return material


def add_effect_to_slots(
    targets: Sequence[tuple[bpy.types.Object, int, bpy.types.NodeTree]],
) -> list[bpy.types.Material]:
    """Run `add_effect` on each `(object, slot index, group)` in linear time, and return the materials."""
    get_digests = cache(compute_digests)
    groups = {
        slots.acquire_material_override(obj, index, group["cubelight_role"], get_digests): group
        for obj, index, group in targets
    }
    add_missing_layers(groups)
    edit_node_trees(list(groups), lambda material: set_layer_group(material, groups[material]))
    return [add_effect(*target) for target in targets]


def set_layer_group(material: bpy.types.Material, group: bpy.types.NodeTree) -> None:
    for layer in get_layers(material.node_tree, group["cubelight_role"]):
        if layer.node_tree != group:
            layer.node_tree = group
            material.update_tag()


def add_effect_to_objects(
    objects: Iterable[bpy.types.Object],
    group: bpy.types.NodeTree,
    configure: Callable[[bpy.types.Node], None],
) -> None:
    """Run `add_effect` on every slot, call `configure` on each layer, and refresh."""
    role = group["cubelight_role"]
    materials = add_effect_to_slots(
        [(obj, index, group) for obj in objects for index in slots.get_slot_indices(obj)]
    )

    def configure_layers(material: bpy.types.Material) -> None:
        for layer in get_layers(material.node_tree, role):
            configure(layer)
        material.update_tag()

    edit_node_trees(materials, configure_layers)
    refresh_materials(materials)


def add_missing_layers(groups: Mapping[bpy.types.Material, bpy.types.NodeTree]) -> None:
    """Add a layer of its group to each material that lacks that role and has one linked output."""
    outputs = {
        material: output
        for material, group in groups.items()
        if not get_layers(material.node_tree, group["cubelight_role"])
        and (output := find_single_output(material.node_tree))
    }

    def link_layer(material: bpy.types.Material) -> None:
        insert_layer(get_layers(material.node_tree, groups[material]["cubelight_role"])[0], outputs[material])
        material.update_tag()

    edit_node_trees(list(outputs), lambda material: create_layer_node(material.node_tree, groups[material]))
    edit_node_trees(list(outputs), link_layer)


def update_layer_inputs(
    role: Role,
    materials: Iterable[bpy.types.Material],
    read_expressions: Callable[[bpy.types.Material], LayerExpressions],
) -> None:
    """Run `set_layer_inputs` with `read_expressions(material)` on each material, in linear time."""
    stale = {
        material: layer_expressions
        for material in materials
        if not are_layer_inputs_current(layer_expressions := read_expressions(material))
    }
    group_nodes = [
        (material.node_tree, group) for material in stale for group in collect_group_copies(stale[material])
    ]
    edit_node_trees(group_nodes, lambda arguments: prepare_group_node(*arguments))
    edit_node_trees(list(stale), lambda material: set_layer_inputs(material, role, stale[material]))
    for material in stale:
        material.update_tag()


def refresh_materials(materials: Iterable[bpy.types.Material]) -> None:
    """Repair the layers of `materials`, update their inputs in layer order, and apply their settings."""
    editable = [material for material in dict.fromkeys(materials) if slots.is_editable(material)]
    sync_private_materials(editable)
    for material in editable:
        if material.node_tree:
            restack_layers(material.node_tree)
    acquired_roles = {material: slots.get_effect_roles(material) for material in editable}
    effects = get_effects()
    for effect in effects:
        if targets := [
            material
            for material in editable
            if effect.is_scene_wide or effect.role in acquired_roles[material]
        ]:
            effect.refresh(targets)
    stale_trees = []
    for material in editable:
        if tree := material.node_tree:
            _apply_material_settings(material, effects)
            if not (is_export_output_current(tree) and is_layout_current(tree)):
                stale_trees.append(tree)
    edit_node_trees(stale_trees, _finalize_tree)


def remove_effect(role: Role, objects: Iterable[bpy.types.Object]) -> None:
    """Remove an effect from every slot of `objects`."""
    remove_effect_from_slots(
        role, [(obj, index) for obj in objects for index in slots.get_overridden_slots(obj, role)]
    )


def remove_effect_from_slots(role: Role, targets: Iterable[tuple[bpy.types.Object, int]]) -> None:
    """Remove an effect from `(object, slot index)` pairs, with the datablocks that only it used.

    Pass all pairs in one call: each call scans the file once for unused datablocks.
    """
    with suspend_handlers():
        released = _release_slots(role, targets)
        slots.remove_unused_datablocks([*released, *filter_by_role(bpy.data.node_groups, GROUP_COPY_ROLE)])


def repair_deleted_layers(materials: Iterable[bpy.types.Material]) -> None:
    """Restore the layer nodes that the user has deleted, or remove the rest of their effects.

    This frees no datablock, so it is safe in a handler. Scene-wide effects restore theirs in `refresh`.
    """
    acquired_roles = {
        material: slots.get_effect_roles(material) for material in materials if slots.is_editable(material)
    }
    for effect in get_effects():
        damaged = {
            material
            for material, roles in acquired_roles.items()
            if not effect.is_scene_wide and effect.role in roles and _is_layer_deleted(material, effect.role)
        }
        removed = []
        for obj in filter(slots.is_overridable, bpy.data.objects if damaged else ()):
            for index in [index for index, slot in enumerate(obj.material_slots) if slot.material in damaged]:
                if group := effect.find_lost_group(obj):
                    refresh_materials([add_effect(obj, index, group)])
                else:
                    removed.append((obj, index))
        if removed:
            _release_slots(effect.role, removed)


def _is_layer_deleted(material: bpy.types.Material, role: Role) -> bool:
    """False while Surface has no shader, as the edit is unfinished, and for a layer moved into a group."""
    tree = material.node_tree
    return (
        not get_layers(tree, role)
        and any(find_shader_source(output.inputs["Surface"]) for output in get_active_outputs(tree))
        and role not in map(get_layer_role, iter_nested_nodes(tree))
    )


def _release_slots(role: Role, targets: Iterable[tuple[bpy.types.Object, int]]) -> set[bpy.types.ID]:
    """Remove an effect from `targets`. Return the materials and groups that may now be unused."""
    released = slots.release_material_overrides(targets, role)
    groups = {layer.node_tree for material in released.kept for layer in get_layers(material.node_tree, role)}
    _remove_layers_in_batch(released.kept, role)
    refresh_materials([*released.kept, *released.restored])
    return released.discarded | groups


def remove_layers(material: bpy.types.Material, roles: Collection[Role] = SURFACE_ROLES) -> None:
    """Remove the layers of `roles` with their helper nodes and settings. The slots do not change.

    With the default `roles`, this turns a temporary copy into a plain material. Do that within
    `suspend_handlers`, or the next update adds the scene-wide effects again.
    """
    if not (tree := material.node_tree):
        return
    effects = get_effects()
    for effect in effects:
        if effect.role in roles:
            effect.clean_up(material)
    for role in roles:
        remove_helpers(tree, role)
        remove_layer(tree, role)
    _apply_material_settings(material, effects)
    _finalize_tree(tree)


def remove_shared_layers(role: Role) -> None:
    """Remove the layers of a scene-wide effect from every editable material."""
    materials = [
        material
        for material in filter(slots.is_editable, bpy.data.materials)
        if material.node_tree and get_layers(material.node_tree, role)
    ]
    _remove_layers_in_batch(materials, role)


def _remove_layers_in_batch(materials: Sequence[bpy.types.Material], role: Role) -> None:
    edit_node_trees(materials, lambda material: remove_layers(material, [role]))
    for material in materials:
        material.update_tag()


@contextmanager
def bypass_effects(
    materials: Iterable[bpy.types.Material] | None = None, roles: Collection[Role] = SURFACE_ROLES
) -> Iterator[None]:
    """Link each material's base shader past the layers of `roles` until the block ends.

    An exporter then reads its own base color, alpha and emission. `materials` defaults to all.
    """
    with suspend_handlers(), ExitStack() as cleanup:
        for material in list(bpy.data.materials if materials is None else materials):
            tree = material.node_tree
            outgoing_links = [
                (link.from_socket, link.to_socket)
                for link in (tree.links if tree else ())
                if get_layer_role(link.from_node) in roles
                and link.from_socket.type == "SHADER"
                and get_layer_role(link.to_node) not in roles
            ]
            for layer_output, target in outgoing_links:
                cleanup.callback(tree.links.new, layer_output, target)
                if source := find_shader_source(target, roles):
                    tree.links.new(source, target)
                else:
                    tree.links.remove(target.links[0])
        yield


def _apply_material_settings(material: bpy.types.Material, effects: Sequence[Effect]) -> None:
    """Apply the settings that all of its layers together require."""
    roles = set(map(get_layer_role, material.node_tree.nodes))
    required: dict[str, Setting] = {}
    for effect in effects:
        if effect.role in roles:
            required.update(effect.get_material_settings(material))
    set_overrides(material, required)


def _finalize_tree(tree: bpy.types.NodeTree) -> None:
    update_export_output(tree)
    arrange_layers(tree)
