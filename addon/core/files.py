"""Atomic writes, portable file names, and validation of output paths."""

import os
import re
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path

from ..errors import CubelightError
from .transaction import FileTransaction, create_staging_directory, report_write_errors

#: File systems allow 255 bytes in a name. The remainder is for prefixes, frame numbers and suffixes.
MAX_STEM_BYTES = 160


def check_writable(path: Path) -> None:
    """Raise CubelightError if `path` could not be written. Leaves nothing on disk."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise CubelightError(f"Cannot write {path}: it is a directory")
    with report_write_errors(path):
        ancestor = next(directory for directory in path.absolute().parents if directory.exists())
        staged = create_staging_directory(ancestor)
        try:
            (staged / path.name).touch()
        finally:
            shutil.rmtree(staged, ignore_errors=True)


@contextmanager
def stage_directory(directory: Path, transaction: FileTransaction | None = None) -> Iterator[Path]:
    """Yield an empty directory whose files move into `directory`, all or none.

    They move when `transaction` commits or, without one, when the block succeeds.
    """
    with nullcontext(transaction) if transaction else FileTransaction() as active:
        try:
            yield active.stage_directory(directory)
        except OSError as error:
            raise CubelightError(f"Cannot write in {directory}: {error.strerror or error}") from error


@contextmanager
def write_atomically(path: Path, transaction: FileTransaction | None = None) -> Iterator[Path]:
    """Yield a temporary path with the same name, which replaces `path` as in `stage_directory`."""
    with stage_directory(path.parent, transaction) as staged:
        yield staged / path.name


def sanitize_filename(name: str) -> str:
    """Convert `name` to a part of a file name that is legal on every system.

    A stem over MAX_STEM_BYTES is truncated, and ends in a checksum that keeps different names distinct.
    """
    stem = re.sub(r'[<>:"/\\|?*#\x00-\x1f]', "_", name).strip(". ") or "_"
    encoded = stem.encode(errors="surrogatepass")
    if len(encoded) <= MAX_STEM_BYTES:
        return stem
    suffix = f"-{zlib.crc32(encoded):08x}"
    return encoded[: MAX_STEM_BYTES - len(suffix)].decode(errors="ignore") + suffix


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names`, with a numeric suffix on those that collide on a case-insensitive file system."""
    unique_names: dict[str, str] = {}
    for name in names:
        candidates = (name if number == 1 else f"{name}_{number}" for number in count(1))
        unique_name = next(candidate for candidate in candidates if candidate.casefold() not in unique_names)
        unique_names[unique_name.casefold()] = unique_name
    return list(unique_names.values())


def check_inputs_are_kept(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Raise CubelightError if an output is an input. Compares inodes, to cover links and letter case."""
    input_identities = set(map(_get_file_identity, inputs)) - {None}
    for output in outputs:
        if _get_file_identity(output) in input_identities:
            raise CubelightError(f"Cannot write {output}: it is an input; choose another name")


def _get_file_identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
