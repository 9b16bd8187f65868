"""Compute the digest of a capture, and find the probes whose stored digest is out of date."""

from collections.abc import Sequence
from contextlib import suppress

import bpy

from ..blender.accessors import get_probe_properties
from ..blender.debounce import DebouncedValue
from ..errors import CubelightError
from ..jobs import PAUSE, Job, run
from ..render.baked_lighting import describe_settings
from ..scene.fingerprint import (
    SCENE_FINGERPRINT,
    Fingerprint,
    combine_digests,
    get_object_label,
    is_up_to_date,
    read_position,
    scan_fingerprint,
    select_renderer,
)
from .probes import create_viewpoint, get_probes
from .rig import Viewpoint


def compute_capture_digest(
    viewpoint: Viewpoint, depsgraph: bpy.types.Depsgraph, fingerprint: Fingerprint
) -> str:
    """Return a digest that is equal for equal captures. `fingerprint` is that of `depsgraph`."""
    hidden_labels = set(map(get_object_label, viewpoint.hidden))
    visible = {
        label: digest
        for label, digest in select_renderer(fingerprint, viewpoint.settings.renderer).items()
        if label not in hidden_labels
    }
    origin = viewpoint.origin
    return combine_digests(
        visible,
        describe_settings(viewpoint.settings, depsgraph.scene),
        sorted(obj.name_full for obj in viewpoint.camera_invisible),
        read_position(depsgraph, origin) if isinstance(origin, bpy.types.Object) else origin[:],
    )


def compute_probe_digest(
    probe: bpy.types.Object, depsgraph: bpy.types.Depsgraph, fingerprint: Fingerprint
) -> str:
    """Return the digest that a capture of `probe`, with its own settings, would store."""
    return compute_capture_digest(create_viewpoint(probe, depsgraph.scene), depsgraph, fingerprint)


def scan_probe_digests(
    probes: Sequence[bpy.types.Object],
    depsgraph: bpy.types.Depsgraph,
    fingerprint_job: Job[Fingerprint] | None,
) -> Job[dict[bpy.types.Object, str]]:
    """Return the current digest of each probe. `fingerprint_job` replaces a new scan of `depsgraph`."""
    fingerprint = (yield from fingerprint_job or scan_fingerprint(depsgraph)) if probes else {}
    digests = {}
    for probe in probes:
        yield PAUSE
        with suppress(CubelightError):  # Invalid settings are reported by the capture.
            digests[probe] = compute_probe_digest(probe, depsgraph, fingerprint)
    return digests


def find_stale_probes(depsgraph: bpy.types.Depsgraph) -> list[bpy.types.Object]:
    """Return the probes that were never captured, or whose scene, position or settings changed since."""
    return run(_scan_stale_probes(depsgraph, None))


def _scan_stale_probes(
    depsgraph: bpy.types.Depsgraph, fingerprint_job: Job[Fingerprint] | None
) -> Job[list[bpy.types.Object]]:
    digests = yield from scan_probe_digests(get_probes(depsgraph.scene), depsgraph, fingerprint_job)
    return [
        probe
        for probe, digest in digests.items()
        if not is_up_to_date(get_probe_properties(probe).digest, digest)
    ]


def _scan_stale_probe_names() -> Job[set[str]]:
    probes = yield from _scan_stale_probes(
        bpy.context.evaluated_depsgraph_get(), SCENE_FINGERPRINT.wait_for_value()
    )
    return {probe.name for probe in probes}


#: For panels.
STALE_PROBE_NAMES = DebouncedValue(_scan_stale_probe_names)
