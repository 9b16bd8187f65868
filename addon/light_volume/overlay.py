"""Draw the baked probes as lit spheres. A draw handler adds nothing to the scene, so no render sees them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ..blender.accessors import get_light_volume_properties
from ..blender.modal_job import ModalJobRunner
from ..core.arrays import Floats, Indices
from ..geometry.mesh import normalize_vectors
from .grid import ProbeGrid
from .harmonics import DIFFUSE_FACTORS, evaluate_polynomials
from .storage import get_probe_image, load_probe_grids

#: Relative to the shortest side of a cell.
_RADIUS = 0.1
_ALBEDO = 0.8
#: The batches of the last drawn image, by its session UID and the exposure.
_batches: dict[tuple[int, float], list[gpu.types.GPUBatch]] = {}


def create_sphere_mesh() -> tuple[Floats, Indices]:
    """Return the unit vertices and the triangles of an icosahedron that is subdivided once."""
    golden_ratio = (1 + np.sqrt(5)) / 2
    corners = np.array(
        [np.roll((0, y, z * golden_ratio), shift) for y in (1, -1) for z in (1, -1) for shift in range(3)]
    )
    corners = normalize_vectors(corners)
    edges = np.argwhere(np.triu(corners @ corners.T > 0.4, 1))
    vertices = np.concatenate([corners, normalize_vectors(corners[edges].sum(axis=1))])
    triples = np.array(list(combinations(range(len(vertices)), 3)), np.int32)
    is_face = (vertices @ vertices.T > 0.8)[triples, np.roll(triples, 1, axis=1)].all(axis=1)
    return vertices, triples[is_face]


def create_probe_spheres(grid: ProbeGrid, exposure: float) -> tuple[Floats, Floats, Indices]:
    """Return the positions, the sRGB-encoded RGBA colors and the triangles of all spheres of `grid`."""
    normals, triangles = create_sphere_mesh()
    positions = grid.compute_positions().reshape(-1, 1, 3) + normals * _RADIUS * grid.spacing.min()
    basis = (evaluate_polynomials(normals) * DIFFUSE_FACTORS * _ALBEDO * 2**exposure).astype(np.float32)
    radiance = np.maximum(basis @ grid.get_coefficients(), 0).reshape(-1, 3)
    # Reinhard's operator keeps the shading of sunlit probes visible.
    colors = np.insert((radiance / (1 + radiance)) ** (1 / 2.2), 3, 1, axis=1)
    offsets = np.arange(grid.probe_count, dtype=np.int32)[:, None, None] * len(normals)
    return positions.reshape(-1, 3).astype(np.float32), colors, (triangles + offsets).reshape(-1, 3)


def _draw_probes() -> None:
    scene = bpy.context.scene
    image = get_light_volume_properties(scene).show_probes and get_probe_image(scene)
    if not (image and image.packed_file) or ModalJobRunner.current:
        _batches.clear()
        return
    if not bpy.context.space_data.overlay.show_overlays:
        return
    shader, exposure = gpu.shader.from_builtin("SMOOTH_COLOR"), scene.view_settings.exposure
    if (key := (image.session_uid, exposure)) not in _batches:
        _batches.clear()
        meshes = (create_probe_spheres(grid, exposure) for grid in load_probe_grids(scene))
        _batches[key] = [
            batch_for_shader(shader, "TRIS", {"pos": positions, "color": colors}, indices=triangles)
            for positions, colors, triangles in meshes
        ]
    gpu.state.depth_test_set("LESS_EQUAL")
    gpu.state.depth_mask_set(True)
    for batch in _batches[key]:
        batch.draw(shader)
    gpu.state.depth_mask_set(False)
    gpu.state.depth_test_set("NONE")


@contextmanager
def register_draw_handler() -> Iterator[None]:
    handle = bpy.types.SpaceView3D.draw_handler_add(_draw_probes, (), "WINDOW", "POST_VIEW")
    yield
    bpy.types.SpaceView3D.draw_handler_remove(handle, "WINDOW")
    _batches.clear()
