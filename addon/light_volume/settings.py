"""Settings of a scene's light probes and of one light volume. Importable without Blender."""

from dataclasses import dataclass

from ..core.settings import Settings, declare_setting

#: Per grid. The image of all grids must fit the 16,384 pixels a side that every GPU supports.
MAX_PROBE_COUNT, MAX_AXIS_COUNT = 1 << 16, 128
MAX_IMAGE_SIZE = 16384


@dataclass(frozen=True)
class ProbeSettings(Settings):
    light_volumes: bool = declare_setting(
        True, "Light Volumes", "Also bake the grids of light probes that light movable objects"
    )
    probe_budget: int = declare_setting(
        0,
        "Probe Budget",
        "Light probes in the grid that is fitted to the level. At 0, they follow the lightmaps' texel count",
        minimum=0,
        maximum=MAX_PROBE_COUNT,
    )


@dataclass(frozen=True)
class VolumeSettings(Settings):
    spacing: float = declare_setting(
        0.5,
        "Spacing (m)",
        "Distance between the probes of this volume. Light does not cross a wall that is thicker",
        minimum=0.01,
        maximum=1000,
        soft_max=10,
    )
