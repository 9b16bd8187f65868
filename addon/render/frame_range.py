"""Render a range of frames, and skip each frame whose digest equals that of the previous frame."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import bpy

from ..blender.cleanup import CleanupStack
from ..errors import CubelightError
from ..jobs import Job, Step, scale_progress
from ..scene.timeline import create_scratch_scene, find_scene_driver_targets, set_frame

T = TypeVar("T")

#: Blender clamps frame numbers to the range -MAX_FRAME to MAX_FRAME.
MAX_FRAME = 1_048_574
#: The fraction of a job's progress to reserve for `scan_frames`.
SCAN_FRACTION = 0.03


@dataclass(frozen=True)
class FrameTrack(Generic[T]):
    """One sequence of results."""

    #: One for each frame. Equal digests mean equal results.
    digests: Sequence[object]
    #: Takes a frame number.
    render: Callable[[int], Job[T]]
    #: Takes a frame number, its result, and whether that repeats the result of the previous frame.
    write: Callable[[int, T, bool], None]

    def is_repeat(self, index: int) -> bool:
        return index > 0 and self.digests[index] == self.digests[index - 1]


def check_frame_range(frames: range) -> None:
    """Raise CubelightError unless `frames` can be stored as an image sequence."""
    if not frames or frames.step != 1:
        raise CubelightError(f"frames must be a non-empty range with step 1, got {frames!r}")
    check_frame_limits(frames)


def check_frame_limits(frames: Sequence[int]) -> None:
    for frame in (frames[0], frames[-1]) if isinstance(frames, range) else frames:
        if abs(frame) > MAX_FRAME:
            raise CubelightError(f"Frame {frame} is outside Blender's range of -{MAX_FRAME} to {MAX_FRAME}")


def scan_frames(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    frames: Sequence[int],
    read: Callable[[bpy.types.Depsgraph], T],
    label: str = "Detecting changes",
) -> Job[list[T]]:
    """Return `read(depsgraph)` for each of `frames`, evaluated in a scratch copy of `scene` if necessary.

    The user's frame and poses do not change. Run `timeline.fill_simulation_caches` first.
    """
    if is_current_state(scene, frames):
        yield Step(label, 0.0)
        view_layer.update()
        return [read(view_layer.depsgraph)]
    return (yield from scan_scratch_frames(scene, view_layer, frames, read, label))


def scan_scratch_frames(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    frames: Sequence[int],
    read: Callable[[bpy.types.Depsgraph], T],
    label: str = "Detecting changes",
) -> Job[list[T]]:
    """As `scan_frames`, but never evaluate `view_layer` itself, so a handler of its update can call it."""
    results = []
    with CleanupStack() as cleanup:
        scratch_scene = create_scratch_scene(cleanup, scene)
        for target in find_scene_driver_targets(scene):
            cleanup.override_attributes(target, id=scratch_scene)
        for index, frame in enumerate(frames):
            yield Step(label, index / len(frames))
            set_frame(scratch_scene, scene, frame)
            results.append(read(scratch_scene.view_layers[view_layer.name].depsgraph))
    return results


def is_current_state(scene: bpy.types.Scene, frames: Sequence[int]) -> bool:
    """Return whether a render of `frames` shows only what the depsgraph of `scene` already holds.

    A render shows the keyframed values of a whole frame, and not those that were edited since.
    """
    return list(frames[:2]) == [scene.frame_current] and not (
        scene.frame_subframe or any(action.users for action in bpy.data.actions)
    )


def render_frame_range(frames: Sequence[int], tracks: Sequence[FrameTrack[Any]]) -> Job[int]:
    """Write every frame of every track, frame by frame. Return how many results were rendered."""
    render_count = sum(not track.is_repeat(index) for track in tracks for index in range(len(frames)))
    rendered_count, results = 0, {}
    for index, frame in enumerate(frames):
        for track_index, track in enumerate(tracks):
            start = rendered_count / render_count
            if is_repeat := track.is_repeat(index):
                yield Step(f"Frame {frame}: unchanged", start)
            else:
                rendered_count += 1
                end = rendered_count / render_count
                results[track_index] = yield from scale_progress(
                    track.render(frame), start, end, f"Frame {frame}: "
                )
            track.write(frame, results[track_index], is_repeat)
    return render_count
