"""Compute each static instance's atlas transform, and collect the triangles of each atlas."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..blender.compat import MAX_NAME_BYTES
from ..core.arrays import Floats, Mask
from ..geometry.atlas_packing import Atlas
from ..geometry.mesh import Geometry, compute_cofactors, normalize_vectors, transform_points
from ..geometry.rect_packing import Size
from ..geometry.topology import find_twin_edges, label_components, label_uv_points
from ..scene.traversal import InstanceGroup
from ..uv.allocation import get_nominal_resolution
from .light_linking import LightLinks
from .metadata import AtlasTransform, BackCell, encode_face_mask
from .triangles import AtlasTriangles

#: A fraction of the distance from the origin: 16 to 32 ULPs of a 32-bit float, at any scene scale.
_RELATIVE_NORMAL_OFFSET = 2.0**-19


@dataclass(frozen=True)
class BakeInstance:
    instance_group: InstanceGroup
    #: The index into the instance group's matrices.
    index: int
    #: The cell size in texels, including the border.
    size: Size
    links: LightLinks
    #: The texels between the edge of the cell and the UV square.
    border: int

    @property
    def matrix(self) -> Floats:
        return self.instance_group.matrices[self.index]


def generate_instance_names(instance_groups: list[InstanceGroup]) -> dict[InstanceGroup, list[str]]:
    """Return a unique name for each instance: its group's, numbered if that is ambiguous or too long."""
    totals: Counter[str] = Counter()
    for instance_group in instance_groups:
        totals[instance_group.name] += len(instance_group.matrices)
    reserved_names = {name for name, total in totals.items() if total == 1}
    numbers: Counter[str] = Counter()

    def generate_numbered_name(stem: str) -> str:
        stem = stem.encode()[: MAX_NAME_BYTES - len(" #1000000")].decode(errors="ignore")
        numbers[stem] += 1
        name = f"{stem} #{numbers[stem]}"
        return generate_numbered_name(stem) if name in reserved_names else name

    return {
        instance_group: [instance_group.name]
        if totals[instance_group.name] == 1 and len(instance_group.name.encode()) <= MAX_NAME_BYTES
        else [generate_numbered_name(instance_group.name) for _ in instance_group.matrices]
        for instance_group in instance_groups
    }


def compute_atlas_transforms(
    instances: Sequence[BakeInstance],
    atlases: Mapping[int, Atlas],
    back_atlases: Mapping[int, Atlas],
    back_faces: Mapping[int, Mask],
    names: dict[InstanceGroup, list[str]],
) -> list[AtlasTransform]:
    """The atlases are by their index. `back_faces` has a face mask for each cell of `back_atlases`."""
    used_names = {name for group_names in names.values() for name in group_names}
    back_cells = {}
    for index, atlas_index, scale, offset in _iterate_cell_transforms(back_atlases, instances):
        name = _reserve_back_name(names[instances[index].instance_group][instances[index].index], used_names)
        faces = encode_face_mask(back_faces[index])
        back_cells[index] = BackCell(name, atlas_index, scale, offset, faces)
    transforms = {}
    for index, atlas_index, scale, offset in _iterate_cell_transforms(atlases, instances):
        instance = instances[index]
        instance_group = instance.instance_group
        assert instance_group.random_ids is not None
        transforms[index] = AtlasTransform(
            name=names[instance_group][instance.index],
            object=instance_group.object.name_full,
            instancer=instance_group.instancer and instance_group.instancer.name_full,
            random_id=int(instance_group.random_ids[instance.index]),
            location=instance.matrix[:3, 3].tolist(),
            uv_map=instance_group.geometry.uv_names[instance_group.uv_channel],
            resolution=get_nominal_resolution(*instance.size),
            atlas=atlas_index,
            scale=scale,
            offset=offset,
            back=back_cells.get(index),
        )
    return [transforms[index] for index in range(len(instances))]


def _iterate_cell_transforms(
    atlases: Mapping[int, Atlas], instances: Sequence[BakeInstance]
) -> Iterator[tuple[int, int, list[float], list[float]]]:
    """Yield the instance index, atlas index, scale and offset of each cell."""
    for atlas_index, atlas in atlases.items():
        boxes = _compute_uv_boxes(atlas, instances) / ((atlas.width, atlas.height) * 2)
        offsets, scales = boxes[:, :2].tolist(), boxes[:, 2:].tolist()
        for index, scale, offset in zip(atlas.indices.tolist(), scales, offsets, strict=True):
            yield index, atlas_index, scale, offset


