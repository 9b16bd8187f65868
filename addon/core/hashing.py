"""Digests of files and of plain values. They depend on no Python identifier, so they can be stored."""

import hashlib
import json
from functools import lru_cache
from pathlib import Path

DIGEST_LENGTH = 16

_encode_json = json.JSONEncoder(separators=(",", ":"), sort_keys=True, check_circular=False).encode


def hash_json(value: object) -> str:
    """Return a digest of `value` as JSON. Raises TypeError for any other type, such as a dataclass."""
    return hashlib.sha256(_encode_json(value).encode()).hexdigest()[:DIGEST_LENGTH]


def hash_file(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def hash_file_cached(path: Path) -> str | None:
    """Return `hash_file(path)`, read again only if its size or times changed. None if it is unreadable."""
    try:
        status = path.stat()
        return _hash_file_version(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(maxsize=1 << 16)
def _hash_file_version(path: Path, size: int, modified_ns: int, changed_ns: int) -> str:
    return hash_file(path)
