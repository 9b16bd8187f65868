"""The settings of a cubemap capture."""

from dataclasses import dataclass

from ..core.lighting import declare_lighting
from ..core.settings import Settings, declare_setting
from ..errors import CubelightError

MAX_SIZE = 4096
#: Baked diffuse light has no noise, so its samples only smooth edges and highlights.
_BAKED_SAMPLE_DIVISOR = 8


@dataclass(frozen=True)
class CaptureSettings(Settings):
    size: int = declare_setting(
        256, "Size", "Width of a face in pixels", minimum=1, maximum=MAX_SIZE, subtype="PIXEL"
    )
    samples: int = declare_setting(
        16,
        "Samples",
        "Samples per pixel. Baked lighting takes an eighth of them",
        minimum=1,
        maximum=1 << 16,
        soft_max=1024,
    )
    renderer: str = declare_setting(
        "cycles",
        "Renderer",
        "The render engine for the six views",
        choices={
            "cycles": ("Cycles", "Path-traced light"),
            "eevee": ("EEVEE", "Real-time light, as in the viewport"),
            "workbench": ("Workbench", "Fast solid shading"),
        },
    )
    denoise: bool = declare_setting(
        True, "Denoise", "Denoise Cycles renders, if Blender has OpenImageDenoise"
    )
    clip_start: float = declare_setting(
        0.0, "Clip Start", "Near clip distance; 0 fits it to the scene", minimum=0, unit="LENGTH"
    )
    clip_end: float = declare_setting(
        0.0, "Clip End", "Far clip distance; 0 includes the whole scene", minimum=0, unit="LENGTH"
    )
    lighting: str = declare_lighting()

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.clip_end <= self.clip_start:
            raise CubelightError(
                f"{self.format_option('clip_end')} is {self.clip_end:g}, and must be greater than "
                f"{self.format_option('clip_start')}, which is {self.clip_start:g}"
            )

    @property
    def is_baked(self) -> bool:
        """Workbench draws no materials, so it has no baked lighting."""
        return self.lighting == "baked" and self.renderer != "workbench"

    @property
    def sample_count(self) -> int:
        return -(-self.samples // _BAKED_SAMPLE_DIVISOR) if self.is_baked else self.samples

    @property
    def is_denoised(self) -> bool:
        return self.denoise and not self.is_baked
