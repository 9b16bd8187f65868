"""Command-line options generated from declared settings, and the argument types that commands share."""

import argparse
import os
import re
from pathlib import Path
from typing import Any

from ..core.files import check_writable
from ..core.parameters import ParameterSpec
from ..core.preferences import DEVICE_SPEC
from ..core.settings import Settings
from ..errors import CubelightError

MAX_FRAMES = 100_000
_SUFFIXES = {
    **dict.fromkeys(("json", "result"), (".json",)),
    **dict.fromkeys(("report", "sheet"), (".html", ".htm")),
    "picture": (".png",),
    "save": (".blend",),
}


def add_settings(parser: argparse.ArgumentParser, group: type[Settings], *names: str) -> None:
    """Add an option for each of `names`, or for every setting if it is empty. Each defaults to None."""
    for name, spec in group.get_specs().items():
        if not names or name in names:
            add_parameter(parser, name, spec)


def add_parameter(parser: argparse.ArgumentParser, name: str, spec: ParameterSpec) -> None:
    """Add the option of a parameter. `name` is also its key in a project."""
    keywords: dict[str, Any] = {"default": None, "help": spec.description.replace("%", "%%")}
    if spec.kind == "Bool":
        keywords["action"] = argparse.BooleanOptionalAction
    elif spec.choices:
        keywords |= {"choices": list(spec.choices), "type": str.lower}
    elif isinstance(spec.default, tuple):
        metavar = tuple("RGBA" if spec.kind == "Color" else "XYZ")[: len(spec.default)]
        keywords |= {"nargs": len(metavar), "metavar": metavar, "type": float}
    else:
        keywords["type"] = type(spec.default)
    if spec.default:
        keywords["help"] += f" (default: {'on' if spec.default is True else spec.default})"
    parser.add_argument("--" + name.replace("_", "-"), **keywords)


def add_device_option(parser: argparse.ArgumentParser) -> None:
    add_parameter(parser, "device", DEVICE_SPEC)


def add_sky_option(parser: argparse.ArgumentParser) -> None:
    help_text = "a panorama or cubemap as the world"
    parser.add_argument("--sky", type=parse_absolute_path, metavar="FILE", help=help_text)


def add_save_option(parser: argparse.ArgumentParser, help_text: str, *, required: bool = False) -> None:
    parser.add_argument(
        "--save", type=parse_absolute_path, required=required, metavar="OUT.blend", help=help_text
    )


def parse_frame_range(text: str) -> range:
    """Parse '7' or '1-24' as an inclusive range."""
    match = re.fullmatch(r"(\d+)(?:-(\d+))?", text.strip())
    frames = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
    if not frames or frames.stop - frames.start > MAX_FRAMES:
        raise argparse.ArgumentTypeError(f"'{text}' is not a range such as 1-24, of 1 to {MAX_FRAMES} frames")
    return frames


def parse_absolute_path(text: str) -> Path:
    """Return `text` as an absolute path, because a worker may have another working directory."""
    return Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111 (resolves no links)


def check_named_output(option: str, path: Path) -> None:
    """Raise CubelightError unless `path` is writable and has the suffix that `option` requires.

    If the value of `option` is omitted, argparse uses the next scene as `path`, which must not be replaced.
    """
    if path.suffix.lower() not in _SUFFIXES[option]:
        raise CubelightError(
            f"Cannot write {path}: the name for --{option} must end in {_SUFFIXES[option][0]}"
        )
    check_writable(path)
