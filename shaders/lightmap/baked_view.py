"""Shade a material from baked light.

The material gets a second, baked shader, in which a group of `baked_surface.py` replaces each BSDF. A layer
selects between the two.
"""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from operator import add

import bpy

from ..graph.analysis import is_animated, iter_upstream_nodes
from ..graph.builder import (
    Input,
    Node,
    Socket,
    Value,
    add_group_node,
    add_node,
    create_group,
    lerp,
    set_input,
)
from ..graph.drivers import remove_nodes
from ..graph.expression_nodes import create_driven_node, invalidate_layer_inputs
from ..graph.layers import (
    BAKED_VIEW,
    create_layer_node,
    find_layer_target,
    find_single_output,
    get_active_outputs,
    get_layer_role,
    insert_layer,
    is_backface_culled,
    remove_layer,
)
from ..graph.roles import filter_by_role, set_role
from ..graph.tree_digest import compute_tree_digest, compute_user_digest, get_user_nodes, hash_description
from .baked_surface import (
    CULLING_INPUT,
    PART_ROLE,
    LightSources,
    SurfaceKind,
    build_view_weight,
    create_surface_group,
)

LAYER_ROLE = BAKED_VIEW
#: On the muted nodes of a layer group that hold its surface groups: the `SurfaceKind`.
_SURFACE_KIND_KEY = "cubelight_surface_kind"
#: On a layer node or a baked node group: the digest of the nodes that the baked shader was built from.
_SOURCE_DIGEST_KEY = "cubelight_twin_of"
#: By `bl_idname`. Any other shader is `SurfaceKind.OTHER`.
_SURFACE_KINDS = {
    "ShaderNodeBsdfDiffuse": SurfaceKind.DIFFUSE,
    "ShaderNodeBsdfToon": SurfaceKind.DIFFUSE,
    "ShaderNodeBsdfSheen": SurfaceKind.DIFFUSE,
    "ShaderNodeSubsurfaceScattering": SurfaceKind.DIFFUSE,
    "ShaderNodeBsdfAnisotropic": SurfaceKind.GLOSSY,
    "ShaderNodeBsdfMetallic": SurfaceKind.GLOSSY,
    "ShaderNodeBsdfPrincipled": SurfaceKind.PRINCIPLED,
}
_UNLIT_TYPES = {"BSDF_TRANSPARENT", "HOLDOUT", "GROUP_INPUT", "GROUP", "MIX_SHADER", "ADD_SHADER", "REROUTE"}
#: The inputs of a Principled BSDF that a copy for one reflection lobe must not have.
_NON_REFLECTIVE_INPUTS = {
    "Alpha": 1.0,
    "Emission Strength": 0.0,
    "Subsurface Weight": 0.0,
    "Transmission Weight": 0.0,
    "Metallic": 0.0,
}

#: A shader node and the group that replaces it or one of its lobes.
_GroupKey = tuple[bpy.types.Node, bpy.types.NodeTree]


def create_layer_group(sources: LightSources) -> bpy.types.NodeTree:
    """Return the group that selects the baked shader wherever `sources` have light."""
    group = create_group(
        "Baked View",
        LAYER_ROLE,
        {"Lit": Input("Shader"), "Baked": Input("Shader")},
        lambda inputs: {"Shader": lerp(inputs[0], inputs[1], build_view_weight(inputs[0].tree, sources))},
    )
    # Not custom properties: EEVEE logs a user count error for their datablocks with each material.
    for kind in SurfaceKind:
        surface_node = add_group_node(group, create_surface_group(kind, sources)).node
        surface_node[_SURFACE_KIND_KEY], surface_node.mute, surface_node.hide = str(kind), True, True
    return group


