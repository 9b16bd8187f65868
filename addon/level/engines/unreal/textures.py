"""Write the level's images in formats that Unreal imports, each once, with their texture settings."""

from functools import cache
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np

from ....blender.images import write_exr
from ....convert.engines import TARGET_ENGINES
from ....convert.output import OutputSettings, write_cubemap
from ....export.glb import GltfDocument
from ...assets import read_light_volume, read_panorama_cubemap
from ...description import LightVolume, Panorama
from .model import Model
from .names import NameTable, sanitize_name
from .plan import Plan, Properties, TextureAsset, encode_enum

TextureUsage: TypeAlias = Literal["Color", "Data", "Normal"]

_DIRECTORY = "unreal_textures"
_IMAGE_SUFFIXES = {"image/png": ".png", "image/jpeg": ".jpg"}
_ADDRESS_MODES = {10497: "TA_WRAP", 33071: "TA_CLAMP", 33648: "TA_MIRROR"}
_REPEAT, _NEAREST = 10497, 9728
_MIN_FACE_SIZE = 32
_HDR = {"srgb": False, "compression_settings": encode_enum("TextureCompressionSettings", "TC_HDR")}
_LOOKUP_TABLE = {
    **_HDR,
    "mip_gen_settings": encode_enum("TextureMipGenSettings", "TMGS_NO_MIPMAPS"),
    "filter": encode_enum("TextureFilter", "TF_BILINEAR"),
    **dict.fromkeys(("address_x", "address_y"), encode_enum("TextureAddress", "TA_CLAMP")),
    "virtual_texture_streaming": False,
}


class TextureLibrary:
    """Each `get_` method returns the name of an asset, and adds it to the plan at its first use."""

    def __init__(self, plan: Plan, directory: Path, model: Model) -> None:
        self._plan, self._directory, self._model = plan, directory, model
        self._names = NameTable()
        (directory / _DIRECTORY).mkdir(exist_ok=True)
        self.get_lookup_table = cache(self._add_lookup_table)
        self.get_light_volume = cache(self._add_light_volume)
        self.get_cubemap = cache(self._add_cubemap)
        self._get_image = cache(self._add_image)

    def get_model_texture(self, texture_index: int, usage: TextureUsage) -> str | None:
        """Return None if Unreal cannot read the image."""
        texture = self._model.document["textures"][texture_index]
        if "source" not in texture:
            return None
        return self._get_image(texture["source"], texture.get("sampler"), usage)

    def _add_image(self, image_index: int, sampler_index: int | None, usage: TextureUsage) -> str | None:
        image: GltfDocument = self._model.document["images"][image_index]
        if not (suffix := _IMAGE_SUFFIXES.get(image["mimeType"])):
            return None
        sampler = {} if sampler_index is None else self._model.document["samplers"][sampler_index]
        compression = "TC_NORMALMAP" if usage == "Normal" else "TC_DEFAULT"
        filter_name = "TF_NEAREST" if sampler.get("magFilter") == _NEAREST else "TF_DEFAULT"
        properties = {
            "compression_settings": encode_enum("TextureCompressionSettings", compression),
            "srgb": usage == "Color",
            "flip_green_channel": usage == "Normal",  # glTF's green points up, and Unreal's down.
            "address_x": encode_enum("TextureAddress", _ADDRESS_MODES[sampler.get("wrapS", _REPEAT)]),
            "address_y": encode_enum("TextureAddress", _ADDRESS_MODES[sampler.get("wrapT", _REPEAT)]),
            "filter": encode_enum("TextureFilter", filter_name),
            "virtual_texture_streaming": False,
        }
        # With `usage` last, no name ends like a UDIM tile.
        name = f"{sanitize_name(image.get('name', ''), 'Image')}_{usage}"
        asset = self._add_asset(name, suffix, properties)
        (self._directory / asset.file).write_bytes(self._model.read_buffer_view(image["bufferView"]))
        return asset.name

    def _add_lookup_table(self, file: str, name: str) -> str:
        """`file` is a half-float EXR of the level: an atlas, or the display transform."""
        self._plan.textures.append(TextureAsset(self._names.allocate_name(f"T_{name}"), file, _LOOKUP_TABLE))
        return self._plan.textures[-1].name

    def _add_light_volume(self, volume: LightVolume) -> str:
        """The column is coefficient × x count + x, and the row is y × z count + z, in glTF's axes."""
        coefficients = np.add(*read_light_volume(self._directory, volume)).transpose(1, 0, 3, 2, 4)
        pixels = np.insert(coefficients.reshape(-1, 9 * volume.counts[0], 3), 3, 1, axis=2)
        asset = self._add_asset("LightVolume", ".exr", _LOOKUP_TABLE)
        write_exr(pixels, self._directory / asset.file, half=True, codec="ZIP")
        return asset.name

    def _add_cubemap(self, panorama: Panorama, is_prefiltered: bool = False) -> str:
        cube = read_panorama_cubemap(self._directory, panorama, _compute_face_size(panorama))
        mips = "TMGS_LEAVE_EXISTING_MIPS" if is_prefiltered else "TMGS_NO_MIPMAPS"
        properties = {**_HDR, "mip_gen_settings": encode_enum("TextureMipGenSettings", mips)}
        asset = self._add_asset(f"{sanitize_name(Path(panorama.file).stem, 'Sky')}_Cube", ".dds", properties)
        settings = OutputSettings(engine="unreal", format="rgba16f", mips="ggx" if is_prefiltered else "none")
        write_cubemap(cube, self._directory / asset.file, settings)
        return asset.name

    def _add_asset(self, stem: str, suffix: str, properties: Properties) -> TextureAsset:
        name = self._names.allocate_name(f"T_{stem}")
        self._plan.textures.append(TextureAsset(name, f"{_DIRECTORY}/{name}{suffix}", properties))
        return self._plan.textures[-1]


def compute_mip_level(panorama: Panorama, roughness: float) -> float:
    """Return the level of the prefiltered cubemap of `panorama` that has `roughness`."""
    roughnesses = TARGET_ENGINES["unreal"].compute_roughnesses(_compute_face_size(panorama))
    return float(np.interp(roughness, roughnesses, np.arange(len(roughnesses))))


def _compute_face_size(panorama: Panorama) -> int:
    """Return a power of two that keeps the panorama's detail."""
    return max(1 << (panorama.width // 4 - 1).bit_length(), _MIN_FACE_SIZE)
