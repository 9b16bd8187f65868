"""The inputs of a glTF material, with its images extracted to files."""

from dataclasses import dataclass
from math import cos, sin, sqrt
from typing import Literal, TypeAlias

import numpy as np

from ....core.arrays import Floats
from ....core.files import sanitize_filename
from ....export.glb import GltfDocument
from .builder import ASSET_DIRECTORY, SceneBuilder
from .import_options import TEXTURE
from .text_format import Expression

TextureSlot: TypeAlias = Literal["albedo", "metallic_roughness", "normal", "emission"]

_NEAREST, _CLAMP_TO_EDGE, _MIRRORED_REPEAT = 9728, 33071, 33648
_SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "image/webp": "webp"}
_SUPPORTED_EXTENSIONS = {"emissive_strength", "specular", "ior", "unlit"}
#: The opacity of glass, which stands in for its reflections.
_GLASS_ALPHA = 0.2


@dataclass(frozen=True)
class TextureInput:
    resource: Expression
    uv_set: int
    #: (2, 3), from (u, v, 1).
    transform: Floats
    is_nearest: bool
    is_repeated: bool


@dataclass(frozen=True)
class PbrInputs:
    #: Linear RGBA.
    albedo: Floats
    metallic: float
    roughness: float
    #: Godot's parameter: the reflectance of a dielectric is 0.16 × specular².
    specular: float
    emission: Floats
    normal_scale: float
    textures: dict[TextureSlot, TextureInput]
    alpha_mode: Literal["OPAQUE", "MASK", "BLEND"]
    alpha_cutoff: float
    is_double_sided: bool
    is_unlit: bool


def read_pbr_inputs(builder: SceneBuilder, material_index: int) -> PbrInputs:
    material, name = (
        builder.model.document["materials"][material_index],
        builder.level.materials[material_index].name,
    )
    base = material.get("pbrMetallicRoughness", {})
    extensions = {
        key.removeprefix("KHR_materials_"): value for key, value in material.get("extensions", {}).items()
    }
    for extension in sorted(extensions.keys() - _SUPPORTED_EXTENSIONS):
        effect = "is plain transparency" if extension == "transmission" else "is left out"
        builder.report_limitation(f"The {extension} of these materials {effect}", name)
    references: dict[TextureSlot, GltfDocument | None] = {
        "albedo": base.get("baseColorTexture"),
        "metallic_roughness": base.get("metallicRoughnessTexture"),
        "normal": material.get("normalTexture"),
        "emission": material.get("emissiveTexture"),
    }
    specular, ior = extensions.get("specular", {}), extensions.get("ior", {}).get("ior", 1.5)
    if specular.keys() & {"specularTexture", "specularColorTexture"}:
        builder.report_limitation("The specular texture of these materials is left out", name)
    specular_gain = specular.get("specularFactor", 1) * np.mean(specular.get("specularColorFactor", 1))
    transmission = extensions.get("transmission", {}).get("transmissionFactor", 0)
    emission_strength = extensions.get("emissive_strength", {}).get("emissiveStrength", 1.0)
    return PbrInputs(
        albedo=np.multiply(
            base.get("baseColorFactor", 1.0), (1, 1, 1, 1 - transmission * (1 - _GLASS_ALPHA))
        ),
        metallic=float(base.get("metallicFactor", 1)),
        roughness=float(base.get("roughnessFactor", 1)),
        specular=sqrt(specular_gain / 0.16) * abs(ior - 1) / (ior + 1),
        emission=np.multiply(material.get("emissiveFactor", [0.0] * 3), emission_strength),
        normal_scale=float(material.get("normalTexture", {}).get("scale", 1)),
        textures={slot: _read_texture(builder, value, name) for slot, value in references.items() if value},
        alpha_mode="BLEND" if transmission else material.get("alphaMode", "OPAQUE"),
        alpha_cutoff=float(material.get("alphaCutoff", 0.5)),
        is_double_sided=material.get("doubleSided", False),
        is_unlit="unlit" in extensions,
    )


def _read_texture(builder: SceneBuilder, reference: GltfDocument, material_name: str) -> TextureInput:
    document = builder.model.document
    texture = document["textures"][reference["index"]]
    sampler = document["samplers"][texture["sampler"]] if "sampler" in texture else {}
    wrap_modes = {sampler.get("wrapS"), sampler.get("wrapT")}
    if _MIRRORED_REPEAT in wrap_modes:
        builder.report_limitation("The mirrored textures of these materials repeat instead", material_name)
    transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
    angle = transform.get("rotation", 0)
    rotation = np.array([[cos(angle), sin(angle)], [-sin(angle), cos(angle)]])
    return TextureInput(
        _extract_image(builder, texture["source"]),
        transform.get("texCoord", reference.get("texCoord", 0)),
        np.column_stack([rotation * transform.get("scale", 1), transform.get("offset", (0, 0))]),
        sampler.get("magFilter") == _NEAREST,
        wrap_modes != {_CLAMP_TO_EDGE},
    )


def _extract_image(builder: SceneBuilder, image_index: int) -> Expression:
    image = builder.model.document["images"][image_index]
    stem = f"{image_index}_{sanitize_filename(image.get('name', 'image'))}"
    file = f"{ASSET_DIRECTORY}/textures/{stem}.{_SUFFIXES[image['mimeType']]}"
    if not (path := builder.prepare_path(file)).exists():
        path.write_bytes(builder.model.read_buffer_view(image["bufferView"]))
    return builder.import_file(file, TEXTURE)
