"""Read the passes of a render. Blender gives Python no pixels of a multilayer or multiview EXR file."""

import re
from pathlib import Path

import bpy
import numpy as np

from ..blender.cleanup import CleanupStack
from ..core.arrays import Pixels
from ..errors import CubelightError
from ..texture.exr import read_exr_header

#: A channel's name, pixel type (2 is float32), linearity flag and sampling.
_CHANNEL = re.compile(rb"([^\0]+)\0(....).{12}", re.DOTALL)
_FLOAT32 = (2).to_bytes(4, "little")


def read_render_passes(path: Path, pass_names: tuple[str, ...]) -> list[Pixels]:
    """Return the `pass_names` present in an uncompressed float32 scanline EXR. "" is the unnamed pass."""
    with path.open("rb") as stream:
        header = read_exr_header(stream)
        channels = _CHANNEL.findall(header.get_value("channels") or b"")
        assert all(pixel_type == _FLOAT32 for _, pixel_type in channels), channels
        width, height = header.size
        scanline = np.dtype([("row_and_size", "<i4", 2), ("values", "<f4", (len(channels), width))])
        scanlines = np.fromfile(stream, scanline, offset=8 * height)  # After the offset table.
    if len(scanlines) != height:
        raise CubelightError(f"The render in {path.parent} is truncated. The disk is probably full")
    # A name is "R" or "<view layer>.<pass>.R".
    indices = {
        tuple(f".{name.decode(errors='replace')}".split(".")[-2:]): index
        for index, (name, _) in enumerate(channels)
    }
    return [
        np.stack([scanlines["values"][:, indices[name, channel]] for channel in "RGBA"], axis=-1)
        for name in pass_names
        if (name, "R") in indices
    ]


def discard_render_result(cleanup: CleanupStack) -> None:
    """Remove Blender's Render Result image on exit, unless the file has one already."""

    def list_results() -> list[bpy.types.Image]:
        return [image for image in bpy.data.images if image.type == "RENDER_RESULT"]

    if not list_results():
        cleanup.callback(lambda: bpy.data.batch_remove(list_results()))
