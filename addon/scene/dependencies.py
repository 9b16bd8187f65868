"""The files that the open scene reads, including those that it needs and that do not exist."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

import bpy

from ...shaders.graph.roles import get_role

#: The prefix, frame number and suffix of a file name in an image sequence.
_SEQUENCE_NAME = re.compile(r"(.*?)(\d+)(\D*\.\w+)")


def collect_dependencies(scene_path: Path, sky_files: Iterable[Path] = ()) -> set[Path]:
    """Return every path that the scene opened from `scene_path` reads, with itself and `sky_files`."""
    paths = {Path(path) for path in bpy.utils.blend_paths(absolute=True) if path}
    cache_directories = [scene_path.with_name(f"blendcache_{scene_path.stem}"), *filter(Path.is_dir, paths)]
    for directory in cache_directories:
        if not scene_path.is_relative_to(os.path.normpath(directory)):
            paths.update(filter(Path.is_file, directory.rglob("*")))
    for image in bpy.data.images:
        paths.update(resolve_path(path, image) for path in list_image_paths(image))
        if image.source == "SEQUENCE" and not image.packed_file:
            paths.update(_list_sequence_files(image))
    paths.update(scene_path.parent / name for name in _list_sidecar_names(scene_path))
    return {Path(os.path.normpath(path)) for path in (*paths, *sky_files)} | {scene_path}


def resolve_path(path: str, owner: bpy.types.ID) -> Path:
    """Return the absolute form of a `path` that is stored in `owner`, which may be linked."""
    return Path(bpy.path.abspath(path, library=owner.library))


def format_path(path: str, owner: bpy.types.ID) -> str:
    """Return `path` for a message. It is absolute, because a background bake reads a copy of the file."""
    return path and os.path.normpath(resolve_path(path, owner))


def list_image_paths(image: bpy.types.Image) -> list[str]:
    """Return the stored paths that `image` loads: one per UDIM tile, and none if it is packed."""
    if image.packed_file or image.source in ("GENERATED", "VIEWER"):
        return []
    if image.source != "TILED":
        return [image.filepath]
    numbers = (tile.number for tile in image.tiles if not getattr(tile, "is_generated_tile", False))
    return [
        image.filepath.replace("<UDIM>", str(number)).replace(
            "<UVTILE>", f"u{(number - 1001) % 10 + 1}_v{(number - 1001) // 10 + 1}"
        )
        for number in numbers
    ]


def get_sequence_file(image: bpy.types.Image, number: int) -> Path:
    """Return the path of file `number` of the image sequence `image`."""
    path = resolve_path(image.filepath, image)
    match = _SEQUENCE_NAME.fullmatch(path.name)
    return path.with_name(f"{match[1]}{number:0{len(match[2])}}{match[3]}") if match else path


def find_missing_image_paths(image: bpy.types.Image) -> list[str]:
    """Return those of `list_image_paths(image)` that do not exist, as `format_path` gives them."""
    if get_role(image) and image.source != "TILED":  # Missing captured frames are reported as out of date.
        return []
    return [
        format_path(path, image)
        for path in list_image_paths(image)
        if not resolve_path(path, image).is_file()
    ]


def find_missing_libraries() -> list[bpy.types.Library]:
    return [
        library
        for library in bpy.data.libraries
        if not library.packed_file and not resolve_path(library.filepath, library).is_file()
    ]


def list_missing_file_warnings() -> list[str]:
    """Return a warning for each texture and library that the open file needs and that does not exist."""
    paths = (path for image in bpy.data.images if image.users for path in find_missing_image_paths(image))
    return [
        *(f"Missing texture: {path}" for path in paths),
        *(
            f"Missing library: {format_path(library.filepath, library)}"
            for library in find_missing_libraries()
        ),
    ]


def deduplicate_warnings(warnings: list[str]) -> list[str]:
    """Drop repeats, and each of `list_missing_file_warnings` whose path a finding in `warnings` names."""
    text = "\n".join(warnings)
    redundant = {
        warning
        for warning in list_missing_file_warnings()
        if re.search(rf"{re.escape(warning.partition(': ')[2])}( of .+)? is missing", text)
    }
    return [warning for warning in dict.fromkeys(warnings) if warning not in redundant]


def list_unread_input_warnings(scene_path: Path) -> list[str]:
    """Return warnings for the missing material files and the blocked drivers of the open scene."""
    warnings = []
    if scene_path.suffix.lower() == ".obj":
        *declared_names, default_name = _list_sidecar_names(scene_path)
        if not any((scene_path.parent / name).is_file() for name in (*declared_names, default_name)):
            warnings += [f"Missing materials: {name}" for name in declared_names]
    if bpy.app.autoexec_fail and bpy.app.autoexec_fail_message.startswith("Driver"):
        warnings.append(f"Scripts are never run, so this has no effect: {bpy.app.autoexec_fail_message}")
    return warnings


def _list_sequence_files(image: bpy.types.Image) -> Iterator[Path]:
    """Yield the existing files of a sequence, and those that its users request."""
    path = resolve_path(image.filepath, image)
    if not (pattern := _SEQUENCE_NAME.fullmatch(path.name)):
        return
    file_count = 0
    for sibling in path.parent.glob("*"):
        match = _SEQUENCE_NAME.fullmatch(sibling.name)
        if match and match.group(1, 3) == pattern.group(1, 3):
            file_count += 1
            yield sibling
    for user in () if get_role(image) else _list_image_users(image):
        # A duration is often set far past the end of the scene, to mean "all frames".
        frame_count = min(
            user.frame_duration, max(bpy.context.scene.frame_end - user.frame_start, file_count) + 1
        )
        yield from (get_sequence_file(image, user.frame_offset + 1 + index) for index in range(frame_count))


def _list_image_users(image: bpy.types.Image) -> Iterator[bpy.types.ImageUser]:
    for owner in bpy.data.user_map(subset=[image])[image]:
        tree = getattr(owner, "node_tree", None) or owner
        for user in (owner, *getattr(tree, "nodes", ())):
            if getattr(user, "image", None) == image and hasattr(user, "image_user"):
                yield user.image_user


def _list_sidecar_names(scene_path: Path) -> list[str]:
    """Return the files that an importer reads without storing their paths, relative to `scene_path`."""
    if scene_path.suffix.lower() == ".gltf":
        document = json.loads(scene_path.read_bytes())
        uris = [entry.get("uri", "data:") for key in ("buffers", "images") for entry in document.get(key, ())]
        return [unquote(uri) for uri in uris if not uri.startswith("data:")]
    if scene_path.suffix.lower() == ".obj":
        with scene_path.open("rb") as lines:
            names = [os.fsdecode(line[7:].strip()) for line in lines if line.startswith(b"mtllib ")]
        return [*names, scene_path.stem + ".mtl"]
    return []
