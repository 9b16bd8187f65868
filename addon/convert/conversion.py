"""Jobs that convert a cubemap file, or export a cubemap."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ..core.files import check_inputs_are_kept, deduplicate_names, sanitize_filename
from ..core.formatting import format_written_files
from ..core.memory import require_memory
from ..core.transaction import FileTransaction
from ..cube.cubemap import Cubemap
from ..cube.layouts import CUBE_LAYOUTS
from ..cube.panorama import compute_default_face_size
from ..cube.resize import resize_cubemap
from ..cube.test_pattern import create_test_cubemap
from ..errors import CubelightError
from ..jobs import Job, Result, Step, run, scale_progress
from ..texture.image_headers import read_image_header
from ..texture.limits import MAX_SIZE
from ..texture.pixel_formats import HALF_MAX
from .decoding import has_panorama_aspect, report_read_errors
from .engines import WRITABLE_CONTAINERS
from .output import create_panorama_write_job, create_write_job
from .output_settings import (
    FLOAT_IMAGE_EXTENSIONS,
    OutputSettings,
    check_output,
    get_extension,
    get_layout,
    list_output_files,
)
from .reading import InputSettings, ReadResult, create_read_job

TEST_CUBE_SIZE = 256
_SIZE_OPTION = InputSettings.format_option("size")
#: The address space of Blender's libraries, and of the threads that resample a panorama to a cube.
_SHEET_OVERHEAD_BYTES = 1_000_000_000


def convert_cubemap(
    source: Path,
    target: Path,
    output_settings: OutputSettings | None = None,
    input_settings: InputSettings | None = None,
) -> Result:
    return run(
        create_convert_job(
            Path(source), Path(target), output_settings or OutputSettings(), input_settings or InputSettings()
        )
    )


def create_convert_job(
    source: Path, target: Path, output_settings: OutputSettings, input_settings: InputSettings
) -> Job[Result]:
    check_output(target, output_settings)
    check_inputs_are_kept([source], list_output_files(target, output_settings))
    try:
        return (yield from _convert_file(source, target, output_settings, input_settings))
    except MemoryError as error:
        raise CubelightError(
            f"Not enough memory to convert {source}: choose a smaller {_SIZE_OPTION}"
        ) from error


def _convert_file(
    source: Path, target: Path, output_settings: OutputSettings, input_settings: InputSettings
) -> Job[Result]:
    max_size = _plan_max_face_size(source, target, output_settings, input_settings.size)
    read_result = yield from scale_progress(create_read_job(source, input_settings, max_size), 0.0, 0.2)
    check_inputs_are_kept(read_result.files, list_output_files(target, output_settings))

    if get_layout(target, output_settings) == "panorama" and not output_settings.irradiance:
        yield Step("Resampling the panorama", 0.2)
        job = create_panorama_write_job(
            read_result.compute_panorama(input_settings.size), target, output_settings
        )
    else:
        yield Step("Resampling the faces", 0.2)
        min_format = (
            _select_lossless_format(read_result) if get_extension(target) in WRITABLE_CONTAINERS else "rgba8"
        )
        job = create_write_job(
            read_result.cube, target, output_settings, min_format=min_format, size=input_settings.size
        )
    summary, warnings = read_result.summary, read_result.warnings
    if (
        read_result.level_count > 1
        and output_settings.mips == "none"
        and get_extension(target) in WRITABLE_CONTAINERS
    ):
        warnings.append(
            f"Only the largest of {read_result.level_count} mip levels was kept; "
            f"{OutputSettings.format_option('mips')} makes new ones"
        )
    del read_result  # Frees the source panorama before the output buffers are allocated.
    result = yield from scale_progress(job, 0.4, 1.0)
    return Result(f"{summary}. {result.summary}", result.files, [*warnings, *result.warnings])


def _plan_max_face_size(source: Path, target: Path, output_settings: OutputSettings, size: int) -> int:
    """Return the largest default face size. Raise CubelightError if the output cannot fit in memory.

    Blender encodes a sheet or panorama in one piece, which takes over 6 GB at MAX_SIZE.
    """
    layout = get_layout(target, output_settings)
    if layout is None or layout == "faces" or not source.is_file():
        return MAX_SIZE
    with report_read_errors(source):
        header = read_image_header(source)
    max_size = MAX_SIZE // 2 if header and header.width > 4 * MAX_SIZE else MAX_SIZE
    if not size and header and has_panorama_aspect(header.width, header.height):
        size = min(compute_default_face_size(header.width), max_size)
    if size > MAX_SIZE // 4 and not output_settings.irradiance:
        _require_encoding_memory(layout, size, get_extension(target))
    return max_size


def _require_encoding_memory(layout: str, size: int, extension: str) -> None:
    """The image, its encoded copy and a sheet's cube are float RGBA. Blender adds floats, or bytes twice."""
    cell_count, face_count = (8, 0) if layout == "panorama" else (len("".join(CUBE_LAYOUTS[layout].rows)), 6)
    bytes_per_pixel = 32 + (16 if extension in FLOAT_IMAGE_EXTENSIONS else 8)
    require_memory(
        size**2 * (face_count * 16 + cell_count * bytes_per_pixel)
        + (_SHEET_OVERHEAD_BYTES if face_count else 0),
        f"The layout '{layout}' with {size} px faces",
        f"choose a smaller {_SIZE_OPTION}, or the layout Six Files",
    )


