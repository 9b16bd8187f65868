"""Capture several probes together, so that their chrome objects reflect each other."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import bpy

from ..blender.accessors import get_reflection_properties
from ..blender.cleanup import CleanupStack
from ..capture.capturing import CaptureResult, render_cubemap
from ..capture.probes import create_viewpoint
from ..capture.rig import CubeRig, Viewpoint
from ..jobs import Job, scale_progress
from . import chrome_groups


class ProbeGroupRenderer:
    """Valid until `cleanup` exits. Each bounce pass renders chrome with the previous pass's captures.

    In the first pass chrome is diffuse, so no result depends on a previous capture or frame.
    """

    def __init__(
        self,
        cleanup: CleanupStack,
        scene: bpy.types.Scene,
        view_layer: bpy.types.ViewLayer,
        probes: Sequence[bpy.types.Object],
    ) -> None:
        self.viewpoints = [create_viewpoint(probe, scene) for probe in probes]
        self._groups = [chrome_groups.get_or_create_probe_group(probe) for probe in probes]
        self._rigs = [
            CubeRig(cleanup, scene, view_layer, _create_shared_viewpoint(viewpoint))
            for viewpoint in self.viewpoints
        ]
        chrome_objects = {
            obj for obj in chrome_groups.find_group_users(self._groups) if obj.name in scene.objects
        }
        is_chrome_visible = any(
            chrome_objects - {*viewpoint.camera_invisible, *viewpoint.hidden} for viewpoint in self.viewpoints
        )
        self._pass_count = 1 + get_reflection_properties(scene).bounces if is_chrome_visible else 1
        for group in self._groups:
            chrome_groups.override_as_diffuse(cleanup, group)

    def capture_frame(self, frame: int) -> Job[list[CaptureResult]]:
        """Return one capture per probe. Its `seconds` is the sum over all bounce passes."""
        depsgraphs = [rig.set_frame(frame) for rig in self._rigs]
        origins = [rig.get_position(depsgraph) for rig, depsgraph in zip(self._rigs, depsgraphs, strict=True)]
        probe_count = len(self._rigs)
        captures: list[CaptureResult] = []
        with CleanupStack() as bounce_cleanup:
            for step, (bounce, index) in enumerate(product(range(self._pass_count), range(probe_count))):
                if bounce and not index:
                    # Images of previous passes stay allocated, as Cycles caches images by address.
                    for group, previous, origin in zip(
                        self._groups, captures[-probe_count:], origins, strict=True
                    ):
                        chrome_groups.override_cubemap(bounce_cleanup, group, previous.cube, origin)
                fraction = 1 / (self._pass_count * probe_count)
                job = self._render_probe(index, depsgraphs[index])
                prefix = f"Bounce {bounce}: " if bounce else ""
                captures.append(
                    (yield from scale_progress(job, step * fraction, (step + 1) * fraction, prefix))
                )
        return [
            replace(last, seconds=sum(result.seconds for result in captures[index::probe_count]))
            for index, last in enumerate(captures[-probe_count:])
        ]

    def _render_probe(self, index: int, depsgraph: bpy.types.Depsgraph) -> Job[CaptureResult]:
        with CleanupStack() as cleanup:
            for obj in self.viewpoints[index].camera_invisible:
                cleanup.override_attributes(obj, visible_camera=False)
            return (yield from render_cubemap(self._rigs[index], depsgraph))


def _create_shared_viewpoint(viewpoint: Viewpoint) -> Viewpoint:
    """Clear the camera-invisible objects, which one rig would hide from all rigs, except in Workbench."""
    return (
        viewpoint
        if viewpoint.settings.renderer == "workbench"
        else replace(viewpoint, camera_invisible=frozenset())
    )
