"""Report whether each capture and bake that a scene stores is up to date, on every frame that it covers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal

import bpy

from ..blender.accessors import MirrorProperties, get_probe_properties
from ..blender.cleanup import CleanupStack
from ..capture.probes import get_probes
from ..capture.staleness import compute_probe_digest
from ..core.formatting import format_count, format_name_list
from ..errors import CubelightError
from ..jobs import Job, Result
from ..light_volume.storage import get_probe_image
from ..lightmap.metadata import has_bake
from ..lightmap.staleness import find_changes_by_result
from ..mirror import staleness as mirror_digests
from ..mirror.properties import get_mirror_name, list_mirrors
from ..reflections.baking import find_baked_frames, find_stored_digest
from ..reflections.dynamic import list_dynamic_probes
from ..render.frame_range import scan_frames
from ..scene.fingerprint import UNVERIFIABLE, Fingerprint, compute_fingerprint, is_up_to_date
from ..scene.timeline import fill_simulation_caches

EntryKind = Literal["probe", "dynamic-chrome", "mirror", "lightmaps", "light-volumes"]
EntryStatus = Literal["up to date", "out of date", "not captured"]
#: Takes a function that computes a fingerprint, and returns its cached result for the frame.
_FingerprintCache = Callable[[Callable[[bpy.types.Depsgraph], Fingerprint]], Fingerprint]


@dataclass
class StatusEntry:
    kind: EntryKind
    name: str
    status: EntryStatus = "up to date"
    reason: str = ""
    #: The frames on which a capture is out of date.
    frames: list[int] = field(default_factory=list)

    def to_json(self) -> dict[str, object]:
        return {
            "kind": self.kind,
            "name": self.name,
            "status": self.status,
            "reason": self.reason,
            "frames": self.frames,
        }


@dataclass
class StatusResult(Result):
    entries: list[StatusEntry] = field(default_factory=list)

    @property
    def is_up_to_date(self) -> bool:
        return all(entry.status != "out of date" for entry in self.entries)


@dataclass(frozen=True)
class _Capture:
    entry: StatusEntry
    #: Empty if nothing is stored.
    frames: range
    #: Returns why the capture is out of date at the frame of the depsgraph, if it is.
    find_reason: Callable[[bpy.types.Depsgraph, _FingerprintCache], str | None]


def check_status(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Job[StatusResult]:
    """Compare every stored capture and the bake with the current state of `scene`, without rendering."""
    captures = list(_list_captures(scene, view_layer))

    def check_frame(depsgraph: bpy.types.Depsgraph) -> None:
        frame, get_fingerprint = depsgraph.scene.frame_current, cache(lambda compute: compute(depsgraph))
        for capture in (capture for capture in captures if frame in capture.frames):
            try:
                reason = capture.find_reason(depsgraph, get_fingerprint)
            except CubelightError as error:
                reason = str(error)
            if reason:
                capture.entry.status, capture.entry.reason = "out of date", capture.entry.reason or reason
                capture.entry.frames.append(frame)

    if frames := sorted({frame for capture in captures for frame in capture.frames}):
        with CleanupStack() as cleanup:
            yield from fill_simulation_caches(cleanup, scene, frames[-1])
            yield from scan_frames(scene, view_layer, frames, check_frame)
    entries = [capture.entry for capture in captures]
    for capture in captures:
        if not capture.frames:
            capture.entry.status = "not captured"
    lightmap_labels, probe_labels = find_changes_by_result(scene, view_layer)
    if has_bake(scene):
        entries.append(_create_bake_entry("lightmaps", scene.name, lightmap_labels))
    if get_probe_image(scene) or probe_labels:
        entries.append(_create_bake_entry("light-volumes", scene.name, probe_labels))
    return StatusResult(_format_summary(entries), entries=entries)


def _create_bake_entry(kind: EntryKind, name: str, changed_labels: list[str]) -> StatusEntry:
    if not changed_labels:
        return StatusEntry(kind, name)
    return StatusEntry(kind, name, "out of date", f"Changed: {format_name_list(changed_labels)}")


def _list_captures(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Iterator[_Capture]:
    chrome_probes, current_frame = (
        list_dynamic_probes(scene),
        range(scene.frame_current, scene.frame_current + 1),
    )
    for probe in get_probes(scene):
        is_chrome = probe in chrome_probes
        frames = (is_chrome and find_baked_frames(probe)) or current_frame
        yield _Capture(
            StatusEntry("dynamic-chrome" if is_chrome else "probe", probe.name),
            frames if get_probe_properties(probe).image else range(0),
            partial(_find_probe_reason, probe, is_chrome),
        )
    for mirror in list_mirrors(view_layer):
        if mirror.mode == "captured":
            frames = mirror_digests.get_captured_frames(mirror)
            yield _Capture(
                StatusEntry("mirror", get_mirror_name(mirror)), frames, partial(_find_mirror_reason, mirror)
            )


def _find_probe_reason(
    probe: bpy.types.Object,
    is_chrome: bool,
    depsgraph: bpy.types.Depsgraph,
    get_fingerprint: _FingerprintCache,
) -> str | None:
    frame = depsgraph.scene.frame_current
    stored_digest = find_stored_digest(probe, frame) if is_chrome else get_probe_properties(probe).digest
    if stored_digest is None:
        return "Its frames are missing, or no longer in use"
    fingerprint = get_fingerprint(compute_fingerprint)
    digest = compute_probe_digest(probe, depsgraph, fingerprint)
    if is_up_to_date(stored_digest, digest):
        return None
    if stored_digest == digest:
        labels = [label for label, value in fingerprint.items() if value == UNVERIFIABLE]
        return f"Cannot verify: {format_name_list(labels)}"
    return "The scene, the position or a setting has changed"


def _find_mirror_reason(
    mirror: MirrorProperties, depsgraph: bpy.types.Depsgraph, get_fingerprint: _FingerprintCache
) -> str | None:
    fingerprint = get_fingerprint(mirror_digests.compute_scene_fingerprint)
    reason = mirror_digests.get_status_message(mirror, depsgraph, fingerprint)
    if reason and reason.startswith("Out of date: "):
        return reason.removeprefix("Out of date: ").capitalize()
    return reason


def _format_summary(entries: list[StatusEntry]) -> str:
    statuses = [entry.status for entry in entries if entry.status != "not captured"]
    if not statuses:
        return "No stored capture or bake"
    if outdated_count := statuses.count("out of date"):
        return f"{outdated_count} of {format_count(len(statuses), 'stored result')} out of date"
    return f"{format_count(len(statuses), 'stored result')} up to date"
