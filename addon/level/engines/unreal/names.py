"""Names that are valid and unique as Unreal assets, as FBX nodes and as files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

#: With its affixes, a name must fit the 63 bytes of Blender 4.
_MAX_LENGTH = 40
#: Unreal's importer takes a node with one of these anywhere in its name for a collision mesh.
_COLLISION_MARKERS = re.compile("UCX|UBX|USP|UCP|MCDCX")
#: It orders material slots by this suffix, and removes it.
_SLOT_MARKER = re.compile("_(?=skin)", re.IGNORECASE)


def sanitize_name(text: str, default: str) -> str:
    """Return `text` in ASCII letters, digits and underscores, or `default` if none remain."""
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = _SLOT_MARKER.sub("", re.sub("[^A-Za-z0-9]+", "_", letters))[:_MAX_LENGTH].strip("_")
    name = _COLLISION_MARKERS.sub(lambda match: match[0].capitalize(), name)
    return default if name.lower() in ("", "none") else name  # None is Unreal's empty name.


class NameTable:
    """Allocates names that differ in more than letter case."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._counters: defaultdict[str, Iterator[int]] = defaultdict(count)

    def allocate_name(self, name: str) -> str:
        return name if self._reserve_name(name) else self.allocate_numbered_name(name)

    def allocate_numbered_name(self, stem: str) -> str:
        candidates = (f"{stem}_{number:02}" for number in self._counters[stem.lower()])
        return next(filter(self._reserve_name, candidates))

    def _reserve_name(self, name: str) -> bool:
        is_free = name.lower() not in self._names
        self._names.add(name.lower())
        return is_free
