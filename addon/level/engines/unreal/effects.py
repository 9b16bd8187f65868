"""Add the lit material, chrome, mirrors, blending and distance fog to a surface."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from .....shaders.blend_states import BlendFactor
from ....export.glb import GltfDocument
from ...description import Blend, Chrome, Fog, Mirror, Phong
from . import hlsl
from .graph import Graph, Pin
from .space import CENTIMETERS_PER_METER, convert_direction, convert_position
from .surface import Surface, compute_f0
from .textures import TextureLibrary, compute_mip_level

BlendMode: TypeAlias = Literal["OPAQUE", "MASKED", "TRANSLUCENT", "ADDITIVE", "MODULATE", "ALPHA_COMPOSITE"]

#: By source and destination factor, for the operator ADD.
_BLEND_MODES: dict[tuple[BlendFactor, BlendFactor], BlendMode] = {
    ("ONE", "ZERO"): "OPAQUE",
    ("SRC_ALPHA", "INV_SRC_ALPHA"): "TRANSLUCENT",
    ("ONE", "ONE"): "ADDITIVE",
    ("SRC_ALPHA", "ONE"): "ADDITIVE",
    ("DEST_COLOR", "ZERO"): "MODULATE",
    ("ZERO", "SRC_COLOR"): "MODULATE",
    ("ONE", "INV_SRC_ALPHA"): "ALPHA_COMPOSITE",
}
_ALPHA_MODES: dict[str, BlendMode] = {"OPAQUE": "OPAQUE", "MASK": "MASKED", "BLEND": "TRANSLUCENT"}


def add_view_inputs(graph: Graph) -> dict[str, Pin]:
    return {
        "Normal": graph.add_expression("PixelNormalWS"),
        "ToCamera": graph.add_expression("CameraVectorWS"),
    }


def apply_phong(graph: Graph, surface: Surface, phong: Phong) -> None:
    radius = phong.radius * CENTIMETERS_PER_METER if phong.is_point else 0
    surface.is_lit = False
    surface.emission = graph.add_code(
        "Phong",
        3,
        hlsl.PHONG,
        **add_view_inputs(graph),
        Position=graph.add_expression("WorldPosition"),
        Color=surface.color,
        AmbientColor=phong.ambient_color,
        LightColor=phong.light_color,
        SpecularColor=phong.specular_color,
        SpecularPower=phong.specular_power,
        LightVector=convert_position(phong.light_vector),
        IsPointLight=phong.is_point,
        InverseLightRadius=1 / radius if radius else 0,
    )


def apply_mirror(graph: Graph, surface: Surface, mirror: Mirror) -> None:
    """A planar reflection shows only in the specular term, so the mirror's share becomes smooth metal."""
    amount = graph.add_code(
        "Mirror amount",
        1,
        hlsl.MIRROR_AMOUNT,
        **add_view_inputs(graph),
        Alpha=surface.alpha,
        MirrorStrength=mirror.strength,
        MirrorFresnel=mirror.fresnel,
        MirrorF0=compute_f0(mirror.ior),
    )
    surface.color = _add_lerp(graph, surface.color, graph.add_parameter("MirrorTint", mirror.tint), amount)
    surface.metallic = _add_lerp(graph, surface.metallic, _add_constant(graph, 1), amount)
    surface.roughness = graph.add_parameter("MirrorBlur", mirror.blur)
    surface.emission = _add_lerp(graph, surface.emission, _add_constant(graph, 0), amount)


def apply_chrome(graph: Graph, surface: Surface, chrome: Chrome, textures: TextureLibrary) -> None:
    ray = graph.add_expression("ReflectionVectorWS")
    if box := chrome.box:
        ray = graph.add_code(
            "Box projection",
            3,
            hlsl.BOX_PROJECTION,
            Ray=ray,
            Position=graph.add_expression("WorldPosition"),
            BoxCenter=convert_position(box.center),
            BoxExtent=convert_position(np.divide(box.size, 2)),
            BoxAxis=convert_direction((math.cos(box.rotation), 0, -math.sin(box.rotation))),
            CaptureOrigin=convert_position(chrome.origin),
        )
    amount = graph.add_code(
        "Chrome amount",
        1,
        hlsl.CHROME_AMOUNT,
        **add_view_inputs(graph),
        ChromeAmount=chrome.amount,
        ChromeFresnel=chrome.fresnel,
    )
    if not chrome.keep_material:
        ambient = graph.add_parameter("ChromeAmbientColor", chrome.ambient_color)
        surface.emission = graph.add_expression("Multiply", {"A": surface.color, "B": ambient})
        surface.is_lit = False
    cubemap = textures.get_cubemap(chrome.panorama, chrome.roughness > 0)
    surface.emission = graph.add_code(
        "Chrome",
        3,
        hlsl.CHROME,
        Surface=surface.emission,
        Ray=ray,
        Amount=amount,
        Cube=graph.add_texture("ChromeCubemap", cubemap, "LINEAR_COLOR"),
        ReflectionColor=chrome.reflection_color,
        ChromeMip=compute_mip_level(chrome.panorama, chrome.roughness),
    )
    _attenuate_lighting(graph, surface, amount)


