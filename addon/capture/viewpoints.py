"""Choose the viewpoints to capture from a position, probe names, or the scene's probes and camera."""

from collections.abc import Mapping, Sequence
from typing import Any

import bpy
from mathutils import Vector

from ..errors import CubelightError
from . import probes
from .rig import Viewpoint
from .settings import CaptureSettings


def select_viewpoints(
    scene: bpy.types.Scene,
    position: Sequence[float] | None,
    probe_names: Sequence[str],
    overrides: Mapping[str, Any],
    *,
    create_probe: bool,
) -> list[Viewpoint]:
    """`overrides` are capture settings. With `create_probe`, `position` or the camera gets a new probe."""
    if not position:
        named_probes = dict.fromkeys(probes.find_probe(scene, name) for name in probe_names)
        if selected := list(named_probes) or probes.get_probes(scene):
            return [probes.create_viewpoint(probe, scene, **overrides) for probe in selected]
    camera = scene.camera or next((obj for obj in scene.objects if obj.type == "CAMERA"), None)
    if not (position or camera):
        raise CubelightError("The scene has no probe and no camera: specify a position with --at X Y Z")
    settings = CaptureSettings(**overrides)
    if create_probe:
        probe = probes.add_probe(scene.collection, position or (0, 0, 0), settings)
        probe.parent = None if position else camera
        return [probes.create_viewpoint(probe, scene)]
    if position:
        return [Viewpoint("({:g}, {:g}, {:g})".format(*position), Vector(position), settings)]
    assert camera
    return [Viewpoint(camera.name, camera, settings)]
