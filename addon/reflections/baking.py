"""Bake a capture for each frame of a range, and detect stale dynamic chrome."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import bpy

from ...shaders.cube_lookup import create_lookup_group
from ..blender.accessors import get_dynamic_properties, get_probe_properties
from ..blender.cleanup import CleanupStack
from ..blender.debounce import DebouncedValue
from ..blender.migrations import require_supported_file
from ..capture.capturing import CaptureResult
from ..capture.probes import store_cubemap
from ..capture.staleness import compute_probe_digest, scan_probe_digests
from ..cube.cubemap import Cubemap
from ..jobs import Job, Result, run, scale_progress
from ..render import image_sequence
from ..render.frame_range import SCAN_FRACTION, FrameTrack, check_frame_range, render_frame_range, scan_frames
from ..scene.fingerprint import SCENE_FINGERPRINT, Fingerprint, compute_fingerprint, is_up_to_date
from ..scene.timeline import fill_simulation_caches
from . import chrome_groups
from .atlas import create_blurred_atlas, create_sharp_atlas
from .bounces import ProbeGroupRenderer
from .dynamic import (
    UpdateMode,
    assign_duplicate_groups,
    collect_warnings,
    describe_probes,
    is_baked,
    list_dynamic_probes,
    require_probes,
)
from .lookups import get_texture_nodes


@dataclass
class BakeResult(Result):
    #: The number of rendered frames. Each other frame repeats the previous one.
    rendered: int = 0


def bake_reflections(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    frames: range | None = None,
    probes: Sequence[bpy.types.Object] | None = None,
    *,
    provisional: bool = False,
) -> Job[BakeResult]:
    """Bake `frames` (default: the scene's) for `probes` (default: all dynamic ones), and set them to FRAMES.

    If `provisional`, the sequences are stored beside the file that is saved next, not beside the open one.
    """
    require_supported_file()
    start_time = time.perf_counter()
    selected_probes = probes or require_probes(scene)
    frames = range(scene.frame_start, scene.frame_end + 1) if frames is None else frames
    check_frame_range(frames)
    assign_duplicate_groups(selected_probes)
    preview_frame = min(max(scene.frame_current, frames[0]), frames[-1])
    warnings: dict[str, None] = {}
    with CleanupStack() as cleanup:
        yield from fill_simulation_caches(cleanup, scene, frames[-1])
        scan = scan_frames(scene, view_layer, frames, partial(_compute_digests, selected_probes))
        digests = yield from scale_progress(scan, 0, SCAN_FRACTION)
        writers = [_AtlasWriter(cleanup, probe, frames, provisional) for probe in selected_probes]

        def write_frame(frame: int, captures: list[CaptureResult], is_repeat: bool) -> None:
            for writer, capture in zip(writers, captures, strict=True):
                if is_repeat:
                    writer.repeat_frame()
                else:
                    writer.add_frame(capture.cube, is_preview=frame <= preview_frame)
            if not is_repeat:
                warnings.update(dict.fromkeys(collect_warnings(captures)))

        with CleanupStack() as rig_cleanup:
            track = FrameTrack(
                digests,
                ProbeGroupRenderer(rig_cleanup, scene, view_layer, selected_probes).capture_frame,
                write_frame,
            )
            render_count = yield from scale_progress(render_frame_range(frames, [track]), SCAN_FRACTION, 1)
        seconds = time.perf_counter() - start_time
        for writer, probe_digests in zip(writers, zip(*digests, strict=True), strict=True):
            writer.finish_sequences(probe_digests, probe_digests[frames.index(preview_frame)], seconds)
    summary = f"Baked {len(frames)} frames of {describe_probes(selected_probes)} in {seconds:.1f} s"
    summary += f", rendering {render_count}"
    return BakeResult(summary, warnings=list(warnings), rendered=render_count)


def find_stale_probes(depsgraph: bpy.types.Depsgraph, *update_modes: UpdateMode) -> dict[str, str]:
    """Return the name and current digest of each probe whose chrome does not show the scene as it is."""
    return run(scan_stale_probes(depsgraph, None, *update_modes))


def scan_stale_probes(
    depsgraph: bpy.types.Depsgraph, fingerprint_job: Job[Fingerprint] | None, *update_modes: UpdateMode
) -> Job[dict[str, str]]:
    scene = depsgraph.scene
    digests = yield from scan_probe_digests(
        list_dynamic_probes(scene, *update_modes), depsgraph, fingerprint_job
    )
    return {
        probe.name: digest
        for probe, digest in digests.items()
        if not is_up_to_date(find_stored_digest(probe, scene.frame_current), digest)
    }


#: For panels.
STALE_PROBES = DebouncedValue(
    lambda: scan_stale_probes(bpy.context.evaluated_depsgraph_get(), SCENE_FINGERPRINT.wait_for_value())
)


def find_baked_frames(probe: bpy.types.Object) -> range | None:
    """Return the frames of the image sequence that the chrome of `probe` shows, if it shows one."""
    group = chrome_groups.find_probe_group(probe)
    image = group and chrome_groups.find_sequence_image(group)
    return image_sequence.get_sequence_frames(image) if image else None


def find_stored_digest(probe: bpy.types.Object, frame: int) -> str | None:
    """Return the digest of the capture that the chrome of `probe` shows at `frame`, if that exists."""
    if not (group := chrome_groups.find_probe_group(probe)):
        return None
    if not (image := chrome_groups.find_sequence_image(group)):
        return get_probe_properties(probe).digest
    if not is_baked(probe) or not image_sequence.is_sequence_complete(image):
        return None
    digests = get_dynamic_properties(probe).frame_digests.split()
    index = max(0, frame - image_sequence.get_sequence_frames(image).start)
    return digests[min(index, len(digests) - 1)] if digests else None


def _compute_digests(probes: Sequence[bpy.types.Object], depsgraph: bpy.types.Depsgraph) -> list[str]:
    fingerprint = compute_fingerprint(depsgraph)
    return [compute_probe_digest(probe, depsgraph, fingerprint) for probe in probes]


class _AtlasWriter:
    """Writes the sharp and blurred atlas sequences of one probe."""

    def __init__(
        self, cleanup: CleanupStack, probe: bpy.types.Object, frames: range, use_temp_directory: bool
    ) -> None:
        self._probe, self._group = probe, chrome_groups.get_or_create_probe_group(probe)
        atlas_builders = {"": create_sharp_atlas} | (
            {" blurred": create_blurred_atlas} if chrome_groups.is_rough(self._group) else {}
        )
        self._sequence_writers = {
            image_sequence.ImageSequenceWriter(
                cleanup, probe.name + suffix, frames, use_temp_directory=use_temp_directory
            ): create_atlas
            for suffix, create_atlas in atlas_builders.items()
        }

    def add_frame(self, cube: Cubemap, *, is_preview: bool) -> None:
        for writer, create_atlas in self._sequence_writers.items():
            writer.add_frame(create_atlas(cube))
        if is_preview:
            self._preview = cube

    def repeat_frame(self) -> None:
        for writer in self._sequence_writers:
            writer.repeat_frame()

    def finish_sequences(self, digests: Sequence[str], preview_digest: str, seconds: float) -> None:
        sharp, *blurred = (writer.finish_sequence() for writer in self._sequence_writers)
        lookup = create_lookup_group(self._probe.name, self._preview.size, sharp, next(iter(blurred), None))
        for texture in get_texture_nodes(lookup):
            image_sequence.assign_sequence_image(texture, texture.image)
        chrome_groups.set_lookup(self._group, lookup)
        chrome_groups.add_origin_drivers(self._group)
        get_dynamic_properties(self._probe).update = "FRAMES"
        get_dynamic_properties(self._probe).frame_digests = " ".join(digests)
        store_cubemap(self._probe, self._preview, seconds, preview_digest)
