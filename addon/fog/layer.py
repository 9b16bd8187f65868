"""Add, update and remove the fog layer of one material or world."""

from collections.abc import Sequence
from typing import TypeAlias

import bpy

from ...shaders.fog.groups import NO_FOG_KEY, LayerVariant, create_layer_group, find_inner_group_node
from ...shaders.fog.volume import link_scene_fog
from ...shaders.graph.analysis import Expression, read_surface
from ...shaders.graph.builder import uses_nodes
from ...shaders.graph.expression_nodes import LayerExpressions
from ...shaders.graph.layers import (
    add_layer,
    find_layer_target,
    find_single_output,
    get_active_outputs,
    get_layers,
    remove_layer,
)
from ...shaders.graph.roles import Role, filter_by_role, get_role
from ..materials import effects
from ..materials.default_material import enable_nodes, revert_enabled_nodes
from ..materials.layout import arrange_layers
from ..materials.slots import is_editable

Owner: TypeAlias = bpy.types.Material | bpy.types.World


def is_sky(owner: Owner) -> bool:
    return isinstance(owner, bpy.types.World) or get_role(owner) == Role.SKYBOX


class FogLayerBuilder:
    """Adds fog layers that use one controls group."""

    def __init__(self, controls: bpy.types.NodeTree) -> None:
        self._controls = controls
        self._groups = {
            group["variant"]: group
            for group in filter_by_role(bpy.data.node_groups, Role.FOG)
            if (inner := find_inner_group_node(group)) and inner.node_tree == controls
        }

    def refresh_layers(self, owners: Sequence[Owner]) -> None:
        """Add or update the fog layers of `owners`. Writes nothing if they are up to date."""
        self._add_missing_layers(owners)
        effects.update_layer_inputs(Role.FOG, owners, self._prepare_layers)
        for owner in owners:
            if isinstance(owner, bpy.types.World) and self._can_be_fogged(owner) and owner.node_tree:
                arrange_layers(owner.node_tree)

    def _add_missing_layers(self, owners: Sequence[Owner]) -> None:
        """Add the layer to node materials in one batch, which is faster than `_prepare_layers` on each."""
        targets = {
            owner: find_layer_target(output, Role.FOG)
            for owner in owners
            if isinstance(owner, bpy.types.Material)
            and self._can_be_fogged(owner)
            and uses_nodes(owner)
            and owner.node_tree
            and not get_layers(owner.node_tree, Role.FOG)
            and (output := find_single_output(owner.node_tree))
        }
        effects.add_missing_layers(
            {owner: self._choose_variant(owner, target)[0] for owner, target in targets.items()}
        )

    def _prepare_layers(self, owner: Owner) -> LayerExpressions:
        """Add, move or remove the fog layers of `owner`. Return them with their input expressions."""
        if not self._can_be_fogged(owner):
            remove_fog_layer(owner)
            return []
        if not uses_nodes(owner):
            if not owner.users:
                return []
            enable_nodes(owner)
        tree = owner.node_tree
        outputs = get_active_outputs(tree)
        if not any(output.inputs["Surface"].is_linked for output in outputs):
            link_scene_fog(tree, self._controls)
            return []
        fog_layers = get_layers(tree, Role.FOG)
        if not (
            fog_layers
            and all(_is_linked_to_output(layer, outputs) for layer in fog_layers)
            and _are_outputs_fogged(outputs)
        ):
            remove_layer(tree, Role.FOG)
            fog_layers = [layer.node for layer in add_layer(tree, self._get_or_create_group("Opaque"))]
        return [(layer, self._update_variant(owner, layer)) for layer in fog_layers]

    def _can_be_fogged(self, owner: Owner) -> bool:
        if not is_editable(owner) or getattr(owner, "is_grease_pencil", False) or NO_FOG_KEY in owner:
            return False
        return bool(self._controls.get("sky")) or not is_sky(owner)

    def _update_variant(self, owner: Owner, layer: bpy.types.Node) -> dict[str, Expression]:
        """Assign the group variant that the surface needs. Return the expressions for its inputs."""
        group, expressions = self._choose_variant(owner, layer.inputs[0])
        if layer.node_tree != group:
            layer.node_tree = group
        return expressions

    def _choose_variant(
        self, owner: Owner, target: bpy.types.NodeSocket
    ) -> tuple[bpy.types.NodeTree, dict[str, Expression]]:
        """Return the layer group for the shader linked to `target`, and the expressions for its inputs."""
        transparency = 0.0 if is_sky(owner) else read_surface(target).transparency
        variant: LayerVariant = "Sky" if is_sky(owner) else "Opaque" if transparency == 0.0 else "Transparent"
        return self._get_or_create_group(variant), (
            {"Transparency": transparency} if variant == "Transparent" else {}
        )

    def _get_or_create_group(self, variant: LayerVariant) -> bpy.types.NodeTree:
        if variant not in self._groups:
            self._groups[variant] = create_layer_group(self._controls, variant)
        return self._groups[variant]


def remove_fog_layer(owner: Owner) -> None:
    if owner.node_tree and is_editable(owner):
        if isinstance(owner, bpy.types.World):
            remove_layer(owner.node_tree, Role.FOG)
            arrange_layers(owner.node_tree)
        elif get_layers(owner.node_tree, Role.FOG):
            effects.remove_layers(owner, [Role.FOG])
        link_scene_fog(owner.node_tree, None)
        revert_enabled_nodes(owner)


def _is_linked_to_output(layer: bpy.types.Node, outputs: list[bpy.types.Node]) -> bool:
    targets = [find_layer_target(output, Role.FOG) for output in outputs]
    return any(link.to_socket in targets for link in layer.outputs[0].links)


def _are_outputs_fogged(outputs: list[bpy.types.Node]) -> bool:
    sources = (link.from_node for output in outputs for link in find_layer_target(output, Role.FOG).links)
    return all(get_role(getattr(source, "node_tree", None)) == Role.FOG for source in sources)
