"""Write meshes as an FBX file in centimeters with Z up, which Unreal imports without any conversion."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from ....blender.cleanup import CleanupStack
from ....blender.handlers import suspend_handlers
from ....blender.unkeyed_values import preserve_unkeyed_values
from ....core.arrays import find_unique_rows
from ....errors import CubelightError
from ....export.datablocks import ScratchDatablocks
from ....jobs import get_blender_error_message
from .model import Geometry
from .space import CENTIMETERS_PER_METER, TO_FBX, Doubles

_OPTIONS = {
    "axis_forward": "Y",
    "axis_up": "Z",
    "use_mesh_modifiers": False,
    "bake_anim": False,
    "colors_type": "SRGB",
}


@dataclass(frozen=True)
class FbxNode:
    name: str
    #: To its parent's space, in glTF's axes and meters.
    matrix: Doubles
    #: None for a LOD group.
    geometry: Geometry | None = None
    #: The material slot of each primitive.
    slot_names: Sequence[str] = ()
    children: Sequence["FbxNode"] = ()


def write_fbx(path: Path, nodes: Sequence[FbxNode]) -> None:
    if "fbx" not in dir(bpy.ops.export_scene):
        raise CubelightError("The FBX format is disabled: enable it in Preferences > Add-ons")
    with suspend_handlers(), preserve_unkeyed_values(), CleanupStack() as cleanup:
        builder = _SceneBuilder(cleanup)
        for node in nodes:
            builder.add_node(node, None)
        view_layer = builder.scene.view_layers[0]
        view_layer.update()
        try:
            with bpy.context.temp_override(scene=builder.scene, view_layer=view_layer):
                bpy.ops.export_scene.fbx(filepath=str(path), mesh_smooth_type=_get_smooth_type(), **_OPTIONS)
        except RuntimeError as error:
            raise CubelightError(f"Cannot export {path.name}: {get_blender_error_message(error)}") from error


def _get_smooth_type() -> str:
    """An exporter that cannot write groups marks hard edges, from which Unreal derives them."""
    choices = bpy.ops.export_scene.fbx.get_rna_type().properties["mesh_smooth_type"].enum_items
    return "SMOOTH_GROUP" if "SMOOTH_GROUP" in choices else "EDGE"


class _SceneBuilder:
    def __init__(self, cleanup: CleanupStack) -> None:
        self._datablocks = ScratchDatablocks(cleanup)
        self._materials: dict[str, bpy.types.Material] = {}
        self.scene = cleanup.register_temporary(bpy.data.scenes.new("Level"))
        self.scene.unit_settings.system = "METRIC"
        self.scene.unit_settings.scale_length = 1 / CENTIMETERS_PER_METER

    def add_node(self, node: FbxNode, parent: bpy.types.Object | None) -> None:
        mesh = None
        if node.geometry:
            mesh = self._datablocks.add(bpy.data.meshes.new(node.name))
            slot_names, slot_indices = np.unique(node.slot_names or [""], return_inverse=True)
            _fill_mesh(mesh, node.geometry.apply_matrix(TO_FBX), slot_indices if node.slot_names else None)
            for name in slot_names if node.slot_names else ():
                mesh.materials.append(self._get_material(str(name)))
        self._datablocks.release_name("OBJECT", node.name)
        obj = self._datablocks.add(bpy.data.objects.new(node.name, mesh))
        if not mesh:
            obj["fbx_type"] = "LodGroup"
        obj.parent, obj.matrix_basis = parent, Matrix((TO_FBX @ node.matrix @ np.linalg.inv(TO_FBX)).tolist())
        self.scene.collection.objects.link(obj)
        for child in node.children:
            self.add_node(child, obj)

    def _get_material(self, name: str) -> bpy.types.Material:
        if name not in self._materials:
            self._datablocks.release_name("MATERIAL", name)
            self._materials[name] = self._datablocks.add(bpy.data.materials.new(name))
        return self._materials[name]


def _fill_mesh(mesh: bpy.types.Mesh, geometry: Geometry, slot_indices: np.ndarray | None) -> None:
    """glTF splits vertices at every seam. They are merged again, so that only hard edges bound a group."""
    coordinates = geometry.positions.astype(np.float32)
    first_indices, merged_indices = find_unique_rows(coordinates)
    triangles = merged_indices[geometry.triangles]
    is_valid = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    corners = geometry.triangles[is_valid].ravel()
    mesh.vertices.add(len(first_indices))
    mesh.loops.add(len(corners))
    mesh.polygons.add(len(corners) // 3)
    mesh.vertices.foreach_set("co", coordinates[first_indices].ravel())
    mesh.loops.foreach_set("vertex_index", merged_indices[corners].astype(np.int32))
    mesh.polygons.foreach_set("loop_start", np.arange(0, len(corners), 3, dtype=np.int32))
    if slot_indices is not None:
        face_slots = slot_indices[geometry.primitive_indices[is_valid]]
        mesh.polygons.foreach_set("material_index", face_slots.astype(np.int32))
    mesh.update(calc_edges=True)
    for index, uvs in enumerate(geometry.uvs[corners].swapaxes(0, 1)):
        # FBX has v up. Unreal inverts it again, and so has glTF's coordinates.
        layer = mesh.uv_layers.new(name=f"UV{index}", do_init=False)
        layer.uv.foreach_set("vector", (uvs * (1, -1) + (0, 1)).astype(np.float32).ravel())
    if geometry.colors is not None:
        attribute = mesh.color_attributes.new("Color", "FLOAT_COLOR", "CORNER")
        attribute.data.foreach_set("color", geometry.colors[corners].astype(np.float32).ravel())
    normals = geometry.normals[corners]
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    mesh.normals_split_custom_set(normals.tolist())  # It also marks the hard edges.
