"""Bake and output settings. Importable without Blender."""

from dataclasses import dataclass
from typing import Literal

from ..core.settings import Settings, declare_setting
from ..errors import CubelightError
from ..uv.quality import QUALITY_PRESETS, LevelSize

View = Literal["lit", "baked", "lighting"]

VIEWS: dict[View, tuple[str, str]] = {
    "lit": ("Lit", "The scene's own materials under live lights"),
    "baked": ("Baked", "Surface color times the lightmap, as an engine draws it"),
    "lighting": ("Lighting Only", "The lightmap alone, on white surfaces"),
}


@dataclass(frozen=True)
class BakeSettings(Settings):
    mode: str = declare_setting(
        "full",
        "Bake",
        "Which light goes into the lightmaps",
        choices={
            "full": ("Full", "Direct and bounced light from static lights, emission and the sky"),
            "indirect": ("Indirect Only", "Only light that has bounced, for engines that add direct light"),
            "ao": ("Ambient Occlusion", "The unoccluded fraction of the hemisphere, independent of lights"),
        },
    )
    samples: int = declare_setting(
        0,
        "Samples",
        "Light paths per texel. 0 uses the quality preset's",
        minimum=0,
        maximum=65536,
        soft_max=4096,
    )
    denoise: bool = declare_setting(
        True, "Denoise", "Remove noise, where this build of Blender has a denoiser"
    )
    density: float = declare_setting(
        0.0,
        "Density",
        "Texels per meter of objects without a fixed resolution. At 0, they share the texel budget",
        minimum=0,
        maximum=1e5,
        soft_max=200,
    )
    atlas_size: int = declare_setting(
        2048,
        "Atlas Size",
        "Longest side of an atlas, a power of two. An object of a higher resolution gets a larger one",
        minimum=32,
        maximum=8192,
        subtype="PIXEL",
    )
    ao_distance: float = declare_setting(
        1.0, "Distance (m)", "Maximum distance of an occluder in ambient occlusion", minimum=1e-4, maximum=1e6
    )
    quality: str = declare_setting(
        "medium",
        "Quality",
        "Sets the texel budget and the samples, unless they are given",
        choices={
            "preview": ("Preview", "Coarse and quick"),
            "medium": ("Medium", "A level in a few minutes"),
            "high": ("High", "Finer shadows and less noise, for final lighting"),
        },
    )
    texel_budget: int = declare_setting(
        0,
        "Texel Budget",
        "Atlas texels for the whole level, which objects share by area. 0 uses the quality preset's",
        minimum=0,
        maximum=1 << 30,
    )
    directional: bool = declare_setting(
        False,
        "Directional",
        "Also bake the light's direction, so that normal and bump maps keep their shading",
    )

    def get_sample_count(self, surface_texel_count: float, level_size: LevelSize) -> int:
        return self.samples or QUALITY_PRESETS[self.quality].get_sample_count(surface_texel_count, level_size)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.atlas_size.bit_count() != 1:
            raise CubelightError(
                f"The atlas size must be a power of two, such as 1024, not {self.atlas_size}"
            )


@dataclass(frozen=True)
class OutputSettings(Settings):
    format: str = declare_setting(
        "exr",
        "Format",
        "File format of the atlases",
        choices={
            "exr": ("EXR", "Linear half floats"),
            "hdr": ("HDR", "Linear Radiance RGBE"),
            "png": ("PNG", "8-bit sRGB, to be multiplied by the intensity that the JSON file gives"),
        },
    )
    export: str = declare_setting(
        "none",
        "Model",
        "Also write the level as a model file, with the lightmap UVs as its second channel",
        choices={
            "none": ("None", "Write no model"),
            "glb": ("GLB", "Binary glTF, for three.js, Godot and Bevy"),
            "fbx": ("FBX", "For Unreal and Unity"),
        },
    )
