"""The resolution, padding and density settings of a scene. Importable without Blender."""

from dataclasses import dataclass, replace

from ..core.settings import Settings, declare_setting
from ..errors import CubelightError
from ..geometry.resolution import MAX_RESOLUTION
from .quality import QUALITY_PRESETS


@dataclass(frozen=True)
class CheckSettings(Settings):
    resolution: int = declare_setting(
        0,
        "Default Resolution",
        "Lightmap size of objects that set none. At 0, each gets one from its area, within the texel budget",
        minimum=0,
        maximum=MAX_RESOLUTION,
        subtype="PIXEL",
    )
    padding: int = declare_setting(
        2, "Padding", "Minimum gap between UV islands, in texels", minimum=1, maximum=16
    )
    min_density: float = declare_setting(
        0.0, "Minimum", "Texels per meter that show as blue", minimum=0, maximum=1e5
    )
    ideal_density: float = declare_setting(
        20.0,
        "Ideal",
        "Texels per meter that show as green, and the target of automatic resolutions",
        minimum=0.001,
        maximum=1e5,
    )
    max_density: float = declare_setting(
        80.0, "Maximum", "Texels per meter that show as red", minimum=0.001, maximum=1e5
    )
    # Copied from `BakeSettings`, which declares them.
    density: float = 0.0
    texel_budget: int = QUALITY_PRESETS["medium"].texel_budget
    #: The fraction of `texel_budget` that a sparse level gets.
    sparse_fraction: float = 1.0
    atlas_size: int = 2048
    #: The textures of each atlas: its lightmap and, in a directional bake, its direction map.
    layer_count: int = 1
    #: False for ambient occlusion, which has detail where no light reaches.
    shrinks_unlit_charts: bool = True
    #: Only for computing new fixed resolutions from `density`.
    ignores_fixed_resolutions: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.min_density < self.ideal_density < self.max_density:
            raise CubelightError(
                "The ideal density must lie between the minimum and the maximum, which are "
                f"{self.min_density:g} and {self.max_density:g}, not at {self.ideal_density:g}"
            )

    def get_density(self, fixed_resolution: int) -> float:
        """Return the density that sizes an object, or 0 if its `fixed_resolution` or the budget does."""
        return self.density if self.ignores_fixed_resolutions or not fixed_resolution else 0.0

    def apply_ideal_density(self) -> "CheckSettings":
        """Return a copy that sizes every object for `ideal_density`."""
        return replace(self, density=self.ideal_density, ignores_fixed_resolutions=True)
