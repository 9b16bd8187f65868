"""Delete the image sequences beside the open file that no .blend file uses."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import bpy
import zstandard

from ..core.formatting import format_count
from ..core.transaction import report_write_errors
from ..errors import CubelightError
from ..jobs import Job, Result, Step
from ..scene.sequence_storage import FRAMES_DIRECTORY_NAME, MANIFEST_NAME, delete_sequence_files

#: Also matches Blender's backups (.blend1) and renamed copies (.blend.bak).
_BLEND_NAME = re.compile(r"\.blend", re.IGNORECASE)
#: The end of a sequence directory's name, in the path of a frame.
_SEQUENCE_ID = re.compile(rb"-([0-9a-f]{8})[/\\]+\d{6,}\.exr")
_CHUNK_BYTES, _OVERLAP_BYTES = 1 << 22, 64


def get_frames_directory() -> Path | None:
    return Path(bpy.data.filepath).with_name(FRAMES_DIRECTORY_NAME) if bpy.data.filepath else None


def purge_frames() -> Job[Result]:
    """Delete sequences, except those that the open file or a discoverable .blend, backup or autosave uses."""
    root = get_frames_directory()
    if not root:
        raise CubelightError("Save the file first: an unsaved file has no stored frames")
    users = {manifest.parent: _read_users(manifest) for manifest in root.glob(f"*/{MANIFEST_NAME}")}
    used_ids = _find_ids(b"\0".join(os.fsencode(image.filepath) for image in bpy.data.images))
    candidates = [
        directory
        for directory, paths in users.items()
        if paths is not None and not directory.is_symlink()
        if re.search(r"-[0-9a-f]{8}$", directory.name) and not _may_be_open_elsewhere(directory, paths)
    ]
    other_directories = {path.parent for directory in candidates for path in users[directory] or ()}
    yield Step("Finding .blend files", 0)
    blend_paths = sorted(set(_find_blend_files(root.parent, other_directories))) if candidates else []
    for index, path in enumerate(blend_paths):
        yield Step(f"Reading {path.name}", index / len(blend_paths))
        used_ids |= _read_ids(path)
    unused = [directory for directory in candidates if directory.name[-8:] not in used_ids]
    for directory in unused:
        with report_write_errors(directory):
            delete_sequence_files(directory)
    kept_count = len(users) - len(unused)
    return Result(f"Deleted {format_count(len(unused), 'unused frame sequence')}, and kept {kept_count}")


def _read_users(manifest: Path) -> list[Path] | None:
    """Return the files that a manifest lists, or None if it is invalid."""
    try:
        users = json.loads(manifest.read_text(encoding="utf-8"))["used_by"]
        return [Path(os.path.normpath(manifest.parent / user)) for user in users]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _may_be_open_elsewhere(directory: Path, users: list[Path]) -> bool:
    """Return whether `directory` was created for another file that has not been saved since."""
    created = (directory / MANIFEST_NAME).stat().st_mtime
    return any(
        path.is_file() and path.stat().st_mtime < created and path != Path(bpy.data.filepath)
        for path in users
    )


def _find_blend_files(tree_root: Path, other_directories: set[Path]) -> Iterator[Path]:
    paths = [*tree_root.rglob("*"), *(path for other in other_directories for path in other.glob("*"))]
    autosaves = Path(bpy.app.tempdir).parent.glob("*.blend")
    paths += [path for path in autosaves if os.access(path, os.R_OK)]  # Other users share that directory.
    return (path for path in paths if _BLEND_NAME.search(path.name) and path.is_file())


def _read_ids(path: Path) -> set[str]:
    """Search the bytes instead of loading the file, which works for any Blender version and runs nothing."""
    ids: set[str] = set()
    try:
        with path.open("rb") as file:
            is_compressed = file.peek(4).startswith(zstandard.FRAME_HEADER)
            decompressor = zstandard.ZstdDecompressor()
            stream = decompressor.stream_reader(file, read_across_frames=True) if is_compressed else file
            overlap = b""
            while chunk := stream.read(_CHUNK_BYTES):
                ids |= _find_ids(overlap + chunk)
                overlap = chunk[-_OVERLAP_BYTES:]
    except (OSError, zstandard.ZstdError) as error:
        raise CubelightError(
            f"Nothing was deleted, as {path} may use frames and cannot be read: {error}"
        ) from error
    return ids


def _find_ids(data: bytes) -> set[str]:
    return {match.decode() for match in _SEQUENCE_ID.findall(data)}
