"""Plan the render passes of one frame of a mirror: its own, and one for each mirror that it reflects."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

import bpy
import numpy as np

from ..blender.accessors import MirrorProperties
from ..errors import CubelightError
from .plane import MirrorPlane, read_mirror_plane
from .properties import get_mirror_name, list_mirrors
from .settings import CaptureSettings
from .view import View, clip_polygon

MAX_PASS_COUNT = 100
MAX_IMAGE_SIZE = 16384
#: Padding in pixels for the texture filter and the pixel filter.
_FILTER_MARGIN = 2


@dataclass(eq=False)
class ReflectionPass:
    mirror: MirrorProperties
    settings: CaptureSettings
    listed_objects: set[bpy.types.Object]
    mirror_plane: MirrorPlane
    #: The view before and after reflection across `mirror_plane`.
    incident_view: View
    reflected_view: View
    nested_passes: list["ReflectionPass"] = field(default_factory=list)
    #: Visible mirrors beyond the bounce limit, which render their base material.
    depth_limited_mirrors: list[MirrorProperties] = field(default_factory=list)

    @property
    def camera_distance(self) -> float:
        """The distance from the camera to the plane, which scales this pass's tolerances."""
        return float(abs(self.mirror_plane.plane @ self.incident_view.matrix[:, 3]))

    def is_reflected(self, obj: bpy.types.Object) -> bool:
        return self.settings.reflect == "all" or (obj in self.listed_objects) == (
            self.settings.reflect == "only"
        )

    def iter_passes(self) -> Iterator["ReflectionPass"]:
        yield self
        for reflection_pass in self.nested_passes:
            yield from reflection_pass.iter_passes()


def get_renderer_name(scene: bpy.types.Scene) -> Literal["cycles", "eevee"]:
    """Return "cycles" or "eevee". EEVEE replaces Workbench, which evaluates no materials."""
    return "cycles" if scene.render.engine == "CYCLES" else "eevee"


class PassPlanner:
    """Plans the passes of one frame. `settings` has an entry for each mirror that is being captured."""

    def __init__(
        self, depsgraph: bpy.types.Depsgraph, settings: Mapping[MirrorProperties, CaptureSettings]
    ) -> None:
        self._depsgraph, self._settings = depsgraph, settings
        self._planes: dict[MirrorProperties, MirrorPlane] = {}
        self._pass_count = 0
        is_cycles = get_renderer_name(depsgraph.scene) == "cycles"
        for mirror in list_mirrors(depsgraph.view_layer):
            # Cycles ray-traces live mirrors, so they need no pass. Nonplanar mirrors get none either.
            is_traced = is_cycles and mirror.mode == "live" and mirror not in settings
            if not is_traced and not mirror.id_data.evaluated_get(depsgraph).hide_render:
                with suppress(CubelightError):
                    self._planes[mirror] = read_mirror_plane(mirror, depsgraph)

    def plan_passes(self, mirror: MirrorProperties, incident_view: View) -> ReflectionPass | None:
        """Return the root pass, or None if `mirror` is hidden, outside the frustum or back-facing."""
        if mirror.id_data.evaluated_get(self._depsgraph).hide_render:
            return None
        self._pass_count = 0
        reflection_pass = self._create_pass(
            mirror,
            self._planes.get(mirror) or read_mirror_plane(mirror, self._depsgraph),
            incident_view,
            None,
        )
        if reflection_pass:
            if max(reflection_pass.reflected_view.size) > MAX_IMAGE_SIZE:
                raise CubelightError(
                    f"The image of {get_mirror_name(mirror)} exceeds {MAX_IMAGE_SIZE} pixels per side: "
                    "lower Resolution"
                )
            self._add_nested_passes(reflection_pass, reflection_pass.settings.bounces)
        return reflection_pass

    def _create_pass(
        self,
        mirror: MirrorProperties,
        mirror_plane: MirrorPlane,
        incident_view: View,
        parent_plane: MirrorPlane | None,
    ) -> ReflectionPass | None:
        outline = mirror_plane.outline
        if parent_plane:
            outline = clip_polygon(outline, parent_plane.plane - (0, 0, 0, 2 * parent_plane.thickness))
        cropped_view = incident_view.is_front_facing(mirror_plane.plane) and incident_view.crop_to_polygon(
            outline, _compute_margin(mirror, incident_view)
        )
        if not cropped_view:
            return None
        mirror_settings = (
            CaptureSettings.from_properties(mirror) if mirror.mode == "captured" else CaptureSettings()
        )
        listed_objects = set(mirror.listed.all_objects) if mirror.listed else set()
        view = cropped_view.reflect_across_plane(mirror_plane.plane)
        return ReflectionPass(
            mirror,
            self._settings.get(mirror, mirror_settings),
            listed_objects,
            mirror_plane,
            incident_view,
            view,
        )

    def _add_nested_passes(self, reflection_pass: ReflectionPass, bounces: int) -> None:
        self._pass_count += 1
        if self._pass_count > MAX_PASS_COUNT:
            raise CubelightError(
                f"The mirrors need more than {MAX_PASS_COUNT} renders per frame: lower Bounces"
            )
        for mirror, mirror_plane in self._planes.items():
            if mirror == reflection_pass.mirror or not reflection_pass.is_reflected(mirror.id_data):
                continue
            nested_pass = self._create_pass(
                mirror,
                mirror_plane,
                replace(reflection_pass.reflected_view, far=2 * reflection_pass.reflected_view.far),
                reflection_pass.mirror_plane,
            )
            if nested_pass and bounces:
                reflection_pass.nested_passes.append(nested_pass)
                self._add_nested_passes(nested_pass, bounces - 1)
            elif nested_pass:
                reflection_pass.depth_limited_mirrors.append(mirror)


def _compute_margin(mirror: MirrorProperties, incident_view: View) -> int:
    """Return the padding in pixels for rays that blur and distortion deflect past the mirror's edge."""
    angle = 0.3 * mirror.distortion + 3 * mirror.blur**2
    frame_width = incident_view.frame_size[0] * incident_view.pixel_size[0] if incident_view.is_ortho else 1
    return _FILTER_MARGIN + int(
        np.ceil(
            min(angle * frame_width / incident_view.pixel_size.min(), 0.1 * max(incident_view.frame_size))
        )
    )
