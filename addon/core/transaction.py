"""Commit a set of files, in any directories, all or nothing."""

import errno
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from ..errors import CubelightError
from .signals import defer_termination_signals

_lock = threading.RLock()
_open_transactions: set["FileTransaction"] = set()


class FileTransaction:
    """Context manager that commits its staged files on success, and discards them on any exception.

    Until the commit, every target keeps its previous content. If one target cannot be replaced, the others
    are rolled back. Termination signals are deferred during the commit.
    """

    def __init__(self) -> None:
        #: By target directory. A rename is atomic only within one file system.
        self._staging_roots: dict[Path, Path] = {}
        #: (staging directory, target directory)
        self._stages: list[tuple[Path, Path]] = []
        self._prunable_directories: list[Path] = []
        self._deletions: list[Path] = []
        self._commit_actions: list[Callable[[], object]] = []

    def __enter__(self) -> Self:
        _open_transactions.add(self)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        with defer_termination_signals(), _lock:
            try:
                if error_type is None:
                    self._commit()
            finally:
                self.discard()
                _open_transactions.discard(self)

    def stage_directory(self, directory: Path) -> Path:
        """Return a new empty directory, whose files (at any depth) the commit moves into `directory`."""
        with _lock, report_write_errors(directory):
            staged = self._get_or_create_staging_root(directory) / str(len(self._stages))
            staged.mkdir()
            self._stages.append((staged, directory))
        return staged

    def stage_file(self, path: Path) -> Path:
        """Return a temporary path with the name of `path`, which the commit renames to `path`."""
        return self.stage_directory(path.parent) / path.name

    def delete_file(self, path: Path) -> None:
        """Delete `path` in the commit, unless it is missing or a staged file replaces it."""
        self._deletions.append(path)

    def prune_directory(self, directory: Path) -> None:
        """Remove `directory` if it is empty when the transaction ends."""
        self._prunable_directories.append(directory)

    def add_commit_action(self, action: Callable[[], object]) -> None:
        """Call `action` when the files are at their targets, and roll them back if it raises.

        This is for an output that cannot be staged, such as a .blend file.
        """
        self._commit_actions.append(action)

    def discard(self) -> None:
        """Remove the staged files, and the created or pruned directories that are empty."""
        for root in self._staging_roots.values():
            shutil.rmtree(root, ignore_errors=True)
        for directory in reversed(self._prunable_directories):
            with suppress(OSError):
                directory.rmdir()
        self._staging_roots.clear()
        self._stages.clear()

    def _commit(self) -> None:
        renames = [
            (file, directory, directory / file.relative_to(staged))
            for staged, directory in self._stages
            for file in sorted(staged.rglob("*"))
            if file.is_file()
        ]
        with ExitStack() as rollback:
            for path in filter(os.path.lexists, self._deletions):
                with report_write_errors(path):
                    self._back_up(path, path.parent, rollback)
                    path.unlink(missing_ok=True)
            for file, directory, target in renames:
                with report_write_errors(target):
                    self._create_directories(target.parent)
                    if os.path.lexists(target):
                        self._back_up(target, directory, rollback)
                    else:
                        rollback.callback(target.unlink, missing_ok=True)
                    file.replace(target)
            for action in self._commit_actions:
                action()
            rollback.pop_all()

    def _back_up(self, path: Path, directory: Path, rollback: ExitStack) -> None:
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        backup = self._get_or_create_staging_root(directory) / f"backup-{uuid.uuid4().hex[:12]}"
        # A hard link keeps `path` in existence throughout. Windows could not delete a link to a locked file.
        if os.name != "nt":
            with suppress(OSError):
                os.link(path, backup, follow_symlinks=False)
        if not os.path.lexists(backup):
            path.rename(backup)
        rollback.callback(self._restore, backup, path, directory)

    def _restore(self, backup: Path, path: Path, directory: Path) -> None:
        try:
            backup.replace(path)
        except OSError as error:
            self._staging_roots.pop(directory, None)  # It holds the only copy, so `discard` must keep it.
            raise CubelightError(f"Cannot restore {path} from {backup}: {error.strerror}") from error

    def _get_or_create_staging_root(self, directory: Path) -> Path:
        if directory not in self._staging_roots:
            self._create_directories(directory)
            self._staging_roots[directory] = create_staging_directory(directory)
        return self._staging_roots[directory]

    def _create_directories(self, directory: Path) -> None:
        missing = [path for path in (directory, *directory.parents) if not path.exists()]
        self._prunable_directories += reversed(missing)
        directory.mkdir(parents=True, exist_ok=True)


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError to a CubelightError that names `path`."""
    try:
        yield
    except OSError as error:
        raise CubelightError(f"Cannot write {path}: {error.strerror or error}") from error


def create_staging_directory(parent: Path) -> Path:
    """Not `tempfile`: on Windows it sets an owner-only ACL, which files keep when they are renamed."""
    directory = parent / f"{_get_staging_prefix(os.getpid())}{uuid.uuid4().hex[:8]}"
    directory.mkdir()
    return directory


def remove_staging_directories(process_id: int, parents: Iterable[Path]) -> None:
    """Remove what the terminated process `process_id` staged in `parents`."""
    for parent in parents:
        for directory in parent.glob(_get_staging_prefix(process_id) + "*"):
            shutil.rmtree(directory, ignore_errors=True)


def abort_transactions() -> None:
    """From any thread, before `os._exit`: wait for a running commit, and discard and block all others."""
    _lock.acquire()
    # Twice: a directory that one transaction created is empty only when the others are discarded too.
    for transaction in 2 * list(_open_transactions):
        transaction.discard()


def _get_staging_prefix(process_id: int) -> str:
    return f".cubelight-{process_id}-"
