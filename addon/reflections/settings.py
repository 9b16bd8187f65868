"""Scene-wide settings of dynamic chrome."""

from dataclasses import dataclass

from ..core.settings import Settings, declare_setting


@dataclass(frozen=True)
class ReflectionSettings(Settings):
    bounces: int = declare_setting(
        1,
        "Bounces",
        "How many times dynamic chrome is reflected in other chrome; each costs one more capture",
        minimum=0,
        maximum=8,
    )
