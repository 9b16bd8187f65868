"""Capture jobs: for one viewpoint, for a range of frames, and for probes, which store the result."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import bpy

from ..blender.accessors import get_probe_properties
from ..blender.cleanup import CleanupStack
from ..cube.cubemap import Cubemap
from ..jobs import Job, Result, run, scale_progress
from ..render.baked_lighting import use_baked_view
from ..render.frame_range import (
    SCAN_FRACTION,
    FrameTrack,
    check_frame_limits,
    render_frame_range,
    scan_frames,
)
from ..scene.dependencies import list_missing_file_warnings
from ..scene.fingerprint import compute_fingerprint
from ..scene.timeline import fill_simulation_caches
from . import diagnostics, probes
from .rig import CubeRig, Viewpoint
from .staleness import compute_capture_digest


@dataclass(frozen=True)
class CaptureResult:
    cube: Cubemap
    seconds: float
    warnings: list[str]


def capture_cubemap(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, viewpoint: Viewpoint
) -> Job[CaptureResult]:
    """Render a cubemap from `viewpoint` at the scene's current frame."""
    (capture_result,) = yield from capture_cubemaps(scene, view_layer, [viewpoint])
    return capture_result


def capture_cubemaps(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, viewpoints: Sequence[Viewpoint]
) -> Job[list[CaptureResult]]:
    """Render a cubemap from each of `viewpoints` at the scene's current frame."""
    results: dict[int, CaptureResult] = {}
    yield from stream_cubemaps(scene, view_layer, viewpoints, results.__setitem__)
    return [results[index] for index in range(len(viewpoints))]


def stream_cubemaps(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    viewpoints: Sequence[Viewpoint],
    on_capture: Callable[[int, CaptureResult], None],
) -> Job[None]:
    """Call `on_capture` with the index and result of each viewpoint. Equal setups load the scene once."""
    view_layer.update()
    keys = [viewpoint.setup_key for viewpoint in viewpoints]
    groups: dict[int, list[int]] = {}
    for index, key in enumerate(keys):
        groups.setdefault(keys.index(key), []).append(index)
    steps = count()
    with CleanupStack() as view_cleanup:
        if len(groups) > 1 and any(viewpoint.settings.is_baked for viewpoint in viewpoints):
            use_baked_view(view_cleanup, scene, view_layer)  # Otherwise each rig would build the view.
        for first_index, indices in groups.items():
            with CleanupStack() as cleanup:
                rig = CubeRig(cleanup, scene, view_layer, viewpoints[first_index])
                rig.render_scene.scene.render.use_persistent_data = len(indices) > 1
                for index, step in zip(indices, steps, strict=False):
                    rig.move_to(viewpoints[index])
                    job = render_cubemap(rig, view_layer.depsgraph)
                    start, end = step / len(viewpoints), (step + 1) / len(viewpoints)
                    on_capture(index, (yield from scale_progress(job, start, end)))


def capture_frames(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    viewpoint: Viewpoint,
    frames: Sequence[int],
    on_frame: Callable[[int, CaptureResult], None],
) -> Job[int]:
    """Call `on_frame` with each frame and its result, and return the number of frames rendered.

    An unchanged frame gets the same `CaptureResult` object as the previous frame.
    """
    check_frame_limits(frames)
    scan = scan_frames(
        scene,
        view_layer,
        frames,
        lambda depsgraph: compute_capture_digest(viewpoint, depsgraph, compute_fingerprint(depsgraph)),
    )
    with CleanupStack() as cleanup:
        yield from fill_simulation_caches(cleanup, scene, max(frames))
        digests = yield from scale_progress(scan, 0, SCAN_FRACTION)
        rig = CubeRig(cleanup, scene, view_layer, viewpoint)
        track = FrameTrack(
            digests,
            lambda frame: render_cubemap(rig, rig.set_frame(frame)),
            lambda frame, result, is_repeat: on_frame(frame, result),
        )
        return (yield from scale_progress(render_frame_range(frames, [track]), SCAN_FRACTION, 1))


def capture_probes(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    selected_probes: Sequence[bpy.types.Object],
    **overrides: Any,
) -> Job[Result]:
    """Capture `selected_probes` and store the results in them. A canceled job stores nothing."""
    for probe in selected_probes:
        probes.check_can_store(probe)
    viewpoints = [probes.create_viewpoint(probe, scene, **overrides) for probe in selected_probes]
    captures = yield from capture_cubemaps(scene, view_layer, viewpoints)
    store_captures(view_layer, viewpoints, captures)
    names = selected_probes[0].name if len(selected_probes) == 1 else f"{len(selected_probes)} probes"
    return Result(
        f"Captured {names} in {sum(capture_result.seconds for capture_result in captures):.1f} s",
        warnings=[
            *list_missing_file_warnings(),
            *dict.fromkeys(warning for capture_result in captures for warning in capture_result.warnings),
        ],
    )


def store_captures(
    view_layer: bpy.types.ViewLayer, viewpoints: Sequence[Viewpoint], captures: Sequence[CaptureResult]
) -> None:
    """Store each of `captures` in its viewpoint's probe, with a digest that marks it as up to date."""
    for viewpoint, capture_result in zip(viewpoints, captures, strict=True):
        probes.store_cubemap(viewpoint.origin, capture_result.cube, capture_result.seconds)
    view_layer.update()  # The digests must include the changes that the listeners made.

    def compute_digests(depsgraph: bpy.types.Depsgraph) -> list[str]:
        fingerprint = compute_fingerprint(depsgraph)
        return [compute_capture_digest(viewpoint, depsgraph, fingerprint) for viewpoint in viewpoints]

    scene = view_layer.id_data
    (digests,) = run(scan_frames(scene, view_layer, [scene.frame_current], compute_digests))
    for viewpoint, digest in zip(viewpoints, digests, strict=True):
        get_probe_properties(viewpoint.origin).digest = digest


def render_cubemap(rig: CubeRig, depsgraph: bpy.types.Depsgraph) -> Job[CaptureResult]:
    """Render one cubemap with `rig`. `depsgraph` is the scene evaluated at the rig's frame."""
    start_time = time.perf_counter()
    rig.fit_clipping(diagnostics.compute_far_distance(depsgraph, rig.viewpoint.origin))
    cube = yield from rig.render_faces()
    warnings = list(rig.warnings)
    if diagnostics.is_black(cube):
        render_depsgraph = rig.render_scene.evaluate_depsgraph()
        if cause := diagnostics.diagnose_black_capture(
            cube, render_depsgraph, rig.get_position(render_depsgraph)
        ):
            warnings.append(f"The capture from {rig.viewpoint.name} is black: {cause}")
    return CaptureResult(cube, time.perf_counter() - start_time, warnings)
