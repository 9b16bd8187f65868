"""A mirror's settings and presets. Importable without Blender."""

from dataclasses import dataclass
from typing import Any

from ..core.lighting import declare_lighting
from ..core.parameters import ParameterSpec
from ..core.settings import Settings, declare_setting

MODES = {
    "live": ("Live", "Ray-traced in Cycles, and by a plane probe in EEVEE"),
    "captured": ("Captured", "Projected from an image that is captured for the scene's camera"),
}
_BLEND_MODES = {
    "mix": ("Mix", "The reflection replaces the surface"),
    "add": ("Add", "The reflection is added to the surface"),
    "multiply": ("Multiply", "The reflection is multiplied by the surface's color"),
    "screen": ("Screen", "The reflection is added, less so where the surface's color is bright"),
}
_DISTORTION_SOURCES = {
    "surface": ("Own Normal", "The material's normal or bump map; without one, its color as a bump map"),
    "texture": ("Own Texture", "The material's color, as a bump map"),
    "bump_map": ("Bump Map", "An image of heights"),
    "normal_map": ("Normal Map", "An image of normals, in tangent space"),
    "ripples": ("Ripples", "Procedural waves that need no image or UVs"),
}
_REFLECT_MODES = {
    "all": ("Everything", "Reflect every object"),
    "only": ("Only Listed", "Reflect only the listed objects, and no sky"),
    "except": ("All but Listed", "Exclude the listed objects from the reflection"),
}
TINT = ParameterSpec("Tint", (1.0, 1.0, 1.0), "Color that the reflection is multiplied by", maximum=None)
_FACTOR_OPTIONS: dict[str, Any] = {"minimum": 0.0, "maximum": 1.0, "subtype": "FACTOR"}


@dataclass(frozen=True)
class MirrorMaterialSettings(Settings):
    """Settings of both modes. A change takes effect immediately."""

    mode: str = declare_setting("live", "Mode", "Where the reflection comes from", choices=MODES)
    strength: float = declare_setting(1.0, "Strength", "How much the surface reflects", **_FACTOR_OPTIONS)
    blend: str = declare_setting(
        "mix", "Blend", "How the reflection is combined with the surface", choices=_BLEND_MODES
    )
    blur: float = declare_setting(
        0.0, "Blur", "Roughness of the reflection and the refraction", **_FACTOR_OPTIONS
    )
    fresnel: float = declare_setting(
        0.0, "Fresnel", "How much weaker the reflection is head-on than at a grazing angle", **_FACTOR_OPTIONS
    )
    refraction: float = declare_setting(
        0.0, "Refraction", "Fraction of light that the surface transmits", **_FACTOR_OPTIONS
    )
    ior: float = declare_setting(
        1.5, "IOR", "Index of refraction, for Fresnel too: water 1.33, glass 1.5", minimum=1, maximum=4
    )
    distortion: float = declare_setting(
        0.0, "Distortion", "How much bumps bend the reflection", minimum=0, maximum=10, soft_max=1
    )
    distortion_source: str = declare_setting(
        "surface", "Bumps", "Where the bumps come from", choices=_DISTORTION_SOURCES
    )
    distortion_scale: float = declare_setting(
        1.0,
        "Scale",
        "Repeats of the image across the UVs, or ripples per unit of length",
        minimum=0.001,
        maximum=1000,
    )
    ripple_speed: float = declare_setting(
        0.0, "Speed", "How often the ripples renew in 100 frames", minimum=0, maximum=100
    )


@dataclass(frozen=True)
class CaptureSettings(Settings):
    """Settings of Captured mode. A change takes effect at the next capture."""

    reflect: str = declare_setting(
        "all", "Reflect", "Which objects show in the mirror", choices=_REFLECT_MODES
    )
    reflect_sky: bool = declare_setting(
        True, "Sky", "Reflect the world; without it, the surface shows there instead"
    )
    fade: float = declare_setting(
        0.0,
        "Fade",
        "Distance from the plane at which reflections have faded away; 0 for no fading",
        minimum=0,
        maximum=1e9,
        subtype="DISTANCE",
    )
    bounces: int = declare_setting(
        1, "Bounces", "How many times mirrors show within this mirror", minimum=0, maximum=8
    )
    resolution: int = declare_setting(
        100,
        "Resolution",
        "Size of the captured image, as a percentage of the render size",
        minimum=1,
        maximum=400,
        soft_max=100,
        subtype="PERCENTAGE",
    )
    samples: int = declare_setting(
        0,
        "Samples",
        "Samples per pixel; 0 uses the scene's, or at most 8 with baked lighting",
        minimum=0,
        maximum=65536,
    )
    lighting: str = declare_lighting()


#: name: (label, description)
PRESET_LABELS = {
    "mirror": ("Mirror", "A full, sharp reflection"),
    "polished_floor": ("Polished Floor", "A soft reflection over the surface, strongest at a grazing angle"),
    "water": ("Water", "Animated ripples with reflection and refraction"),
}
PRESETS = {
    "mirror": MirrorMaterialSettings(),
    "polished_floor": MirrorMaterialSettings(strength=0.8, blur=0.12, fresnel=0.75, distortion=0.1),
    "water": MirrorMaterialSettings(
        fresnel=0.95,
        refraction=0.85,
        ior=1.33,
        distortion=0.15,
        distortion_source="ripples",
        distortion_scale=2.0,
        ripple_speed=3.0,
    ),
}
