"""Checks for a scene without light sources, and for missing textures and libraries."""

from collections.abc import Iterator

import bpy

from ...core.finding_codes import FindingCode, Severity
from ...scene.dependencies import find_missing_image_paths, find_missing_libraries, format_path
from ...scene.lights import is_emissive, list_connected_nodes
from ...scene.traversal import SceneGeometry
from ..findings import Finding


def check_lighting(scene_geometry: SceneGeometry, scene: bpy.types.Scene) -> Iterator[Finding]:
    user_names: dict[bpy.types.ID, str | None] = {scene.world: None} if scene.world else {}
    for instance_group in scene_geometry.instance_groups:
        if instance_group.static:
            user_names |= {
                material: instance_group.name
                for material in instance_group.materials
                if material and material not in user_names
            }
    yield from _check_missing_files(user_names)
    if not any(map(is_emissive, (*(light.data for light, _, _ in scene_geometry.lights), *user_names))):
        message = "No light at all: the scene has no light object, emissive world or emissive material"
        yield Finding(FindingCode.NO_LIGHT, Severity.WARNING, None, message, "Add a light or a sky")


def _check_missing_files(user_names: dict[bpy.types.ID, str | None]) -> Iterator[Finding]:
    fix = "Restore the file, or use File > External Data > Find Missing Files"
    for owner, name in user_names.items():
        images = (getattr(node, "image", None) for node in list_connected_nodes(owner))
        for image in dict.fromkeys(filter(None, images)):
            for path in find_missing_image_paths(image):
                message = f"Texture {path or image.name} of {owner.name} is missing"
                yield Finding(FindingCode.TEXTURE_MISSING, Severity.ERROR, name, message, fix)
    for library in find_missing_libraries():
        message = f"Library {format_path(library.filepath, library)} is missing"
        yield Finding(FindingCode.LIBRARY_MISSING, Severity.ERROR, None, message, fix)
