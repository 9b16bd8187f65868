"""`cubelight mirror`."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from ...batch.discovery import insert_subdirectory
from ...batch.task import SceneResult
from ...core.formatting import format_written_files
from ...errors import CubelightError
from ...jobs import Job
from ...mirror.settings import CaptureSettings
from ...texture.tone_settings import ToneSettings
from ..options import add_save_option, add_settings, add_sky_option, parse_absolute_path, parse_frame_range
from ..scene_command import SceneCommand

if TYPE_CHECKING:
    from ...blender.accessors import MirrorProperties
    from ..scene_session import SceneSession


@dataclass(frozen=True, kw_only=True)
class MirrorCommand(SceneCommand):
    out: Path | None = None
    mirrors: Sequence[str] = ()
    frames: range | None = None
    camera: str | None = None
    renderer: Literal["cycles", "eevee"] | None = None
    only: Sequence[str] = ()
    except_: Sequence[str] = ()

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        parser.epilog = "An omitted setting keeps each mirror's value. The defaults apply to new mirrors."
        add_argument = parser.add_argument
        help_text = "write the reflection images, with alpha: an .exr or .png file, or a directory"
        add_argument("--out", type=parse_absolute_path, metavar="PATH", help=help_text)
        add_save_option(parser, "save the scene with its captured mirrors")
        help_text = "an object to capture, which becomes a mirror if it is not one; may be repeated "
        help_text += "(default: the captured mirrors, or else all mirrors)"
        add_argument("--mirror", action="append", dest="mirrors", metavar="OBJECT", help=help_text)
        help_text = "the frames to capture (default: the current one)"
        add_argument("--frames", type=parse_frame_range, metavar="1-24", help=help_text)
        add_argument("--camera", metavar="OBJECT", help="the camera to capture for (default: the scene's)")
        add_argument("--renderer", choices=["cycles", "eevee"], type=str.lower, help="(default: the scene's)")
        add_sky_option(parser)
        list_options = parser.add_mutually_exclusive_group()
        list_options.add_argument("--only", nargs="+", metavar="OBJECT", help="reflect only these objects")
        list_options.add_argument("--except", nargs="+", metavar="OBJECT", help="reflect all but these")
        add_settings(
            parser, CaptureSettings, "reflect_sky", "fade", "bounces", "resolution", "samples", "lighting"
        )
        add_settings(parser, ToneSettings)

    def resolve_options(self, subdirectory: str | None) -> Self:
        CaptureSettings(**self.get_settings(CaptureSettings))
        ToneSettings(**self.get_settings(ToneSettings))
        if not (self.out or self.save):
            raise CubelightError("Specify --out for the images, --save for the scene, or both")
        output_path = self.out and insert_subdirectory(
            self.out, subdirectory, is_directory=_is_directory(self.out)
        )
        return replace(super().resolve_options(subdirectory), out=output_path)

    def get_outputs(self) -> list[Path]:
        images = [self.out / "*.exr" if _is_directory(self.out) else self.out] if self.out else []
        return [*images, *super().get_outputs()]

    def run(self, session: "SceneSession") -> Job[SceneResult]:
        from ...mirror.capturing import capture_mirrors
        from ...mirror.export import get_output_paths
        from ...mirror.properties import get_mirror_name
        from ...render.render_scene import RENDER_ENGINES

        scene = session.scene
        if self.renderer:
            session.override_properties(scene.render, "renderer", engine=RENDER_ENGINES[self.renderer])
        self._override_camera(session)
        mirrors = self._select_mirrors(session)
        for mirror in mirrors:
            session.override_properties(mirror, **self.get_settings(CaptureSettings))
            self._override_reflection_list(session, mirror)
        files, staged_path = [], None
        if self.out:
            frames = self.frames or range(scene.frame_current, scene.frame_current + 1)
            files = list(
                chain.from_iterable(get_output_paths(self.out, [*map(get_mirror_name, mirrors)], frames))
            )
            session.declare_outputs(files)
            staged_path = session.transaction.stage_directory(files[0].parent)
            staged_path /= "" if _is_directory(self.out) else self.out.name
        result = yield from capture_mirrors(
            scene,
            session.view_layer,
            mirrors,
            self.frames,
            out=staged_path,
            tone_settings=ToneSettings(**self.get_settings(ToneSettings)),
            provisional=True,
        )
        summary = f"{result.summary}. {format_written_files(files)}" if files else result.summary
        return SceneResult(summary, files, result.warnings)

    def _override_camera(self, session: "SceneSession") -> None:
        scene = session.scene
        cameras = [obj for obj in scene.objects if obj.type == "CAMERA"]
        if self.camera:
            camera = session.find_object(self.camera)
            if camera not in cameras:
                raise CubelightError(f"'{self.camera}' is not a camera")
            session.override_properties(scene, camera=camera)
            for marker in scene.timeline_markers:
                session.override_properties(marker, camera=None)
        elif not scene.camera and cameras:  # An imported scene has no active camera.
            if len(cameras) > 1:
                names = ", ".join(obj.name for obj in cameras)
                raise CubelightError(f"Choose a camera with --camera: {names}")
            scene.camera = cameras[0]

    def _select_mirrors(self, session: "SceneSession") -> list["MirrorProperties"]:
        from ...mirror.editing import add_mirror
        from ...mirror.properties import select_mirrors_to_capture

        if self.mirrors:
            objects = dict.fromkeys(session.find_object(name) for name in self.mirrors)
            return [mirror for obj in objects for mirror in obj.cubelight_mirrors or [add_mirror(obj)]]
        if mirrors := select_mirrors_to_capture(session.view_layer):
            return mirrors
        raise CubelightError(f"{self.scene} has no mirrors: name a flat object with --mirror")

    def _override_reflection_list(self, session: "SceneSession", mirror: "MirrorProperties") -> None:
        from ...mirror.editing import add_to_reflection_list

        if not (names := self.only or self.except_):
            return
        mode: Literal["only", "except"] = "only" if self.only else "except"
        previous = mirror.listed
        mirror.listed = None
        add_to_reflection_list(mirror, [session.find_object(name) for name in names])
        if previous:  # The mode and the list are reverted together, or saved together.
            created, mirror.listed = session.cleanup.register_temporary(mirror.listed), previous
            session.override_properties(mirror, mode, listed=created)
            session.cleanup.override_attributes(mirror, reflect=mode)
        else:
            mirror.reflect = mode


COMMAND = MirrorCommand


def _is_directory(path: Path) -> bool:
    return not path.suffix or path.is_dir()
