"""`cubelight capture`."""

import argparse
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ...batch.discovery import insert_subdirectory
from ...batch.task import SceneResult
from ...capture.settings import CaptureSettings
from ...convert.engines import TARGET_ENGINES, WRITABLE_CONTAINERS
from ...convert.output_settings import (
    BYTE_IMAGE_EXTENSIONS,
    OutputSettings,
    check_output,
    get_extension,
    list_output_files,
)
from ...core.files import deduplicate_names, sanitize_filename
from ...core.formatting import format_written_files
from ...errors import CubelightError
from ...jobs import Job, scale_progress
from ..options import add_save_option, add_settings, add_sky_option, parse_absolute_path, parse_frame_range
from ..scene_command import SceneCommand

if TYPE_CHECKING:
    from ...capture.capturing import CaptureResult
    from ..scene_session import SceneSession

#: The file name that marks `out` as a directory.
_ANY_FILE = "*"
_PREVIEW_SIZE = 96


@dataclass(frozen=True, kw_only=True)
class CaptureCommand(SceneCommand):
    out: Path
    at: Sequence[float] | None = None
    probes: Sequence[str] = ()
    frames: range | None = None
    #: (engine, path)
    also: Sequence[tuple[str, Path]] = ()

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        add_argument = parser.add_argument
        help_text = "the file to write, whose extension selects the container; or a directory"
        add_argument("--out", required=True, type=_parse_output_path, metavar="PATH", help=help_text)
        position = parser.add_mutually_exclusive_group()
        help_text = "capture from this point (default: the scene's probes, else its camera)"
        position.add_argument("--at", nargs=3, type=float, metavar=("X", "Y", "Z"), help=help_text)
        help_text = "capture this probe; may be repeated"
        position.add_argument("--probe", action="append", dest="probes", metavar="NAME", help=help_text)
        add_settings(parser, CaptureSettings)
        add_argument(
            "--frames", type=parse_frame_range, metavar="1-24", help="a numbered file for each frame"
        )
        add_sky_option(parser)
        add_settings(parser, OutputSettings)
        help_text = "write the same capture for another engine too; may be repeated"
        add_argument(
            "--also", action="append", type=_parse_engine_output, metavar="ENGINE=FILE", help=help_text
        )
        add_save_option(parser, "save the scene with the captures stored in its probes")

    def resolve_options(self, subdirectory: str | None) -> Self:
        CaptureSettings(**self.get_settings(CaptureSettings))
        if not all(map(math.isfinite, self.at or ())):
            raise CubelightError(f"--at needs three finite numbers, got {self.at}")
        if self.save and self.frames:
            raise CubelightError("--save cannot be combined with --frames: a probe stores one frame")
        output_path = self.out
        if output_path.is_dir() or not output_path.suffix:
            directory = output_path.parent if output_path.name == _ANY_FILE else output_path
            output_path = directory / (self.scene.stem + _get_default_suffix(self._get_targets()[0][1]))
        also = [(engine, insert_subdirectory(path, subdirectory)) for engine, path in self.also]
        resolved = replace(
            super().resolve_options(subdirectory),
            out=insert_subdirectory(output_path, subdirectory),
            also=also,
        )
        visited_paths = set()
        for path, settings in resolved._get_targets():
            if str(path).casefold() in visited_paths:
                raise CubelightError(f"{path} is named twice: --out and each --also need different files")
            visited_paths.add(str(path).casefold())
            check_output(path, settings)
        return resolved

    def get_outputs(self) -> list[Path]:
        return [self.out, *(path for _, path in self.also), *super().get_outputs()]

    def run(self, session: "SceneSession") -> Job[SceneResult]:
        from ...capture.capturing import capture_frames, store_captures, stream_cubemaps
        from ...capture.probes import check_can_store, create_viewpoint
        from ...capture.viewpoints import select_viewpoints
        from ...scene.dependencies import list_missing_file_warnings

        scene, view_layer, overrides = session.scene, session.view_layer, self.get_settings(CaptureSettings)
        viewpoints = select_viewpoints(scene, self.at, self.probes, overrides, create_probe=bool(self.save))
        names = [viewpoint.name for viewpoint in viewpoints]
        suffixes = (
            deduplicate_names("_" + sanitize_filename(name) for name in names) if len(names) > 1 else [""]
        )
        session.declare_outputs(self._list_files(suffixes))
        for viewpoint in viewpoints if self.save else ():
            check_can_store(viewpoint.origin)
            stored_settings = create_viewpoint(viewpoint.origin, scene).settings
            session.reverted_options += [
                key for key in overrides if getattr(stored_settings, key) != overrides[key]
            ]
        result = SceneResult("", warnings=list_missing_file_warnings())
        writers = [
            partial(self._write_capture, session, result, viewpoint.name, suffix)
            for viewpoint, suffix in zip(viewpoints, suffixes, strict=True)
        ]
        captures: dict[int, CaptureResult] = {}

        def write_still(index: int, capture_result: "CaptureResult") -> None:
            writers[index](None, capture_result)
            if self.save:
                captures[index] = capture_result

        if self.frames:
            for index, viewpoint in enumerate(viewpoints):
                job = capture_frames(scene, view_layer, viewpoint, self.frames, writers[index])
                yield from scale_progress(job, index / len(viewpoints), (index + 1) / len(viewpoints))
        else:
            yield from stream_cubemaps(scene, view_layer, viewpoints, write_still)
        if self.save:
            store_captures(view_layer, viewpoints, [captures[index] for index in range(len(viewpoints))])
        result.summary = format_written_files(result.files)
        return result

    def _get_targets(self) -> list[tuple[Path, OutputSettings]]:
        settings = OutputSettings(**self.get_settings(OutputSettings))
        extra_targets = [
            (
                path,
                OutputSettings(
                    engine,
                    exposure=settings.exposure,
                    view_transform=settings.view_transform and get_extension(path) in BYTE_IMAGE_EXTENSIONS,
                ),
            )
            for engine, path in self.also
        ]
        return [(self.out, settings), *extra_targets]

    def _list_files(self, suffixes: Sequence[str]) -> list[Path]:
        files = []
        for (path, settings), suffix in product(self._get_targets(), suffixes):
            paths = [_format_path(path, suffix, frame) for frame in self.frames or [None]]
            check_output(paths[-1], settings)
            files += [file for frame_path in paths for file in list_output_files(frame_path, settings)]
        return files

    def _write_capture(
        self,
        session: "SceneSession",
        result: SceneResult,
        name: str,
        suffix: str,
        frame: int | None,
        capture_result: "CaptureResult",
    ) -> None:
        from ...blender.images import encode_data_uri
        from ...blender.tone_mapping import apply_tone_settings
        from ...capture.preview import create_cross_image
        from ...convert.output import write_cubemap

        for path, settings in self._get_targets():
            file = _format_path(path, suffix, frame)
            write_result = write_cubemap(capture_result.cube, file, settings, transaction=session.transaction)
            result.files += write_result.files
            result.warnings += write_result.warnings
        result.warnings += [text for text in capture_result.warnings if text not in result.warnings]
        if self.for_sheet:
            caption = name if frame is None else f"{name}, frame {frame}"
            preview = apply_tone_settings(
                create_cross_image(capture_result.cube, _PREVIEW_SIZE), self._get_targets()[0][1]
            )
            result.previews.append((caption, encode_data_uri(preview, "jpeg")))


