"""Diagnose why Blender cannot open a scene file, where its own message does not state the cause."""

import json
import struct
from contextlib import suppress
from pathlib import Path

from ..blender.compat import VERSION_TEXT

_LFS_SIGNATURE = b"version https://git-lfs"
_ZSTD_SIGNATURE = b"\x28\xb5\x2f\xfd"
#: The magic, version and length of a GLB file, then the length and type of its JSON chunk.
_GLB_HEADER = struct.Struct("<4sIII4s")
_GLTF_COMPRESSIONS = {
    "KHR_draco_mesh_compression": "Draco mesh compression",
    "EXT_meshopt_compression": "meshopt compression",
    "KHR_meshopt_compression": "meshopt compression",
    "KHR_texture_basisu": "Basis Universal textures",
}


def diagnose_open_error(path: Path, message: str) -> str:
    """Return why `path` did not open. `message` is Blender's reason, and the default."""
    try:
        with path.open("rb") as stream:
            header = stream.read(32)
    except OSError as error:
        return str(error.strerror)
    if header.startswith(_LFS_SIGNATURE):
        return "it is a Git LFS pointer, not the scene: run `git lfs pull`"
    if "not a blend file" in message and header.startswith((b"BLENDER", _ZSTD_SIGNATURE)):
        return f"it is damaged, or was saved by a Blender that is too new for {VERSION_TEXT}"
    for extension in _read_gltf_extensions(path):
        # The importer names either the extension, or the decoder library that it lacks.
        if extension in _GLTF_COMPRESSIONS and extension.split("_")[1] in message.lower():
            return (
                f"it uses {_GLTF_COMPRESSIONS[extension]} ({extension}), which this build of Blender "
                f"{VERSION_TEXT} cannot decode: export it without that"
            )
    return message


def _read_gltf_extensions(path: Path) -> list[str]:
    if path.suffix.lower() in (".glb", ".gltf"):
        with suppress(ValueError, TypeError, KeyError, struct.error), path.open("rb") as stream:
            magic, _, _, json_length, _ = _GLB_HEADER.unpack(stream.read(_GLB_HEADER.size))
            text = stream.read(json_length) if magic == b"glTF" else path.read_bytes()
            return list(map(str, json.loads(text)["extensionsUsed"]))
    return []
