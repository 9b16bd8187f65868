"""Expand files, directories and glob patterns to scene files, and give each scene a unique name."""

import glob
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..core.files import deduplicate_names
from ..errors import CubelightError

SCENE_SUFFIXES = (".blend", ".glb", ".gltf", ".fbx", ".obj")


class OutputPattern(NamedTuple):
    """Matches the scene files that a job writes, which a search must not return as inputs."""

    directory: Path
    pattern: str
    #: Another job's outputs are valid inputs for a search that starts inside `directory`.
    is_from_other_job: bool = False

    def matches_file(self, file: Path, search_root: Path, scenes: Sequence[Path]) -> bool:
        if not (file.is_relative_to(self.directory) and file.match(self.pattern)):
            return False
        if self.is_from_other_job:
            return not search_root.is_relative_to(self.directory)
        # Each scene's output is in a directory that is named after that scene.
        return any(file.parent.name.startswith(other.stem) for other in scenes if other != file)


def discover_scenes(input_paths: Sequence[Path], output_patterns: Sequence[OutputPattern]) -> dict[str, Path]:
    """Map unique names to the scenes that `input_paths` match, except those that `output_patterns` match.

    A name is the path relative to the inputs' common directory, so it does not depend on the other matches.
    """
    scenes = list(
        dict.fromkeys(scene for path in input_paths for scene in _find_scenes(path, output_patterns))
    )
    root = os.path.commonpath([_get_search_root(path) for path in input_paths])
    paths = [scene.relative_to(root) for scene in scenes]
    stems = [path.with_suffix("").as_posix() for path in paths]
    stem_counts = Counter(stem.casefold() for stem in stems)
    names = [
        stem if stem_counts[stem.casefold()] == 1 else f"{stem}_{path.suffix[1:]}"
        for stem, path in zip(stems, paths, strict=True)
    ]
    return dict(zip(deduplicate_names(names), scenes, strict=True))


def is_search_path(path: Path) -> bool:
    return path.is_dir() or _is_pattern(path)


def _is_pattern(path: Path) -> bool:
    return glob.has_magic(str(path.relative_to(_find_existing_directory(path)))) and not os.path.exists(path)  # noqa: PTH110


def _find_existing_directory(path: Path) -> Path:
    return next(filter(os.path.isdir, (path, *path.parents)))


def _get_search_root(path: Path) -> Path:
    return _find_existing_directory(path) if is_search_path(path) else path.parent


def _find_scenes(path: Path, output_patterns: Sequence[OutputPattern]) -> list[Path]:
    if not is_search_path(path):
        return [path]
    search_root = _get_search_root(path)
    matches = glob.glob(str(path.relative_to(search_root)), root_dir=search_root, recursive=True)  # noqa: PTH207
    files = (file for match in sorted(matches) for file in _iter_files(search_root / match))
    scenes = [file for file in files if file.suffix.lower() in SCENE_SUFFIXES]
    if input_scenes := [
        file
        for file in scenes
        if not any(pattern.matches_file(file, search_root, scenes) for pattern in output_patterns)
    ]:
        return input_scenes
    raise CubelightError(f"No scenes in {path}: looked for {', '.join(SCENE_SUFFIXES)} files")


def _iter_files(root: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Yield the files under `root`, skipping hidden files and symbolic link cycles."""
    if not root.is_dir():
        yield root
    elif (real_path := root.resolve()) not in ancestors and os.access(root, os.R_OK):
        for entry in sorted(root.iterdir(), key=lambda entry: (entry.is_dir(), entry.name)):
            if entry.name[0] != ".":
                yield from _iter_files(entry, ancestors | {real_path})


def insert_subdirectory(path: Path, subdirectory: str | None, *, is_directory: bool = False) -> Path:
    """Return `path` within a scene's `subdirectory`, which is None unless the scene is one of a batch."""
    if not subdirectory:
        return path
    return path / subdirectory if is_directory else path.parent / subdirectory / path.name
