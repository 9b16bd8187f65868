"""Match objects to the atlas transforms of a bake, after renaming, duplicating, separating and joining.

A transform holds its object's name at bake time. The object stores that name, and its copies inherit it.
"""

import json
from collections import defaultdict
from zlib import crc32

import bpy

from ..materials.slots import is_editable
from .metadata import BakeMetadata, load_metadata

#: On a baked object: `{bake key: {"object": its name in that bake, "face_count": its face count then}}`.
SOURCE_KEY = "cubelight_lightmap_source"
#: The face count in the tag of an object that lacks the UVs of the bake, so that it is lit live.
UNBAKED_FACE_COUNT = -1

Tags = dict[bpy.types.Object, dict[str, str | int]]


def tag_baked_objects(scene: bpy.types.Scene, kept_tags: Tags | None = None) -> None:
    """Call this after storing or clearing the bake of `scene`. A partial bake passes `kept_tags`."""
    metadata = load_metadata(scene)
    names = {transform.object for transform in metadata.transforms} if metadata else set()
    tags: Tags = {
        obj: {"object": obj.name_full, "face_count": _count_faces(obj)}
        for obj in bpy.data.objects
        if obj.name_full in names
    }
    write_tags(scene, tags | (kept_tags or {}))


def read_tags(metadata: BakeMetadata) -> Tags:
    bake_key = compute_bake_key(metadata)
    return {obj: tag.to_dict() for obj in bpy.data.objects if (tag := obj.get(SOURCE_KEY, {}).get(bake_key))}


def write_tags(scene: bpy.types.Scene, new_tags: Tags) -> None:
    """Set the tags for the bake of `scene`, and delete those of earlier bakes."""
    bake_keys = {
        other_scene: compute_bake_key(metadata)
        for other_scene in bpy.data.scenes
        if (metadata := load_metadata(other_scene))
    }
    retained_keys = set(bake_keys.values()) - {bake_keys.get(scene)}
    for obj in filter(is_editable, bpy.data.objects):
        stored_tags = obj[SOURCE_KEY].to_dict() if SOURCE_KEY in obj else {}
        tags = {key: tag for key, tag in stored_tags.items() if key in retained_keys}
        if obj in new_tags:
            tags[bake_keys[scene]] = new_tags[obj]
        if not tags:
            obj.pop(SOURCE_KEY, None)
        elif tags != stored_tags:
            obj[SOURCE_KEY] = tags


def compute_bake_key(metadata: BakeMetadata) -> str:
    cells = [(transform.name, transform.atlas, transform.offset) for transform in metadata.transforms]
    return f"{crc32(json.dumps(cells).encode()):08x}"


def find_baked_objects(metadata: BakeMetadata) -> dict[str, list[bpy.types.Object]]:
    """Return the objects whose faces are in the bake, by the object name in its transforms."""
    bake_key, matches = compute_bake_key(metadata), defaultdict(list)
    is_tagged = any(bake_key in obj.get(SOURCE_KEY, ()) for obj in bpy.data.objects)
    for obj in bpy.data.objects:
        tag = obj.get(SOURCE_KEY, {}).get(bake_key)
        if not (is_tagged and is_editable(obj)):  # Linked objects and overrides cannot store a tag.
            matches[obj.name_full].append(obj)
        elif tag and _count_faces(obj) <= tag["face_count"]:
            matches[tag["object"]].append(obj)
    return dict(matches)


def has_unbaked_faces(obj: bpy.types.Object) -> bool:
    """Return whether `obj` has gained faces since every bake, as by a join. Their UVs index other texels."""
    tags = obj.get(SOURCE_KEY, {}).values()
    return bool(tags) and all(_count_faces(obj) > tag["face_count"] for tag in tags)


def _count_faces(obj: bpy.types.Object) -> int:
    return len(obj.data.polygons) if obj.type == "MESH" else 0
