"""`cubelight reflections`."""

import argparse
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from ...batch.task import SceneResult
from ...jobs import Job, Result
from ...reflections.settings import ReflectionSettings
from ..options import add_save_option, add_settings, parse_frame_range
from ..scene_command import SceneCommand

if TYPE_CHECKING:
    from ..scene_session import SceneSession


@dataclass(frozen=True, kw_only=True)
class ReflectionsCommand(SceneCommand):
    frames: range | None = None

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        add_save_option(parser, "where to save the result", required=True)
        help_text = "the frames to bake (default: capture only the current frame)"
        parser.add_argument("--frames", type=parse_frame_range, metavar="1-24", help=help_text)
        add_settings(parser, ReflectionSettings)

    def resolve_options(self, subdirectory: str | None) -> Self:
        ReflectionSettings(**self.get_settings(ReflectionSettings))
        return super().resolve_options(subdirectory)

    def run(self, session: "SceneSession") -> Job[SceneResult]:
        from ...reflections.baking import bake_reflections
        from ...reflections.dynamic import require_probes, update_reflections

        scene, view_layer = session.scene, session.view_layer
        require_probes(scene)
        session.override_properties(scene.cubelight_reflections, **self.get_settings(ReflectionSettings))
        result: Result
        if self.frames:
            result = yield from bake_reflections(scene, view_layer, self.frames, provisional=True)
        else:
            result = yield from update_reflections(scene, view_layer)
        return SceneResult(result.summary, warnings=result.warnings)


COMMAND = ReflectionsCommand
