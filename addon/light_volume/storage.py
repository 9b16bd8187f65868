"""A scene's probe grids as stored in the .blend: one packed float image, which a shader can sample.

The image has 18 bands of equal height, from the bottom: the nine coefficients of all light, then those of the
direct light alone. In each band, probe (x, y, z) of a grid is at column z × x count + x and row `row` + y.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import bpy
import numpy as np

from ...shaders.graph.roles import Role, set_role
from ..blender.accessors import get_light_volume_properties
from ..blender.images import create_packed_image, read_rec709_pixels
from ..core.arrays import Floats
from ..core.serialization import format_json
from ..errors import CubelightError
from ..scene.datablock_hash import DERIVED_KEY
from .grid import GridLayout, ProbeGrid
from .harmonics import COEFFICIENT_COUNT

BAND_COUNT = 2 * COEFFICIENT_COUNT
#: The custom property of the image that lists its grids, as JSON.
_LAYOUT_KEY = "cubelight_probe_grids"
#: The custom property of the image with the coefficients of the unoccluded sky.
_SKY_KEY = "cubelight_sky"


@dataclass(frozen=True, eq=False)
class StoredLayout(GridLayout):
    #: The first row of the grid within a band.
    row: int

    def select_texels(self, bands: Floats) -> Floats:
        """Return the grid's block of (bands, rows, columns, channels) `bands`, as a view."""
        x_count, y_count, z_count = self.counts
        return bands[:, self.row : self.row + y_count, : x_count * z_count, :3]


def get_probe_image(scene: bpy.types.Scene) -> bpy.types.Image | None:
    return get_light_volume_properties(scene).image


def load_grid_layouts(image: bpy.types.Image) -> list[StoredLayout]:
    """Return the grids of `image`, in the order of `load_probe_grids`, without decoding its pixels."""
    return [
        StoredLayout(
            entry["name"],
            np.array(entry["min"]),
            np.array(entry["max"]),
            tuple(entry["counts"]),
            entry["row"],
        )
        for entry in json.loads(image[_LAYOUT_KEY])
    ]


def load_sky(image: bpy.types.Image) -> Floats | None:
    """Return the `sky` of the level's grid."""
    return np.reshape(image[_SKY_KEY].to_list(), (COEFFICIENT_COUNT, 3)) if _SKY_KEY in image else None


def load_probe_grids(scene: bpy.types.Scene) -> list[ProbeGrid]:
    """Return the level's grid, then the placed ones from coarse to fine. Empty if none is baked."""
    if not (image := get_probe_image(scene)):
        return []
    if not image.packed_file:
        raise CubelightError(f"The image {image.name} is no longer packed: pack it, or bake again")
    bands = read_rec709_pixels(image)[::-1].reshape(BAND_COUNT, -1, image.size[0], 4)
    grids = []
    for layout in load_grid_layouts(image):
        x_count, y_count, z_count = layout.counts
        texels = layout.select_texels(bands).reshape(BAND_COUNT, y_count, z_count, x_count, 3)
        total, direct = np.split(texels.transpose(3, 1, 2, 0, 4), 2, axis=3)
        grids.append(
            ProbeGrid(
                layout.name, layout.minimum, layout.maximum, layout.counts, total - direct, direct.copy()
            )
        )
    return [replace(grids[0], sky=load_sky(image)), *grids[1:]]


def store_probe_grids(scene: bpy.types.Scene, grids: Sequence[ProbeGrid]) -> None:
    """Replace the grids of `scene`. No `grids` removes them."""
    properties = get_light_volume_properties(scene)
    previous_image, properties.image = properties.image, _create_probe_image(grids) if grids else None
    if previous_image and previous_image not in map(get_probe_image, bpy.data.scenes):
        bpy.data.images.remove(previous_image)
    if properties.image:
        properties.image.name = "Light Probes"


def _create_probe_image(grids: Sequence[ProbeGrid]) -> bpy.types.Image:
    *rows, band_height = np.cumsum([0, *(grid.counts[1] for grid in grids)]).tolist()
    width = max(grid.counts[0] * grid.counts[2] for grid in grids)
    bands = np.full((BAND_COUNT, band_height, width, 4), (0, 0, 0, 1), np.float32)
    entries = []
    for grid, row in zip(grids, rows, strict=True):
        texels = StoredLayout(grid.name, grid.minimum, grid.maximum, grid.counts, row).select_texels(bands)
        coefficients = np.concatenate([grid.get_coefficients(), grid.direct], axis=3)
        texels[:] = coefficients.transpose(3, 1, 2, 0, 4).reshape(texels.shape)
        entries.append(grid.to_json() | {"row": row})
    image = set_role(
        create_packed_image("Light Probes", bands.reshape(-1, width, 4)[::-1]), Role.LIGHT_PROBES
    )
    image[DERIVED_KEY] = True
    if grids[0].sky is not None:
        image[_SKY_KEY] = grids[0].sky.ravel().tolist()
    image[_LAYOUT_KEY] = format_json(entries)
    return image
