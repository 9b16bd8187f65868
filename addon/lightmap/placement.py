"""Give each instance of a bake its cells: in new atlases, or where a stored bake has them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from ..errors import CubelightError
from ..geometry.atlas_packing import BORDER, Atlas, pack_cells
from ..geometry.rect_packing import Size
from ..jobs import Job
from ..uv.allocation import get_nominal_resolution
from .back_cells import SheetMasks, find_back_faces, find_sheets
from .layout import BakeInstance, collect_atlas_triangles, compute_atlas_transforms, generate_instance_names
from .metadata import MAX_ATLASES, AtlasTransform
from .preparation import BakePreparation
from .triangles import AtlasTriangles

#: An atlas index, and the column and row of a cell's lower left corner.
CellLocation = tuple[int, int, int]


@dataclass(frozen=True)
class StoredCells:
    """The stored atlases that a bake traces into, and the cells that instances keep, by their index."""

    sizes: Sequence[list[int]] = ()
    front: dict[int, CellLocation] = field(default_factory=dict)
    back: dict[int, CellLocation] = field(default_factory=dict)


@dataclass(frozen=True)
class BakeLayout:
    #: The width and height of each atlas of the result. The first `stored_count` exist already.
    sizes: list[list[int]]
    stored_count: int
    #: The cells to trace, by atlas index.
    front_atlases: dict[int, Atlas]
    back_atlases: dict[int, Atlas]
    #: The triangles of each of `front_atlases`.
    front_surfaces: dict[int, AtlasTriangles]
    sheet_masks: SheetMasks

    def compute_transforms(self, preparation: BakePreparation) -> list[AtlasTransform]:
        instances = preparation.instances
        back_faces = {
            index: find_back_faces(instances[index], mask) for index, mask in self.sheet_masks.items()
        }
        names = generate_instance_names(preparation.scene_geometry.instance_groups)
        return compute_atlas_transforms(instances, self.front_atlases, self.back_atlases, back_faces, names)


def create_layout(preparation: BakePreparation, atlas_size: int, stored: StoredCells) -> Job[BakeLayout]:
    instances, sizes = preparation.instances, list(stored.sizes)

    def get_key(instance: BakeInstance) -> Hashable:
        return instance.links, instance.instance_group.bake_role.lod_level

    def place_cells(indices: Iterable[int], locations: dict[int, CellLocation]) -> dict[int, Atlas]:
        """Append to `sizes` the atlases of the instances that have none of the `locations`."""
        indices_by_atlas = defaultdict(list)
        for index in indices:
            indices_by_atlas[locations[index][0] if index in locations else -1].append(index)
        new_atlases = pack_instances(instances, indices_by_atlas.pop(-1, []), get_key, atlas_size)
        atlases = {
            atlas_index: Atlas(
                sizes[atlas_index][0],
                sizes[atlas_index][1],
                np.array(members),
                np.array([locations[index][1:] for index in members]),
                np.array([instances[index].size for index in members]),
            )
            for atlas_index, members in indices_by_atlas.items()
        }
        for atlas in islice(new_atlases, MAX_ATLASES + 1):
            atlases[len(sizes)] = atlas
            sizes.append([atlas.width, atlas.height])
        if len(sizes) > MAX_ATLASES:
            raise CubelightError(
                f"The bake needs over {MAX_ATLASES} atlases: lower the density or raise the atlas size"
            )
        return atlases

    atlases = place_cells(range(len(instances)), stored.front)
    surfaces = {index: collect_atlas_triangles(atlas, instances) for index, atlas in atlases.items()}
    sheet_masks = yield from find_sheets(preparation.scene_geometry, instances)
    back_atlases = place_cells(sheet_masks, stored.back)
    return BakeLayout(sizes, len(stored.sizes), atlases, back_atlases, surfaces, sheet_masks)


def pack_instances(
    instances: Sequence[BakeInstance],
    indices: Iterable[int],
    get_key: Callable[[BakeInstance], Hashable],
    atlas_size: int,
) -> Iterator[Atlas]:
    """Pack the instances at `indices`. Only those with equal keys share an atlas."""
    indices_by_key = defaultdict(list)
    for index in indices:
        indices_by_key[get_key(instances[index])].append(index)
    for members in indices_by_key.values():
        for atlas in pack_cells(np.array([instances[index].size for index in members]), atlas_size):
            yield replace(atlas, indices=np.take(members, atlas.indices))


def locate_cell(transform: AtlasTransform, sizes: Sequence[list[int]]) -> tuple[CellLocation, Size, int]:
    """Return the location, the size and the border of the cell of `transform`, in atlases of `sizes`."""
    box = np.multiply([*transform.offset, *transform.scale], sizes[transform.atlas] * 2)
    x, y, width, height = np.rint(box).astype(int).tolist()
    has_single_border = (
        get_nominal_resolution(width + 2 * BORDER, height + 2 * BORDER) == transform.resolution
    )
    border = BORDER if has_single_border else 2 * BORDER
    return (transform.atlas, x - border, y - border), (width + 2 * border, height + 2 * border), border


def is_at_location(transform: AtlasTransform, matrix: ArrayLike) -> bool:
    """Return whether an instance with the world `matrix` is where that of `transform` was baked."""
    return bool(np.allclose(np.asarray(matrix)[:3, 3], transform.location, atol=1e-5))
