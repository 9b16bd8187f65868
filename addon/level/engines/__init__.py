"""One package for each of `ENGINE_CHOICES`, whose `WRITER` adds the engine's files to the neutral ones."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from ..description import Level
from ..settings import ExportSettings


@dataclass(frozen=True)
class WriteContext:
    #: Has the neutral files. The writer may add, replace or delete files in it, at any depth.
    staging_directory: Path
    #: Where the staged files will be. The writer only reads it.
    output_directory: Path
    settings: ExportSettings


@dataclass(frozen=True)
class EngineWriter:
    #: Returns one sentence for each feature of the level that the engine cannot show.
    write: Callable[[Level, WriteContext], list[str]]
    #: The file that the user opens or runs.
    entry_file: str
    #: Patterns for `PurePath.match` of files that the engine rewrites itself. A later export replaces them
    #: even if they were modified; of any other modified file it keeps a backup.
    regenerated_patterns: tuple[str, ...] = ()
    #: Patterns of files that belong to the user once written: no export replaces or deletes them.
    write_once_patterns: tuple[str, ...] = ()


def load_writer(engine: str) -> EngineWriter:
    writer: EngineWriter = import_module(f".{engine}", __name__).WRITER
    return writer
