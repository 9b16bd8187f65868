"""`cubelight export`."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from ...batch.discovery import OutputPattern, insert_subdirectory
from ...batch.task import SceneResult
from ...core.files import check_writable
from ...errors import CubelightError
from ...jobs import Job
from ...level.settings import DESCRIPTION_FILE, ExportSettings, list_engine_settings
from ...lightmap.settings import BakeSettings
from ..options import add_save_option, add_settings, add_sky_option, parse_absolute_path
from ..scene_command import SceneCommand

if TYPE_CHECKING:
    from ..scene_session import SceneSession

_BAKE_OPTIONS = ("quality", "samples", "texel_budget", "density", "directional", "denoise")


@dataclass(frozen=True, kw_only=True)
class ExportCommand(SceneCommand):
    out: Path

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        help_text = "the directory for the level"
        parser.add_argument("--out", required=True, type=parse_absolute_path, metavar="DIR", help=help_text)
        add_settings(parser, ExportSettings)
        add_settings(parser, BakeSettings, *_BAKE_OPTIONS)
        add_sky_option(parser)
        add_save_option(
            parser, "save the scene with its bake and captures, so that the next export reuses them"
        )

    @classmethod
    def get_exported_scenes(cls, arguments: argparse.Namespace) -> list[OutputPattern]:
        return [OutputPattern(arguments.out, f"level*.{extension}") for extension in ("glb", "fbx")]

    def resolve_options(self, subdirectory: str | None) -> Self:
        BakeSettings(**self.get_settings(BakeSettings))
        settings = ExportSettings(**(values := self.get_settings(ExportSettings)))
        if "engine" in values:
            for name in values.keys() - list_engine_settings(settings.engine):
                raise CubelightError(
                    f"--{name.replace('_', '-')} does not apply to --engine {settings.engine}"
                )
        resolved = replace(
            super().resolve_options(subdirectory),
            out=insert_subdirectory(self.out, subdirectory, is_directory=True),
        )
        check_writable(resolved.get_outputs()[0])
        return resolved

    def get_outputs(self) -> list[Path]:
        return [self.out / DESCRIPTION_FILE, *super().get_outputs()]

    def run(self, session: "SceneSession") -> Job[SceneResult]:
        from ...blender.accessors import get_bake_properties, get_level_properties
        from ...level.exporting import export_level

        scene = session.scene
        session.override_properties(get_bake_properties(scene), **self.get_settings(BakeSettings))
        values = ExportSettings.get_explicit_values(get_level_properties(scene)) | self.get_settings(
            ExportSettings
        )
        result = yield from export_level(
            scene,
            session.view_layer,
            self.out,
            ExportSettings(**values),
            name=self.scene.stem,
            transaction=session.transaction,
            protected_paths=session.protected_paths,
        )
        return SceneResult(result.summary, result.files, result.warnings)


COMMAND = ExportCommand
