"""The captures of a level's probes. A scene with none stores an automatic one, without an object."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import bpy
from mathutils import Vector

from ...shaders.graph.roles import Role, set_role
from ..blender.accessors import get_level_properties
from ..blender.images import create_packed_image, read_rec709_pixels
from ..capture.capturing import capture_cubemap, capture_probes
from ..capture.probes import create_viewpoint, get_probes, stored_cubemap
from ..capture.rig import Viewpoint
from ..capture.settings import CaptureSettings
from ..capture.staleness import compute_capture_digest, find_stale_probes
from ..core.arrays import Pixels
from ..jobs import Job, scale_progress
from ..materials.slots import remove_unused_datablocks
from ..reflections.chrome import is_owned_probe
from ..reflections.dynamic import is_baked, list_dynamic_probes, update_reflections
from ..scene.datablock_hash import DERIVED_KEY
from ..scene.fingerprint import compute_fingerprint, is_up_to_date
from ..scene.traversal import read_scene_geometry
from .assets import convert_to_panorama
from .probes import choose_probe_position

_AUTOMATIC_NAME = "Automatic Probe"
#: With "engine", the engine bakes and captures for itself.
LevelLighting: TypeAlias = Literal["baked", "live", "engine"]
_AUTOMATIC_SETTINGS = {
    "baked": CaptureSettings(size=128, samples=64, lighting="baked"),
    "live": CaptureSettings(size=64, samples=16),
    "engine": CaptureSettings(size=16),
}
#: Custom properties of the automatic probe's image.
_POSITION_KEY, _DIGEST_KEY = "cubelight_position", "cubelight_digest"


@dataclass(frozen=True)
class Capture:
    name: str
    position: Vector
    panorama: Pixels
    #: None for the automatic probe.
    probe: bpy.types.Object | None = None


def update_captures(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, *, lighting: LevelLighting
) -> Job[tuple[list[Capture], list[str]]]:
    """Capture what is missing or out of date, and return all captures, with warnings."""
    view_layer.update()
    stale_probes = [probe for probe in find_stale_probes(view_layer.depsgraph) if not probe.library]
    chrome_probes, warnings, captures = list_dynamic_probes(scene), [], []
    # Chrome comes first, because the other probes show it.
    if probes := [probe for probe in stale_probes if probe in chrome_probes and not is_baked(probe)]:
        warnings += (
            yield from scale_progress(update_reflections(scene, view_layer, probes), 0, 0.4)
        ).warnings
    if probes := [probe for probe in stale_probes if probe not in chrome_probes]:
        warnings += (yield from scale_progress(capture_probes(scene, view_layer, probes), 0.4, 0.8)).warnings
    for probe in get_probes(scene):
        if not (cube := stored_cubemap(probe)):  # A linked probe cannot store one.
            job = capture_cubemap(scene, view_layer, create_viewpoint(probe, scene))
            cube = (yield from scale_progress(job, 0.8, 0.8)).cube
        captures.append(
            Capture(probe.name, probe.matrix_world.translation.copy(), convert_to_panorama(cube), probe)
        )
    if all(is_owned_probe(capture.probe) for capture in captures):
        warnings += yield from scale_progress(
            _update_automatic_probe(scene, view_layer, _AUTOMATIC_SETTINGS[lighting]), 0.8, 1
        )
        image = get_level_properties(scene).probe_image
        captures.append(Capture(_AUTOMATIC_NAME, Vector(image[_POSITION_KEY]), read_rec709_pixels(image)))
    else:
        _replace_automatic_image(scene, None)
    return captures, warnings


def _update_automatic_probe(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, settings: CaptureSettings
) -> Job[list[str]]:
    def compute_digest(position: Vector) -> str:
        view_layer.update()
        viewpoint, depsgraph = Viewpoint(_AUTOMATIC_NAME, position, settings), view_layer.depsgraph
        return compute_capture_digest(viewpoint, depsgraph, compute_fingerprint(depsgraph))

    image = get_level_properties(scene).probe_image
    if (
        image
        and image.packed_file
        and is_up_to_date(image[_DIGEST_KEY], compute_digest(Vector(image[_POSITION_KEY])))
    ):
        return []
    position = choose_probe_position(scene, read_scene_geometry(scene, view_layer))
    result = yield from capture_cubemap(scene, view_layer, Viewpoint(_AUTOMATIC_NAME, position, settings))
    image = set_role(create_packed_image(_AUTOMATIC_NAME, convert_to_panorama(result.cube)), Role.CAPTURE)
    image[DERIVED_KEY], image[_POSITION_KEY], image[_DIGEST_KEY] = True, position, compute_digest(position)
    _replace_automatic_image(scene, image)
    image.name = _AUTOMATIC_NAME
    return result.warnings


def _replace_automatic_image(scene: bpy.types.Scene, image: bpy.types.Image | None) -> None:
    properties = get_level_properties(scene)
    if (previous_image := properties.probe_image) != image:
        properties.probe_image = image
        remove_unused_datablocks([previous_image])
