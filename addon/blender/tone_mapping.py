"""Apply a scene's view transform to an array. Not every build of Blender has OpenColorIO's Python module."""

import bpy
import numpy as np

from ..core.arrays import Pixels
from ..errors import CubelightError
from ..texture.color import decode_srgb
from ..texture.resampling import split_range
from ..texture.tone_settings import ToneSettings
from .cleanup import CleanupStack
from .color_management import convert_from_rec709
from .images import read_raw_pixels

_BLOCK_PIXEL_COUNT = 1 << 22


def apply_tone_settings(
    pixels: Pixels, settings: ToneSettings, scene: bpy.types.Scene | None = None
) -> Pixels:
    exposed = settings.apply_exposure(pixels)
    return apply_view_transform(exposed, scene) if settings.view_transform else exposed


def apply_view_transform(pixels: Pixels, scene: bpy.types.Scene | None = None) -> Pixels:
    """Return linear values whose sRGB encoding is what `scene`, by default the context's, displays.

    `pixels` are (rows, columns, 4) in linear Rec.709. Their alpha is straight, and is kept.
    """
    decode_srgb(result := encode_for_display(pixels, scene))
    return result


def encode_for_display(pixels: Pixels, scene: bpy.types.Scene | None = None) -> Pixels:
    """As `apply_view_transform`, but return the sRGB-encoded values."""
    result = np.array(pixels, np.float32)
    with CleanupStack() as cleanup:
        display_scene = cleanup.register_temporary(bpy.data.scenes.new("Cubelight view transform"))
        _copy_view_settings((scene or bpy.context.scene).view_settings, display_scene.view_settings)
        output = display_scene.render.image_settings
        output.file_format = "TIFF"
        output.color_mode, output.color_depth, output.tiff_codec = "RGB", "16", "NONE"
        path = cleanup.create_temp_directory() / "display.tif"
        for rows in split_range(len(result), max(1, _BLOCK_PIXEL_COUNT // result.shape[1])):
            block = np.array(convert_from_rec709(result[rows])[::-1], order="C")
            block[..., 3] = 1
            with CleanupStack() as block_cleanup:
                image = block_cleanup.register_temporary(
                    bpy.data.images.new(path.name, block.shape[1], len(block), float_buffer=True)
                )
                image.pixels.foreach_set(block.ravel())
                image.save_render(str(path), scene=display_scene)
            result[rows, :, :3] = read_raw_pixels(path)[..., :3]
    return result


def _copy_view_settings(
    source: bpy.types.ColorManagedViewSettings, target: bpy.types.ColorManagedViewSettings
) -> None:
    try:
        target.view_transform = source.view_transform
    except TypeError as error:
        raise CubelightError(
            f"The view transform {source.view_transform!r} is not for an sRGB display, as 8-bit files are"
        ) from error
    for name in (
        "look",
        "exposure",
        "gamma",
        "use_curve_mapping",
        "use_white_balance",
        "white_balance_temperature",
        "white_balance_tint",
    ):
        if hasattr(source, name):  # Blender 4.2 has no white balance.
            setattr(target, name, getattr(source, name))
    if source.use_curve_mapping:
        _copy_curve_mapping(source.curve_mapping, target.curve_mapping)


def _copy_curve_mapping(source: bpy.types.CurveMapping, target: bpy.types.CurveMapping) -> None:
    for name in ("black_level", "white_level", "tone", "extend", "use_clip"):
        setattr(target, name, getattr(source, name))
    for source_curve, target_curve in zip(source.curves, target.curves, strict=True):
        for _ in range(len(source_curve.points) - len(target_curve.points)):
            target_curve.points.new(0.5, 0.5)
        for source_point, target_point in zip(source_curve.points, target_curve.points, strict=True):
            target_point.location, target_point.handle_type = source_point.location, source_point.handle_type
    target.update()
