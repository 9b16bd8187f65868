"""Format counts and lists for messages."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

_MAX_LISTED_NAMES = 8


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'sh')) else 's'}"


def format_name_list(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def format_name_groups(names_by_text: Mapping[str, Iterable[str]]) -> list[str]:
    """Return "text: names" for each text that has names, without duplicates."""
    groups = ((text, list(dict.fromkeys(names))) for text, names in names_by_text.items())
    return [f"{text}: {format_name_list(names)}" for text, names in groups if names]


def format_written_files(files: Sequence[Path]) -> str:
    return f"Wrote {files[0]}" + (f" and {len(files) - 1} more" if len(files) > 1 else "")
