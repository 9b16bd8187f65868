"""Replace each digest of release 0.1 that still matches its scene by the current kind of digest."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial

import bpy

from ...shaders.graph.roles import get_role
from ..blender.accessors import MirrorProperties, get_dynamic_properties, get_probe_properties
from ..blender.migrations import Migration, OutdatedData, register_migration
from ..blender.preconditions import get_cycles_error
from ..blender.registration import Registration
from ..capture.probes import get_probes
from ..capture.staleness import compute_probe_digest
from ..errors import CubelightError
from ..jobs import run
from ..lightmap.metadata import load_metadata, store_metadata
from ..lightmap.staleness import compute_bake_fingerprint
from ..mirror import staleness as mirror_digests
from ..mirror.properties import list_mirrors
from ..reflections.baking import find_baked_frames
from ..render.frame_range import scan_scratch_frames
from ..scene.fingerprint import Fingerprint, compute_fingerprint, find_changed_labels
from ..scene.motion import is_time_node
from ..scene.viewport import collect_viewport_objects, is_modifier_render_equivalent
from ..scene.visibility import list_rendered_objects
from . import legacy_digests
from .legacy_digests import LEGACY_DIGEST_LENGTH

_DigestFunction = Callable[[bpy.types.Depsgraph, Fingerprint], str]


@dataclass(frozen=True, eq=False)
class _StoredDigests:
    """A string property with one digest for each of `frames`, separated by spaces."""

    owner: bpy.types.PropertyGroup
    property_name: str
    frames: range
    compute_legacy_digest: _DigestFunction
    compute_digest: _DigestFunction
    compute_fingerprint: Callable[[bpy.types.Depsgraph], Fingerprint]

    def get_digests(self) -> dict[int, str]:
        return dict(zip(self.frames, getattr(self.owner, self.property_name).split(), strict=False))


@contextmanager
def _upgrade_digests(data: OutdatedData) -> Iterator[None]:
    upgrades = []
    for scene in filter(_can_verify, list(bpy.data.scenes)):
        is_active = scene == bpy.context.scene
        view_layer = bpy.context.view_layer if is_active else scene.view_layers[0]
        with suppress(CubelightError):  # For example, a mirror without a camera stays out of date.
            upgrades += [_verify_captures(scene, view_layer), _verify_bake(scene, view_layer)]
    yield
    for upgrade_digests in filter(None, upgrades):
        with suppress(CubelightError):
            upgrade_digests()


def _can_verify(scene: bpy.types.Scene) -> bool:
    if get_cycles_error():  # The legacy digests include its settings.
        return False
    # Running an unbaked simulation would change the frame of the user's scene.
    world = scene.rigidbody_world
    return not scene.library and not (world and world.enabled and not world.point_cache.is_baked)


def _verify_captures(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Callable[[], None] | None:
    """Return a function that stores new digests for the frames whose legacy digests match."""
    stored = {entry: entry.get_digests() for entry in _list_stored_digests(scene)}
    legacy_frames = {
        frame
        for digests in stored.values()
        for frame, digest in digests.items()
        if len(digest) == LEGACY_DIGEST_LENGTH
    }
    if not legacy_frames:
        return None
    verified: dict[int, list[_StoredDigests]] = {}

    def verify_frame(depsgraph: bpy.types.Depsgraph) -> None:
        frame, fingerprint = (
            depsgraph.scene.frame_current,
            legacy_digests.compute_legacy_fingerprint(depsgraph),
        )
        for entry, digests in stored.items():
            with suppress(CubelightError):
                if frame in digests and digests[frame] == entry.compute_legacy_digest(depsgraph, fingerprint):
                    verified.setdefault(frame, []).append(entry)
        if frame in verified and _has_unverified_content(depsgraph):
            del verified[frame]

    def hash_frame(depsgraph: bpy.types.Depsgraph) -> None:
        frame, get_fingerprint = depsgraph.scene.frame_current, cache(lambda compute: compute(depsgraph))
        for entry in verified[frame]:
            stored[entry][frame] = entry.compute_digest(depsgraph, get_fingerprint(entry.compute_fingerprint))

    def upgrade_digests() -> None:
        run(scan_scratch_frames(scene, view_layer, list(verified), hash_frame))
        for entry, digests in stored.items():
            setattr(entry.owner, entry.property_name, " ".join(digests.values()))

    run(scan_scratch_frames(scene, view_layer, sorted(legacy_frames), verify_frame))
    return upgrade_digests if verified else None


def _list_stored_digests(scene: bpy.types.Scene) -> Iterator[_StoredDigests]:
    for probe in get_probes(scene):
        if probe.library:
            continue
        functions = (
            partial(legacy_digests.compute_legacy_probe_digest, probe),
            partial(compute_probe_digest, probe),
            compute_fingerprint,
        )
        current_frame = range(scene.frame_current, scene.frame_current + 1)
        yield _StoredDigests(get_probe_properties(probe), "digest", current_frame, *functions)
        if frames := find_baked_frames(probe):
            yield _StoredDigests(get_dynamic_properties(probe), "frame_digests", frames, *functions)
    for mirror in list_mirrors(scene):
        if not mirror.id_data.library:
            yield _StoredDigests(
                mirror,
                "digests",
                mirror_digests.get_captured_frames(mirror),
                partial(_hash_mirror, mirror, legacy_digests.compute_legacy_pass_digest),
                partial(_hash_mirror, mirror, mirror_digests.compute_pass_digest),
                mirror_digests.compute_scene_fingerprint,
            )


def _hash_mirror(
    mirror: MirrorProperties,
    hash_pass: Callable[..., str],
    depsgraph: bpy.types.Depsgraph,
    fingerprint: Fingerprint,
) -> str:
    reflection_pass = mirror_digests.plan_reflection_pass(mirror, depsgraph)
    return (
        hash_pass(reflection_pass, depsgraph, fingerprint)
        if reflection_pass
        else mirror_digests.INVISIBLE_DIGEST
    )


def _verify_bake(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Callable[[], None] | None:
    """Return a function that stores a new fingerprint, in which the labels that changed stay changed."""
    metadata = load_metadata(scene)
    if not metadata or len(metadata.fingerprint.get("World", "")) != LEGACY_DIGEST_LENGTH:
        return None

    def find_changes(depsgraph: bpy.types.Depsgraph) -> list[str]:
        fingerprint = legacy_digests.compute_legacy_bake_fingerprint(depsgraph)
        labels = find_changed_labels(metadata.fingerprint, fingerprint)
        return [*labels, "Cubelight's version"] if _has_unverified_content(depsgraph) else labels

    def upgrade_digests() -> None:
        (fingerprint,) = run(
            scan_scratch_frames(scene, view_layer, [scene.frame_current], compute_bake_fingerprint)
        )
        if migrated := load_metadata(scene):
            migrated.fingerprint = fingerprint | dict.fromkeys(changed_labels, "")
            store_metadata(scene, migrated)

    (changed_labels,) = run(scan_scratch_frames(scene, view_layer, [scene.frame_current], find_changes))
    return upgrade_digests


def _has_unverified_content(depsgraph: bpy.types.Depsgraph) -> bool:
    """Return whether the scene uses something in which a legacy digest missed edits or animation."""
    scene = depsgraph.scene
    evaluated = collect_viewport_objects(depsgraph)
    layers = [depsgraph.view_layer.layer_collection]
    for layer in layers:
        layers += layer.children
    owners = (*bpy.data.materials, *bpy.data.worlds, *bpy.data.lights)
    trees = [owner.node_tree for owner in owners if owner.users and owner.node_tree]
    trees += [group for group in bpy.data.node_groups if group.type == "SHADER" and not get_role(group)]
    return bool(
        scene.render.use_simplify
        or scene.background_set
        or any(layer.holdout or layer.indirect_only or layer.collection.hide_render for layer in layers)
        or any(obj not in evaluated for obj in list_rendered_objects(depsgraph))
        or not all(
            is_modifier_render_equivalent(obj, modifier) for obj in evaluated for modifier in obj.modifiers
        )
        or any(image.source == "TILED" and image.users and not get_role(image) for image in bpy.data.images)
        or any(_reads_unverified_value(node) for tree in trees for node in tree.nodes)
    )


def _reads_unverified_value(node: bpy.types.Node) -> bool:
    if node.type == "ATTRIBUTE":
        return node.attribute_type != "GEOMETRY" and not node.attribute_name.startswith("cubelight_")
    return is_time_node(node)


REGISTRATION = Registration(contexts=[register_migration(Migration(schema=2, wrap=_upgrade_digests))])
