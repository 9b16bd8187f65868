"""The options of Godot's importers. The editor fills in the rest, and the paths, at the first import."""

from typing import NamedTuple

from .text_format import Properties

_LOSSLESS, _UNCOMPRESSED = 0, 3


class Importer(NamedTuple):
    name: str
    resource_type: str
    options: Properties

    def with_options(self, options: Properties) -> "Importer":
        return self._replace(options=self.options | options)


SKIPPED: Properties = {"importer": "skip"}
MODEL = Importer(
    "scene",
    "PackedScene",
    {
        "nodes/use_name_suffixes": False,
        "nodes/use_node_type_suffixes": False,
        # Generated LODs distort the lightmap UVs.
        "meshes/generate_lods": False,
        # Static: TEXCOORD_1 is kept. The next option would unwrap again.
        "meshes/light_baking": 1,
        "meshes/force_disable_compression": True,
        "gltf/naming_version": 2,
        # Discard: the scene has its own materials and texture files.
        "gltf/embedded_image_handling": 0,
        # Never exchange the UV sets.
        "gltf/texture_map_mode": 0,
    },
)
TEXTURE = Importer(
    "texture",
    "CompressedTexture2D",
    {
        "compress/mode": _LOSSLESS,
        "mipmaps/generate": True,
        "process/fix_alpha_border": False,
        "detect_3d/compress_to": 0,
    },
)
PANORAMA = TEXTURE.with_options({"compress/mode": _UNCOMPRESSED, "mipmaps/generate": False})
#: Six faces in one column.
CUBEMAP = Importer(
    "cubemap_texture",
    "CompressedCubemap",
    {"compress/mode": _UNCOMPRESSED, "mipmaps/generate": True, "slices/arrangement": 0},
)
_COLUMN: Properties = {"compress/mode": _UNCOMPRESSED, "mipmaps/generate": False, "slices/horizontal": 1}
#: Both need "slices/vertical".
TEXTURE_ARRAY = Importer(
    "2d_array_texture", "CompressedTexture2DArray", _COLUMN | {"compress/channel_pack": 1}
)
TEXTURE_3D = Importer("3d_texture", "CompressedTexture3D", _COLUMN)
