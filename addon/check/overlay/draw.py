"""The Lightmap Density overlay. It uses draw handlers, so it changes no material and saves nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakKeyDictionary

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from ....shaders.density import create_density_shader
from ....shaders.graph.roles import Role, filter_by_role
from ...blender.modal_job import ModalJobRunner
from ...errors import CubelightError
from ...geometry.mesh import Geometry, compute_cofactors
from ...geometry.rect_packing import Size
from ...uv.properties import get_check_settings
from ...uv.settings import CheckSettings
from ..density import GRID_SHADE, MOVABLE_COLOR, NO_UVS_COLOR, OVERLAP_COLOR, RAMP_COLORS
from .batches import DrawBatch, compute_overlap_mask, create_batches
from .cache import VIEWPORT_CACHE
from .legend import draw_legend


class DensityOverlayRenderer:
    """Draws batches, and caches the GPU buffers of each `Geometry` for its lifetime."""

    def __init__(self) -> None:
        colors = dict(zip(("LOW", "IDEAL", "HIGH"), RAMP_COLORS, strict=True))
        colors |= {"OVERLAP": OVERLAP_COLOR, "MOVABLE": MOVABLE_COLOR, "NO_UVS": NO_UVS_COLOR}
        self._shader = create_density_shader(colors, GRID_SHADE)
        self._empty_overlap_texture = _create_mask_texture(np.zeros((1, 1), bool))
        self._gpu_batches: WeakKeyDictionary[Geometry, gpu.types.GPUBatch] = WeakKeyDictionary()
        self._overlap_textures: WeakKeyDictionary[Geometry, dict[Size, gpu.types.GPUTexture]] = (
            WeakKeyDictionary()
        )

    def draw(
        self,
        draw_batches: list[DrawBatch],
        edited_geometries: set[Geometry],
        settings: CheckSettings,
        meters_per_unit: float,
        view_projection: Matrix,
    ) -> None:
        shader = self._shader
        stops = np.square([settings.min_density, settings.ideal_density, settings.max_density])
        used_keys = {(batch.geometry, batch.size) for batch in draw_batches}
        for batch in draw_batches:
            gpu_batch = self._get_gpu_batch(batch.geometry)
            overlaps = (
                self._empty_overlap_texture
                if batch.flat_color
                else self._get_overlap_texture(batch, used_keys)
            )
            shader.bind()
            # Meshes in Edit Mode or without UVs are translucent, so that the viewport shows through.
            opacity = 0.6 if batch.geometry in edited_geometries or batch.flat_color == NO_UVS_COLOR else 1
            shader.uniform_float(
                "map",
                (
                    0 if batch.flat_color else batch.size[0],
                    batch.flat_color == MOVABLE_COLOR,
                    opacity,
                    batch.size[1],
                ),
            )
            shader.uniform_sampler("overlaps", overlaps)
            rows = np.empty((len(batch.matrices), 3, 4))
            rows[..., :3] = compute_cofactors(batch.matrices) * (meters_per_unit / batch.resolution) ** 2
            rows[..., 3] = stops
            for matrix, (first, second, third) in zip(batch.matrices.tolist(), rows.tolist(), strict=True):
                shader.uniform_float("view", view_projection @ Matrix(matrix))
                shader.uniform_float("row0", first)
                shader.uniform_float("row1", second)
                shader.uniform_float("row2", third)
                gpu_batch.draw(shader)

    def _get_gpu_batch(self, geometry: Geometry) -> gpu.types.GPUBatch:
        if geometry not in self._gpu_batches:
            area_per_uv = geometry.area_vectors / np.maximum(geometry.uv_areas, 1e-14)[:, None]
            attributes = {
                "position": geometry.positions.take(geometry.triangle_vertices.ravel(), axis=0),
                "uv": geometry.triangle_uvs.reshape(-1, 2),
                "area_per_uv": np.ascontiguousarray(area_per_uv.repeat(3, axis=0), np.float32),
            }
            self._gpu_batches[geometry] = batch_for_shader(self._shader, "TRIS", attributes)
        return self._gpu_batches[geometry]

    def _get_overlap_texture(
        self, batch: DrawBatch, used_keys: set[tuple[Geometry, Size]]
    ) -> gpu.types.GPUTexture:
        textures = self._overlap_textures.setdefault(batch.geometry, {})
        if batch.size not in textures:
            for unused_size in [size for size in textures if (batch.geometry, size) not in used_keys]:
                del textures[unused_size]
            mask = compute_overlap_mask(batch.geometry, batch.size)
            textures[batch.size] = self._empty_overlap_texture if mask is None else _create_mask_texture(mask)
        return textures[batch.size]


def _create_mask_texture(mask: np.ndarray) -> gpu.types.GPUTexture:
    data = gpu.types.Buffer("FLOAT", mask.size, mask.astype(np.float32).ravel())
    return gpu.types.GPUTexture(mask.shape[::-1], format="R8", data=data)


_renderers: list[DensityOverlayRenderer] = []


def _find_overlay_settings() -> CheckSettings | None:
    """Return None if the overlay is disabled, or a running job has temporarily modified the scene."""
    if not VIEWPORT_CACHE.is_overlay_enabled or ModalJobRunner.current:
        return None
    try:
        return get_check_settings(bpy.context.scene)
    except CubelightError:  # The panel displays the error.
        return None


def _draw_scene() -> None:
    if not (settings := _find_overlay_settings()):
        _renderers.clear()
        return
    context = bpy.context
    depsgraph, space = context.evaluated_depsgraph_get(), context.space_data
    scene_geometry = VIEWPORT_CACHE.get_scene_geometry(depsgraph)
    allocation = VIEWPORT_CACHE.get_allocation(depsgraph, settings)
    instance_groups = [
        instance_group
        for instance_group in scene_geometry.instance_groups
        if instance_group in allocation.sizes
        and instance_group.owner.visible_get(view_layer=context.view_layer, viewport=space)
    ]
    if not _renderers:
        _renderers.append(DensityOverlayRenderer())
    gpu.state.depth_test_set("LESS_EQUAL")
    gpu.state.depth_mask_set(True)
    # Solid shading writes the depth of a fog volume's surface, which would hide all that is behind it.
    if any(material.users for material in filter_by_role(bpy.data.materials, Role.FOG_VOLUME)):
        gpu.state.active_framebuffer_get().clear(depth=1.0)
    gpu.state.blend_set("ALPHA")
    view_projection = gpu.matrix.get_projection_matrix() @ gpu.matrix.get_model_view_matrix()
    draw_batches = create_batches(instance_groups, allocation)
    edited_geometries = {
        instance_group.geometry for instance_group in instance_groups if instance_group.object.mode == "EDIT"
    }
    _renderers[0].draw(
        draw_batches, edited_geometries, settings, scene_geometry.meters_per_unit, view_projection
    )
    gpu.state.blend_set("NONE")
    gpu.state.depth_mask_set(False)
    gpu.state.depth_test_set("NONE")


def _draw_legend() -> None:
    if settings := _find_overlay_settings():
        draw_legend(bpy.context, settings)


@contextmanager
def register_draw_handlers() -> Iterator[None]:
    space = bpy.types.SpaceView3D
    handles = [
        space.draw_handler_add(_draw_scene, (), "WINDOW", "POST_VIEW"),
        space.draw_handler_add(_draw_legend, (), "WINDOW", "POST_PIXEL"),
    ]
    yield
    for handle in handles:
        space.draw_handler_remove(handle, "WINDOW")
    _renderers.clear()
    VIEWPORT_CACHE.is_overlay_enabled = False
    VIEWPORT_CACHE.clear_all()
