"""The WorldEnvironment, with the sky, fog and view transform."""

import numpy as np

from ....blender.images import write_image
from ....core.arrays import Pixels
from ....texture.color import decode_srgb
from ...assets import read_display_lut
from ...description import Fog
from .builder import ASSET_DIRECTORY, SceneBuilder
from .colors import pack_color
from .import_options import PANORAMA, TEXTURE_3D
from .text_format import Properties
from .uniforms import pack_box, pack_fog, pack_uniforms

_SKY_BACKGROUND = 2
#: 256 texels: the one size for which Godot has a fast filter.
_REAL_TIME_SIZE_INDEX = 3
_REINHARD = 1
#: So high that Reinhard's curve is x ÷ (1 + x).
_REINHARD_WHITE = 1000.0
_LUT_SIZE = 64
_EXPONENTIAL_FOG, _DEPTH_FOG = 0, 1


def add_environment(builder: SceneBuilder) -> None:
    properties = _create_sky_properties(builder) | _create_display_properties(builder)
    if fog := builder.level.fog:
        properties |= _approximate_fog(fog)
    environment = builder.scene.add_resource("Environment", properties)
    builder.scene.add_node(".", "WorldEnvironment", "WorldEnvironment", {"environment": environment})


def _create_sky_properties(builder: SceneBuilder) -> Properties:
    """PanoramaSkyMaterial has no fog, and the Compatibility renderer would decode its HDR image as sRGB."""
    sky, fog, scene = builder.level.sky, builder.level.fog, builder.scene
    fog = fog if fog and fog.affects_sky else None
    # Godot filters a sky again whenever the camera moves, if its shader reads POSITION.
    has_parallax = sky.cube or (fog and fog.kind == "HEIGHT")
    name = "parallax_sky.gdshader" if has_parallax else "sky.gdshader"
    file = builder.copy_runtime_files(name, "sky.gdshaderinc", "common.gdshaderinc", "fog.gdshaderinc")
    uniforms = {
        "background": builder.import_file(sky.background.file, PANORAMA),
        "background_strength": sky.background.strength,
        "lighting": builder.import_file(sky.lighting.file, PANORAMA),
        "lighting_strength": sky.lighting.strength,
    }
    material: Properties = {"shader": scene.add_external_resource("Shader", file)}
    material |= pack_uniforms("", uniforms) | pack_fog(fog) | pack_box(sky.cube)
    # Sizes are 32 × 2ⁿ. Filtering more texels than the panorama has would only take longer.
    size_index = min(max((sky.lighting.width // 4 // 32).bit_length() - 1, 0), _REAL_TIME_SIZE_INDEX)
    properties: Properties = {
        "sky_material": scene.add_resource("ShaderMaterial", material),
        "radiance_size": _REAL_TIME_SIZE_INDEX if has_parallax else size_index,
    }
    return {"background_mode": _SKY_BACKGROUND, "sky": scene.add_resource("Sky", properties)}


def _create_display_properties(builder: SceneBuilder) -> Properties:
    """Godot's color correction takes values from 0 to 1, so Reinhard's curve serves as the LUT's shaper."""
    display = builder.level.display
    properties: Properties = {"tonemap_exposure": 2.0**display.exposure}
    if (display.view_transform, display.look, display.gamma, display.has_curves) == (
        "Standard",
        "None",
        1,
        False,
    ):
        return properties
    file = f"{ASSET_DIRECTORY}/view_transform.png"
    write_image(_resample_lut(builder), builder.prepare_path(file), alpha=False)
    lut = builder.import_file(file, TEXTURE_3D.with_options({"slices/vertical": _LUT_SIZE}))
    properties |= {"tonemap_mode": _REINHARD, "tonemap_white": _REINHARD_WHITE}
    return properties | {"adjustment_enabled": True, "adjustment_color_correction": lut}


def _resample_lut(builder: SceneBuilder) -> Pixels:
    """Return the linear pixels of a column of slices, whose coordinates are sRGB(Reinhard(exposed light))."""
    display = builder.level.display
    # Godot samples the coordinate as it is, so each texel is for its center. The first must still give black.
    centers = np.tile((np.arange(_LUT_SIZE, dtype=np.float32)[:, None] + 0.5) / _LUT_SIZE, (1, 1, 4))
    decode_srgb(centers)
    shaped = centers[0, :, 0]
    shaped[0] = 0
    light = shaped / (1 - shaped) / 2**display.exposure
    positions = np.log2(1 + light / display.lut_toe) / display.lut_stops * (display.lut_size - 1)
    offsets = positions.clip(0, display.lut_size - 1)[:, None] - np.arange(display.lut_size)
    weights = np.maximum(1 - np.abs(offsets), 0).astype(np.float32)
    lut = read_display_lut(builder.directory, display)
    for axis in range(3):
        lut = np.moveaxis(np.tensordot(weights, lut, (1, axis)), 0, axis)
    pixels = np.ones((_LUT_SIZE**2, _LUT_SIZE, 4), np.float32)
    pixels[..., :3] = lut.reshape(-1, _LUT_SIZE, 3)
    decode_srgb(pixels)
    return pixels


def _approximate_fog(fog: Fog) -> Properties:
    """Return Godot's nearest fog, for objects that the user adds. The level's materials override it."""
    properties: Properties = {
        "fog_enabled": True,
        "fog_light_color": pack_color(fog.color),
        "fog_sky_affect": 0.0,
    }
    # Setting the mode resets the density, so it comes first.
    if fog.kind == "EXPONENTIAL":
        return properties | {"fog_mode": _EXPONENTIAL_FOG, "fog_density": float(fog.density)}
    if fog.kind == "HEIGHT":
        return properties | {"fog_mode": _EXPONENTIAL_FOG, "fog_density": fog.density / 10 * np.log(2) ** 2}
    depth = fog.range if fog.kind == "DISTANCE" else 1.7 / max(fog.density, 1e-6)
    properties |= {"fog_mode": _DEPTH_FOG, "fog_density": 1.0}
    return properties | {"fog_depth_begin": float(fog.start), "fog_depth_end": float(fog.start + depth)}
