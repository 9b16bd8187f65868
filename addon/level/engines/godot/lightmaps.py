"""The LightmapGI node: atlases, the cell of each instance, and light probes."""

import numpy as np

from ....blender.images import read_raw_pixels
from ....core.arrays import Floats, Pixels
from ...assets import read_light_volume, write_data_image
from ...description import LightVolume
from .builder import ASSET_DIRECTORY, SceneBuilder
from .directional import encode_directional_layers, rasterize_normals
from .import_options import TEXTURE_ARRAY
from .probe_mesh import RectilinearGrid, build_probe_mesh, extend_grid
from .text_format import Properties, Value, pack_node_path, pack_numbers

#: Godot's code for a user that is a whole node.
_NO_SUB_INSTANCE = -1
#: Limits the memory for writing one file.
_MAX_FILE_TEXEL_COUNT = 1 << 25


def add_lightmap_gi(builder: SceneBuilder) -> None:
    level = builder.level
    if not (level.atlases or level.light_volumes):
        return
    # All layers of a lightmap have one size.
    size = np.max([(atlas.width, atlas.height) for atlas in level.atlases] or [(1, 1)], axis=0)
    is_directional = any(atlas.direction_file for atlas in level.atlases)
    users: list[Value] = []
    for index, node in enumerate(level.nodes):
        if cell := node.lightmap:
            atlas = level.atlases[cell.atlas]
            rectangle = np.array([cell.offset, cell.scale]) * (atlas.width, atlas.height) / size
            path = pack_node_path(f"../{builder.model.mesh_paths[index]}")
            users += [path, pack_numbers("Rect2", rectangle), cell.atlas, _NO_SUB_INSTANCE]
    data: Properties = {"probe_data": _create_probe_data(builder)}
    if level.atlases:
        data |= {
            "lightmap_textures": _import_atlases(builder, *size.tolist()),
            "uses_spherical_harmonics": is_directional,
            "_uses_packed_directional": is_directional,
            "user_data": users,
        }
    light_data = builder.scene.add_resource("LightmapGIData", data)
    builder.scene.add_node(
        ".", "LightmapGI", "LightmapGI", {"directional": is_directional, "light_data": light_data}
    )


def _import_atlases(builder: SceneBuilder, width: int, height: int) -> list[Value]:
    """Stack the atlases in few files: the Compatibility renderer combines several files in only 8 bits."""
    atlases = builder.level.atlases
    layer_count = 4 if atlases[0].direction_file else 1
    if len(atlases) * layer_count == 1:
        return [builder.import_file(atlases[0].file, TEXTURE_ARRAY.with_options({"slices/vertical": 1}))]
    textures: list[Value] = []
    atlas_count = max(_MAX_FILE_TEXEL_COUNT // (width * height * layer_count), 1)
    for first_index in range(0, len(atlases), atlas_count):
        indices = range(len(atlases))[first_index : first_index + atlas_count]
        layers = np.concatenate([_read_layers(builder, index, width, height) for index in indices])
        file = f"{ASSET_DIRECTORY}/lightmap_{len(textures)}.exr"
        write_data_image(layers.reshape(-1, width, 4), builder.prepare_path(file))
        textures.append(
            builder.import_file(file, TEXTURE_ARRAY.with_options({"slices/vertical": len(layers)}))
        )
    return textures


def _read_layers(builder: SceneBuilder, index: int, width: int, height: int) -> Pixels:
    atlas = builder.level.atlases[index]
    layers = read_raw_pixels(builder.directory / atlas.file)[None]
    if atlas.direction_file:
        directions = read_raw_pixels(builder.directory / atlas.direction_file)
        normals = rasterize_normals(builder.level, builder.model, index)
        layers = encode_directional_layers(layers[0], directions, normals)
    return np.pad(layers, ((0, 0), (0, height - atlas.height), (0, width - atlas.width), (0, 0)), "edge")


def _create_probe_data(builder: SceneBuilder) -> Properties:
    """Probes leave out the direct light of static lights, which Godot adds to meshes with no lightmap."""
    level = builder.level
    boxes = [level.bounds, *(volume.bounds for volume in level.light_volumes)]
    minimum = np.min([box.minimum for box in boxes], axis=0) - builder.level_diameter
    maximum = np.max([box.maximum for box in boxes], axis=0) + builder.level_diameter
    # Without probes Godot clears the bounds, and then culls the lightmap.
    empty_grid = RectilinearGrid(list((minimum + maximum)[:, None] / 2), np.zeros((1, 1, 1, 9, 3)))
    coarsest, *finer = [_read_grid(builder, volume) for volume in level.light_volumes] or [empty_grid]
    # A mesh that only touches the bounds is sampled at its center, beyond them.
    grids = [extend_grid(coarsest, minimum - builder.level_diameter, maximum + builder.level_diameter)]
    for grid, volume in zip(finer, level.light_volumes[1:], strict=True):
        grids.append(extend_grid(grid, np.array(volume.bounds.minimum), np.array(volume.bounds.maximum)))
    mesh = build_probe_mesh(grids)
    colors = np.pad(mesh.values / np.pi, ((0, 0), (0, 0), (0, 1)))
    return {
        "bounds": pack_numbers("AABB", [minimum, maximum - minimum]),
        "points": pack_numbers("PackedVector3Array", mesh.points),
        "sh": pack_numbers("PackedColorArray", colors, digit_count=3),
        "tetrahedra": pack_numbers("PackedInt32Array", mesh.tetrahedra),
        "bsp": pack_numbers("PackedInt32Array", mesh.encode_tree()),
        "interior": False,
        "baked_exposure": 1.0,
    }


def _read_grid(builder: SceneBuilder, volume: LightVolume) -> RectilinearGrid:
    indirect, _ = read_light_volume(builder.directory, volume)
    coordinates: list[Floats] = [
        np.linspace(start, stop, 2 * count + 1)[1::2]
        for start, stop, count in zip(
            volume.bounds.minimum, volume.bounds.maximum, volume.counts, strict=True
        )
    ]
    return RectilinearGrid(coordinates, indirect.swapaxes(0, 2))