class BakedView:
    """Builds the baked shaders of one layer group."""

    def __init__(self, layer_group: bpy.types.NodeTree) -> None:
        self._layer_group = layer_group
        self._surface_groups = {
            SurfaceKind(surface_node[_SURFACE_KIND_KEY]): surface_node.node_tree
            for surface_node in layer_group.nodes
            if _SURFACE_KIND_KEY in surface_node
        }
        self._owner: bpy.types.Material | None = None
        #: By tree: the group nodes that its baked shader needs. The output's group is the layer group.
        self._planned_groups: dict[bpy.types.NodeTree, list[_GroupKey]] = {}
        #: The group nodes from `prepare_group_nodes`.
        self._prepared_nodes: dict[_GroupKey, Node] = {}
        self._compute_group_digest = cache(compute_tree_digest)
        self._baked_groups = {
            group.get(_SOURCE_DIGEST_KEY): group
            for group in filter_by_role(bpy.data.node_groups, PART_ROLE)
            if not group.library
        }

    def is_current(self, material: bpy.types.Material) -> bool:
        """Return whether each output has a layer whose baked shader matches the material's own nodes."""
        targets = (find_layer_target(output, LAYER_ROLE) for output in get_active_outputs(material.node_tree))
        for source in filter(None, map(_get_source_socket, targets)):
            if get_layer_role(source.node) != LAYER_ROLE:
                return False
            # A layer with no input is left unchanged until the user links a shader.
            is_linked = source.node.inputs[0].is_linked
            if is_linked and source.node.get(_SOURCE_DIGEST_KEY) != self._compute_digest(material):
                return False
        return True

    def can_prepare(self, material: bpy.types.Material) -> bool:
        """Return whether `material` can be built in a batch. If so, convert its node groups, which cannot."""
        if not (output := find_single_output(material.node_tree)):
            return False
        self._owner, target = material, find_layer_target(output, LAYER_ROLE)
        if not _get_source_socket(target):
            return False
        groups = self._planned_groups[material.node_tree] = [(output, self._layer_group)]
        for source in iter_upstream_nodes(target):
            if source.mute or not any(socket.type == "SHADER" for socket in source.outputs):
                continue
            if source.type == "GROUP" and source.node_tree:
                groups.append((source, self._convert_group(source.node_tree)))
            elif source.type not in _UNLIT_TYPES:
                kind = _SURFACE_KINDS.get(source.bl_idname, SurfaceKind.OTHER)
                groups.append((source, self._surface_groups[kind]))
                if kind == SurfaceKind.PRINCIPLED and _has_other_lobes(source):
                    groups.append((source, self._surface_groups[SurfaceKind.OTHER]))
        return True

    def prepare_group_nodes(self, material: bpy.types.Material) -> None:
        """Add the group nodes before `build_baked_shader`: in a batch, they get their sockets later."""
        tree = material.node_tree
        for source, group in self._planned_groups.pop(tree):
            added = (
                create_layer_node(tree, group) if group == self._layer_group else add_group_node(tree, group)
            )
            added.node["cubelight_role"] = PART_ROLE
            self._prepared_nodes[source, group] = added

    def build_baked_shader(self, material: bpy.types.Material) -> None:
        """Add the layer and its baked shader to a material that has neither."""
        tree, digest = material.node_tree, self._compute_digest(material)
        self._owner, source_nodes = (
            material,
            set(tree.nodes).difference(filter_by_role(tree.nodes, PART_ROLE)),
        )
        for output in get_active_outputs(tree):
            if lit_shader := _get_source_socket(find_layer_target(output, LAYER_ROLE)):
                prepared = self._prepared_nodes.get((output, self._layer_group))
                layer = (prepared or create_layer_node(tree, self._layer_group)).node
                layer[_SOURCE_DIGEST_KEY] = digest
                if baked_shader := self._convert_shader(lit_shader):
                    set_input(layer.inputs[1], baked_shader)
                insert_layer(layer, output)
        for added_node in set(tree.nodes) - source_nodes:
            added_node["cubelight_role"], added_node.hide = PART_ROLE, not get_layer_role(added_node)
        invalidate_layer_inputs(tree)

    def _compute_digest(self, material: bpy.types.Material) -> str:
        groups = (
            getattr(source_node, "node_tree", None) for source_node in get_user_nodes(material.node_tree)
        )
        return hash_description(
            [compute_user_digest(material), *map(self._compute_group_digest, filter(None, groups))]
        )

    def _convert_shader(self, shader: bpy.types.NodeSocket | None) -> Socket | None:
        if shader is None:
            return None
        source, tree = shader.node, shader.id_data
        if source.mute:
            bypass_inputs = (link.from_socket for link in source.internal_links if link.to_socket == shader)
            return self._convert_shader(next(map(_get_source_socket, bypass_inputs), None))
        if source.type == "REROUTE":
            return self._convert_shader(_get_source_socket(source.inputs[0]))
        if source.type in ("MIX_SHADER", "ADD_SHADER"):
            return add_node(tree, source.bl_idname.removeprefix("ShaderNode"), self._convert_inputs(source))[
                0
            ]
        if source.type == "GROUP" and source.node_tree and shader.type == "SHADER":
            group_node = self._get_group_node(source, self._convert_group(source.node_tree))
            for index, value in self._convert_inputs(source).items():
                set_input(group_node.node.inputs[index], value)
            return group_node[list(source.outputs).index(shader)]
        if source.type == "BSDF_PRINCIPLED":
            return self._convert_principled(source)
        if source.type in _UNLIT_TYPES or shader.type != "SHADER":
            return Socket(shader)
        kind = _SURFACE_KINDS.get(source.bl_idname, SurfaceKind.OTHER)
        return self._add_surface(source, kind, Socket(shader))

    def _convert_inputs(self, source: bpy.types.Node) -> dict[int, Value]:
        values = (
            self._convert_shader(_get_source_socket(socket))
            if socket.type == "SHADER"
            else self._read_input(socket)
            for socket in source.inputs
        )
        return {index: value for index, value in enumerate(values) if value is not None}

    def _is_culled(self) -> bool:
        return bool(self._owner and is_backface_culled(self._owner))

    def _get_group_node(self, source: bpy.types.Node, group: bpy.types.NodeTree) -> Node:
        return self._prepared_nodes.get((source, group)) or add_group_node(source.id_data, group)

    def _add_surface(self, source: bpy.types.Node, kind: SurfaceKind, shader: Socket) -> Socket:
        """Add the surface group of `kind`, with `shader` and the inputs of the BSDF `source`."""
        surface = self._get_group_node(source, self._surface_groups[kind])
        for target in surface.node.inputs:
            if target.type == "SHADER":
                set_input(target, shader)
            elif target.name == CULLING_INPUT:
                set_input(target, float(self._is_culled()))
            else:  # The Metallic BSDF has a Base Color, and no Color.
                self._copy_input(source.inputs.get(target.name) or source.inputs["Base Color"], target)
        return surface[0]

    def _convert_principled(self, source: bpy.types.Node) -> Socket:
        tree = source.id_data
        alpha, strength, metallic, transmission = (
            self._read_input(source.inputs[name])
            for name in ("Alpha", "Emission Strength", "Metallic", "Transmission Weight")
        )
        if metallic == 1:
            reflection = self._copy_lobe(source, {"Metallic": 1.0})
        else:
            reflection = self._copy_lobe(source, {"Base Color": 0.0})
            if transmission:
                reflection = add_node(tree, "MixShader", {0: transmission, 1: reflection})[0]
            if metallic:
                reflection = lerp(reflection, self._copy_lobe(source, {"Metallic": 1.0}), metallic)
        shader = self._add_surface(source, SurfaceKind.PRINCIPLED, reflection)
        other_lobes = []
        if transmission:
            glass = self._copy_lobe(source, {"Transmission Weight": 1.0})
            glass = add_node(tree, "MixShader", {0: transmission, 2: glass})[0]
            other_lobes.append(add_node(tree, "MixShader", {0: metallic, 1: glass})[0])
        if strength:
            color = self._read_input(source.inputs["Emission Color"])
            other_lobes.append(add_node(tree, "Emission", {0: color, 1: strength})[0])
        if other_lobes:
            shader += self._add_surface(source, SurfaceKind.OTHER, reduce(add, other_lobes))
        if alpha is not None and alpha != 1:
            shader = lerp(add_node(tree, "BsdfTransparent")[0], shader, alpha)
        return shader

    def _copy_lobe(self, source: bpy.types.Node, values: Mapping[str, float]) -> Socket:
        """Copy a Principled BSDF, with the constant `values` that leave one of its lobes."""
        constants = {**_NON_REFLECTIVE_INPUTS, **values}
        lobe = add_node(source.id_data, "BsdfPrincipled", constants, distribution=source.distribution)
        for socket, target in zip(source.inputs, lobe.node.inputs, strict=True):
            if socket.name not in constants and not socket.name.startswith(("Emission", "Subsurface")):
                self._copy_input(socket, target)
        return lobe[0]

    def _copy_input(self, socket: bpy.types.NodeSocket, target: bpy.types.NodeSocket) -> None:
        value = self._read_input(socket)
        # Each write updates the tree. An unlinked normal has a default value that the BSDF ignores.
        if isinstance(value, Socket) or not (socket.hide_value or value is None or _has_value(target, value)):
            set_input(target, value)

    def _convert_group(self, group: bpy.types.NodeTree) -> bpy.types.NodeTree:
        key = hash_description([self._compute_group_digest(group), self._layer_group.name, self._is_culled()])
        if key not in self._baked_groups:
            baked_group = self._baked_groups[key] = set_role(group.copy(), PART_ROLE)
            baked_group.name, baked_group.use_fake_user, baked_group[_SOURCE_DIGEST_KEY] = (
                f".{group.name} (baked)",
                False,
                key,
            )
            for output_node in [
                group_node for group_node in baked_group.nodes if group_node.type == "GROUP_OUTPUT"
            ]:
                for target in output_node.inputs:
                    if target.type == "SHADER" and (
                        baked_shader := self._convert_shader(_get_source_socket(target))
                    ):
                        set_input(target, baked_shader)
        return self._baked_groups[key]

    def _read_input(self, target: bpy.types.NodeSocket) -> "Value | None":
        if source := _get_source_socket(target):
            return Socket(source)
        if is_animated(target):
            return create_driven_node(self._owner, target.id_data, target)
        return getattr(target, "default_value", None)


def remove_baked_view(tree: bpy.types.NodeTree) -> None:
    remove_layer(tree, LAYER_ROLE)
    remove_nodes(tree, filter_by_role(tree.nodes, PART_ROLE))


def _has_value(socket: bpy.types.NodeSocket, value: float | Sequence[float]) -> bool:
    return (
        socket.default_value == value
        if isinstance(value, int | float)
        else socket.default_value[:] == value[:]
    )


def _has_other_lobes(principled: bpy.types.Node) -> bool:
    sockets = (principled.inputs[name] for name in ("Emission Strength", "Transmission Weight"))
    return any(
        _get_source_socket(socket) or is_animated(socket) or socket.default_value for socket in sockets
    )


def _get_source_socket(target: bpy.types.NodeSocket) -> bpy.types.NodeSocket | None:
    links = target.links if target.is_linked else ()
    return next((link.from_socket for link in links if not link.is_muted), None)
