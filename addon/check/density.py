"""Lightmap density in texels per meter, and Unreal's color ramp for it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..core.arrays import Floats, Indices
from ..geometry.mesh import Geometry
from ..uv.quality import BYTES_PER_TEXEL
from ..uv.settings import CheckSettings

if TYPE_CHECKING:
    from ..scene.instance_table import InstanceTable
    from ..scene.traversal import InstanceGroup
    from ..uv.allocation import Allocation

#: Colors at the minimum, ideal and maximum density.
RAMP_COLORS = ((0.0, 0.0, 1.0), (0.0, 1.0, 0.0), (1.0, 0.0, 0.0))
MOVABLE_COLOR = (0.65, 0.65, 0.25)
NO_UVS_COLOR = (0.18, 0.18, 0.18)
OVERLAP_COLOR = (1.0, 0.35, 0.0)
#: Brightness of the dark cells of the texel grid.
GRID_SHADE = 0.6


@dataclass(slots=True)
class DensityStats:
    """Statistics of one object, or of all its instances under one instancer."""

    name: str
    #: Name of the scene object to select.
    owner: str
    static: bool
    resolution: int
    instances: int
    triangles: int
    #: Total of all instances, in m².
    area: float
    uv_area: float
    #: Mean, minimum and maximum over the instances. None without a lightmap.
    texels_per_meter: float | None
    min_instance_density: float | None
    max_instance_density: float | None
    memory_bytes: int

    def to_json(self) -> dict[str, str | float | None]:
        return {
            "name": self.name,
            "owner": self.owner,
            "static": self.static,
            "resolution": self.resolution,
            "instances": self.instances,
            "triangles": self.triangles,
            "area": self.area,
            "uv_area": self.uv_area,
            "texels_per_metre": self.texels_per_meter,
            "lowest": self.min_instance_density,
            "highest": self.max_instance_density,
            "memory_bytes": self.memory_bytes,
        }


def evaluate_ramp(densities: Floats, settings: CheckSettings) -> Floats:
    """Return (..., 3) linear colors. As in Unreal, interpolation is in the square of `densities`."""
    stops = np.square([settings.min_density, settings.ideal_density, settings.max_density])
    return np.stack(
        [np.interp(np.square(densities), stops, channel) for channel in np.transpose(RAMP_COLORS)], -1
    )


def compute_overlap_stripes(rows: Indices, columns: Indices) -> Floats:
    """Return the overlap color at each pixel. Stripes distinguish it from the ramp's orange."""
    return np.multiply.outer((rows + columns) % 12 >= 4, OVERLAP_COLOR)


@dataclass(frozen=True)
class DensityTable:
    """The statistics of all instance groups, without a Python object for each."""

    instances: "InstanceTable[InstanceGroup]"
    #: (groups,) arrays of the fields of `DensityStats` after the names, in their order.
    columns: tuple[NDArray[Any], ...]

    def create_stats(self) -> dict["InstanceGroup", DensityStats]:
        groups = self.instances.groups
        names = [group.name for group in groups]
        owners = [
            group.instancer.name if group.instancer else name
            for group, name in zip(groups, names, strict=True)
        ]
        stats = map(DensityStats, names, owners, *(column.tolist() for column in self.columns))
        return dict(zip(groups, stats, strict=True))


def measure_density(allocation: "Allocation", layer_count: int = 1) -> DensityTable:
    """Return the statistics of each instance group in `allocation`, with the memory of `layer_count`."""
    table, areas = allocation.table, allocation.instance_areas
    starts = table.starts
    is_visible = areas > 0  # Scatters hide instances by scaling them to zero.
    cell_texels = np.multiply(*allocation.instance_sizes.T) * is_visible
    uv_areas = table.read_column(lambda group: group.geometry.uv_area, float)
    total_areas, texel_counts = np.add.reduceat(areas, starts), np.add.reduceat(cell_texels, starts)
    is_lightmapped = table.read_column(lambda group: group.receives_lightmap, bool)
    has_uvs = table.read_column(lambda group: group.geometry.uvs is not None, bool)
    with np.errstate(invalid="ignore"):  # A zero area gives NaN, which `fmin` and `fmax` skip.
        instance_densities = np.sqrt(cell_texels * uv_areas.repeat(table.counts) / areas)
        densities = np.array(
            [
                np.sqrt(texel_counts * uv_areas / total_areas),
                np.fmin.reduceat(instance_densities, starts),
                np.fmax.reduceat(instance_densities, starts),
            ],
            object,
        )
    densities[:, ~(is_lightmapped & has_uvs & (total_areas > 0))] = None
    columns = (
        is_lightmapped,
        np.rint(np.sqrt(np.multiply(*allocation.compute_min_sizes()))).astype(int),
        table.counts,
        table.read_column(lambda group: len(group.geometry.triangle_faces), int),
        total_areas,
        uv_areas,
        *densities,
        is_lightmapped * texel_counts * layer_count * BYTES_PER_TEXEL,
    )
    return DensityTable(table, columns)


def compute_triangle_densities(
    geometry: Geometry, matrices: Floats, resolution: float, meters_per_unit: float
) -> Floats:
    """Return (instances, triangles) densities in texels per meter."""
    areas = np.maximum(geometry.compute_triangle_areas(matrices) * meters_per_unit**2, 1e-30)
    return resolution * np.sqrt(geometry.uv_areas / areas)


def format_density(is_static: bool, density: float | None) -> str:
    if density is None:
        return "no UVs" if is_static else "movable"
    return f"{density:.{0 if density >= 100 else 1 if density >= 1 else 2}f}"
