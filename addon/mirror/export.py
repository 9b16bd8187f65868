"""Write reflection images for an engine: full frames, to be sampled by screen position."""

from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np

from ..blender.cleanup import CleanupStack
from ..blender.images import write_image
from ..blender.tone_mapping import apply_tone_settings
from ..core.arrays import Pixels
from ..core.files import check_writable, deduplicate_names, sanitize_filename, stage_directory
from ..errors import CubelightError
from ..texture.tone_settings import ToneSettings
from .view import View

_SUFFIXES = (".exr", ".png")


def get_output_paths(output_path: Path, mirror_names: Sequence[str], frames: range) -> list[list[Path]]:
    """Return paths by mirror and frame. `output_path` is an .exr or .png file, or a directory for EXRs."""
    is_directory = not output_path.suffix or output_path.is_dir()
    if not is_directory and output_path.suffix.lower() not in _SUFFIXES:
        raise CubelightError(
            f"Cannot write {output_path}: "
            f"expected a directory, or a name that ends in {' or '.join(_SUFFIXES)}"
        )
    stems = deduplicate_names(map(sanitize_filename, mirror_names))
    if not is_directory:
        stems = [f"{output_path.stem}_{stem}" if len(stems) > 1 else output_path.stem for stem in stems]
    directory, suffix = (output_path, ".exr") if is_directory else (output_path.parent, output_path.suffix)
    frame_suffixes = [f"_{frame:04}" if len(frames) > 1 else "" for frame in frames]
    files = [
        [directory / f"{stem}{frame_suffix}{suffix}" for frame_suffix in frame_suffixes] for stem in stems
    ]
    for mirror_files in files:
        check_writable(mirror_files[-1])
    return files


def check_tone_settings(output_path: Path | None, settings: ToneSettings) -> None:
    """Raise CubelightError if `settings` do not apply to the files of `output_path`."""
    if settings.view_transform and not (output_path and output_path.suffix.lower() == ".png"):
        raise CubelightError(f"{ToneSettings.format_option('view_transform')} is for .png files")
    if settings.exposure and not output_path:
        raise CubelightError(f"{ToneSettings.format_option('exposure')} is for files: specify one (--out)")


class ReflectionExporter:
    """Stages the files, and moves them to `directory` together when `cleanup` exits without an error."""

    def __init__(
        self, cleanup: CleanupStack, directory: Path, tone_settings: ToneSettings, scene: bpy.types.Scene
    ) -> None:
        self._tone_settings, self._scene = tone_settings, scene
        self._staging_directory = cleanup.enter_context(stage_directory(directory))

    def write_frame(self, path: Path, camera_view: View, region: View | None, pixels: Pixels) -> None:
        width, height = camera_view.size
        frame_pixels = np.zeros((height, width, 4), np.float32)
        if region:
            left, top = region.start[0], height - region.start[1] - region.size[1]
            cropped = pixels[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
            frame_pixels[max(top, 0) :, max(left, 0) :][: cropped.shape[0], : cropped.shape[1]] = cropped
        if path.suffix.lower() == ".png":  # PNG alpha is straight; `pixels` are premultiplied.
            np.divide(
                frame_pixels[..., :3],
                frame_pixels[..., 3:],
                out=frame_pixels[..., :3],
                where=frame_pixels[..., 3:] > 0,
            )
        frame_pixels = apply_tone_settings(frame_pixels, self._tone_settings, self._scene)
        write_image(frame_pixels, self._staging_directory / path.name)
