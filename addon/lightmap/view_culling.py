"""Show in EEVEE the lit backs of materials with Backface Culling, as Cycles and the engines do."""

from collections.abc import Iterator

import bpy
import numpy as np

from ...shaders.graph.layers import add_layer
from ...shaders.lightmap.baked_surface import LightSources, create_culling_layer
from ..materials import slots
from ..scene.view_overrides import set_view_overrides
from .metadata import BakeMetadata, decode_face_mask
from .sources import find_baked_objects
from .view_materials import can_show_view


def add_culling_layers(metadata: BakeMetadata, sources: LightSources, depsgraph: bpy.types.Depsgraph) -> None:
    """Replace the setting by a layer, in the materials of the faces that have a lit back."""
    materials = [
        material
        for material in set(_iterate_back_materials(metadata, depsgraph))
        if material.use_backface_culling and can_show_view(material)
    ]
    group = create_culling_layer(sources) if materials else None
    for material in materials:
        if add_layer(material.node_tree, group):
            set_view_overrides(material, ["use_backface_culling"])


def restore_culling(material: bpy.types.Material) -> None:
    set_view_overrides(material, ())


def _iterate_back_materials(
    metadata: BakeMetadata, depsgraph: bpy.types.Depsgraph
) -> Iterator[bpy.types.Material]:
    backs = {(transform.object, transform.back.faces) for transform in metadata.transforms if transform.back}
    objects = find_baked_objects(metadata) if backs else {}
    for name, faces in backs:
        has_back = decode_face_mask(faces)
        for obj in objects.get(name, ()):
            evaluated = obj.evaluated_get(depsgraph)
            materials = [slot.material for slot in evaluated.material_slots]
            if materials and evaluated.type == "MESH" and len(evaluated.data.polygons) == len(has_back):
                indices = slots.read_face_slot_indices(evaluated.data, len(materials))[has_back]
                materials = [materials[index] for index in np.unique(indices).tolist()]
            yield from (material.original for material in materials if material)