COMMAND = CaptureCommand


def _parse_output_path(text: str) -> Path:
    """A trailing slash marks v1.2/ as a directory, and a `Path` would lose it."""
    return parse_absolute_path(text) / (_ANY_FILE if text.endswith(("/", os.sep)) else "")


def _parse_engine_output(text: str) -> tuple[str, Path]:
    engine, _, file = text.partition("=")
    if not file:
        raise argparse.ArgumentTypeError(f"expected ENGINE=FILE, such as bevy=sky.ktx2, got '{text}'")
    return engine.lower(), parse_absolute_path(file)


def _format_path(path: Path, suffix: str, frame: int | None) -> Path:
    return path.with_stem(path.stem + suffix + ("" if frame is None else f"_{frame:04}"))


def _get_default_suffix(settings: OutputSettings) -> str:
    """Return the engine's preferred file type among those that support the layout, HDR if possible."""
    imports = TARGET_ENGINES[settings.engine].importable_formats
    preferred = next(iter(imports))
    if settings.layout == "auto" and preferred in WRITABLE_CONTAINERS:
        return preferred
    layout = imports[preferred][0] if settings.layout == "auto" else settings.layout
    return next(
        (suffix for suffix in (".exr", ".hdr", *imports) if layout in imports.get(suffix, ())), ".exr"
    )
