"""Replace the materials that glTF cannot hold by ones that it can, baking inputs to textures if needed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import log2, sqrt

import bpy
import bmesh
import numpy as np
from mathutils import Matrix

from ...shaders.graph.analysis import (
    Expression,
    SocketReference,
    get_matching_socket,
    read_surface,
    read_value,
)
from ...shaders.graph.builder import add_node, find_cycles_output, iter_nested_nodes
from ...shaders.graph.layers import get_base_shader_input, get_layers
from ...shaders.graph.roles import Role
from ..blender.cleanup import CleanupStack
from ..blender.handlers import suspend_handlers
from ..core.arrays import Floats, Mask
from ..core.formatting import format_name_list
from ..geometry.charts import compute_charts
from ..geometry.unwrap import compute_relative_scale, pack_charts
from ..jobs import Job, Step
from ..materials.effects import remove_layers
from ..materials.slots import read_face_slot_indices
from ..scene.traversal import read_mesh_geometry, read_uvs
from .datablocks import ID
from .model import ModelNode
from .portability import Domain, find_domain, is_portable, iterate_references
from .surface import (
    ALPHA,
    BASE_COLOR,
    NORMAL,
    TRANSMISSION,
    SurfaceInputs,
    connect_principled,
    find_principled_node,
    read_surface_inputs,
)
from .texture_baker import TEXTURE_GROUPS, BakeSurface, TextureBaker, store_textures

_UV_NAME, _MAX_UV_MAPS, _PADDING = "Baked Textures", 8, 4
_MIN_SIZE, _MAX_SIZE, _MAX_TILE_SIZE, _CONSTANT_SIZE = 128, 2048, 4096, 4
#: All baked textures of one input together. A large level gets a lower density.
_TEXEL_BUDGET = 4 * 2048**2
#: Further instances of a mesh share the textures of the first.
_MAX_INSTANCE_BAKES = 64
_TEXTURE_INPUTS = [name for group in TEXTURE_GROUPS for name in group]


@dataclass(frozen=True)
class _Plan:
    #: The inputs to bake. Without any, the shader only has to become one Principled BSDF.
    baked_names: list[str]
    domain: Domain
    uses_texture_alpha: bool
    #: Whether the textures take over the first UV map, because no other input needs it.
    replaces_uvs: bool


def replace_unportable_materials(
    cleanup: CleanupStack, scene: bpy.types.Scene, nodes: Sequence[ModelNode], texels_per_unit: float
) -> Job[tuple[dict[bpy.types.Material, bpy.types.Material], list[str]]]:
    """Give `nodes` temporary materials and meshes. Return the original of each material, and warnings."""
    get_plan = cache(_create_plan)
    users: dict[bpy.types.Material, ModelNode] = {}
    targets, unshared_names = defaultdict(list), []
    for node in nodes:
        plans = {material: plan for material in node.materials if material and (plan := get_plan(material))}
        users |= {
            material: node
            for material, plan in plans.items()
            if plan.domain == Domain.TILE and material not in users
        }
        if (domain := max((plan.domain for plan in plans.values()), default=Domain.TILE)) != Domain.TILE:
            targets[node.data, tuple(node.materials), domain].append(node)
    batches = []
    for (_, _, domain), members in targets.items():
        is_per_instance = domain == Domain.INSTANCE and len(members) <= _MAX_INSTANCE_BAKES
        batches += [[member] for member in members] if is_per_instance else [members]
        unshared_names += [members[0].name] if domain == Domain.INSTANCE and not is_per_instance else []
    replacer = _MaterialReplacer(cleanup, scene, get_plan)
    with replacer.bake_cleanup:
        tiled = {}
        for index, (material, node) in enumerate(users.items()):
            yield Step(f"Converting {material.name}", index / (len(users) + len(batches)))
            tiled[material] = replacer.create_tiled_material(material, node)
        areas = [_compute_area(batch[0]) for batch in batches]
        density = min(texels_per_unit, sqrt(_TEXEL_BUDGET / (sum(areas) or 1)))
        for index, (batch, area) in enumerate(zip(batches, areas, strict=True), len(users)):
            yield Step(f"Baking the textures of {batch[0].name}", index / (len(users) + len(batches)))
            replacer.bake_mesh_textures(batch, area * density**2)
    for node in nodes if tiled else ():
        node.materials = [tiled.get(material, material) for material in node.materials]
    message = f"Over {_MAX_INSTANCE_BAKES} instances with varying textures share those of the first"
    return replacer.originals, [f"{message}: {format_name_list(unshared_names)}"] if unshared_names else []


def has_unbaked_inputs(material: bpy.types.Material) -> bool:
    """Return whether `material` has a varying input that glTF cannot hold, and that is not baked."""
    if not (target := _find_shader_input(material)):
        return False
    if not (node := find_principled_node(target)):
        return not is_portable(TRANSMISSION, read_surface_inputs(target)[TRANSMISSION])
    return not all(
        is_portable(NORMAL if socket.name.endswith(NORMAL) else socket.name, read_value(socket))
        for socket in node.inputs
        if socket.is_linked and socket.name not in (*_TEXTURE_INPUTS, "Emission Strength", "Tangent")
    )


def _find_shader_input(material: bpy.types.Material) -> bpy.types.NodeSocket | None:
    output = find_cycles_output(material)
    return get_base_shader_input(output) if output else None


def _read_inputs(material: bpy.types.Material, *, uses_texture_alpha: bool) -> SurfaceInputs:
    target = _find_shader_input(material)
    inputs = read_surface_inputs(target)
    return (
        inputs | {ALPHA: read_surface(target).texture_alpha}
        if uses_texture_alpha and inputs[ALPHA] == 1.0
        else inputs
    )


def _create_plan(material: bpy.types.Material) -> _Plan | None:
    """Return None if the exporter can take `material` as it is."""
    if not ((target := _find_shader_input(material)) and target.is_linked):
        return None
    tree = material.node_tree
    uses_texture_alpha = any(get_layers(tree, role) for role in (Role.BLEND, Role.PHONG)) or any(
        not layer.inputs["Keep Material"].default_value for layer in get_layers(tree, Role.CHROME)
    )
    inputs = _read_inputs(material, uses_texture_alpha=uses_texture_alpha)
    linked_names = [name for name in _TEXTURE_INPUTS if not isinstance(inputs[name], float | tuple | None)]
    unportable_names = {name for name in linked_names if not is_portable(name, inputs[name])}
    if not unportable_names and not uses_texture_alpha and find_principled_node(target):
        return None
    names = [
        name
        for group in TEXTURE_GROUPS
        if unportable_names & set(group)
        for name in group
        if name in linked_names
    ]
    domain = find_domain([inputs[name] for name in names])
    # Baking a tiled color image would blur it.
    replaces_uvs = domain != Domain.TILE and (BASE_COLOR in names or BASE_COLOR not in linked_names)
    if replaces_uvs:
        names, domain = linked_names, max(domain, find_domain([inputs[name] for name in linked_names]))
    return _Plan(names, domain, uses_texture_alpha, replaces_uvs)


def _uses_random(tree: bpy.types.NodeTree) -> bool:
    return any(
        node.type == "OBJECT_INFO" and node.outputs["Random"].is_linked for node in iter_nested_nodes(tree)
    )


def _replace_random(tree: bpy.types.NodeTree, value: float) -> None:
    """Replace Object Info's Random by `value`, in copies of any groups: no object has that of an instance."""
    for node in list(tree.nodes):
        if node.type == "OBJECT_INFO":
            constant = add_node(tree, "Math", {0: value, 1: 0.0})[0].output
            for target in [link.to_socket for link in node.outputs["Random"].links if not link.is_muted]:
                tree.links.new(constant, target)
        elif node.type == "GROUP" and node.node_tree and _uses_random(node.node_tree):
            node.node_tree = node.node_tree.copy()
            _replace_random(node.node_tree, value)


