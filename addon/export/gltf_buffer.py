"""Append arrays to the binary chunk of a glTF document. Importable without Blender."""

from typing import Any, Literal

from numpy.typing import NDArray

from .glb import GltfDocument

_COMPONENT_TYPES = {"<u2": 5123, "<u4": 5125, "<f4": 5126}
_TARGETS = {"VERTICES": 34962, "INDICES": 34963}


def add_accessor(
    document: GltfDocument,
    binary: bytearray,
    values: NDArray[Any],
    target: Literal["VERTICES", "INDICES"] | None = None,
    *,
    has_limits: bool = False,
) -> int:
    """Append (count, components) `values`, as float32 unless they are unsigned, and return the index."""
    values = values if values.dtype.kind == "u" else values.astype("<f4", copy=False)
    binary += bytes(-len(binary) % 4)
    view = {"buffer": 0, "byteOffset": len(binary), "byteLength": values.nbytes}
    binary += values.tobytes()
    document["buffers"][0]["byteLength"] = len(binary)
    document["bufferViews"].append(view | ({"target": _TARGETS[target]} if target else {}))
    accessor = {
        "bufferView": len(document["bufferViews"]) - 1,
        "componentType": _COMPONENT_TYPES[values.dtype.str],
        "count": len(values),
        "type": "SCALAR" if values.shape[1] == 1 else f"VEC{values.shape[1]}",
    }
    if has_limits:
        columns = values.T.copy()  # NumPy reduces along a short last axis slowly.
        accessor |= {"min": columns.min(axis=1).tolist(), "max": columns.max(axis=1).tolist()}
    document["accessors"].append(accessor)
    return len(document["accessors"]) - 1
