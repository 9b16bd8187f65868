"""Detect whether a mirror's captured image is out of date."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import bpy

from ...shaders.mirror.surface import ROLE
from ..blender.accessors import MirrorProperties
from ..blender.debounce import DebouncedValue
from ..core.hashing import hash_json
from ..errors import CubelightError
from ..jobs import PAUSE, Job, run
from ..render import image_sequence
from ..render.baked_lighting import describe_settings
from ..scene.datablock_hash import GROUP_READERS, DatablockHasher
from ..scene.fingerprint import (
    Fingerprint,
    combine_digests,
    is_up_to_date,
    scan_fingerprint,
    select_renderer,
)
from ..scene.sequence_storage import FRAMES_DIRECTORY_NAME
from . import cameras, material, projection
from .passes import PassPlanner, ReflectionPass, get_renderer_name
from .plane import read_mirror_plane
from .properties import get_mirror_name, list_mirrors
from .settings import CaptureSettings, MirrorMaterialSettings

#: The digest of a frame on which the mirror is not visible.
INVISIBLE_DIGEST = "-"


def compute_scene_fingerprint(depsgraph: bpy.types.Depsgraph) -> Fingerprint:
    """Return the fingerprint without the mirror layers, which a capture changes."""
    return run(_scan_scene_fingerprint(depsgraph))


def _scan_scene_fingerprint(depsgraph: bpy.types.Depsgraph) -> Job[Fingerprint]:
    scene, view_layer = depsgraph.scene, depsgraph.view_layer
    renderer = get_renderer_name(scene)
    if renderer == "cycles":
        cycles = scene.cycles
        quality = [
            cycles.samples,
            cycles.filter_width,
            cycles.use_denoising and view_layer.cycles.use_denoising,
        ]
    else:
        quality = [scene.eevee.taa_render_samples, scene.render.filter_size]
    fingerprint = select_renderer((yield from scan_fingerprint(depsgraph, bypassed_roles=[ROLE])), renderer)
    return fingerprint | {"Quality": hash_json(quality)}


def compute_pass_digest(
    reflection_pass: ReflectionPass,
    depsgraph: bpy.types.Depsgraph,
    fingerprint: Fingerprint,
    pending: Collection[MirrorProperties] = (),
) -> str:
    """Return a digest that is equal for equal images.

    `fingerprint` is from `compute_scene_fingerprint`. `pending` are the mirrors that are being captured.
    """
    passes: list[object] = []
    # Cycles traces live mirrors without a pass, so any of them may be in view.
    is_traced = get_renderer_name(depsgraph.scene) == "cycles"
    visible_mirrors = [
        mirror
        for mirror in list_mirrors(depsgraph.view_layer)
        if is_traced and mirror.mode == "live" and mirror != reflection_pass.mirror and mirror not in pending
    ]
    for current_pass in reflection_pass.iter_passes():
        placement = (projection.compute_placement(current_pass).round(6) + 0.0).tolist()
        listed_names = sorted(obj.name_full for obj in current_pass.listed_objects)
        passes.append(
            (
                placement,
                [*map(int, current_pass.reflected_view.size)],
                describe_settings(current_pass.settings, depsgraph.scene),
                listed_names,
            )
        )
        visible_mirrors += [
            *(nested_pass.mirror for nested_pass in current_pass.nested_passes),
            *current_pass.depth_limited_mirrors,
        ]
    hasher = DatablockHasher(depsgraph)
    return combine_digests(
        fingerprint, passes, [hasher.hash_shader(mirror.layer).digest for mirror in visible_mirrors]
    )


def read_layer(layer: bpy.types.NodeTree, hasher: DatablockHasher) -> object:
    """Return a mirror's layer as other captures and bakes render it: live, whatever its mode and image."""
    settings = material.load_settings(layer)
    if "tint" not in settings:  # Linked from a file of release 0.1.
        return None
    names = [
        name for name in (*MirrorMaterialSettings.get_specs(), "tint", "distortion_image") if name != "mode"
    ]
    frame = hasher.frame if layer.animation_data else None
    return {name: hasher.read_value(settings.get(name)) for name in names}, frame


@contextmanager
def register_layer_reader() -> Iterator[None]:
    GROUP_READERS[ROLE] = read_layer
    yield
    del GROUP_READERS[ROLE]


def get_captured_frames(mirror: MirrorProperties) -> range:
    return range(mirror.first_frame, mirror.first_frame + len(mirror.digests.split()))


def plan_reflection_pass(mirror: MirrorProperties, depsgraph: bpy.types.Depsgraph) -> ReflectionPass | None:
    """Return the passes that a capture of `mirror` with its own settings would render."""
    settings = CaptureSettings.from_properties(mirror)
    return PassPlanner(depsgraph, {mirror: settings}).plan_passes(
        mirror, cameras.get_camera_view(depsgraph, settings.resolution)
    )


def get_status_message(
    mirror: MirrorProperties, depsgraph: bpy.types.Depsgraph, fingerprint: Fingerprint | None = None
) -> str | None:
    """Return why the image of a captured mirror is wrong at the frame of `depsgraph`, if it is."""
    if not mirror.digests:
        return "Not captured yet, so it shows a live reflection"
    image = projection.find_captured_image(mirror)
    if image and not image_sequence.is_sequence_complete(image):
        return f"Files are missing from the directory {FRAMES_DIRECTORY_NAME}: capture again"
    stored_digests, index = mirror.digests.split(), depsgraph.scene.frame_current - mirror.first_frame
    if not 0 <= index < len(stored_digests):
        if not mirror.holds:
            return "This frame is not captured, so it shows a live reflection"
        index = 0
    if reflection_pass := plan_reflection_pass(mirror, depsgraph):
        digest = compute_pass_digest(
            reflection_pass, depsgraph, fingerprint or compute_scene_fingerprint(depsgraph)
        )
        if not is_up_to_date(stored_digests[index], digest):
            return "Out of date: the scene, the camera or a setting has changed"
    return None


def _collect_status_messages() -> Job[dict[str, str | None]]:
    depsgraph, messages = bpy.context.evaluated_depsgraph_get(), {}
    mirrors = getattr(bpy.context.view_layer.objects.active, "cubelight_mirrors", ())
    is_captured = any(mirror.mode == "captured" and mirror.digests for mirror in mirrors)
    fingerprint = (yield from _scan_scene_fingerprint(depsgraph)) if is_captured else None
    yield PAUSE
    for mirror in getattr(bpy.context.view_layer.objects.active, "cubelight_mirrors", ()):
        try:
            read_mirror_plane(mirror, depsgraph)
            messages[get_mirror_name(mirror)] = (
                get_status_message(mirror, depsgraph, fingerprint) if mirror.mode == "captured" else None
            )
        except CubelightError as error:
            messages[get_mirror_name(mirror)] = str(error)
    return messages


#: For panels: the status message of each mirror of the active object, by name.
STATUS_MESSAGES = DebouncedValue(_collect_status_messages)
