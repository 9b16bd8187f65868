"""Write a cubemap for an engine. The file extension selects the container."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.arrays import Pixels
from ..core.files import stage_directory, write_atomically
from ..core.serialization import write_json
from ..core.transaction import FileTransaction
from ..cube import harmonics
from ..cube.axes import to_axis_convention
from ..cube.cubemap import Cubemap
from ..cube.ggx import Prefilter
from ..cube.layouts import CUBE_LAYOUTS
from ..cube.panorama import to_panorama
from ..cube.resize import build_box_mips, list_mip_sizes
from ..errors import CubelightError
from ..jobs import Job, Result, Step, run
from ..texture.dds import write_dds
from ..texture.image_headers import add_image_comment
from ..texture.ktx2 import write_ktx2
from ..texture.pixel_formats import HALF_MAX, RGB9E5_MAX
from ..texture.tone_settings import ToneSettings
from .engines import TARGET_ENGINES, WRITABLE_CONTAINERS
from .origin import ImageOrigin
from .output_settings import (
    FLOAT_IMAGE_EXTENSIONS,
    HARMONICS_EXTENSION,
    OutputSettings,
    check_output,
    get_extension,
    get_layout,
    list_output_files,
)

__all__ = ["OutputSettings", "check_output", "list_output_files", "write_cubemap"]

IRRADIANCE_SIZE = 32
# 1 plus rounding error. Clipping values below this to 8 bits loses nothing.
_MAX_LDR_VALUE = 1.004
_MAX_VALUES = {
    "rgba16f": HALF_MAX,
    "rgb9e5": RGB9E5_MAX,
    **dict.fromkeys(("rgba8", ".png", ".jpg", ".tga"), _MAX_LDR_VALUE),
}
_TONE_OPTIONS = " or ".join(map(OutputSettings.format_option, ToneSettings.get_specs()))
_FORMATS_WITHOUT_ALPHA = ("rgb9e5", ".jpg", ".hdr")


def write_cubemap(
    cube: Cubemap,
    path: Path,
    settings: OutputSettings | None = None,
    *,
    transaction: FileTransaction | None = None,
) -> Result:
    """Write all files or none. With `transaction`, they move to their paths when it commits."""
    return run(create_write_job(cube, Path(path), settings or OutputSettings(), transaction=transaction))


def create_write_job(
    cube: Cubemap,
    path: Path,
    settings: OutputSettings,
    *,
    min_format: str = "rgba8",
    size: int = 0,
    transaction: FileTransaction | None = None,
) -> Job[Result]:
    """`write_cubemap` as a job. `min_format` bounds the automatic format; `size` is the irradiance size."""
    check_output(path, settings)
    extension, cube = get_extension(path), Cubemap(settings.apply_exposure(cube.faces))
    settings = replace(settings, exposure=0.0)
    if extension == HARMONICS_EXTENSION:
        return _write_harmonics(cube, path, settings.engine, transaction)
    if settings.irradiance:
        yield Step("Computing irradiance", 0.0)
        cube = Prefilter(cube).prefilter_ggx(1, size or IRRADIANCE_SIZE)
    if extension in WRITABLE_CONTAINERS:
        format_name = (
            settings.format
            if settings.format != "auto"
            else _select_pixel_format(cube, path, settings, min_format)
        )
        return (yield from _write_container(cube, path, settings, format_name, transaction))
    layout = get_layout(path, settings) or ""
    if layout == "panorama":
        yield Step("Resampling the panorama", 0.1)
        return (
            yield from create_panorama_write_job(
                to_panorama(cube, 4 * cube.size), path, settings, transaction
            )
        )
    cube = _apply_view_transform(cube, settings)
    faces = to_axis_convention(cube, TARGET_ENGINES[settings.engine].axis_convention)
    images = faces if layout == "faces" else [CUBE_LAYOUTS[layout].compose_image(faces)]
    layout_label = "six files" if layout == "faces" else CUBE_LAYOUTS[layout].label
    result = _create_result(
        path, settings, f"{layout_label}, {cube.size} px faces", _list_loss_warnings(cube.faces, extension)
    )
    if settings.engine == "unreal":
        result.warnings.append("Unreal imports a .dds, not a strip: convert the strip with a texture tool")
    origin = ImageOrigin(settings.engine, layout)
    yield from _write_images(
        images, result.files, origin, transaction, is_opaque=bool(cube.faces[..., 3].min() >= 1)
    )
    return result


def create_panorama_write_job(
    panorama: Pixels, path: Path, settings: OutputSettings, transaction: FileTransaction | None = None
) -> Job[Result]:
    """Write `panorama`, which is in Blender's mapping, rotated for `settings.engine`."""
    from ..blender.tone_mapping import apply_tone_settings

    panorama = apply_tone_settings(panorama, settings)
    height, width = panorama.shape[:2]
    if quarter_turns := TARGET_ENGINES[settings.engine].panorama_quarter_turns:
        panorama = np.roll(panorama, quarter_turns * width // 4, axis=1)
    result = _create_result(
        path, settings, f"{width}×{height} panorama", _list_loss_warnings(panorama, get_extension(path))
    )
    origin = ImageOrigin(settings.engine, "panorama")
    yield from _write_images(
        [panorama], [path], origin, transaction, is_opaque=bool(panorama[..., 3].min() >= 1)
    )
    return result


def _apply_view_transform(cube: Cubemap, settings: OutputSettings) -> Cubemap:
    """Apply it if `settings` ask for it. It is not linear, so it comes after all filtering."""
    if not settings.view_transform:
        return cube
    from ..blender.tone_mapping import apply_view_transform

    return Cubemap(apply_view_transform(cube.faces.reshape(-1, cube.size, 4)).reshape(cube.faces.shape))


def _select_pixel_format(cube: Cubemap, path: Path, settings: OutputSettings, min_format: str) -> str:
    if settings.view_transform:
        return "rgba8"
    engine, peak = TARGET_ENGINES[settings.engine], cube.faces.max()
    importable = engine.importable_formats[get_extension(path)]
    if "rgba16f" not in importable:
        if peak > _MAX_LDR_VALUE:
            raise CubelightError(
                f"{engine.label} imports only 8-bit {path.suffix} files, and this cubemap is HDR: "
                f"write .hdr or .exr, use {_TONE_OPTIONS}, "
                f"or choose {OutputSettings.format_option('format', 'rgba8')} to clip it"
            )
        return "rgba8"
    # Older Unreal cannot import full floats, and some graphics cards cannot filter them.
    if (peak > HALF_MAX or min_format == "rgba32f") and settings.engine not in ("unreal", "bevy"):
        return "rgba32f"
    return "rgba16f" if peak > _MAX_LDR_VALUE or min_format != "rgba8" else "rgba8"


def _write_container(
    cube: Cubemap, path: Path, settings: OutputSettings, format_name: str, transaction: FileTransaction | None
) -> Job[Result]:
    engine = TARGET_ENGINES[settings.engine]
    chain, details = [cube], f"{cube.size} px faces, {OutputSettings.format_choice('format', format_name)}"
    if settings.mips == "box":
        yield Step("Averaging mip levels", 0.0)
        chain = build_box_mips(cube)
        details += f", {len(chain)} levels"
    elif settings.mips == "ggx":
        prefilter, roughnesses = Prefilter(cube), engine.compute_roughnesses(cube.size)
        for roughness, size in list(zip(roughnesses, list_mip_sizes(cube.size), strict=True))[1:]:
            yield Step("Prefiltering mip levels", 0.8 * (1 - 2 * size / cube.size))
            chain.append(prefilter.prefilter_ggx(roughness, size))
        details += f", levels of roughness {' '.join(f'{round(value, 3):g}' for value in roughnesses)}"
    chain = [_apply_view_transform(level, settings) for level in chain]
    levels = [to_axis_convention(level, engine.axis_convention) for level in chain]
    chunks: Iterator[bytes] = (
        write_dds(levels, format_name, settings.engine)
        if get_extension(path) == ".dds"
        else write_ktx2(levels, format_name, settings.engine, zstd=settings.zstd)
    )
    yield Step(f"Writing {path.name}", 0.8)
    with write_atomically(path, transaction) as temporary, temporary.open("wb") as stream:
        stream.writelines(chunks)
    result = _create_result(path, settings, details, _list_loss_warnings(chain[0].faces, format_name))
    if settings.engine == "unreal" and cube.size.bit_count() != 1:
        result.warnings.append(f"Unreal makes mips only for a size that is a power of two, not {cube.size}")
    return result


def _write_images(
    images: list[Pixels],
    files: list[Path],
    origin: ImageOrigin,
    transaction: FileTransaction | None,
    *,
    is_opaque: bool,
) -> Job[None]:
    from ..blender.images import write_image

    with stage_directory(files[0].parent, transaction) as directory:
        for index, (image, file) in enumerate(zip(images, files, strict=True)):
            yield Step(f"Writing {file.name}", 0.3 + 0.7 * index / len(files))
            write_image(image, directory / file.name, alpha=not is_opaque)
            add_image_comment(directory / file.name, origin.encode())


def _write_harmonics(cube: Cubemap, path: Path, engine: str, transaction: FileTransaction | None) -> Result:
    radiance = harmonics.compute_radiance_harmonics(cube, TARGET_ENGINES[engine].world_axes)
    document = {
        "engine": engine,
        "axes": TARGET_ENGINES[engine].world_axes.split(),
        "basis": harmonics.BASIS,
        "radiance": radiance.tolist(),
        "irradiance": (radiance * harmonics.COSINE_LOBE[:, None]).tolist(),
    }
    with write_atomically(path, transaction) as temporary:
        write_json(document, temporary)
    return _create_result(path, OutputSettings(engine), "nine spherical harmonics", [])


def _list_loss_warnings(pixels: Pixels, storage: str) -> list[str]:
    """Return warnings for the values that `storage`, a pixel format or an image extension, cannot store."""
    warnings = []
    if storage in _MAX_VALUES and (peak := pixels.max()) > _MAX_VALUES[storage]:
        alternative = (
            " or ".join(FLOAT_IMAGE_EXTENSIONS)
            if storage.startswith(".")
            else OutputSettings.format_option("format", "rgba32f")
        )
        limit = _MAX_VALUES[storage]
        advice = f", and {_TONE_OPTIONS} would fit them" if limit == _MAX_LDR_VALUE else ""
        warnings.append(
            f"Values up to {peak:.6g} were clipped to {limit:.0f}; {alternative} would keep them{advice}"
        )
    if storage in _FORMATS_WITHOUT_ALPHA and pixels[..., 3].min() < 1 / _MAX_LDR_VALUE:
        warnings.append(f"Alpha was dropped, because {storage} has no alpha channel")
    return warnings


def _create_result(path: Path, settings: OutputSettings, details: str, warnings: list[str]) -> Result:
    files = list_output_files(path, settings)
    names = ", ".join([str(files[0]), *(file.name for file in files[1:])])
    return Result(f"Wrote {names} for {TARGET_ENGINES[settings.engine].label}: {details}", files, warnings)
