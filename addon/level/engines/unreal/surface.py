"""Translate a glTF material into the inputs of an Unreal material."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ....export.glb import GltfDocument
from .graph import Graph, Pin, SamplerType
from .textures import TextureLibrary, TextureUsage

_SAMPLERS: dict[TextureUsage, SamplerType] = {"Color": "COLOR", "Data": "LINEAR_COLOR", "Normal": "NORMAL"}
_SUPPORTED_EXTENSIONS = ("emissive_strength", "ior", "specular", "unlit")
_DEFAULT_IOR = 1.5
#: Unreal's Specular of 1 is this reflectance.
_MAX_F0 = 0.08


@dataclass
class Surface:
    color: Pin
    alpha: Pin
    metallic: Pin
    roughness: Pin
    specular: Pin
    emission: Pin
    #: In tangent space.
    normal: Pin | None
    is_lit: bool


def compute_f0(ior: float) -> float:
    return ((ior - 1) / (ior + 1)) ** 2


def build_surface(
    graph: Graph,
    textures: TextureLibrary,
    material: GltfDocument,
    report: Callable[[str], None],
    *,
    has_vertex_colors: bool,
) -> Surface:
    """`report` receives what Unreal cannot show."""
    pbr = material.get("pbrMetallicRoughness", {})
    extensions = {
        name.removeprefix("KHR_materials_"): values for name, values in material.get("extensions", {}).items()
    }
    for name in sorted(extensions.keys() - _SUPPORTED_EXTENSIONS):
        report(f"Materials have no {name.replace('_', ' ')}")

    def sample_texture(name: str, reference: GltfDocument | None, usage: TextureUsage) -> Pin | None:
        if not reference:
            return None
        if asset := textures.get_model_texture(reference["index"], usage):
            return graph.add_texture(
                f"{name}Texture", asset, _SAMPLERS[usage], _add_uvs(graph, name, reference)
            )
        report("Textures other than PNG and JPEG are left out")
        return None

    def multiply_pins(value: Pin, factor: Pin | None, output: str) -> Pin:
        if not factor:
            return value
        return graph.add_expression("Multiply", {"A": value, "B": factor.select_output(output)})

    base_color = pbr.get("baseColorFactor", (1, 1, 1, 1))
    color_texel = sample_texture("BaseColor", pbr.get("baseColorTexture"), "Color")
    color = multiply_pins(graph.add_parameter("BaseColor", base_color), color_texel, "RGB")
    alpha = multiply_pins(graph.add_parameter("Opacity", base_color[3]), color_texel, "A")
    if has_vertex_colors:
        encoded = graph.add_expression("VertexColor")
        decoding = "lerp(pow((Encoded + 0.055) / 1.055, 2.4), Encoded / 12.92, step(Encoded, 0.04045))"
        color = multiply_pins(color, graph.add_code("Decode sRGB", 3, decoding, Encoded=encoded), "")
        alpha = multiply_pins(alpha, encoded, "A")
    data_texel = sample_texture("MetallicRoughness", pbr.get("metallicRoughnessTexture"), "Data")
    strength = extensions.get("emissive_strength", {}).get("emissiveStrength", 1)
    emission = multiply_pins(
        graph.add_parameter(
            "Emission", [strength * value for value in material.get("emissiveFactor", (0, 0, 0))]
        ),
        sample_texture("Emission", material.get("emissiveTexture"), "Color"),
        "RGB",
    )
    if normal := sample_texture("Normal", material.get("normalTexture"), "Normal"):
        code = "normalize(Texel * float3(NormalScale, NormalScale, 1))"
        scale = material["normalTexture"].get("scale", 1)
        normal = graph.add_code("Normal strength", 3, code, Texel=normal, NormalScale=scale)
    specular = extensions.get("specular", {})
    f0 = compute_f0(extensions.get("ior", {}).get("ior", _DEFAULT_IOR)) * specular.get("specularFactor", 1)
    if specular.keys() & {"specularTexture", "specularColorTexture"}:
        report("Specular textures are left out")
    is_lit = "unlit" not in extensions
    return Surface(
        color,
        alpha,
        multiply_pins(graph.add_parameter("Metallic", pbr.get("metallicFactor", 1)), data_texel, "B"),
        multiply_pins(graph.add_parameter("Roughness", pbr.get("roughnessFactor", 1)), data_texel, "G"),
        graph.add_parameter("Specular", min(f0 * max(specular.get("specularColorFactor", [1])) / _MAX_F0, 1)),
        emission if is_lit else color,
        normal,
        is_lit,
    )


def _add_uvs(graph: Graph, name: str, reference: GltfDocument) -> Pin:
    transform = reference.get("extensions", {}).get("KHR_texture_transform", {})
    uv_set = transform.get("texCoord", reference.get("texCoord", 0))
    uvs = graph.add_expression("TextureCoordinate", coordinate_index=uv_set)
    if not transform:
        return uvs
    (scale_u, scale_v), (offset_u, offset_v) = transform.get("scale", (1, 1)), transform.get("offset", (0, 0))
    cosine, sine = math.cos(transform.get("rotation", 0)), math.sin(transform.get("rotation", 0))
    return graph.add_code(
        "UV transform",
        2,
        "float2(dot(U, float3(UV, 1)), dot(V, float3(UV, 1)))",
        UV=uvs,
        U=graph.add_parameter(f"{name}U", (scale_u * cosine, scale_v * sine, offset_u)),
        V=graph.add_parameter(f"{name}V", (-scale_u * sine, scale_v * cosine, offset_v)),
    )
