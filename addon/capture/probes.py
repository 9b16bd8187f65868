"""Probes: empties that define a capture's position and settings, and store its result."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from difflib import get_close_matches
from typing import Any

import bpy
import numpy as np

from ...shaders.graph.roles import Role, filter_by_role, get_role, set_role
from ..blender.accessors import get_probe_properties
from ..blender.images import create_packed_image, read_rec709_pixels
from ..cube.cubemap import Cubemap
from ..errors import CubelightError
from ..scene.datablock_hash import DERIVED_KEY
from .preview import set_preview
from .rig import Viewpoint
from .settings import CaptureSettings

ROLE = Role.PROBE

#: Called with a probe and its cubemap whenever it stores a new capture.
CAPTURE_LISTENERS: list[Callable[[bpy.types.Object, Cubemap], None]] = []


def add_probe(
    collection: bpy.types.Collection,
    location: Sequence[float] = (0, 0, 0),
    settings: CaptureSettings | None = None,
    name: str = "Probe",
) -> bpy.types.Object:
    probe = set_role(bpy.data.objects.new(name, None), ROLE)
    probe.empty_display_type = "SPHERE"
    probe.empty_display_size = 0.5 / bpy.context.scene.unit_settings.scale_length
    probe.location = location
    for setting, value in asdict(settings or CaptureSettings()).items():
        setattr(get_probe_properties(probe), setting, value)
    collection.objects.link(probe)
    return probe


def is_probe(obj: bpy.types.Object | None) -> bool:
    return get_role(obj) == ROLE


def get_probes(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    return sorted(filter_by_role(scene.objects, ROLE), key=lambda probe: probe.name)


def find_active_probe(context: bpy.types.Context) -> bpy.types.Object | None:
    """Return the active object if it is a probe, else its first child that is one."""
    active = context.view_layer.objects.active
    return next(filter(is_probe, [active, *active.children]), None) if active else None


def find_probe(scene: bpy.types.Scene, name: str) -> bpy.types.Object:
    probes = {probe.name: probe for probe in get_probes(scene)}
    matches = [other for other in probes if other.casefold() == name.casefold()]
    if name in probes or len(matches) == 1:
        return probes[name if name in probes else matches[0]]
    closest_names = get_close_matches(name, probes, n=8, cutoff=0)
    raise CubelightError(f"No probe named '{name}': the scene has {', '.join(closest_names) or 'no probes'}")


def create_viewpoint(probe: bpy.types.Object, scene: bpy.types.Scene, **overrides: Any) -> Viewpoint:
    """Return the viewpoint of `probe`. `overrides` replace its stored capture settings."""
    properties = get_probe_properties(probe)
    collections = [entry.collection for entry in properties.collections if entry.collection]
    hidden = {obj for collection in collections for obj in collection.all_objects}
    if listed_collections := {
        descendant
        for collection in collections
        for descendant in (collection, *collection.children_recursive)
    }:
        hidden |= {obj for obj in scene.objects if obj.instance_collection in listed_collections}
    if collections and properties.collection_mode == "ONLY":
        hidden = {
            obj for obj in scene.objects if obj not in hidden and obj.type not in ("LIGHT", "LIGHT_PROBE")
        }
    camera_invisible = {probe.parent} if properties.hide_parent and probe.parent else set()
    settings = CaptureSettings(**CaptureSettings.get_explicit_values(properties) | overrides)
    return Viewpoint(probe.name, probe, settings, hidden, camera_invisible)


def stored_cubemap(probe: bpy.types.Object) -> Cubemap | None:
    image = get_probe_properties(probe).image
    if not image or not (size := image.size[1] // 2) or image.size[0] != 3 * size:
        return None
    pixels = read_rec709_pixels(image)
    return Cubemap(pixels.reshape(2, size, 3, size, 4).swapaxes(1, 2).reshape(6, size, size, 4))


def check_can_store(probe: bpy.types.Object) -> None:
    if probe.library:
        raise CubelightError(f"'{probe.name}' is linked from another file: capture it there")


def store_cubemap(probe: bpy.types.Object, cube: Cubemap, seconds: float = 0.0, digest: str = "") -> None:
    size, properties = cube.size, get_probe_properties(probe)
    pixels = np.reshape(cube.faces, (2, 3, size, size, 4)).swapaxes(1, 2).reshape(2 * size, 3 * size, 4)
    name = f"{probe.name} capture"
    image = set_role(create_packed_image(name, pixels), Role.CAPTURE)
    image[DERIVED_KEY] = True
    set_preview(image, cube)
    previous_image = properties.image
    properties.image, properties.seconds, properties.digest = image, seconds, digest
    # A duplicated probe shares its image with the original, until one of them is captured again.
    all_probes = filter_by_role(bpy.data.objects, ROLE)
    if get_role(previous_image) == Role.CAPTURE and not any(
        get_probe_properties(other).image == previous_image for other in all_probes
    ):
        previous_image.user_remap(image)
        bpy.data.images.remove(previous_image)
        image.name = name
    for listener in CAPTURE_LISTENERS:
        listener(probe, cube)
