"""Software renderer for the density view, since headless Blender may have no GPU context."""

from collections.abc import Iterator

import bpy
import numpy as np
from mathutils import Vector

from ...core.arrays import Floats, Indices, Mask, Pixels
from ...core.progress import map_with_progress
from ...geometry.mesh import compute_signed_areas, transform_points
from ...geometry.rasterizer import compute_barycentric_weights, rasterize_triangles
from ...jobs import Job
from ...scene.traversal import SceneGeometry
from ...uv.allocation import allocate_texels
from ...uv.settings import CheckSettings
from ..density import GRID_SHADE, compute_overlap_stripes, compute_triangle_densities, evaluate_ramp
from ..overlay.batches import DrawBatch, compute_overlap_mask, create_batches

_BACKGROUND = 0.012
_TRIANGLE_CHUNK_SIZE = 1 << 17
_PIXEL_CHUNK_SIZE = 1 << 20
_OVERVIEW_DIRECTION = Vector((1, -1.4, 1.2))


def render_density_image(
    scene_geometry: SceneGeometry, scene: bpy.types.Scene, settings: CheckSettings, width: int = 1200
) -> Job[Pixels]:
    """Return linear RGBA, top row first, from the scene camera or else a backface-culled overview."""
    draw_batches = create_batches(scene_geometry.instance_groups, allocate_texels(scene_geometry, settings))
    camera = scene.camera
    if camera and camera.type == "CAMERA" and camera.data.type != "PANO":
        aspect = scene.render.resolution_y / scene.render.resolution_x
        width, height = (max(1, round(width * side / max(aspect, 1))) for side in (1, aspect))
        projection = camera.calc_matrix_camera(bpy.context.evaluated_depsgraph_get(), x=width, y=height)
        view = np.array(projection) @ np.linalg.pinv(np.array(camera.matrix_world.normalized(), np.float64))
        framebuffer = _Framebuffer(view, width, height, cull_backfaces=False)
    else:
        height = width * 5 // 8
        framebuffer = _Framebuffer(
            _compute_overview_matrix(draw_batches, width / height), width, height, cull_backfaces=True
        )
    yield from map_with_progress(
        "Rendering the density image",
        draw_batches,
        lambda batch: framebuffer.draw(batch, settings, scene_geometry.meters_per_unit),
    )
    return framebuffer.resolve_pixels()


def _compute_overview_matrix(draw_batches: list[DrawBatch], aspect: float) -> Floats:
    """Return an orthographic view-projection matrix that frames `draw_batches` from above."""
    view = np.array(_OVERVIEW_DIRECTION.to_track_quat("Z", "Y").to_matrix().to_4x4().transposed(), np.float64)
    if not draw_batches:
        return view
    boxes = np.concatenate(
        [batch.geometry.compute_world_bounds(view @ batch.matrices) for batch in draw_batches]
    )
    minimum, maximum = boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)
    half_height = max((maximum - minimum)[0] / aspect, (maximum - minimum)[1], 1e-9) * 0.53
    view[:3, 3] = -(minimum + maximum) / 2
    return (
        np.diag([1 / (half_height * aspect), 1 / half_height, -1 / ((maximum - minimum)[2] + half_height), 1])
        @ view
    )


