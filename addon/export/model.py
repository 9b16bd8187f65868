"""Write mesh instances, lights and a camera as a GLB or FBX file, through a scratch scene."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import bpy
import numpy as np
from mathutils import Matrix
from numpy.typing import NDArray

from ..blender.cleanup import CleanupStack
from ..blender.handlers import suspend_handlers
from ..blender.unkeyed_values import preserve_unkeyed_values
from ..core.formatting import format_name_list
from ..errors import CubelightError
from ..jobs import get_blender_error_message
from .datablocks import ScratchDatablocks, get_user_properties
from .lights import create_export_light
from .materials import convert_color_attributes, create_export_materials

#: A material, and whether it is written with backface culling.
MaterialVariant: TypeAlias = tuple[bpy.types.Material | None, bool]

_GLTF_OPTIONS = {
    "export_format": "GLB",
    "use_active_scene": True,
    "export_extras": True,
    "export_cameras": True,
    "export_lights": True,
    # Radiometric units, as in the atlases. The default multiplies lights, and nothing else, by 683 lm/W.
    "export_import_convert_lighting_mode": "COMPAT",
    "export_animations": False,
    "export_current_frame": True,
}
_FBX_OPTIONS = {
    "use_mesh_modifiers": False,
    "use_custom_props": True,
    "bake_anim": False,
    "path_mode": "COPY",
    "embed_textures": True,
}


@dataclass
class ModelNode:
    name: str
    #: A temporary mesh, which `write_model` modifies, a light, a camera, an armature, or None.
    data: Any
    #: 4×4, to world space in Blender units.
    matrix: NDArray[np.floating]
    #: Written as glTF extras or FBX user properties.
    properties: Mapping[str, object] = field(default_factory=dict)
    #: For a mesh: the material of each slot.
    materials: list[bpy.types.Material | None] = field(default_factory=list)
    #: The slots whose material is written with backface culling.
    single_sided_slots: frozenset[int] = frozenset()
    #: The name of the node whose armature deforms this mesh, which is then in that node's space.
    armature_name: str | None = None
    #: For a mesh: the Color, Object Index and Random that the Object Info node reads.
    color: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    pass_index: int = 0
    random: float = 0.0

    @property
    def material_variants(self) -> list[MaterialVariant]:
        """One for each slot."""
        return [
            (material, slot in self.single_sided_slots)
            for slot, material in enumerate(self.materials or [None])
        ]


@dataclass(frozen=True)
class WrittenModel:
    #: By the name of each material in the file: what it was made from.
    variants: dict[str, MaterialVariant]
    warnings: list[str]


def write_model(
    path: Path, nodes: list[ModelNode], scene: bpy.types.Scene, meters_per_unit: float
) -> WrittenModel:
    """Write `nodes` to a .glb or .fbx `path`.

    `scene` supplies the frame, the camera's aspect ratio and the scene's custom properties.
    """
    is_gltf = path.suffix == ".glb"
    # Exporters set the frame, which re-evaluates animation.
    with suspend_handlers(), preserve_unkeyed_values(), CleanupStack() as cleanup:
        builder = _SceneBuilder(cleanup, scene, meters_per_unit, is_gltf=is_gltf)
        for node in nodes:
            if isinstance(node.data, bpy.types.Armature):
                builder.add_armature(node)
        variants = builder.add_meshes([node for node in nodes if isinstance(node.data, bpy.types.Mesh)])
        lights = [node for node in nodes if isinstance(node.data, bpy.types.Light)]
        for node in lights:
            builder.add_light(node)
        for node in nodes:
            if isinstance(node.data, bpy.types.Camera):
                builder.add_camera(node)
        view_layer = builder.scene.view_layers[0]
        view_layer.update()
        if window := bpy.context.window:  # The glTF exporter switches the window's scene itself.
            cleanup.callback(setattr, window, "view_layer", window.view_layer)
            cleanup.override_attributes(window, scene=builder.scene)
        try:
            with bpy.context.temp_override(scene=builder.scene, view_layer=view_layer):
                if is_gltf:
                    bpy.ops.export_scene.gltf(filepath=str(path), **_GLTF_OPTIONS)
                else:
                    bpy.ops.export_scene.fbx(filepath=str(path), **_FBX_OPTIONS)
        except RuntimeError as error:
            raise CubelightError(f"Cannot export {path.name}: {get_blender_error_message(error)}") from error
    warnings = []
    if area_names := sorted({node.name for node in lights if node.data.type == "AREA"}):
        warnings.append(
            f"{path.name} has spot lights of equal power for these area lights: "
            f"{format_name_list(area_names)}"
        )
    return WrittenModel(variants, warnings)


class _SceneBuilder:
    """Fills a scratch scene, which is removed when `cleanup` exits."""

    def __init__(
        self, cleanup: CleanupStack, source: bpy.types.Scene, meters_per_unit: float, *, is_gltf: bool
    ) -> None:
        self._cleanup, self._meters_per_unit, self._is_gltf = cleanup, meters_per_unit, is_gltf
        self._datablocks = ScratchDatablocks(cleanup)
        self._objects: dict[str, bpy.types.Object] = {}
        # glTF is in meters, and its exporter ignores the unit scale.
        self._scale = meters_per_unit if is_gltf else 1.0
        self.scene = cleanup.register_temporary(bpy.data.scenes.new("Level"))
        self.scene.unit_settings.scale_length = meters_per_unit
        self.scene.frame_current = source.frame_current
        for name in ("resolution_x", "resolution_y"):
            setattr(self.scene.render, name, getattr(source.render, name))
        _set_properties(self.scene, get_user_properties(source))

    def add_armature(self, node: ModelNode) -> None:
        self._objects[node.name] = self._add_object(node, node.data, node.matrix)

    def add_meshes(self, nodes: list[ModelNode]) -> dict[str, MaterialVariant]:
        """Return the variants by the name of their exported material."""
        variants = dict.fromkeys(variant for node in nodes for variant in node.material_variants)
        sources = dict.fromkeys(source for source, _ in variants)
        copies = create_export_materials(self._cleanup, self._datablocks, list(sources))
        export_materials = {}
        for source, is_single_sided in variants:
            material = copies[source]
            if is_single_sided:
                if (source, False) in variants:
                    material = self._datablocks.add(material.copy(), f"{material.name} (single-sided)")
                material.use_backface_culling = True
            export_materials[source, is_single_sided] = material
        prepared_meshes = set()
        for node in nodes:
            mesh, materials = node.data, [export_materials[variant] for variant in node.material_variants]
            if mesh not in prepared_meshes:
                prepared_meshes.add(mesh)
                self._datablocks.remove_internal_properties(mesh)
                convert_color_attributes(mesh)
                for index, material in enumerate(materials):
                    if index < len(mesh.materials):
                        mesh.materials[index] = material
                    else:
                        mesh.materials.append(material)
            obj = self._add_mesh_object(node)
            for slot, material in zip(obj.material_slots, materials, strict=False):
                if slot.material != material:
                    slot.link, slot.material = "OBJECT", material
            if node.armature_name:
                obj.parent = self._objects[node.armature_name]
                obj.modifiers.new("Armature", "ARMATURE").object = obj.parent
        return {material.name: variant for variant, material in export_materials.items()}

    def add_light(self, node: ModelNode) -> None:
        light = create_export_light(node.data, Matrix(node.matrix.tolist()), self._meters_per_unit)
        _set_properties(self._datablocks.add(light, node.data.name), get_user_properties(node.data))
        if not self._is_gltf and light.type != "SUN":
            # FBX stores the energy as it is; engines read it as the intensity that glTF stores.
            light.energy /= 4 * np.pi
        self._add_object(node, light, node.matrix).location *= self._scale

    def add_camera(self, node: ModelNode) -> None:
        camera = self._datablocks.add(node.data.copy(), node.data.name)
        camera.animation_data_clear()
        if camera.type != "ORTHO":  # No format has panoramic cameras, and the glTF exporter fails on one.
            camera.type = "PERSP"
        for length in ("clip_start", "clip_end", "ortho_scale"):
            setattr(camera, length, getattr(camera, length) * self._scale)
        self._add_object(node, camera, node.matrix).location *= self._scale

    def _add_mesh_object(self, node: ModelNode) -> bpy.types.Object:
        matrix = np.diag([self._scale] * 3 + [1]) @ node.matrix
        obj = self._add_object(node, node.data, matrix)
        # A node's transform cannot hold shear, so the shear is applied to a copy of the mesh.
        if not np.allclose(obj.matrix_basis, matrix, atol=1e-4 * np.abs(matrix[:3, :3]).max()):
            obj.data = self._datablocks.add(node.data.copy())
            obj.data.transform(obj.matrix_basis.inverted_safe() @ Matrix(matrix.tolist()))
        return obj

    def _add_object(
        self, node: ModelNode, data: bpy.types.ID | None, matrix: NDArray[np.floating]
    ) -> bpy.types.Object:
        self._datablocks.release_name("OBJECT", node.name)
        obj = self._datablocks.add(bpy.data.objects.new(node.name, data))
        obj.matrix_basis = Matrix(matrix.tolist())
        _set_properties(obj, node.properties)
        self.scene.collection.objects.link(obj)
        return obj


def _set_properties(datablock: bpy.types.ID, properties: Mapping[str, object]) -> None:
    for key, value in properties.items():
        datablock[key] = value