def _compute_area(node: ModelNode) -> float:
    areas = np.empty(len(node.data.polygons), np.float32)
    node.data.polygons.foreach_get("area", areas)
    return float(areas.sum()) * float(np.sort(np.linalg.norm(node.matrix[:3, :3], axis=0))[1:].prod())


class _MaterialReplacer:
    def __init__(
        self,
        cleanup: CleanupStack,
        scene: bpy.types.Scene,
        get_plan: Callable[[bpy.types.Material], _Plan | None],
    ) -> None:
        self._cleanup, self._frame, self._get_plan = cleanup, scene.frame_current, get_plan
        #: Ends the baker, which is created when it is first needed.
        self.bake_cleanup = CleanupStack()
        self.originals: dict[bpy.types.Material, bpy.types.Material] = {}
        # Otherwise an update would add the scene-wide effects to the copies.
        cleanup.enter_context(suspend_handlers())
        self._datablocks: list[bpy.types.ID] = []
        previous_groups = set(bpy.data.node_groups)
        cleanup.callback(
            lambda: bpy.data.batch_remove([*self._datablocks, *(set(bpy.data.node_groups) - previous_groups)])
        )

    @cached_property
    def _baker(self) -> TextureBaker:
        return TextureBaker(self.bake_cleanup, self._frame)

    def create_tiled_material(self, source: bpy.types.Material, user: ModelNode) -> bpy.types.Material:
        plan, material, inputs = self._copy_material(source)
        if plan.baked_names:
            surface = self._create_bake_surface(source, user.random)
            textures = [
                reference.socket.node
                for reference in iterate_references(surface.inputs.values())
                if reference.socket.node.type == "TEX_IMAGE"
            ]
            sizes = [texture.image.size[:] for texture in textures if texture.image]
            width, height = np.max([(_CONSTANT_SIZE,) * 2, *sizes], axis=0).clip(max=_MAX_TILE_SIZE).tolist()
            vectors = [
                read_value(reference.socket.node.inputs[0], reference.path)
                for reference in iterate_references(inputs[name] for name in plan.baked_names)
                if reference.socket.node.type == "TEX_IMAGE" and reference.socket.node.inputs[0].is_linked
            ]
            vector = vectors[0] if vectors else None
            plane = self._create_tile_plane(surface, vector, user)
            baked = self._baker.bake_inputs(plane, [surface], _UV_NAME, (width, height))
            inputs |= store_textures(self._cleanup, source.name, baked).create_inputs(
                material.node_tree, plan.baked_names, vector, ""
            )
        connect_principled(material, _find_shader_input(material), inputs)
        return material

    def bake_mesh_textures(self, nodes: list[ModelNode], texel_count: float) -> None:
        """Give `nodes`, which share their mesh and materials, textures that are baked on the first."""
        node = nodes[0]
        plans = {
            slot: plan
            for slot, material in enumerate(node.materials)
            if material and (plan := self._get_plan(material)) and plan.domain != Domain.TILE
        }
        mesh = self._register_temporary(node.data.copy())
        face_slots = read_face_slot_indices(mesh, len(node.materials))
        if not (is_baked := np.isin(face_slots, list(plans))).any():
            return
        if len(mesh.uv_layers) == _MAX_UV_MAPS:
            mesh.uv_layers.remove(mesh.uv_layers[-1])
        size, uvs = _unwrap_faces(mesh, is_baked, node.matrix, texel_count)
        uv_name = mesh.uv_layers.new(name=_UV_NAME, do_init=False).name
        mesh.uv_layers[uv_name].uv.foreach_set("vector", uvs.ravel())
        surfaces = {slot: self._create_bake_surface(node.materials[slot], node.random) for slot in plans}
        obj = self._register_temporary(bpy.data.objects.new(node.name, mesh))
        obj.matrix_world, obj.color, obj.pass_index = (
            Matrix(node.matrix.tolist()),
            node.color,
            node.pass_index,
        )
        obj.id_properties_ensure().update(node.properties)
        # The other faces have no area in the UV map, but their material needs the target image too.
        # The user's materials must stay out of that scene, which would reevaluate their drivers.
        for index in range(len(mesh.materials)):
            mesh.materials[index] = surfaces.get(index, surfaces[min(surfaces)]).material
        baked = self._baker.bake_inputs(obj, list(surfaces.values()), uv_name, size)
        textures, materials = store_textures(self._cleanup, node.name, baked), list(node.materials)
        first_name, face_sizes = mesh.uv_layers[0].name, np.empty(len(mesh.polygons), np.int32)
        mesh.polygons.foreach_get("loop_total", face_sizes)
        is_replaced = np.isin(face_slots, [slot for slot, plan in plans.items() if plan.replaces_uvs]).repeat(
            face_sizes
        )
        mesh.uv_layers[0].uv.foreach_set(
            "vector", np.where(is_replaced[:, None], uvs, read_uvs(mesh, first_name)).ravel()
        )
        if uv_name != first_name and all(plan.replaces_uvs for plan in plans.values()):
            mesh.uv_layers.remove(mesh.uv_layers[uv_name])
        for slot in plans:
            plan, material, inputs = self._copy_material(node.materials[slot])
            materials[slot] = material
            tree, name = material.node_tree, first_name if plan.replaces_uvs else uv_name
            vector = SocketReference(add_node(tree, "UVMap", uv_map=name)[0].output)
            inputs |= textures.create_inputs(tree, plan.baked_names, vector, name)
            connect_principled(material, _find_shader_input(material), inputs)
        for member in nodes:
            member.data, member.materials = mesh, materials

    def _copy_material(self, source: bpy.types.Material) -> tuple[_Plan, bpy.types.Material, SurfaceInputs]:
        plan, material = self._get_plan(source), self._register_temporary(source.copy())
        assert plan
        remove_layers(material)
        self.originals[material] = source
        return plan, material, _read_inputs(material, uses_texture_alpha=plan.uses_texture_alpha)

    def _create_bake_surface(self, source: bpy.types.Material, random: float) -> BakeSurface:
        plan, material, inputs = self._copy_material(source)
        if plan.domain == Domain.INSTANCE and _uses_random(material.node_tree):
            _replace_random(material.node_tree, random)
            inputs = _read_inputs(material, uses_texture_alpha=plan.uses_texture_alpha)
        for socket in material.node_tree.get_output_node("CYCLES").inputs[1:]:  # Volume and displacement.
            for link in socket.links:
                material.node_tree.links.remove(link)
        return BakeSurface(material, {name: inputs[name] for name in plan.baked_names})

    def _create_tile_plane(
        self, surface: BakeSurface, vector: Expression, user: ModelNode
    ) -> bpy.types.Object:
        """Return a plane on which the images of `surface` span the UVs once, at their size on `user`."""
        tree, repeat_count = surface.material.node_tree, 1.0
        if isinstance(vector, SocketReference):
            source = tree.nodes[vector.socket.node.name]
            if source.type == "MAPPING":
                repeat_count = abs(np.prod(source.inputs["Scale"].default_value[:2])) or 1.0
                repeat_count **= 1 if source.vector_type == "POINT" else -1
            coordinates = add_node(tree, "TexCoord")["UV"].output
            for link in get_matching_socket(source.outputs, vector.socket).links:
                tree.links.new(coordinates, link.to_socket)
        geometry = read_mesh_geometry(user.data, 0)
        tile_count = (geometry.uv_area if geometry else 0) * repeat_count or 1
        mesh, builder = self._register_temporary(bpy.data.meshes.new("Cubelight tile")), bmesh.new()
        builder.loops.layers.uv.new(_UV_NAME)
        # The slope of a bump map depends on this size.
        half_size = sqrt(_compute_area(user) / tile_count) / 2 or 1
        bmesh.ops.create_grid(builder, x_segments=1, y_segments=1, size=half_size, calc_uvs=True)
        builder.to_mesh(mesh)
        builder.free()
        mesh.materials.append(surface.material)
        return self._register_temporary(bpy.data.objects.new(mesh.name, mesh))

    def _register_temporary(self, datablock: ID) -> ID:
        self._datablocks.append(datablock)
        return datablock


def _unwrap_faces(
    mesh: bpy.types.Mesh, is_selected: Mask, matrix: Floats, texel_count: float
) -> tuple[tuple[int, int], Floats]:
    """Return a texture size, and UVs that are unique for the faces of `is_selected` and 0 elsewhere."""
    geometry = read_mesh_geometry(mesh, 0)
    assert geometry
    rows, total_area = is_selected[geometry.triangle_faces], geometry.areas.sum()
    geometry = replace(
        geometry,
        triangle_corners=geometry.triangle_corners[rows],
        triangle_faces=geometry.triangle_faces[rows],
    )
    texel_count *= float(geometry.areas.sum() / (total_area or 1))
    size = min(max(2 ** round(log2(sqrt(texel_count / 0.6) + 1)), _MIN_SIZE), _MAX_SIZE)
    charts = compute_charts(geometry, compute_relative_scale(matrix), texel_count, join_touching=True)
    layout = pack_charts(geometry, charts, (size, size), _PADDING)
    return layout.size, layout.uvs
