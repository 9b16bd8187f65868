"""Open probe captures and lightmap atlases in an Image Editor, with face labels or the UV layout."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import bpy
import blf
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ..addon.blender.accessors import get_bake_properties, get_probe_properties
from ..addon.blender.registration import Registration
from ..addon.capture.probes import find_active_probe
from ..addon.core.arrays import Floats
from ..addon.cube.test_pattern import FACE_LABELS
from ..addon.lightmap.metadata import has_bake
from ..addon.lightmap.uv_layout import collect_uv_edges
from ..shaders.graph.roles import Role, get_role
from .base import Operator

_EDGE_COLOR, _SELECTED_EDGE_COLOR = (0.1, 0.9, 1.0, 1.0), (1.0, 0.6, 0.1, 1.0)
#: Darkens all UDIM tiles, so that the edges show on bright texels.
_SHADE_COLOR, _SHADE_CORNERS = (0.0, 0.0, 0.0, 0.7), ((0, 0), (10, 0), (0, 100), (10, 100))
_LABEL_SIZE, _LABEL_MARGIN = 16, 8


@dataclass
class _UvOverlay:
    #: The `session_uid` of the atlases. A new bake replaces that image, which ends the overlay.
    image_uid: int
    #: (color, (edges, 2, 2) UDIM coordinates)
    edge_sets: list[tuple[tuple[float, ...], Floats]]
    #: Created by the first draw, which has a GPU context.
    batches: list[gpu.types.GPUBatch] | None = None


_uv_overlays: list[_UvOverlay] = []


def _show_image(context: bpy.types.Context, image: bpy.types.Image) -> None:
    """Show `image` in an open Image Editor, or else in a new window."""
    windows = context.window_manager.windows
    editors = [
        (window, area) for window in windows for area in window.screen.areas if area.ui_type == "IMAGE_EDITOR"
    ]
    if not editors:
        bpy.ops.wm.window_new()
        editors = [(windows[-1], windows[-1].screen.areas[0])]
    window, area = editors[0]
    area.ui_type = "IMAGE_EDITOR"
    area.spaces.active.image = image

    def fit_view() -> None:
        if window in bpy.context.window_manager.windows[:] and area in window.screen.areas[:]:
            region = next(region for region in area.regions if region.type == "WINDOW")
            with bpy.context.temp_override(window=window, area=area, region=region):
                bpy.ops.image.view_all(fit_view=True)

    bpy.app.timers.register(fit_view, first_interval=0.1)  # A new window has no size yet.


class _ImageOperator(Operator):
    bl_options: set[str] = set()

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        cls.poll_message_set("Needs a window")
        return not bpy.app.background and super().poll(context)


class CUBELIGHT_OT_show_capture(_ImageOperator):
    """Open the active probe's capture in an Image Editor, with each face labeled by Blender's axes"""

    bl_idname = "cubelight.show_capture"
    bl_label = "View Capture"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        probe = find_active_probe(context)
        return None if probe and get_probe_properties(probe).image else "Select a captured probe"

    def run(self, context: bpy.types.Context) -> None:
        _show_image(context, get_probe_properties(find_active_probe(context)).image)


class CUBELIGHT_OT_show_atlases(_ImageOperator):
    """Open the lightmap atlases in an Image Editor"""

    bl_idname = "cubelight.show_atlases"
    bl_label = "View Atlases"

    uv_layout: bpy.props.BoolProperty(
        name="UV Layout",
        description="Draw each object's lightmap UVs where the bake placed them. Selected objects are orange",
        options={"SKIP_SAVE"},
    )

    @classmethod
    def description(cls, context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return properties.bl_rna.properties["uv_layout"].description if properties.uv_layout else ""

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if has_bake(context.scene) else "There are no lightmaps yet"

    def run(self, context: bpy.types.Context) -> None:
        atlases = get_bake_properties(context.scene).atlases
        _uv_overlays.clear()
        if self.uv_layout:
            selected = set(context.view_layer.objects.selected)
            edges: dict[bool, list[Floats]] = {False: [], True: []}
            for owner, owner_edges in collect_uv_edges(context.scene, context.view_layer):
                edges[owner in selected].append(owner_edges)
            colors = {False: _EDGE_COLOR, True: _SELECTED_EDGE_COLOR}
            edge_sets = [(colors[key], np.concatenate(arrays)) for key, arrays in edges.items() if arrays]
            _uv_overlays.append(_UvOverlay(atlases.session_uid, [*edge_sets]))
        _show_image(context, atlases)


def _draw_uv_layout() -> None:
    image = bpy.context.space_data.image
    if not (image and _uv_overlays and (overlay := _uv_overlays[0]).image_uid == image.session_uid):
        return
    shader = gpu.shader.from_builtin("UNIFORM_COLOR")
    overlay.batches = overlay.batches or [
        batch_for_shader(shader, "LINES", {"pos": edges.reshape(-1, 2)}) for _, edges in overlay.edge_sets
    ]
    gpu.state.blend_set("ALPHA")
    shader.uniform_float("color", _SHADE_COLOR)
    batch_for_shader(shader, "TRI_STRIP", {"pos": _SHADE_CORNERS}).draw(shader)
    for batch, (color, _) in zip(overlay.batches, overlay.edge_sets, strict=True):
        shader.uniform_float("color", color)
        batch.draw(shader)
    gpu.state.blend_set("NONE")


def _draw_face_labels() -> None:
    if get_role(bpy.context.space_data.image) != Role.CAPTURE:
        return
    ui_scale = bpy.context.preferences.system.ui_scale
    blf.size(0, _LABEL_SIZE * ui_scale)
    blf.color(0, 1, 1, 1, 1)
    blf.enable(0, blf.SHADOW)
    blf.shadow(0, 6, 0, 0, 0, 1)
    for index, (axis, direction) in enumerate(FACE_LABELS):  # A capture is stored as 3 × 2 faces.
        x, y = bpy.context.region.view2d.view_to_region(index % 3 / 3, (1 - index // 3) / 2, clip=False)
        blf.position(0, x + _LABEL_MARGIN * ui_scale, y + _LABEL_MARGIN * ui_scale, 0)
        blf.draw(0, f"{axis} {direction.title()}")
    blf.disable(0, blf.SHADOW)


@contextmanager
def _register_draw_handlers() -> Iterator[None]:
    space = bpy.types.SpaceImageEditor
    uv_handle = space.draw_handler_add(_draw_uv_layout, (), "WINDOW", "POST_VIEW")
    label_handle = space.draw_handler_add(_draw_face_labels, (), "WINDOW", "POST_PIXEL")
    yield
    space.draw_handler_remove(uv_handle, "WINDOW")
    space.draw_handler_remove(label_handle, "WINDOW")
    _uv_overlays.clear()


REGISTRATION = Registration(
    classes=[CUBELIGHT_OT_show_capture, CUBELIGHT_OT_show_atlases], contexts=[_register_draw_handlers]
)
