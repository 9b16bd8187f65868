"""Look up an instance's baked light.

Atlases are the tiles of one UDIM image. An instance's atlas transform is three vectors: scale = (u, v,
1-based UV map index), offset = (u, v, hash of its baked location) and atlas size = (width, height, 1).
An object stores them as custom properties. Instances cannot, so they look theirs up in a table, keyed by
Object Info's Random. In a bake with back cells there are two more vectors: the offset and the atlas size of
the back cell, which are zero for an instance that has none.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import bpy

from ..cube_lookup import is_eevee, mix_colors
from ..graph.builder import (
    Node,
    Socket,
    add_math_node,
    add_node,
    combine_xyz,
    create_group,
    dot,
    length,
    lerp,
)
from ..graph.roles import Role

ROLE = Role.LIGHTMAP_LOOKUP
PROPERTY_NAMES = (
    "cubelight_lightmap_scale",
    "cubelight_lightmap_offset",
    "cubelight_lightmap_size",
    "cubelight_lightmap_back_offset",
    "cubelight_lightmap_back_size",
)
_FRONT_VECTOR_COUNT = 3
#: A location's hash is its dot product with this vector, which is orthogonal to no common translation.
LOCATION_HASH_VECTOR = (0.5377, 0.7193, 0.4399)


def create_lookup_group(
    atlases: bpy.types.Image,
    directions: bpy.types.Image | None,
    uv_maps: Sequence[str],
    table: bpy.types.Image | None,
    *,
    has_back_cells: bool,
) -> bpy.types.NodeTree:
    """Return a group with the outputs Light, Baked and Reversed. Baked is 0 on moved objects.

    Reversed is 1 on a back face that has no cell of its own, whose Light is that of its front.
    With `directions`, the output Gradient is the relative change of Light per change of the shading normal.
    `table` has bands of equal height, from the bottom: sorted keys (Random, hash), then each vector.
    """
    property_names = PROPERTY_NAMES if has_back_cells else PROPERTY_NAMES[:_FRONT_VECTOR_COUNT]
    band_count = 1 + len(property_names)

    def build_outputs(inputs: Node) -> dict[str, Socket]:
        tree = inputs.node.id_data
        object_info = add_node(tree, "ObjectInfo")
        location_hash, tolerance = (
            dot(object_info["Location"], LOCATION_HASH_VECTOR),
            (length(object_info["Location"]) + 1.0) * 1e-5,
        )

        def is_at_baked_location(offset: Socket) -> Socket:
            return abs(offset.xyz()[2] - location_hash) < tolerance

        vectors = [
            add_node(tree, "Attribute", attribute_type="OBJECT", attribute_name=name)["Vector"]
            for name in property_names
        ]
        if table:
            index = _search_table(table, band_count, object_info["Random"], location_hash + tolerance)
            key, *table_vectors = (
                _fetch_table_entry(table, band / band_count, index) for band in range(band_count)
            )
            is_in_table = (1.0 - (abs(key.xyz()[0] - object_info["Random"]) > 0.0)) * is_at_baked_location(
                table_vectors[1]
            )
            vectors = [
                lerp(property_vector, entry, is_in_table)
                for property_vector, entry in zip(vectors, table_vectors, strict=True)
            ]
        scale, offset, size, *back_vectors = vectors
        uv_map_number = scale.xyz()[2]
        uvs = [
            add_node(tree, "UVMap", uv_map=name)[0] * (abs(uv_map_number - float(map_number)) < 0.5)
            for map_number, name in enumerate(uv_maps, 1)
        ]
        is_baked = (uv_map_number > 0.5) * is_at_baked_location(offset)
        is_reversed = add_node(tree, "NewGeometry")["Backfacing"]
        if back_vectors:
            back_offset, back_size = back_vectors
            is_back = is_reversed * back_size.xyz()[2]
            is_reversed -= is_back
            cell_size = scale * size
            offset, size = lerp(offset, back_offset, is_back), lerp(size, back_size, is_back)
            scale = cell_size / size
        atlas_uv = (reduce(add, uvs) * scale + offset).set_label("Atlas UV")
        outputs = {
            "Light": _sample_bilinear(atlases, atlas_uv, size),
            "Baked": is_baked,
            "Reversed": is_reversed,
        }
        if directions:
            outputs["Gradient"] = _sample_bilinear(directions, atlas_uv, size) * (1.0 - is_reversed * 2.0)
        return outputs

    return create_group("Lightmap", ROLE, {}, build_outputs)


def _sample_bilinear(image: bpy.types.Image, uv: Socket, size: Socket) -> Socket:
    """Filter manually in EEVEE: its filter samples mipmaps, in which charts bleed into each other."""
    texels = uv * size - 0.5
    base_texel = add_math_node("FLOOR", texels)
    weight_x, weight_y, _ = (texels - base_texel).xyz()
    bottom_left, bottom_right, top_left, top_right = (
        _fetch_texel(image, (base_texel + (x, y, 0.0)) / size)  # noqa: RUF005 (socket arithmetic)
        for y in (0.5, 1.5)
        for x in (0.5, 1.5)
    )
    manual = lerp(lerp(bottom_left, bottom_right, weight_x), lerp(top_left, top_right, weight_x), weight_y)
    filtered = add_node(uv.tree, "TexImage", {"Vector": uv}, image=image, extension="EXTEND")["Color"]
    return mix_colors(filtered, manual, amount=is_eevee(uv.tree))


def _fetch_texel(image: bpy.types.Image, uv: Socket) -> Socket:
    return add_node(uv.tree, "TexImage", {"Vector": uv}, image=image, interpolation="Closest")["Color"]


def _search_table(table: bpy.types.Image, band_count: int, random: Socket, location_hash: Socket) -> Socket:
    """Return the index of the last key that is at most (`random`, `location_hash`), by binary search."""
    index = random * 0.0
    step = table.size[0] * table.size[1] // band_count
    while step := step // 2:
        key, key_hash, _ = _fetch_table_entry(table, 0, index + float(step)).xyz()
        is_at_or_after_key = lerp((location_hash > key_hash) * (1.0 - (random < key)), 1.0, random > key)
        index = index + is_at_or_after_key * float(step)
    return index


def _fetch_table_entry(table: bpy.types.Image, band_v: float, index: Socket) -> Socket:
    width, height = table.size
    rows = (index + 0.5) / float(width)
    uv = combine_xyz(
        add_math_node("FRACT", rows),
        (add_math_node("FLOOR", rows) + 0.5) / float(height) + band_v,
        0.0,
    )
    return _fetch_texel(table, uv)
