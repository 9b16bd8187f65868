"""The capture job: plan every frame, render the frames that changed, and store the images."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...shaders.graph.roles import get_role
from ...shaders.mirror.surface import ROLE
from ..blender.accessors import MirrorProperties
from ..blender.cleanup import CleanupStack
from ..blender.handlers import suspend_handlers
from ..blender.migrations import require_supported_file
from ..core.arrays import Pixels
from ..core.files import check_inputs_are_kept
from ..errors import CubelightError
from ..jobs import Job, Result, scale_progress
from ..materials import slots
from ..render import image_sequence
from ..render.baked_lighting import use_baked_view
from ..render.frame_range import (
    SCAN_FRACTION,
    FrameTrack,
    check_frame_range,
    is_current_state,
    render_frame_range,
    scan_frames,
)
from ..scene.datablock_hash import DERIVED_KEY
from ..scene.dependencies import collect_dependencies, list_missing_file_warnings
from ..scene.motion import is_scene_time_dependent
from ..scene.timeline import fill_simulation_caches
from ..texture.tone_settings import ToneSettings
from . import cameras, export, handlers, projection, staleness
from .clipping import InstanceBounds, read_instance_bounds
from .passes import PassPlanner, ReflectionPass
from .properties import get_mirror_name, update_mirror
from .renderer import ReflectionRenderer
from .settings import CaptureSettings
from .view import View

_BLANK_PIXELS = np.zeros((1, 1, 4), np.float32)


@dataclass
class CaptureResult(Result):
    render_count: int = 0


@dataclass(frozen=True)
class _FramePlan:
    incident_view: View
    reflection_pass: ReflectionPass | None
    digest: str


@dataclass
class _MirrorTrack:
    """The settings, output files and per-frame plans of one mirror."""

    mirror: MirrorProperties
    settings: CaptureSettings
    files: Sequence[Path] = ()
    frame_plans: list[_FramePlan] = field(default_factory=list)

    @property
    def is_visible(self) -> bool:
        return any(plan.reflection_pass for plan in self.frame_plans)


def capture_mirrors(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    mirrors: Sequence[MirrorProperties],
    frames: range | None = None,
    *,
    out: Path | None = None,
    tone_settings: ToneSettings | None = None,
    provisional: bool = False,
    **overrides: Any,
) -> Job[CaptureResult]:
    """Capture `mirrors` for the scene's camera and set them to Captured mode. Canceling changes none.

    `frames` defaults to the current frame. `out` is the `output_path` of `export.get_output_paths`.
    `tone_settings` apply to those files only.
    If `provisional`, sequences stay in the temporary directory until the next save.
    `overrides` replace fields of each mirror's `CaptureSettings`.
    """
    require_supported_file()
    start_time = time.perf_counter()
    frames = range(scene.frame_current, scene.frame_current + 1) if frames is None else frames
    tone_settings = tone_settings or ToneSettings()
    export.check_tone_settings(out, tone_settings)
    tracks = _create_tracks(scene, view_layer, mirrors, frames, out, overrides)
    with suspend_handlers():
        with CleanupStack() as cleanup:
            for mirror in mirrors:
                handlers.make_single_user(mirror)
            is_baked = any(track.settings.lighting == "baked" for track in tracks)
            bake_warnings = use_baked_view(cleanup, scene, view_layer) if is_baked else []
            if len(frames) > 1 or frames[0] != scene.frame_current:
                yield from fill_simulation_caches(cleanup, scene, frames[-1])
            scan = scan_frames(scene, view_layer, frames, partial(_plan_frame, tracks))
            yield from scale_progress(scan, 0, SCAN_FRACTION)
            writers = {
                track.mirror: image_sequence.ImageSequenceWriter(
                    cleanup,
                    f"{get_mirror_name(track.mirror)} Reflection",
                    frames,
                    use_temp_directory=provisional,
                )
                for track in tracks
                if track.is_visible
            }
            rendering = _render_tracks(scene, view_layer, tracks, frames, writers, tone_settings)
            render_count = yield from scale_progress(rendering, SCAN_FRACTION, 1)
            images = {mirror: writer.finish_sequence() for mirror, writer in writers.items()}
        for track in tracks:
            _store_capture(scene, track, frames, images.get(track.mirror))
    names = get_mirror_name(mirrors[0]) if len(mirrors) == 1 else f"{len(mirrors)} mirrors"
    frame_label = f"frame {frames[0]}" if len(frames) == 1 else f"frames {frames[0]} to {frames[-1]}"
    invisible_names = [get_mirror_name(track.mirror) for track in tracks if not track.is_visible]
    return CaptureResult(
        f"Captured {names}, {frame_label}, in {time.perf_counter() - start_time:.1f} s",
        files=[file for track in tracks for file in track.files],
        warnings=[
            *list_missing_file_warnings(),
            *bake_warnings,
            *(f"The camera does not see the front of {name}" for name in invisible_names),
        ],
        render_count=render_count,
    )


def _create_tracks(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    mirrors: Sequence[MirrorProperties],
    frames: range,
    output_path: Path | None,
    overrides: dict[str, Any],
) -> list[_MirrorTrack]:
    if not mirrors:
        raise CubelightError("There is no mirror to capture")
    check_frame_range(frames)
    cameras.check_camera(scene)
    tracks = [
        _MirrorTrack(mirror, replace(CaptureSettings.from_properties(mirror), **overrides))
        for mirror in mirrors
    ]
    for track in tracks:
        obj = track.mirror.id_data
        slots.check_overridable(obj)
        if obj not in view_layer.objects[:]:
            raise CubelightError(f"{obj.name} is not in the view layer {view_layer.name}")
        if track.settings.reflect == "only" and not (track.mirror.listed and track.mirror.listed.all_objects):
            raise CubelightError(
                f"{get_mirror_name(track.mirror)} reflects only the objects on its list, which is empty"
            )
    if output_path:
        for track, files in zip(
            tracks,
            export.get_output_paths(output_path, [*map(get_mirror_name, mirrors)], frames),
            strict=True,
        ):
            track.files = files
        if existing := [path for track in tracks for path in track.files if path.exists()]:
            blend_path = Path(bpy.data.filepath or Path(bpy.app.tempdir, "untitled.blend"))
            check_inputs_are_kept(collect_dependencies(blend_path), existing)
    return tracks


def _plan_frame(tracks: list[_MirrorTrack], depsgraph: bpy.types.Depsgraph) -> None:
    """Append the frame of `depsgraph` to each track. Invalid input raises here, before the first render."""
    settings = {track.mirror: track.settings for track in tracks}
    planner, fingerprint = PassPlanner(depsgraph, settings), None
    for track in tracks:
        incident_view = cameras.get_camera_view(depsgraph, track.settings.resolution)
        digest = staleness.INVISIBLE_DIGEST
        if reflection_pass := planner.plan_passes(track.mirror, incident_view):
            fingerprint = fingerprint or staleness.compute_scene_fingerprint(depsgraph)
            digest = staleness.compute_pass_digest(reflection_pass, depsgraph, fingerprint, settings)
        track.frame_plans.append(_FramePlan(incident_view, reflection_pass, digest))


def _render_tracks(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    tracks: list[_MirrorTrack],
    frames: range,
    writers: dict[MirrorProperties, image_sequence.ImageSequenceWriter],
    tone_settings: ToneSettings,
) -> Job[int]:
    """Render and write the planned frames. Return the number of passes that were rendered."""
    lightings, pass_count = sorted({track.settings.lighting for track in tracks}), 0
    with CleanupStack() as cleanup:
        exporter = (
            export.ReflectionExporter(cleanup, tracks[0].files[0].parent, tone_settings, scene)
            if tracks[0].files
            else None
        )
        for index, lighting in enumerate(lightings):
            group = [track for track in tracks if track.settings.lighting == lighting]
            rendering = _render_group(scene, view_layer, group, frames, writers, exporter)
            pass_count += yield from scale_progress(
                rendering, index / len(lightings), (index + 1) / len(lightings)
            )
    return pass_count


def _render_group(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    tracks: list[_MirrorTrack],
    frames: range,
    writers: dict[MirrorProperties, image_sequence.ImageSequenceWriter],
    exporter: export.ReflectionExporter | None,
) -> Job[int]:
    """Render `tracks`, which have the same lighting, in one scene. Return the number of passes."""
    pass_count = 0
    with CleanupStack() as cleanup:
        passes = (
            reflection_pass
            for track in tracks
            for plan in track.frame_plans
            if plan.reflection_pass
            for reflection_pass in plan.reflection_pass.iter_passes()
        )
        get_renderer = cache(
            partial(
                ReflectionRenderer,
                cleanup,
                scene,
                view_layer,
                use_fade=any(reflection_pass.settings.fade for reflection_pass in passes),
                is_baked=tracks[0].settings.lighting == "baked",
            )
        )

        @lru_cache(1)
        def set_frame(frame: int) -> InstanceBounds:
            renderer = get_renderer()
            if not is_current_state(scene, frames):
                return read_instance_bounds(renderer.set_frame(frame))
            view_layer.update()  # Much faster than the first evaluation of the scratch scene.
            return read_instance_bounds(view_layer.depsgraph)

        def render_frame(track: _MirrorTrack, frame: int) -> Job[Pixels]:
            nonlocal pass_count
            if not (reflection_pass := track.frame_plans[frames.index(frame)].reflection_pass):
                return _BLANK_PIXELS
            pass_count += len(list(reflection_pass.iter_passes()))
            return (
                yield from get_renderer().render_pass(
                    reflection_pass, set_frame(frame), track.settings.samples
                )
            )

        def write_frame(track: _MirrorTrack, frame: int, pixels: Pixels, is_repeat: bool) -> None:
            if writer := writers.get(track.mirror):
                writer.repeat_frame() if is_repeat else writer.add_frame(pixels)
            if exporter:
                plan = track.frame_plans[index := frames.index(frame)]
                exporter.write_frame(
                    track.files[index],
                    plan.incident_view,
                    plan.reflection_pass.reflected_view if plan.reflection_pass else None,
                    pixels,
                )

        frame_tracks = [
            FrameTrack(
                [plan.digest for plan in track.frame_plans],
                partial(render_frame, track),
                partial(write_frame, track),
            )
            for track in tracks
        ]
        yield from render_frame_range(frames, frame_tracks)
    return pass_count


def _store_capture(
    scene: bpy.types.Scene, track: _MirrorTrack, frames: range, image: bpy.types.Image | None
) -> None:
    mirror, group, is_static = track.mirror, None, not is_scene_time_dependent(scene, _is_mirror_output)
    if image:
        image[DERIVED_KEY] = True
        motion_blur = scene.render.use_motion_blur
        placements = [
            projection.compute_placement(plan.reflection_pass, motion_blur=motion_blur)
            if plan.reflection_pass
            else projection.EMPTY_PLACEMENT
            for plan in track.frame_plans
        ]
        if not is_static:
            placements = [projection.EMPTY_PLACEMENT, *placements, projection.EMPTY_PLACEMENT]
        group = projection.create_animated_projection(image.name, frames[0] - (not is_static), placements)
        for texture in projection.get_texture_nodes(group):
            image_sequence.assign_sequence_image(texture, image)
    previous_group, digests = mirror.picture, " ".join(plan.digest for plan in track.frame_plans)
    update_mirror(
        mirror,
        {
            "mode": "captured",
            "picture": group,
            "digests": digests,
            "first_frame": frames[0],
            "holds": is_static,
        },
    )
    handlers.remove_unused_datablocks([previous_group])
    if group and image:
        group.name = image.name = f"{get_mirror_name(mirror)} Reflection"


def _is_mirror_output(datablock: bpy.types.ID) -> bool:
    """Return whether the animation of `datablock` is a result of captures, or applied after them."""
    return DERIVED_KEY in datablock or get_role(datablock) == ROLE