def apply_blending(
    graph: Graph, surface: Surface, blend: Blend | None, material: GltfDocument, report: Callable[[str], None]
) -> BlendMode:
    """Return the material's blend mode, and leave its opacity in `surface.alpha`."""
    mode = _ALPHA_MODES[material.get("alphaMode", "OPAQUE")]
    clip = material.get("alphaCutoff", 0.5) if mode == "MASKED" else None
    if blend:
        clip, factors = blend.clip, (blend.source_factor, blend.destination_factor)
        if blend.operator == "ADD" and factors in _BLEND_MODES:
            mode = _BLEND_MODES[factors]
        else:
            mode = "ADDITIVE" if blend.operator == "ADD" and factors[1] == "INV_SRC_COLOR" else "TRANSLUCENT"
            report(f"Unreal has no such blend state, so these are {mode.capitalize()}")
        if clip is not None and mode in ("OPAQUE", "TRANSLUCENT"):
            mode = "MASKED"
    if clip is not None:
        surface.alpha = graph.add_code(
            "Clip", 1, "step(ClipValue, Alpha)", Alpha=surface.alpha, ClipValue=clip
        )
    if blend and mode == "ADDITIVE" and blend.source_factor != "SRC_ALPHA":
        surface.alpha = _add_constant(graph, 1)
    if blend and mode not in ("OPAQUE", "MASKED"):
        opacity = graph.add_parameter("BlendOpacity", blend.opacity)
        surface.alpha = graph.add_expression("Multiply", {"A": surface.alpha, "B": opacity})
        if mode in ("MODULATE", "ALPHA_COMPOSITE"):  # Unreal does not weight their color by the opacity.
            neutral = _add_constant(graph, mode == "MODULATE")
            surface.emission = _add_lerp(graph, neutral, surface.emission, opacity)
    return mode


def apply_fog(graph: Graph, surface: Surface, fog: Fog, mode: BlendMode) -> None:
    """Unreal has no linear or squared fog, so each material computes it."""
    scale = 1 / max(fog.range, 1e-6) if fog.kind == "DISTANCE" else fog.density
    amount = graph.add_code(
        "Fog amount",
        1,
        hlsl.FOG_AMOUNTS[fog.kind],
        Position=graph.add_expression("WorldPosition"),
        CameraPosition=graph.add_expression("CameraPositionWS"),
        FogStart=fog.start * CENTIMETERS_PER_METER,
        FogScale=scale / CENTIMETERS_PER_METER,
    )
    # Fog must neither tint nor emit the light of Unreal's bake.
    amount = graph.add_expression(
        "LightmassReplace", {"Realtime": amount, "Lightmass": _add_constant(graph, 0)}
    )
    if mode in ("ADDITIVE", "MODULATE"):
        color = _add_constant(graph, mode == "MODULATE")
    else:
        color = graph.add_parameter("FogColor", fog.color)
    if mode == "ALPHA_COMPOSITE":
        color = graph.add_expression("Multiply", {"A": color, "B": surface.alpha})
    surface.emission = _add_lerp(graph, surface.emission, color, amount)
    _attenuate_lighting(graph, surface, amount)


def _attenuate_lighting(graph: Graph, surface: Surface, amount: Pin) -> None:
    if surface.is_lit:
        surface.color = _add_lerp(graph, surface.color, _add_constant(graph, 0), amount)
        surface.specular = _add_lerp(graph, surface.specular, _add_constant(graph, 0), amount)


def _add_lerp(graph: Graph, start: Pin, end: Pin, amount: Pin) -> Pin:
    return graph.add_expression("LinearInterpolate", {"A": start, "B": end, "Alpha": amount})


def _add_constant(graph: Graph, value: float) -> Pin:
    return graph.add_expression("Constant", r=float(value))
