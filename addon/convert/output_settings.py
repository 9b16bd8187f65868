"""Output settings, and their validation against the file type and the target engine."""

from dataclasses import dataclass
from pathlib import Path

from ..core.files import check_writable
from ..core.settings import declare_setting
from ..errors import CubelightError
from ..texture.tone_settings import ToneSettings
from .engines import ENGINE_CHOICES, IMAGE_EXTENSIONS, TARGET_ENGINES, WRITABLE_CONTAINERS

HARMONICS_EXTENSION = ".json"
EXTENSIONS = (*WRITABLE_CONTAINERS, *IMAGE_EXTENSIONS, HARMONICS_EXTENSION)
FLOAT_IMAGE_EXTENSIONS = (".exr", ".hdr")
BYTE_IMAGE_EXTENSIONS = (".png", ".jpg", ".tga")
_EXTENSIONS_BY_OPTION = {
    "layout": IMAGE_EXTENSIONS,
    "format": WRITABLE_CONTAINERS,
    "mips": WRITABLE_CONTAINERS,
    "irradiance": EXTENSIONS,
    "zstd": (".ktx2",),
    "exposure": EXTENSIONS,
    "view_transform": (*WRITABLE_CONTAINERS, *BYTE_IMAGE_EXTENSIONS),
}

LAYOUT_CHOICES = {
    "strip": ("Strip", "Six faces in a row: +X, -X, +Y, -Y, +Z, -Z"),
    "column": ("Column", "Six faces from top to bottom"),
    "cross": ("Cross", "The unfolded cube, four faces wide"),
    "vcross": ("Vertical Cross", "The unfolded cube, four faces high, with -Z rotated to adjoin -Y"),
    "3x2": ("3×2", "Two rows of three faces"),
    "2x3": ("2×3", "Three rows of two faces"),
    "faces": ("Six Files", "One file for each face, named as the engine names them"),
    "panorama": ("Panorama", "An equirectangular image, four faces wide"),
}


@dataclass(frozen=True)
class OutputSettings(ToneSettings):
    engine: str = declare_setting(
        "d3d", "Engine", "The engine whose axes, file names and defaults to use", choices=ENGINE_CHOICES
    )
    layout: str = declare_setting(
        "auto",
        "Layout",
        "How the faces are arranged in an image file",
        choices={"auto": ("Automatic", "The engine's default layout"), **LAYOUT_CHOICES},
    )
    format: str = declare_setting(
        "auto",
        "Format",
        "How a .dds or .ktx2 file stores a pixel",
        choices={
            "auto": ("Automatic", "Float for HDR content, otherwise 8 bits"),
            "rgba8": ("8-bit", "8.8.8.8 ARGB, sRGB-encoded. Values above 1 are clipped"),
            "rgba16f": ("Half Float", "Linear, 8 bytes per pixel"),
            "rgba32f": ("Full Float", "Linear, 16 bytes per pixel"),
            "rgb9e5": ("RGB9E5", "Linear HDR in 4 bytes per pixel, without alpha"),
        },
    )
    mips: str = declare_setting(
        "none",
        "Mips",
        "The mip levels of a .dds or .ktx2 file",
        choices={
            "none": ("None", "Only the full size"),
            "box": ("Box", "Box-filtered levels, for a skybox"),
            "ggx": ("GGX", "Each level prefiltered for the roughness that the engine maps to it"),
        },
    )
    irradiance: bool = declare_setting(
        False, "Irradiance", "Write the diffuse irradiance for each normal, instead of the radiance"
    )
    zstd: bool = declare_setting(False, "Zstandard", "Compress a .ktx2 file losslessly")


def get_extension(path: Path) -> str:
    return path.suffix.lower().replace(".jpeg", ".jpg")


def get_applicable_options(extension: str) -> tuple[str, ...]:
    """Return the names of the settings, other than `engine`, that apply to `extension`."""
    return tuple(name for name, extensions in _EXTENSIONS_BY_OPTION.items() if extension in extensions)


def get_layout(path: Path, settings: OutputSettings) -> str | None:
    """Return the image layout for `path`, or None if it is not an image file."""
    if get_extension(path) not in IMAGE_EXTENSIONS:
        return None
    default_layout = TARGET_ENGINES[settings.engine].importable_formats[get_extension(path)][0]
    return default_layout if settings.layout == "auto" else settings.layout


def list_output_files(path: Path, settings: OutputSettings) -> list[Path]:
    """Return `[path]` or, for the `faces` layout, one path per face with the face name appended."""
    if get_layout(path, settings) != "faces":
        return [path]
    stem = path.stem if path.stem.endswith(("_", "-")) else path.stem + "_"
    return [path.with_name(stem + name + path.suffix) for name in TARGET_ENGINES[settings.engine].face_names]


def check_output(path: Path, settings: OutputSettings) -> None:
    """Raise CubelightError if `path` is not writable, or the engine cannot import it with `settings`."""
    extension = get_extension(path)
    if extension not in EXTENSIONS:
        raise CubelightError(f"Cannot write {path}: the name must end in {_format_choices(EXTENSIONS)}")
    _check_options_apply(extension, settings)
    if extension != HARMONICS_EXTENSION:
        _check_engine_imports(extension, settings)
    for file in list_output_files(path, settings):
        check_writable(file)


def _check_options_apply(extension: str, settings: OutputSettings) -> None:
    native_format = {".exr": "rgba32f", **dict.fromkeys(BYTE_IMAGE_EXTENSIONS, "rgba8")}.get(extension)
    for name, extensions in _EXTENSIONS_BY_OPTION.items():
        value = getattr(settings, name)
        if extension not in extensions and value not in (getattr(OutputSettings, name), native_format):
            option = OutputSettings.format_option(name, None if value is True else value)
            raise CubelightError(
                f"A {extension} file cannot have {option}: that is for {_format_choices(extensions)}"
            )
    if settings.view_transform and settings.format not in ("auto", "rgba8"):
        raise CubelightError(
            f"{OutputSettings.format_option('view_transform')} is for 8-bit files, "
            f"not for {OutputSettings.format_option('format', settings.format)}"
        )
    if settings.irradiance and settings.mips == "ggx":
        raise CubelightError("Irradiance has no roughness: set Mips to Box or None, not GGX")


def _check_engine_imports(extension: str, settings: OutputSettings) -> None:
    engine = TARGET_ENGINES[settings.engine]
    if extension not in engine.importable_formats:
        raise CubelightError(
            f"{engine.label} cannot import a {extension} cubemap: "
            f"write {_format_choices(tuple(engine.importable_formats))}"
        )
    kind, requested = (
        ("format", settings.format) if extension in WRITABLE_CONTAINERS else ("layout", settings.layout)
    )
    if requested not in ("auto", *engine.importable_formats[extension]):
        choices = tuple(
            OutputSettings.format_choice(kind, value) for value in engine.importable_formats[extension]
        )
        suggestion = f"choose the {kind} {_format_choices(choices)}"
        matching_extensions = tuple(
            other for other, supported in engine.importable_formats.items() if requested in supported
        )
        if alternatives := matching_extensions or tuple(
            other for other in list(engine.importable_formats)[:1] if other != extension
        ):
            suggestion = f"write {_format_choices(alternatives)}, or {suggestion}"
        raise CubelightError(
            f"{engine.label} cannot import a {extension} file with the {kind} "
            f"{OutputSettings.format_choice(kind, requested)}: {suggestion}"
        )


def _format_choices(choices: tuple[str, ...]) -> str:
    return f"{', '.join(choices[:-1])} or {choices[-1]}" if len(choices) > 1 else choices[0]
