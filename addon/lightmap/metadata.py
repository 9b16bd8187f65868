"""The bake as stored in the .blend: its atlases as packed UDIM images, and its metadata as JSON."""

import base64
import json
import zlib
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

import bpy
import numpy as np

from ...shaders.graph.roles import Role, set_role
from ..blender.accessors import get_bake_properties
from ..blender.color_management import LINEAR_REC709, convert_from_rec709, convert_to_rec709, set_color_space
from ..blender.images import read_raw_pixels, write_exr
from ..core.arrays import Floats, Mask
from ..core.serialization import format_json
from ..errors import CubelightError
from ..scene.datablock_hash import DERIVED_KEY
from ..scene.motion import Mobility

Layer = Literal["lightmap", "direction"]

SCHEMA = 2
ATLASES_ROLE = Role.LIGHTMAP_ATLASES
#: The maximum tile count of a UDIM image.
MAX_ATLASES = 1000
#: The scene property and the name of each layer's image.
_LAYER_IMAGES: dict[Layer, tuple[str, str]] = {
    "lightmap": ("atlases", "Lightmap Atlases"),
    "direction": ("direction_atlases", "Lightmap Directions"),
}
#: The keys that a record of schema 1 can lack.
_SCHEMA_1_DEFAULTS: dict[str, object] = {
    "fingerprint": {},
    "files": {},
    "writer": "",
    "directional": False,
    "stationary_lights": [],
    "report": None,
    "probe_fingerprint": {},
}


@dataclass(frozen=True)
class BackCell:
    """The cell of an instance's lit back faces. It has the size of the front cell, in another atlas."""

    #: The name of the model's node for these faces. Unique in the bake.
    name: str
    atlas: int
    scale: list[float]
    offset: list[float]
    #: The result of `encode_face_mask` for the faces of the evaluated mesh that have a lit back.
    faces: str

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "atlas": self.atlas,
            "scale": self.scale,
            "offset": self.offset,
            "faces": self.faces,
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        return cls(values["name"], values["atlas"], values["scale"], values["offset"], values["faces"])


def encode_face_mask(mask: Mask) -> str:
    """Return one byte for each face, compressed with zlib, in Base64."""
    return base64.b64encode(zlib.compress(mask.tobytes())).decode()


def decode_face_mask(text: str) -> Mask:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)), bool)


@dataclass(frozen=True)
class AtlasTransform:
    """The location of one instance in an atlas: atlas UV = lightmap UV × `scale` + `offset`."""

    #: Unique in the bake.
    name: str
    object: str
    instancer: str | None
    #: With `location`, which is in world space, this distinguishes the instances of one instancer.
    random_id: int
    location: list[float]
    uv_map: str
    resolution: int
    atlas: int
    scale: list[float]
    offset: list[float]
    back: BackCell | None = None

    @property
    def back_transform(self) -> "AtlasTransform | None":
        """The transform of the node that has the lit back faces, if there are any."""
        if not (back := self.back):
            return None
        return replace(
            self, name=back.name, atlas=back.atlas, scale=back.scale, offset=back.offset, back=None
        )

    @property
    def gltf_offset(self) -> list[float]:
        """The offset for a top-down v axis, in both the mesh and the atlas."""
        return [self.offset[0], 1 - self.offset[1] - self.scale[1]]

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "object": self.object,
            "instancer": self.instancer,
            "random_id": self.random_id,
            "location": self.location,
            "uv_map": self.uv_map,
            "resolution": self.resolution,
            "atlas": self.atlas,
            "scale": self.scale,
            "offset": self.offset,
        } | ({"back": self.back.to_json()} if self.back else {})

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        return cls(
            name=values["name"],
            object=values["object"],
            instancer=values["instancer"],
            random_id=values["random_id"],
            location=values["location"],
            uv_map=values["uv_map"],
            resolution=values["resolution"],
            atlas=values["atlas"],
            scale=values["scale"],
            offset=values["offset"],
            back=BackCell.from_json(values["back"]) if "back" in values else None,
        )