class _Framebuffer:
    def __init__(self, view: Floats, width: int, height: int, *, cull_backfaces: bool) -> None:
        self._view_projection, self._width, self._height, self._cull_backfaces = (
            view,
            width,
            height,
            cull_backfaces,
        )
        self._depths = np.ones(width * height)
        self._colors = np.full((width * height, 3), _BACKGROUND, np.float32)
        #: Lightmap texel coordinates at each pixel; NaN where there is no lightmap.
        self._texels = np.full((width * height, 2), np.nan, np.float32)

    def draw(self, batch: DrawBatch, settings: CheckSettings, meters_per_unit: float) -> None:
        geometry, resolution = batch.geometry, batch.resolution
        overlaps = None if batch.flat_color else compute_overlap_mask(geometry, batch.size)
        step = max(1, _TRIANGLE_CHUNK_SIZE // len(geometry.areas))
        for start in range(0, len(batch.matrices), step):
            matrices = batch.matrices[start : start + step]
            corners, source_triangles = self._project_triangles(batch, matrices)
            densities = compute_triangle_densities(geometry, matrices, resolution, meters_per_unit).ravel()
            for pixels, triangles, texels in self._iterate_visible_fragments(corners):
                if batch.flat_color:
                    self._colors[pixels], self._texels[pixels] = batch.flat_color, np.nan
                    continue
                colors = evaluate_ramp(densities[source_triangles[triangles]], settings)
                if overlaps is not None:
                    columns, rows = np.clip(texels, 0, np.subtract(batch.size, 1)).astype(int).T
                    is_overlap = overlaps[rows, columns]
                    colors[is_overlap] = compute_overlap_stripes(*np.divmod(pixels[is_overlap], self._width))
                self._colors[pixels], self._texels[pixels] = colors, texels

    def resolve_pixels(self) -> Pixels:
        shape = (self._height, self._width)
        # Coordinates first: NumPy reduces a short last axis very slowly.
        texels, depths = self._texels.T.reshape(2, *shape).copy(), self._depths.reshape(shape)
        # Fade the grid to its mean where texels are smaller than pixels, to avoid aliasing.
        steps = np.fmax(*(np.abs(np.diff(texels, axis=a, append=np.nan)).max(axis=0) for a in (1, 2)))
        contrast = np.clip(2 - 2.5 * np.nan_to_num(steps), 0, 1)
        is_odd = np.floor(np.nan_to_num(texels)).sum(axis=0) % 2
        shade = np.where(np.isnan(texels[0]), 1, 1 - (1 - GRID_SHADE) * (0.5 + contrast * (is_odd - 0.5)))
        shade[_detect_creases(depths)] *= 0.35  # Outlines make shapes visible without lighting.
        pixels = np.ones((*shape, 4), np.float32)
        pixels[..., :3] = self._colors.reshape(*shape, 3) * shade[..., None]
        return pixels[::-1]

    def _project_triangles(self, batch: DrawBatch, matrices: Floats) -> tuple[Floats, Indices]:
        """Return (n, 3, 6) visible corners as clip-space x, y, z, w and texel u, v, and source indices."""
        geometry = batch.geometry
        clip_positions = (
            transform_points(geometry.positions, matrices) @ self._view_projection[:, :3].T
            + self._view_projection[:, 3]
        )
        corners: Floats = np.empty((len(matrices), len(geometry.areas), 3, 6))
        corners[..., :4] = clip_positions.take(geometry.triangle_vertices, axis=1)
        corners[..., 4:] = geometry.triangle_uvs * batch.size
        corners = corners.reshape(-1, 3, 6)
        if not self._cull_backfaces:
            return _clip_to_near_plane(corners)
        handedness = np.sign(np.linalg.det(matrices)).repeat(len(geometry.areas))
        front_indices = np.flatnonzero(compute_signed_areas(corners[..., :2]) * handedness > 0)
        return corners[front_indices], front_indices

    def _iterate_visible_fragments(self, corners: Floats) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Yield the pixel indices that pass the depth test, with their triangles and texel coordinates."""
        screen = (corners[..., :2] / corners[..., 3:4] + 1) * (self._width / 2, self._height / 2)
        # Divided by w, for perspective correction.
        _, _, corner_depths, _, *texel_coordinates = np.moveaxis(corners / corners[..., 3:4], 2, 0).copy()
        interpolants = (1 / corners[..., 3], *texel_coordinates)
        for spans in rasterize_triangles(screen, self._width, self._height).iterate_chunks(_PIXEL_CHUNK_SIZE):
            triangle_indices, columns, rows = spans.list_texels()
            weights = compute_barycentric_weights(screen, triangle_indices, columns, rows)
            depths = np.einsum("ij,ij->i", weights, corner_depths.take(triangle_indices, axis=0))
            pixels = rows * self._width + columns
            np.minimum.at(self._depths, pixels, depths)
            nearest = np.flatnonzero(self._depths[pixels] == depths)
            triangle_indices = triangle_indices[nearest]
            weights = weights.take(nearest, axis=0)
            inverse_w, u, v = (
                np.einsum("ij,ij->i", weights, values.take(triangle_indices, axis=0))
                for values in interpolants
            )
            yield pixels[nearest], triangle_indices, np.stack([u / inverse_w, v / inverse_w], axis=1)


def _clip_to_near_plane(corners: Floats) -> tuple[Floats, Indices]:
    """Return the triangles clipped to the near plane, and the source index of each."""
    is_inside = corners[..., 2] + corners[..., 3] > 0
    counts = is_inside.sum(axis=1)
    unclipped, clipped = np.flatnonzero(counts == 3), np.flatnonzero(counts % 3)
    is_tip = counts[clipped] == 1
    apex = (is_inside[clipped] == is_tip[:, None]).argmax(axis=1)
    a, b, c = (corners[clipped, (apex + offset) % 3] for offset in range(3))
    ab, ac = (a + (end - a) * a[:, 2:4].sum(1)[:, None] / (a - end)[:, 2:4].sum(1)[:, None] for end in (b, c))
    fragments = [((a, ab, ac), is_tip), ((ab, b, c), ~is_tip), ((ab, c, ac), ~is_tip)]
    return (
        np.concatenate(
            [corners[unclipped], *(np.stack(fragment, axis=1)[mask] for fragment, mask in fragments)]
        ),
        np.concatenate([unclipped, *(clipped[mask] for _, mask in fragments)]),
    )


def _detect_creases(depths: Floats) -> Mask:
    """Return a mask of edges. Depth is linear across a planar face, so a slope change marks an edge."""
    padded = np.pad(depths, 1, "reflect", reflect_type="odd")
    steps = [
        (depths - previous, following - depths)
        for previous, following in (
            (padded[:-2, 1:-1], padded[2:, 1:-1]),
            (padded[1:-1, :-2], padded[1:-1, 2:]),
        )
    ]
    curvature = sum(np.abs(forward - backward) for backward, forward in steps)
    slope = sum(np.abs(forward) + np.abs(backward) for backward, forward in steps)
    return (curvature > 0.1 * slope + 1e-9) & (depths < 1)
