"""The base class of the commands that take scenes. It does not import `bpy`, to reduce startup time."""

import argparse
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ..batch.discovery import OutputPattern, insert_subdirectory
from ..batch.task import SceneResult, TaskResult
from ..core.settings import Settings
from ..jobs import Job
from .console import Console
from .options import check_named_output

if TYPE_CHECKING:
    from .scene_session import SceneSession


@dataclass(frozen=True, kw_only=True)
class SceneCommand(ABC):
    """One command's options for one scene. A field's name, without a trailing `_`, is an option's `dest`.

    `scene_session.run_task` opens the scene, sets the sky, calls `run`, saves, and commits the outputs.
    """

    #: The options that name one file for all scenes, which `write_reports` writes.
    REPORT_OPTIONS: ClassVar[tuple[str, ...]] = ()
    #: Whether the command has `--device`.
    RENDERS: ClassVar[bool] = True

    scene: Path
    save: Path | None = None
    sky: Path | None = None
    device: str = "auto"
    #: Whether the contact sheet needs preview images.
    for_sheet: bool = False
    #: The specified options that have no field, such as those from `options.add_settings`.
    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    @abstractmethod
    def add_arguments(cls, parser: argparse.ArgumentParser) -> None:
        """Add the options other than the scenes. They are also the command's keys in a project."""

    @abstractmethod
    def run(self, session: "SceneSession") -> Job[SceneResult]:
        """Process the open scene, in a worker. Import modules that need `bpy` inside this method."""

    def resolve_options(self, subdirectory: str | None) -> Self:
        """Validate the options, and return them with final output paths.

        In a batch, each scene's outputs go into its `subdirectory`.
        """
        if not self.save:
            return self
        save = insert_subdirectory(self.save, subdirectory)
        check_named_output("save", save)
        return replace(self, save=save)

    def get_outputs(self) -> list[Path]:
        """Return the files that the options name. `run` may write others, but only in their directories."""
        return [self.save] if self.save else []

    @classmethod
    def get_exported_scenes(cls, arguments: argparse.Namespace) -> list[OutputPattern]:
        """Return the patterns of the model files that the command writes, which a search must skip."""
        return []

    @classmethod  # noqa: B027
    def write_reports(
        cls, paths: Mapping[str, Path], results: Sequence[TaskResult], console: Console
    ) -> None:
        """Write the reports on all scenes. `paths` has the specified options of `REPORT_OPTIONS`."""

    def get_settings(self, group: type[Settings]) -> dict[str, Any]:
        """Return the specified values of the settings in `group`."""
        return {name: self.settings[name] for name in group.get_specs() if name in self.settings}

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        settings = {key: value for key, value in options.items() if value is not None}
        values = {name: settings.pop(key) for key, name in cls._get_field_names().items() if key in settings}
        return cls(**values, settings=settings)

    def to_options(self) -> dict[str, Any]:
        """Return the inverse of `from_options`: built-in types only, which any worker can unpickle."""
        values = {key: getattr(self, name) for key, name in self._get_field_names().items()}
        return {**values, **self.settings}

    @classmethod
    def _get_field_names(cls) -> dict[str, str]:
        return {
            option_field.name.removesuffix("_"): option_field.name
            for option_field in fields(cls)
            if option_field.name != "settings"
        }


def load_command(name: str) -> type[SceneCommand]:
    return import_module(f".commands.{name}", __package__).COMMAND