def create_export_job(
    cube: Cubemap,
    target: Path,
    output_settings: OutputSettings,
    size: int = 0,
    transaction: FileTransaction | None = None,
) -> Job[Result]:
    """Write `cube` to `target`, resized to `size` unless that is 0."""
    check_output(target, output_settings)
    yield Step("Resampling the faces", 0.0)
    return (
        yield from create_write_job(
            resize_cubemap(cube, size or cube.size),
            target,
            output_settings,
            size=size,
            transaction=transaction,
        )
    )


def list_export_paths(target: Path, names: Sequence[str]) -> list[Path]:
    """Return `target` for one name. For several, return it with each name appended to its stem."""
    suffixes = deduplicate_names("_" + sanitize_filename(name) for name in names) if len(names) > 1 else [""]
    return [target.with_stem(target.stem + suffix) for suffix in suffixes]


def create_batch_export_job(
    cubes: Iterable[Cubemap], targets: Sequence[Path], output_settings: OutputSettings, size: int = 0
) -> Job[Result]:
    """Write each of `cubes`, which may be loaded lazily, to its target: all files or none."""
    results = []
    with FileTransaction() as transaction:
        for index, (cube, target) in enumerate(zip(cubes, targets, strict=True)):
            job = create_export_job(cube, target, output_settings, size, transaction)
            results.append((yield from scale_progress(job, index / len(targets), (index + 1) / len(targets))))
    files = [file for result in results for file in result.files]
    warnings = [
        f"{target.name}: {warning}"
        for target, result in zip(targets, results, strict=True)
        for warning in result.warnings
    ]
    return results[0] if len(results) == 1 else Result(format_written_files(files), files, warnings)


def create_test_cube_job(target: Path, output_settings: OutputSettings, size: int = 0) -> Job[Result]:
    return create_export_job(create_test_cubemap(size or TEST_CUBE_SIZE), target, output_settings, size)


def _select_lossless_format(read_result: ReadResult) -> str:
    """Return the least precise pixel format that stores the input without loss."""
    if not read_result.is_high_precision:
        return "rgba8"
    if read_result.cube is not read_result.content:
        return "rgba16f"
    fits_half_float = all(
        np.array_equal(face, np.clip(face, -HALF_MAX, HALF_MAX).astype(np.float16))
        for face in read_result.cube.faces
    )
    return "rgba16f" if fits_half_float else "rgba32f"
