"""Parse the arguments, run one command and map its result or exception to an exit status."""

import argparse
import re
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from ..core.signals import TerminationRequest, raise_on_termination_signals
from ..errors import CubelightError
from .console import open_console

# Each is a module of `commands` that has either `COMMAND`, a subclass of `SceneCommand`,
# or `add_arguments(parser)` and `run(arguments, console) -> exit status`.
COMMANDS = {
    "demo": "build, render and export a small scene with every feature, and show it in the browser",
    "capture": "render cubemaps of scenes",
    "convert": "convert a cubemap to another format, layout or engine",
    "reflections": "capture a scene's dynamic chrome, once or for a range of frames",
    "mirror": "capture a scene's planar mirrors",
    "check": "check lightmap density and readiness for baking",
    "lightmap": "bake lightmaps",
    "export": "bake what is out of date, and write the lit level for a game engine",
    "preview": "show a level that was exported for three.js in the browser",
    "status": "report whether the captures and bakes stored in scenes are up to date",
    "build": "run the jobs of a project's cubelight.toml that are out of date",
}
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Before Python 3.14, argparse parses values such as -1e-3 and -5-10 as options.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        self.exit(EXIT_INVALID_INPUT, f"error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    raw_arguments = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="cubelight", description="Cubemaps, mirrors, fog and lightmaps for game art.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, help_text in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=help_text, description=help_text.capitalize() + ".")
        if raw_arguments[:1] == [name]:  # Import only the selected command, to reduce startup time.
            module = import_module(".commands." + name, __package__)
            if hasattr(module, "COMMAND"):
                from . import batch

                batch.add_job_arguments(name, subparser)
                batch.add_run_arguments(subparser)
                subparser.set_defaults(run=partial(batch.run_command, name))
            else:
                module.add_arguments(subparser)
                subparser.set_defaults(run=module.run)
            subparser.add_argument("--verbose", action="store_true", help="show Blender's own output too")
    try:
        arguments = parser.parse_args(raw_arguments)
    except SystemExit as system_exit:
        return int(system_exit.code or 0)
    with raise_on_termination_signals(), open_console(verbose=arguments.verbose) as console:
        try:
            return arguments.run(arguments, console)
        except CubelightError as error:
            console.print_warning(str(error), "error")
            return EXIT_INVALID_INPUT
        except KeyboardInterrupt as interrupt:
            console.print_warning("interrupted", "stopped")
            return interrupt.exit_status if isinstance(interrupt, TerminationRequest) else EXIT_INTERRUPTED
