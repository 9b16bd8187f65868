"""Detect the scene changes that invalidate a bake."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import bpy

from ...shaders.graph.roles import Role, get_role
from ..blender.accessors import get_bake_properties, get_check_properties, get_lightmap_properties
from ..blender.debounce import DebouncedValue
from ..core.hashing import hash_json
from ..errors import CubelightError
from ..jobs import PAUSE, Job, run
from ..light_volume.storage import get_probe_image
from ..light_volume.volumes import compute_volume_fingerprint
from ..materials.default_material import FOG_FALLBACK_NAME
from ..scene.fingerprint import (
    SAMPLING_LABEL,
    Fingerprint,
    find_changed_labels,
    scan_fingerprint,
    select_renderer,
)
from ..scene.motion import is_static, is_stationary
from ..scene.rna import get_struct_layout
from .metadata import load_metadata, peek_metadata, store_metadata
from .settings import BakeSettings

SETTINGS_LABEL = "Bake settings"
#: The properties of `Scene.cubelight_check` that determine the size of a lightmap.
_LAYOUT_SETTINGS = ("resolution", "padding", "ideal_density")
#: Other bake settings are hashed only if they differ from their defaults, so adding one outdates no bake.
_ALWAYS_HASHED_SETTINGS = {
    *("mode", "samples", "denoise", "density", "atlas_size", "ao_distance", "quality", "texel_budget")
}


def compute_lighting_fingerprint(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Fingerprint:
    """Return the fingerprint of all that a bake with the settings of `scene` depends on."""
    with bpy.context.temp_override(scene=scene, view_layer=view_layer):
        return compute_bake_fingerprint(bpy.context.evaluated_depsgraph_get())


def compute_bake_fingerprint(depsgraph: bpy.types.Depsgraph) -> Fingerprint:
    return run(_scan_bake_fingerprint(depsgraph))


def _scan_bake_fingerprint(depsgraph: bpy.types.Depsgraph) -> Job[Fingerprint]:
    scene = depsgraph.scene
    fingerprint = yield from scan_fingerprint(
        depsgraph,
        is_included=is_baked_object,
        bypassed_roles=[Role.FOG],
        get_extra_values=_read_object_settings,
    )
    fingerprint.pop(SAMPLING_LABEL, None)
    settings = {
        name: value
        for name, spec in BakeSettings.get_specs().items()
        if (value := getattr(get_bake_properties(scene), name)) != spec.default
        or name in _ALWAYS_HASHED_SETTINGS
    }
    layout = {name: getattr(get_check_properties(scene), name) for name in _LAYOUT_SETTINGS}
    return select_renderer(fingerprint, "cycles") | {SETTINGS_LABEL: hash_json([settings, layout])}


def is_baked_object(obj: bpy.types.Object) -> bool:
    return is_static(obj) and not get_role(obj)


def _read_object_settings(obj: bpy.types.Object) -> object:
    if obj.type == "LIGHT":
        return ["STATIONARY"] if is_stationary(obj) else []
    settings = get_lightmap_properties(obj)
    # Mobility decides whether an object is in the fingerprint at all.
    return [getattr(settings, name) for name in get_struct_layout(settings).names if name != "mobility"]


def compute_probe_fingerprint(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, lighting: Fingerprint
) -> Fingerprint:
    """Return the fingerprint of the light volumes. It includes `lighting` if `scene` stores probes."""
    return (lighting if get_probe_image(scene) else {}) | compute_volume_fingerprint(scene, view_layer)


def find_changes_by_result(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
) -> tuple[list[str], list[str]]:
    """Return labels such as 'Light Sun' for the changes that outdate the lightmaps, and the probes."""
    return run(_scan_changes(scene, view_layer))


def _scan_changes(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
) -> Job[tuple[list[str], list[str]]]:
    if not (metadata := peek_metadata(scene)):
        return [], []
    yield PAUSE
    with bpy.context.temp_override(scene=scene, view_layer=view_layer):
        depsgraph = bpy.context.evaluated_depsgraph_get()
    lighting = yield from _scan_bake_fingerprint(depsgraph)
    yield PAUSE
    lightmap_labels = _find_user_changes(metadata.fingerprint, lighting) if metadata.sizes else []
    yield PAUSE
    return lightmap_labels, _find_user_changes(
        metadata.probe_fingerprint, compute_probe_fingerprint(scene, view_layer, lighting)
    )


def _find_user_changes(stored: Fingerprint, current: Fingerprint) -> list[str]:
    """Omit fog's fallback material where it was added or removed: the objects that use it changed too."""
    shared_labels, fallback_label = stored.keys() & current.keys(), f"Material {FOG_FALLBACK_NAME}"
    return [
        label
        for label in find_changed_labels(stored, current)
        if label in shared_labels or not label.startswith(fallback_label)
    ]


def find_changes(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> list[str]:
    """Return the labels of all that outdates the lightmaps or the probes: none if there is no bake."""
    return sorted(set().union(*find_changes_by_result(scene, view_layer)))


@contextmanager
def preserve_bake_validity(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Iterator[None]:
    """Exclude the block's changes to `scene`, such as switching the view, from change detection."""
    if not (metadata := load_metadata(scene)):
        yield
        return
    before = compute_lighting_fingerprint(scene, view_layer)
    yield
    after = compute_lighting_fingerprint(scene, view_layer)
    metadata.fingerprint = _update_valid_digests(metadata.fingerprint, before, after)
    if get_probe_image(scene):
        metadata.probe_fingerprint = _update_valid_digests(metadata.probe_fingerprint, before, after)
    store_metadata(scene, metadata)


def _update_valid_digests(stored: Fingerprint, before: Fingerprint, after: Fingerprint) -> Fingerprint:
    """Return `stored` with the digests of `after`, except for the labels that differ from `before`."""
    stale_labels = set(find_changed_labels(stored, before))
    valid_digests = {label: digest for label, digest in after.items() if label not in stale_labels}
    return valid_digests | {label: stored[label] for label in stale_labels & stored.keys()}


def _find_context_changes() -> Job[list[str]]:
    with suppress(CubelightError):
        return sorted(set().union(*(yield from _scan_changes(bpy.context.scene, bpy.context.view_layer))))
    return ["Cubelight's version"]


#: The changes since the bake, for the panel.
CHANGES = DebouncedValue(_find_context_changes)
