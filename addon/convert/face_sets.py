"""Find the six files of a cubemap by their names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from ..cube.face_matching import FaceMapping
from ..errors import CubelightError
from .decoding import READABLE_EXTENSIONS

_STANDARD = FaceMapping("the standard order")
_RIGHT_IS_X = FaceMapping("right as +X and front as +Z")
UNITY_ORDER = FaceMapping("Unity's naming (left as +X)", (1, 0, 2, 3, 4, 5))
QUAKE_ORDER = FaceMapping("Quake's naming", (4, 5, 2, 3, 0, 1))
_OPPOSITE_FRONT = FaceMapping("right as +X and front as -Z", (0, 1, 2, 3, 5, 4))
_OGRE_ORDER = FaceMapping("Ogre's naming")
_LUANTI_ORDER = FaceMapping("top and bottom first", (2, 3, 0, 1, 5, 4))


@dataclass(frozen=True)
class FaceNamingScheme:
    #: In the order +X -X +Y -Y +Z -Z, if right is +X and front is +Z.
    face_names: tuple[str, ...]
    #: The face mappings that the names can denote, the most common first.
    conventions: tuple[FaceMapping, ...]

    @property
    def is_ambiguous(self) -> bool:
        """Whether the names are single letters or digits, which also occur in unrelated file names."""
        return len(self.face_names[0]) == 1


def _generate_naming_schemes() -> Iterator[FaceNamingScheme]:
    signs = (("positive", "negative"), ("pos", "neg"), ("plus", "minus"), ("+", "-"), ("p", "n"), ("p", "m"))
    for pair, pattern in product(signs, ("{0}{1}", "{0}-{1}", "{1}{0}", "{1}-{0}")):
        yield FaceNamingScheme(
            tuple(pattern.format(sign, axis) for axis in "xyz" for sign in pair), (_STANDARD,)
        )
    for up, down in product(("top", "up"), ("bottom", "down", "bot", "dn")):
        yield FaceNamingScheme(("right", "left", up, down, "front", "back"), (_RIGHT_IS_X, UNITY_ORDER))
        yield FaceNamingScheme(("east", "west", up, down, "north", "south"), (_STANDARD, _OPPOSITE_FRONT))
    yield FaceNamingScheme(("rt", "lf", "up", "dn", "ft", "bk"), (QUAKE_ORDER, _RIGHT_IS_X, UNITY_ORDER))
    yield FaceNamingScheme(("rt", "lf", "up", "dn", "fr", "bk"), (_OGRE_ORDER, UNITY_ORDER, QUAKE_ORDER))
    yield FaceNamingScheme(tuple("rludfb"), (_RIGHT_IS_X, UNITY_ORDER))
    for digits in ("012345", "123456"):
        yield FaceNamingScheme(tuple(digits), (_STANDARD, _LUANTI_ORDER))


NAMING_SCHEMES = tuple(_generate_naming_schemes())


@dataclass(frozen=True)
class FaceSet:
    scheme: FaceNamingScheme
    #: One for each of the scheme's `face_names`; None where the file is missing.
    face_paths: tuple[Path | None, ...]

    @property
    def files(self) -> list[Path]:
        return [file for file in self.face_paths if file]

    def check_complete(self) -> None:
        missing = [
            face_name
            for face_name, file in zip(self.scheme.face_names, self.face_paths, strict=True)
            if not file
        ]
        if missing:
            faces = f"face '{missing[0]}' is" if len(missing) == 1 else f"faces {', '.join(missing)} are"
            raise CubelightError(f"the {faces} missing beside {self.files[0].name}")


def find_face_set_of_file(file: Path) -> FaceSet | None:
    """Return the most complete face set that contains `file`, if any."""
    return _DirectoryIndex(file.parent).find_face_set(file)


def list_cubemap_files(path: Path) -> list[Path]:
    """Return every path that `read_cubemap(path)` may read."""
    face_set = find_face_set_in_directory(path) if path.is_dir() else find_face_set_of_file(path)
    return [path, *(face_set.files if face_set else ())]


def find_face_set_in_directory(directory: Path) -> FaceSet:
    """Return the only complete face set in `directory`, or raise CubelightError."""
    index = _DirectoryIndex(directory)
    candidates = [face_set for face_set in map(index.find_face_set, index.files) if face_set]
    if not candidates:
        raise CubelightError("it contains no six images named as faces, such as px, nx, py, ny, pz and nz")
    best_score = max(map(_score_face_set, candidates))
    sets = list(
        {
            frozenset(face_set.files): face_set
            for face_set in candidates
            if _score_face_set(face_set) == best_score
        }.values()
    )
    sets[0].check_complete()
    if len(sets) > 1:
        examples = " or ".join(face_set.files[0].name for face_set in sets[:2])
        raise CubelightError(f"it contains {len(sets)} cubemaps; specify a file of one, such as {examples}")
    return sets[0]


class _DirectoryIndex:
    def __init__(self, directory: Path) -> None:
        self.files = sorted(
            file
            for file in directory.iterdir()
            if file.suffix.lower() in READABLE_EXTENSIONS and not file.name.startswith(".")
        )
        self._by_key: dict[str, list[Path]] = {}
        self._by_base_name: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            self._by_key.setdefault(_normalize_stem(file), []).append(file)
            self._by_base_name[_get_base_name(file)].append(file)

    def find_face_set(self, file: Path) -> FaceSet | None:
        key = _normalize_stem(file)
        matches = [
            (scheme, match)
            for scheme in NAMING_SCHEMES
            for face_name in scheme.face_names
            if face_name in key
            for match in re.finditer(re.escape(face_name), key)
        ]
        sets = [
            self._match_exact_names(file, scheme, key[: match.start()], key[match.end() :])
            for scheme, match in matches
        ]
        related_files = self.files if len(self.files) == 6 else self._by_base_name[_get_base_name(file)]
        if len(related_files) == 6 and all(len(face_set.files) < 6 for face_set in sets):
            sets += [
                _match_partial_names(related_files, scheme)
                for scheme, _ in matches
                if not scheme.is_ambiguous
            ]
        return max(
            (face_set for face_set in sets if len(face_set.files) > 1), key=_score_face_set, default=None
        )

    def _match_exact_names(self, file: Path, scheme: FaceNamingScheme, prefix: str, suffix: str) -> FaceSet:
        face_paths = (
            _select_closest_file(file, self._by_key.get(prefix + face_name + suffix, []))
            for face_name in scheme.face_names
        )
        return FaceSet(scheme, tuple(face_paths))


def _match_partial_names(paths: list[Path], scheme: FaceNamingScheme) -> FaceSet:
    """Match six `paths` whose names differ by more than the face name, such as right1, left2 and top3."""
    files_by_face = [
        [file for file in paths if face_name in _normalize_stem(file)] for face_name in scheme.face_names
    ]
    is_unambiguous = sorted(file for files in files_by_face for file in files) == paths and all(files_by_face)
    return FaceSet(scheme, tuple(files[0] if is_unambiguous else None for files in files_by_face))


def _get_base_name(file: Path) -> str:
    """Return the normalized name of `file` without face names and digits."""
    return (
        re.sub(r"right|left|top|up|bottom|down|front|back|[+-][xyz]|\d", "", _normalize_stem(file))
        + file.suffix.lower()
    )


def _normalize_stem(file: Path) -> str:
    return re.sub(r"[ _.]", "", unicodedata.normalize("NFC", file.stem).casefold())


def _select_closest_file(file: Path, candidates: Sequence[Path]) -> Path | None:
    """Prefer the extension of `file`: a directory may contain the same set as .png and as .jpg."""
    return max(
        candidates,
        key=lambda other: (other.suffix.lower() == file.suffix.lower(), other.name == file.name),
        default=None,
    )


def _score_face_set(face_set: FaceSet) -> tuple[int, bool]:
    return len(face_set.files), not face_set.scheme.is_ambiguous
