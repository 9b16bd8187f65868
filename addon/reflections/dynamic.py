"""Dynamic cubemaps: a probe that is parented to an object and is the source of its chrome."""

from collections.abc import Sequence
from typing import Literal

import bpy

from ..blender.accessors import get_dynamic_properties, get_probe_properties
from ..blender.cleanup import CleanupStack
from ..blender.handlers import suspend_handlers
from ..blender.migrations import require_supported_file
from ..blender.preconditions import require_cycles
from ..capture.capturing import CaptureResult, store_captures
from ..capture.probes import add_probe, get_probes
from ..capture.settings import CaptureSettings
from ..errors import CubelightError
from ..jobs import Job, Result
from ..scene.dependencies import list_missing_file_warnings
from . import chrome, chrome_groups
from .bounces import ProbeGroupRenderer
from .chrome_values import Value
from .projection_box import get_bounds_center

UpdateMode = Literal["ONCE", "LIVE", "FRAMES"]

#: Small, as it is captured often and seen on a curved surface.
DEFAULT_CAPTURE = CaptureSettings(size=128)


def add_dynamic_chrome(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    objects: Sequence[bpy.types.Object],
    capture: CaptureSettings = DEFAULT_CAPTURE,
    update: UpdateMode | None = None,
    **settings: Value,
) -> Job[Result]:
    """Give each object chrome and a probe, and capture. `capture` applies to probes that are new."""
    require_supported_file()
    require_cycles()
    chrome.validate_arguments(objects, settings)
    previous_groups = [chrome_groups.find_object_group(obj) for obj in objects]
    view_layer.update()
    with CleanupStack() as rollback, suspend_handlers():
        rollback.callback(_revert_changes, objects, previous_groups)
        for obj in objects:
            probe = chrome.find_owned_probe(obj) or _add_child_probe(scene, obj, capture)
            if update:
                rollback.override_attributes(get_dynamic_properties(probe), update=update)
            chrome.assign_group(obj, chrome_groups.get_or_create_probe_group(probe))
        for obj, group in zip(objects, previous_groups, strict=True):
            if not group:  # Other probes render it. Existing chrome changes only after success.
                chrome.set_values([obj], settings)
        # Existing probes are recaptured too, as they reflect the new chrome.
        selected_probes = [probe for probe in list_dynamic_probes(scene) if not is_baked(probe)]
        result = yield from update_reflections(scene, view_layer, selected_probes)
        rollback.pop_all()
    chrome.set_values(objects, settings)
    chrome.remove_unused_groups(previous_groups, objects)
    return result


def list_dynamic_probes(scene: bpy.types.Scene, *update_modes: UpdateMode) -> list[bpy.types.Object]:
    """Return the probes that chrome uses. If `update_modes` are given, only those in these modes."""
    return [
        probe
        for probe in get_probes(scene)
        if not probe.library
        and (not update_modes or get_dynamic_properties(probe).update in update_modes)
        and (_is_chrome_source(probe, scene) or _is_duplicate(probe))
    ]


def find_source_probe(obj: bpy.types.Object | None) -> bpy.types.Object | None:
    """Return the probe that the chrome of `obj` uses, or will use after the next update."""
    probe = chrome_groups.find_group_probe(chrome_groups.find_object_group(obj))
    if not probe:
        return None
    return chrome.find_owned_probe(obj) or (probe if probe.users_collection else None)


def is_baked(probe: bpy.types.Object) -> bool:
    group = chrome_groups.find_probe_group(probe)
    return get_dynamic_properties(probe).update == "FRAMES" and bool(
        group and chrome_groups.find_sequence_image(group)
    )


def update_reflections(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, probes: Sequence[bpy.types.Object] | None = None
) -> Job[Result]:
    """Capture `probes` at the current frame. Default: all dynamic probes without a baked sequence."""
    selected_probes = (
        probes
        if probes is not None
        else [probe for probe in list_dynamic_probes(scene) if not is_baked(probe)]
    )
    if not selected_probes:
        return Result("No reflection needs a capture of this frame")
    assign_duplicate_groups(selected_probes)
    with CleanupStack() as cleanup:
        renderer = ProbeGroupRenderer(cleanup, scene, view_layer, selected_probes)
        captures = yield from renderer.capture_frame(scene.frame_current)
    view_layer.update()
    store_captures(view_layer, renderer.viewpoints, captures)
    seconds = sum(capture.seconds for capture in captures)
    return Result(
        f"Captured {describe_probes(selected_probes)} in {seconds:.1f} s", warnings=collect_warnings(captures)
    )


def assign_duplicate_groups(probes: Sequence[bpy.types.Object]) -> None:
    """Give each object duplicated with its probe that probe's group, in place of the original's."""
    for probe in filter(_is_duplicate, probes):
        previous_group = chrome_groups.find_object_group(probe.parent)
        chrome.assign_group(probe.parent, chrome_groups.get_or_create_probe_group(probe))
        chrome.remove_unused_groups([previous_group], [])


def describe_probes(probes: Sequence[bpy.types.Object]) -> str:
    return probes[0].name if len(probes) == 1 else f"{len(probes)} probes"


def collect_warnings(captures: Sequence[CaptureResult]) -> list[str]:
    return list(
        dict.fromkeys(
            [*list_missing_file_warnings(), *(text for capture in captures for text in capture.warnings)]
        )
    )


def require_probes(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    if not (probes := list_dynamic_probes(scene)):
        raise CubelightError("The scene has no dynamic chrome: select an object and add some")
    return probes


def _is_chrome_source(probe: bpy.types.Object, scene: bpy.types.Scene) -> bool:
    """Return whether chrome uses `probe`. A deleted object's group persists until the file is reopened."""
    group = chrome_groups.find_probe_group(probe)
    if group and get_dynamic_properties(probe).is_owned and not probe.parent:
        return any(obj.name in scene.objects for obj in chrome_groups.find_group_users([group]))
    return bool(group)


def _is_duplicate(probe: bpy.types.Object) -> bool:
    if not get_dynamic_properties(probe).is_owned or chrome_groups.find_probe_group(probe):
        return False
    return find_source_probe(probe.parent) == probe


def _add_child_probe(
    scene: bpy.types.Scene, obj: bpy.types.Object, capture: CaptureSettings
) -> bpy.types.Object:
    editable_collections = [
        collection
        for collection in obj.users_collection
        if not collection.library and not collection.override_library
    ]
    in_scene = [
        collection for collection in editable_collections if collection in scene.collection.children_recursive
    ]
    probe = add_probe(
        in_scene[0] if in_scene else scene.collection, get_bounds_center(obj), capture, f"{obj.name} probe"
    )
    probe.parent = obj
    probe.empty_display_size = max(max(map(abs, corner)) for corner in obj.bound_box) / 4
    get_probe_properties(probe).hide_parent = get_dynamic_properties(probe).is_owned = True
    return probe


def _revert_changes(
    objects: Sequence[bpy.types.Object], previous_groups: Sequence[bpy.types.NodeTree | None]
) -> None:
    added = [
        chrome_groups.find_object_group(obj)
        for obj, group in zip(objects, previous_groups, strict=True)
        if group
    ]
    for obj, group in zip(objects, previous_groups, strict=True):
        if group:
            chrome.assign_group(obj, group)
    chrome.remove_unused_groups(added, [])
    chrome.remove_chrome([obj for obj, group in zip(objects, previous_groups, strict=True) if not group])