@dataclass(frozen=True)
class BakeReport:
    """How the last bake ran."""

    #: Seconds since the epoch.
    finish_time: float
    #: Wall-clock seconds.
    duration: float
    device: str
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "finish_time": self.finish_time,
            "duration": self.duration,
            "device": self.device,
            "warnings": self.warnings,
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        return cls(values["finish_time"], values["duration"], values["device"], values["warnings"])


@dataclass
class BakeMetadata:
    mode: str
    samples: int
    denoised: bool
    #: Width and height of each atlas.
    sizes: list[list[int]]
    transforms: list[AtlasTransform]
    #: The scene's fingerprint at bake time: see `staleness.py`.
    fingerprint: dict[str, str] = field(default_factory=dict)
    #: The checksum of each output file, by its Blender path (absolute, or relative with `//`).
    files: dict[str, str] = field(default_factory=dict)
    #: The path of the .blend that wrote `files`. After Save As, it differs from the open file's.
    blend_path: str = ""
    #: Whether each atlas has a direction map: see `direction.py`.
    directional: bool = False
    #: The names of the lights of which only the bounces are in the atlases.
    stationary_lights: list[str] = field(default_factory=list)
    #: None for a bake of schema 1.
    report: BakeReport | None = None
    #: As `fingerprint`, for the light volumes, which can be baked alone.
    probe_fingerprint: dict[str, str] = field(default_factory=dict)

    @property
    def layers(self) -> list[Layer]:
        if not self.sizes:  # Only the light volumes are baked.
            return []
        return ["lightmap", "direction"] if self.directional else ["lightmap"]

    @property
    def texture_byte_count(self) -> int:
        """The GPU memory of all atlases and direction maps, as uncompressed RGBA half floats."""
        return sum(8 * width * height for width, height in self.sizes) * len(self.layers)

    def has_direct_light(self, mobility: Mobility) -> bool:
        """Return whether the atlases contain the direct light of lights with `mobility`."""
        return self.mode == "full" and mobility == "STATIC"

    @property
    def has_back_cells(self) -> bool:
        return any(transform.back for transform in self.transforms)

    def to_json(self) -> dict[str, Any]:
        return {
            "schema": SCHEMA,
            "mode": self.mode,
            "samples": self.samples,
            "denoised": self.denoised,
            "sizes": self.sizes,
            "placements": [transform.to_json() for transform in self.transforms],
            "fingerprint": self.fingerprint,
            "files": self.files,
            "writer": self.blend_path,
            "directional": self.directional,
            "stationary_lights": self.stationary_lights,
            "report": self.report and self.report.to_json(),
            "probe_fingerprint": self.probe_fingerprint,
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        if values["schema"] > SCHEMA:
            raise CubelightError("This scene was baked by a newer Cubelight: update the add-on")
        if values["schema"] == 1:
            values = _SCHEMA_1_DEFAULTS | values
        return cls(
            mode=values["mode"],
            samples=values["samples"],
            denoised=values["denoised"],
            sizes=values["sizes"],
            transforms=[AtlasTransform.from_json(transform) for transform in values["placements"]],
            fingerprint=dict(values["fingerprint"]),
            files=dict(values["files"]),
            blend_path=values["writer"],
            directional=values["directional"],
            stationary_lights=list(values["stationary_lights"]),
            report=values["report"] and BakeReport.from_json(values["report"]),
            probe_fingerprint=dict(values["probe_fingerprint"]),
        )


def has_bake(scene: bpy.types.Scene) -> bool:
    return bool(get_bake_properties(scene).atlases)


def load_metadata(scene: bpy.types.Scene) -> BakeMetadata | None:
    text = get_bake_properties(scene).record
    return BakeMetadata.from_json(json.loads(text)) if text else None


def peek_metadata(scene: bpy.types.Scene) -> BakeMetadata | None:
    """Return a cached `load_metadata`, which the caller must not modify. A record can be megabytes long."""
    return _parse_record(text) if (text := get_bake_properties(scene).record) else None


@lru_cache(maxsize=1)
def _parse_record(text: str) -> BakeMetadata:
    return BakeMetadata.from_json(json.loads(text))


def store_metadata(scene: bpy.types.Scene, metadata: BakeMetadata) -> None:
    get_bake_properties(scene).record = format_json(metadata.to_json())


def get_tile_path(directory: Path, atlas_index: int, layer: Layer = "lightmap") -> Path:
    return directory / f"cubelight_{layer}.{1001 + atlas_index}.exr"


def write_tile(directory: Path, atlas_index: int, texels: Floats) -> None:
    """Write `texels`: three channels of light, then those of the direction map if there is one."""
    height, width, channel_count = texels.shape
    if channel_count > 3:
        path = get_tile_path(directory, atlas_index, "direction")
        write_exr(texels[::-1, :, 3:], path, alpha=True, half=True, codec="ZIP")
    pixels = np.ones((height, width, 4), np.float32)
    np.minimum(convert_to_rec709(texels[..., :3]), np.finfo(np.float16).max, out=pixels[..., :3])
    write_exr(pixels[::-1], get_tile_path(directory, atlas_index), half=True, codec="ZIP")


def read_tile(directory: Path, atlas_index: int, *, is_directional: bool) -> Floats:
    """Return the texels that `write_tile` wrote."""
    layers = [convert_from_rec709(read_raw_pixels(get_tile_path(directory, atlas_index))[..., :3])]
    if is_directional:
        layers.append(read_raw_pixels(get_tile_path(directory, atlas_index, "direction")))
    return np.dstack(layers)[::-1]


def pack_atlases(directory: Path, count: int, layer: Layer = "lightmap") -> bpy.types.Image:
    """Return the tiles as one packed image, which stays in sync with the metadata on undo, save and move."""
    image = bpy.data.images.load(str(get_tile_path(directory, 0, layer)))
    image[DERIVED_KEY] = True
    if layer == "lightmap":
        set_color_space(set_role(image, ATLASES_ROLE).colorspace_settings, LINEAR_REC709)
    else:
        set_role(image, Role.LIGHTMAP_DIRECTIONS).colorspace_settings.is_data = True
        image.alpha_mode = "CHANNEL_PACKED"
    image.source = "TILED"
    for number in set(range(1001, 1001 + count)) - {tile.number for tile in image.tiles}:
        image.tiles.new(number)
    image.pack()
    for tile in image.packed_files:
        tile.filepath = "//" + Path(tile.filepath).name
    image.filepath_raw = "//" + Path(image.filepath_raw).name
    return image


def store_atlases(scene: bpy.types.Scene, directory: Path, metadata: BakeMetadata) -> None:
    """Replace the atlases of `scene` by the tiles in `directory`."""
    replace_atlases(
        scene, {layer: pack_atlases(directory, len(metadata.sizes), layer) for layer in metadata.layers}
    )


def replace_atlases(scene: bpy.types.Scene, images: dict[Layer, bpy.types.Image]) -> None:
    """Remove each previous image, unless another scene shares it."""
    properties = get_bake_properties(scene)
    for layer, (property_name, image_name) in _LAYER_IMAGES.items():
        previous_image = getattr(properties, property_name)
        setattr(properties, property_name, images.get(layer))
        if previous_image and not any(
            getattr(get_bake_properties(other_scene), property_name) == previous_image
            for other_scene in bpy.data.scenes
        ):
            bpy.data.images.remove(previous_image)
        if layer in images:
            images[layer].name = image_name


def unpack_atlases(scene: bpy.types.Scene, directory: Path, metadata: BakeMetadata) -> None:
    """Write the stored tiles of `scene` to `directory`."""
    for layer in metadata.layers:
        property_name, image_name = _LAYER_IMAGES[layer]
        if not (image := getattr(get_bake_properties(scene), property_name)):
            raise CubelightError(f"The image {image_name} was deleted: bake again")
        if not image.packed_files:
            raise CubelightError(f"The image {image.name} is no longer packed: pack it, or bake again")
        for tile in image.packed_files:
            get_tile_path(directory, tile.tile_number - 1001, layer).write_bytes(tile.packed_file.data)
