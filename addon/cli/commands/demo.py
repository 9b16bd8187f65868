"""`cubelight demo`."""

import argparse
from dataclasses import dataclass

from ...batch.task import SceneResult, Task, TaskResult
from ...core.files import check_writable
from ...core.settings import Settings, declare_setting
from ...errors import CubelightError
from ...jobs import Job
from .. import batch
from ..console import Console
from ..options import add_device_option, add_settings, parse_absolute_path
from .preview import format_preview_command, has_graphical_browser, serve_until_interrupted

_LEVEL_DIRECTORY = "level"


@dataclass(frozen=True)
class DemoSettings(Settings):
    width: int = declare_setting(1024, "Width", "Width of the image in pixels", minimum=16, maximum=8192)
    samples: int = declare_setting(12, "Samples", "Samples per pixel", minimum=1, maximum=4096)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    help_text = "the directory for demo.blend, demo.png, level/ and the other files (default: cubelight-demo)"
    parser.add_argument(
        "--out", default="cubelight-demo", type=parse_absolute_path, metavar="DIR", help=help_text
    )
    add_settings(parser, DemoSettings)
    parser.add_argument(
        "--no-preview", action="store_true", help="exit without showing the level in the browser"
    )
    add_device_option(parser)
    parser.set_defaults(scheduler=None)


def run(arguments: argparse.Namespace, console: Console) -> int:
    options = {
        "out": arguments.out,
        "scene": arguments.out / "demo.blend",
        "device": arguments.device or "auto",
    }
    check_writable(options["scene"])
    options |= DemoSettings.from_properties(arguments).to_json()
    task = Task("demo", "demo", options, "addon.cli.commands.demo:run_task")
    results: dict[int, TaskResult] = {}
    batch.run_tasks([task], arguments, console, results.__setitem__, show_titles=False)
    if results[0].status == "refused":
        raise CubelightError(results[0].summary)
    if not results[0].succeeded:
        return 1
    level_directory = arguments.out / _LEVEL_DIRECTORY
    console.print_info(f"To see the level in your browser: {format_preview_command(level_directory)}")
    if not arguments.no_preview and console.is_interactive() and has_graphical_browser():
        try:
            serve_until_interrupted(level_directory, console)
        except CubelightError as error:  # The files are committed, so the demo has succeeded.
            console.print_warning(str(error))
    return 0


def run_task(task: Task) -> Job[SceneResult]:
    from ...demo.showcase import make_demo
    from ...render.devices import run_on_device

    output_directory = task.options["out"]
    job = make_demo(
        output_directory, output_directory / _LEVEL_DIRECTORY, task.options["width"], task.options["samples"]
    )
    result = yield from run_on_device(job, task.options["device"])
    return SceneResult(result.summary, result.files, result.warnings, device=result.device)
