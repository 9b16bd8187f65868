"""Build the groups through which a view samples a bake, and bind each object to its cell of the atlases."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from zlib import crc32

import bpy
import numpy as np

from ...shaders.graph.builder import uses_nodes
from ...shaders.graph.roles import Role, filter_by_role, get_role, set_role
from ...shaders.lightmap import lookup as lightmap
from ...shaders.lightmap import probe_lookup
from ...shaders.lightmap.baked_surface import LightSources
from ..blender.accessors import get_bake_properties
from ..blender.compat import HAS_WORLD_RAY_TYPES
from ..blender.images import create_packed_image
from ..core.arrays import Pixels
from ..light_volume.harmonics import DIFFUSE_FACTORS
from ..light_volume.storage import get_probe_image, load_grid_layouts, load_sky
from ..materials import slots
from ..scene.datablock_hash import DERIVED_KEY
from .instance_table import collect_table_transforms, compute_table_pixels
from .metadata import AtlasTransform, BakeMetadata, load_metadata
from .sources import find_baked_objects

_TABLE_ROLE = Role.LIGHTMAP_TABLE

BakedObjects = Mapping[str, list[bpy.types.Object]]


def create_light_sources(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, metadata: BakeMetadata
) -> LightSources:
    """Also store the atlas transform of each baked object in its custom properties."""
    objects = find_baked_objects(metadata)
    transforms = [transform for transform in metadata.transforms if transform.object in objects]
    for transform, vectors in zip(transforms, _compute_vectors(transforms, metadata), strict=True):
        for obj in () if transform.instancer else filter(slots.is_editable, objects[transform.object]):
            for name, vector in zip(lightmap.PROPERTY_NAMES, vectors, strict=False):
                obj[name] = vector
            obj.update_tag(refresh={"OBJECT"})
    view_layer.update()
    pixels = _compute_table(metadata, objects, view_layer.depsgraph)
    table = None if pixels is None else _create_table_image(pixels)
    sources = LightSources(
        _create_lookup_group(scene, metadata, table), _create_probe_lookup(scene), HAS_WORLD_RAY_TYPES
    )
    if (world := view_layer.world_override or scene.world) and not uses_nodes(world):
        return replace(sources, keeps_sky_reflection=True, flat_sky=world.color[:])
    return sources


def unbind_object(obj: bpy.types.Object) -> None:
    for name in lightmap.PROPERTY_NAMES:
        if name in obj:
            del obj[name]
            obj.update_tag(refresh={"OBJECT"})


def find_lookup_group(group: bpy.types.NodeTree) -> bpy.types.NodeTree | None:
    nested_groups = (group_node.node_tree for group_node in group.nodes if group_node.type == "GROUP")
    return next(iter(filter_by_role(nested_groups, lightmap.ROLE)), None)


def get_textures(lookup: bpy.types.NodeTree | None) -> list[bpy.types.Node]:
    return [texture for texture in lookup.nodes if texture.type == "TEX_IMAGE"] if lookup else []


def _get_uv_maps(metadata: BakeMetadata) -> list[str]:
    return sorted({transform.uv_map for transform in metadata.transforms})


def _create_lookup_group(
    scene: bpy.types.Scene, metadata: BakeMetadata, table: bpy.types.Image | None
) -> bpy.types.NodeTree:
    return lightmap.create_lookup_group(
        get_bake_properties(scene).atlases,
        get_bake_properties(scene).direction_atlases,
        _get_uv_maps(metadata),
        table,
        has_back_cells=metadata.has_back_cells,
    )


def _create_probe_lookup(scene: bpy.types.Scene) -> bpy.types.NodeTree | None:
    if not (image := get_probe_image(scene)):
        return None
    grids = [
        probe_lookup.GridTexels(layout.minimum.tolist(), layout.spacing.tolist(), layout.counts, layout.row)
        for layout in load_grid_layouts(image)
    ]
    sky = np.zeros((len(DIFFUSE_FACTORS), 3)) if (stored := load_sky(image)) is None else stored
    return probe_lookup.create_probe_lookup(image, grids, sky.tolist(), DIFFUSE_FACTORS.tolist())


def _compute_vectors(transforms: Sequence[AtlasTransform], metadata: BakeMetadata) -> list[list[list[float]]]:
    """Return the values of `lightmap.PROPERTY_NAMES` for each of `transforms`."""
    uv_maps = _get_uv_maps(metadata)
    missing_back = [[0.0] * 3] * 2 if metadata.has_back_cells else []

    def compute_cell_vectors(transform: AtlasTransform) -> list[list[float]]:
        row, column = divmod(transform.atlas, 10)
        u, v = transform.offset
        location_hash = float(np.dot(transform.location, lightmap.LOCATION_HASH_VECTOR))
        return [[u + column, v + row, location_hash], [*map(float, metadata.sizes[transform.atlas]), 1.0]]

    return [
        [
            [*transform.scale, uv_maps.index(transform.uv_map) + 1.0],
            *compute_cell_vectors(transform),
            *(compute_cell_vectors(back) if (back := transform.back_transform) else missing_back),
        ]
        for transform in transforms
    ]


def _compute_table(
    metadata: BakeMetadata, objects: BakedObjects, depsgraph: bpy.types.Depsgraph
) -> Pixels | None:
    if not (transforms := collect_table_transforms(metadata.transforms, objects, depsgraph)):
        return None
    return compute_table_pixels(transforms, np.array(_compute_vectors(transforms, metadata), np.float32))


def _create_table_image(pixels: Pixels) -> bpy.types.Image:
    image = set_role(create_packed_image("Lightmap Table", pixels, is_data=True), _TABLE_ROLE)
    image.use_half_precision, image[DERIVED_KEY], image["checksum"] = False, True, _compute_checksum(pixels)
    return image


def _compute_checksum(pixels: Pixels) -> str:
    return f"{crc32(pixels.tobytes()):08x}"


def update_table(lookup: bpy.types.NodeTree, scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    textures = [texture for texture in get_textures(lookup) if get_role(texture.image) == _TABLE_ROLE]
    if not textures or not (metadata := load_metadata(scene)):
        return
    pixels, current = _compute_table(metadata, find_baked_objects(metadata), depsgraph), textures[0].image
    # The search in the lookup group is built for one table size.
    if pixels is None or pixels.shape[1::-1] != current.size[:]:
        return
    if _compute_checksum(pixels) != current.get("checksum"):
        table = _create_table_image(pixels)
        for texture in textures:
            texture.image = table
