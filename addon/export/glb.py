"""Read and write the chunks of a binary glTF file, and read its accessors. Importable without Blender."""

import json
import struct
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..core.serialization import format_json

GltfDocument: TypeAlias = dict[str, Any]
_HEADER, _CHUNK_HEADER = struct.Struct("<4sII"), struct.Struct("<I4s")
_COMPONENT_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_COMPONENT_COUNTS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def read_glb(path: Path) -> tuple[GltfDocument, memoryview]:
    """Return the JSON document and the binary chunk of a file that Blender or `write_glb` wrote."""
    data = memoryview(path.read_bytes())
    start = _HEADER.size + _CHUNK_HEADER.size
    end = start + _CHUNK_HEADER.unpack_from(data, _HEADER.size)[0]
    return json.loads(bytes(data[start:end])), data[end + _CHUNK_HEADER.size :]


def read_buffer_view(document: GltfDocument, binary: memoryview, index: int) -> memoryview:
    view = document["bufferViews"][index]
    return binary[view.get("byteOffset", 0) :][: view["byteLength"]]


def read_accessor(document: GltfDocument, binary: memoryview, index: int) -> NDArray[Any]:
    """Return (count, components) as stored. Blender interleaves none, and only shape keys are sparse."""
    accessor = document["accessors"][index]
    return np.ndarray(
        (accessor["count"], _COMPONENT_COUNTS[accessor["type"]]),
        _COMPONENT_TYPES[accessor["componentType"]],
        read_buffer_view(document, binary, accessor["bufferView"]),
        accessor.get("byteOffset", 0),
    )


def write_glb(path: Path, document: GltfDocument, binary: bytes | bytearray | memoryview) -> None:
    text = format_json(document).encode()
    chunks = [(b"JSON", text, b" " * (-len(text) % 4)), (b"BIN\0", binary, b"\0" * (-len(binary) % 4))]
    parts = [
        part
        for chunk_type, data, padding in chunks
        if data
        for part in (_CHUNK_HEADER.pack(len(data) + len(padding), chunk_type), data, padding)
    ]
    with path.open("wb") as stream:
        stream.writelines([_HEADER.pack(b"glTF", 2, _HEADER.size + sum(map(len, parts))), *parts])
