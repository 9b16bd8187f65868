"""Replace a previous export in a directory without harming the user's files.

A manifest lists the checksum of each file that an export wrote, so that the next one knows its own.
"""

import json
import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path, PurePosixPath
from shutil import copyfile

from ..core.files import check_inputs_are_kept, check_writable
from ..core.formatting import format_name_list
from ..core.hashing import hash_file
from ..core.serialization import write_json
from ..core.transaction import FileTransaction
from ..errors import CubelightError
from .engines import EngineWriter

MANIFEST_FILE = "level.manifest.json"
_MANIFEST_SCHEMA = 1


class OutputDirectory:
    def __init__(self, path: Path, writer: EngineWriter, protected_paths: Collection[Path]) -> None:
        """`protected_paths` are inputs, which are never replaced or deleted."""
        self.path, self._writer, self._protected_paths = path, writer, protected_paths
        if path.exists() and not path.is_dir():
            raise CubelightError(f"Cannot export to {path}: it is a file, not a directory")
        check_writable(path / MANIFEST_FILE)
        self._checksums, previous_patterns = self._read_manifest()
        # The previous export may be another engine's.
        self._regenerated_patterns = (*writer.regenerated_patterns, *previous_patterns)

    def check_files(self, names: Iterable[str]) -> None:
        """Raise CubelightError if one of `names` exists and is an input, or no export wrote it."""
        existing = [
            name for name in names if os.path.lexists(self.path / name) and not self._is_write_once(name)
        ]
        check_inputs_are_kept(self._protected_paths, [self.path / name for name in existing])
        if foreign_names := [name for name in existing if name not in self._checksums]:
            raise CubelightError(
                f"Cannot export to {self.path}: that would replace files that no export wrote: "
                f"{format_name_list(foreign_names)}. Move them, or choose another directory"
            )

    def finish_staging(
        self, staging_directory: Path, transaction: FileTransaction
    ) -> tuple[list[Path], list[str]]:
        """Stage the manifest, backups and deletions. Return the paths of the level's files, and warnings."""
        checksums = {}
        for file in sorted(filter(Path.is_file, staging_directory.rglob("*"))):
            name = file.relative_to(staging_directory).as_posix()
            if not self._is_write_once(name):
                checksums[name] = hash_file(file)
            elif os.path.lexists(self.path / name):
                file.unlink()
        changed_names = [
            name for name, checksum in checksums.items() if not self._has_checksum(name, checksum)
        ]
        self.check_files(changed_names)
        warnings = []
        if backups := [
            self._stage_backup(name, staging_directory) for name in changed_names if self._is_modified(name)
        ]:
            warnings.append(
                f"Files that were edited since the last export are kept as {format_name_list(backups)}"
            )
        if retained_names := self._delete_superseded_files(checksums, transaction):
            warnings.append(
                f"No longer part of the level, and left in {self.path}: {format_name_list(retained_names)}"
            )
        files = [
            self.path / file.relative_to(staging_directory)
            for file in staging_directory.rglob("*")
            if file.is_file()
        ]
        manifest = {
            "schema": _MANIFEST_SCHEMA,
            # A later export that needs a retained name again keeps a backup, instead of refusing.
            "files": checksums | {name: self._checksums[name] for name in retained_names},
            "regenerated": self._writer.regenerated_patterns,
        }
        write_json(manifest, staging_directory / MANIFEST_FILE)
        return [*sorted(files), self.path / MANIFEST_FILE], warnings

    def _read_manifest(self) -> tuple[dict[str, str], list[str]]:
        """Return the previous export's checksums by file name, and its `regenerated_patterns`."""
        if not (path := self.path / MANIFEST_FILE).exists():
            return {}, []
        with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
            manifest, root = json.loads(path.read_bytes()), self.path.resolve()
            if manifest["schema"] == _MANIFEST_SCHEMA:
                files = manifest["files"].items()
                checksums = {
                    name: checksum for name, checksum in files if (root / name).resolve().is_relative_to(root)
                }
                return checksums, list(map(str, manifest.get("regenerated", ())))
        raise CubelightError(
            f"Cannot export to {self.path}: {MANIFEST_FILE} is damaged, or from a newer Cubelight"
        )

    def _delete_superseded_files(
        self, checksums: Mapping[str, str], transaction: FileTransaction
    ) -> list[str]:
        """Delete the unmodified files of the previous export that this one lacks. Return the others."""
        inputs, retained_names = {path.resolve() for path in self._protected_paths}, []
        for name in sorted(self._checksums.keys() - checksums.keys()):
            if not (path := self.path / name).is_file():
                continue
            if self._is_modified(name) or path.resolve() in inputs:
                retained_names.append(name)
            else:
                transaction.delete_file(path)
                for parent in reversed(PurePosixPath(name).parents[:-1]):
                    transaction.prune_directory(self.path / parent)
        return retained_names

    def _stage_backup(self, name: str, staging_directory: Path) -> str:
        candidates = (f"{name}.{number}.bak" for number in count(1))
        backup_name = next(
            candidate for candidate in candidates if not os.path.lexists(self.path / candidate)
        )
        copyfile(self.path / name, staging_directory / backup_name)
        return backup_name

    def _has_checksum(self, name: str, checksum: str) -> bool:
        return (self.path / name).is_file() and hash_file(self.path / name) == checksum

    def _is_modified(self, name: str) -> bool:
        is_regenerated = any(map(PurePosixPath(name).match, self._regenerated_patterns))
        return (self.path / name).is_file() and not (
            is_regenerated or self._has_checksum(name, self._checksums[name])
        )

    def _is_write_once(self, name: str) -> bool:
        return any(map(PurePosixPath(name).match, self._writer.write_once_patterns))
