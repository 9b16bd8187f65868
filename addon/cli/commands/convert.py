"""`cubelight convert INPUT OUTPUT`."""

import argparse
from pathlib import Path

from ...convert.conversion import create_convert_job, create_test_cube_job
from ...convert.output_settings import EXTENSIONS, OutputSettings
from ...convert.reading import InputSettings
from ..console import Console
from ..options import add_settings

TEST_CUBE = "test-cube"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        metavar="INPUT",
        help=f"a cubemap or panorama, one of six face files or their directory, "
        f"or '{TEST_CUBE}' for a test pattern",
    )
    parser.add_argument(
        "output", metavar="OUTPUT", type=Path, help=f"a file ending in {' '.join(EXTENSIONS)}"
    )
    engine_spec = InputSettings.get_specs()["from_engine"]
    parser.add_argument(
        "--from",
        dest="from_engine",
        choices=list(engine_spec.choices or ()),
        type=str.lower,
        help=engine_spec.description,
    )
    add_settings(parser, InputSettings, "from_layout", "colorspace", "size")
    add_settings(parser, OutputSettings)


def run(arguments: argparse.Namespace, console: Console) -> int:
    output_settings, input_settings = (
        OutputSettings.from_properties(arguments),
        InputSettings.from_properties(arguments),
    )
    source = Path(arguments.input)
    if arguments.input == TEST_CUBE and not source.exists():
        job = create_test_cube_job(arguments.output, output_settings, input_settings.size)
    else:
        job = create_convert_job(source, arguments.output, output_settings, input_settings)
    console.print_result(console.run_job(job))
    return 0