def _compute_uv_boxes(atlas: Atlas, instances: Sequence[BakeInstance]) -> Floats:
    """Return the x, y, width and height in texels of each cell's UV square."""
    borders = np.array([[instances[index].border] for index in atlas.indices.tolist()])
    return np.hstack([atlas.positions + borders, atlas.sizes - 2 * borders], dtype=np.float64)


def _reserve_back_name(front_name: str, used_names: set[str]) -> str:
    """Return "`front_name` (back)", numbered if that is too long or in `used_names`, and add it to them."""
    name, number = f"{front_name} (back)", len(used_names)
    while name in used_names or len(name.encode()) > MAX_NAME_BYTES:
        suffix, number = f" #{number} (back)", number + 1
        name = front_name.encode()[: MAX_NAME_BYTES - len(suffix)].decode(errors="ignore") + suffix
    used_names.add(name)
    return name


def get_triangle_order(atlas: Atlas, instances: Sequence[BakeInstance]) -> list[int]:
    """Return the instance indices of `atlas`, in the order of `collect_atlas_triangles`."""
    return atlas.indices[np.concatenate(list(_group_cells(atlas, instances).values()))].tolist()


def _group_cells(atlas: Atlas, instances: Sequence[BakeInstance]) -> dict[Geometry, list[int]]:
    cells = defaultdict(list)
    for cell, index in enumerate(atlas.indices.tolist()):
        cells[instances[index].instance_group.geometry].append(cell)
    return cells


def collect_atlas_triangles(atlas: Atlas, instances: Sequence[BakeInstance]) -> AtlasTriangles:
    boxes = _compute_uv_boxes(atlas, instances).astype(np.float32)
    batches: list[AtlasTriangles] = []
    for geometry, cell_indices in _group_cells(atlas, instances).items():
        matrices = np.array([instances[index].matrix for index in atlas.indices[cell_indices]])
        batches.append(
            _instantiate_triangles(
                geometry,
                matrices,
                boxes[cell_indices],
                int(batches[-1].chart_ids.max()) + 1 if batches else 0,
            )
        )
    return AtlasTriangles.concatenate(batches)


def _instantiate_triangles(
    geometry: Geometry, matrices: Floats, boxes: Floats, first_chart_id: int
) -> AtlasTriangles:
    """Return `geometry` under (n, 4, 4) `matrices`, in (n, 4) UV `boxes` of x, y, width and height."""
    assert geometry.corner_normals is not None
    points, count = label_uv_points(geometry), len(boxes)
    chart_ids = label_components(points)
    boundary_mask = np.tile(find_twin_edges(points).reshape(-1, 3) < 0, (count, 1, 1))
    world_positions = transform_points(geometry.positions, matrices)
    magnitudes = np.abs(world_positions).sum(axis=2) + np.abs(matrices[:, None, :3, 3]).max(axis=2)
    positions = world_positions.take(geometry.triangle_vertices, axis=1)
    handedness = np.sign(np.linalg.det(matrices[:, :3, :3].astype(np.float64)) + 1e-300)
    normal_matrices = compute_cofactors(matrices) * handedness[:, None, None]
    normals = normalize_vectors(geometry.corner_normals @ normal_matrices.swapaxes(1, 2)).astype(np.float32)
    normals = normals.take(geometry.triangle_corners, axis=1)
    boxes = boxes[:, None, None]
    uvs = geometry.triangle_uvs.clip(0, 1) * boxes[..., 2:] + boxes[..., :2]
    if (is_mirrored := handedness < 0).any():  # A negative determinant reverses the winding.
        for corners in (positions, normals, uvs):
            corners[is_mirrored] = corners[is_mirrored][:, :, [0, 2, 1]]
        boundary_mask[is_mirrored] = boundary_mask[is_mirrored][:, :, ::-1]
    return AtlasTriangles(
        positions.reshape(-1, 3, 3),
        normals.reshape(-1, 3, 3),
        uvs.reshape(-1, 3, 2),
        (first_chart_id + chart_ids + (chart_ids.max() + 1) * np.arange(count)[:, None]).ravel(),
        magnitudes.take(geometry.triangle_vertices.T, axis=1).max(axis=1).ravel()
        * np.float32(_RELATIVE_NORMAL_OFFSET),
        boundary_mask.reshape(-1, 3),
    )
