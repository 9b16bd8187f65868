"""`cubelight lightmap`."""

import argparse
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from ...batch.discovery import OutputPattern, insert_subdirectory
from ...batch.task import SceneResult
from ...core.files import check_writable, sanitize_filename
from ...errors import CubelightError
from ...jobs import Job
from ...light_volume.settings import ProbeSettings
from ...lightmap.settings import VIEWS, BakeSettings, OutputSettings
from ...uv.settings import CheckSettings
from ..options import add_save_option, add_settings, add_sky_option, parse_absolute_path
from ..scene_command import SceneCommand

if TYPE_CHECKING:
    from ..scene_session import SceneSession

_MAX_BOUNCES = 1024
_UNSAVED_UVS_WARNING = (
    "The atlases need the lightmap UVs that this run generated: add --export or --save to keep them"
)


@dataclass(frozen=True, kw_only=True)
class LightmapCommand(SceneCommand):
    out: Path
    bounces: int | None = None
    view: Literal["lit", "baked", "lighting"] | None = None
    volumes_only: bool = False
    only: list[str] | None = None

    @classmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        help_text = "the directory for the atlases, their JSON index and the model"
        parser.add_argument("--out", required=True, type=parse_absolute_path, metavar="DIR", help=help_text)
        add_settings(parser, BakeSettings)
        add_settings(parser, ProbeSettings)
        help_text = "bake only the light volumes, and keep the lightmaps that the scene stores"
        parts = parser.add_mutually_exclusive_group()
        parts.add_argument("--volumes-only", action="store_true", help=help_text)
        help_text = "trace only this object, into the lightmaps that the scene stores; may be repeated"
        parts.add_argument("--only", action="append", metavar="OBJECT", help=help_text)
        add_settings(parser, CheckSettings, "resolution")
        parser.add_argument("--bounces", type=int, help="diffuse bounces (default: the scene's, usually 4)")
        add_sky_option(parser)
        add_settings(parser, OutputSettings)
        add_save_option(parser, "save the scene with its lightmaps and their UVs")
        parser.add_argument("--view", type=str.lower, choices=list(VIEWS), help="the view of the saved scene")

    @classmethod
    def get_exported_scenes(cls, arguments: argparse.Namespace) -> list[OutputPattern]:
        return [OutputPattern(arguments.out, f"*_lightmap.{extension}") for extension in ("glb", "fbx")]

    def resolve_options(self, subdirectory: str | None) -> Self:
        for group in (BakeSettings, OutputSettings, CheckSettings, ProbeSettings):
            group(**self.get_settings(group))
        if not 0 <= (self.bounces or 0) <= _MAX_BOUNCES:
            raise CubelightError(f"bounces must be from 0 to {_MAX_BOUNCES}, not {self.bounces}")
        if self.view and not self.save:
            raise CubelightError("--view needs --save, because the view is stored in the .blend")
        resolved = replace(
            super().resolve_options(subdirectory),
            out=insert_subdirectory(self.out, subdirectory, is_directory=True),
        )
        check_writable(resolved.get_outputs()[0])
        return resolved

    def get_outputs(self) -> list[Path]:
        return [self.out / f"{sanitize_filename(self.scene.stem)}_lightmap.json", *super().get_outputs()]

    def run(self, session: "SceneSession") -> Job[SceneResult]:
        from ...blender.images import encode_data_uri
        from ...blender.preconditions import require_cycles
        from ...lightmap.bake import bake
        from ...lightmap.output import Destination
        from ...lightmap.volume_bake import bake_light_volumes

        require_cycles()
        scene, bake_properties = session.scene, session.scene.cubelight_lightmaps
        session.override_properties(scene.cubelight_check, **self.get_settings(CheckSettings))
        session.override_properties(bake_properties, **self.get_settings(BakeSettings))
        session.override_properties(scene.cubelight_light_volumes, **self.get_settings(ProbeSettings))
        session.override_properties(
            bake_properties, affects_result=False, **self.get_settings(OutputSettings)
        )
        if self.bounces is not None:
            max_bounces = max(scene.cycles.max_bounces, self.bounces)
            session.override_properties(
                scene.cycles, "bounces", diffuse_bounces=self.bounces, max_bounces=max_bounces
            )
        destination = Destination(
            self.out,
            sanitize_filename(self.scene.stem),
            transaction=session.transaction,
            protected_paths=session.protected_paths,
            blend_path=self.save,
        )
        if self.volumes_only:
            volume_result = yield from bake_light_volumes(
                scene, session.view_layer, destination, keep=bool(self.save)
            )
            bake_properties.view = self.view or bake_properties.view
            return SceneResult(volume_result.summary, volume_result.files, volume_result.warnings)
        needs_model = not self.save and "export" not in self.settings
        bake_result = yield from bake(
            scene,
            session.view_layer,
            destination=destination,
            view=self.view,
            keep=bool(self.save),
            export_new_uvs=needs_model,
            objects=[session.find_object(name) for name in self.only] if self.only else None,
        )
        result = SceneResult(bake_result.summary, bake_result.files, bake_result.warnings)
        result.findings = [finding.to_json() for finding in bake_result.findings]
        if self.for_sheet:
            result.previews = [
                (f"Atlas {index}", encode_data_uri(tile, "jpeg"))
                for index, tile in enumerate(bake_result.previews)
            ]
        if bake_result.unwrapped_count and not self.save and self.settings.get("export") == "none":
            result.warnings.append(_UNSAVED_UVS_WARNING)
        return result


COMMAND = LightmapCommand
