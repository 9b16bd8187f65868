"""The `lighting` setting, which cubemap and mirror captures share."""

from typing import Any

from .settings import declare_setting

_CHOICES = {
    "live": ("Live", "Trace all light, as in the Lit view"),
    "baked": ("Baked", "Use the stored lightmaps, as a game does: few samples, no bounces and no denoiser"),
}


def declare_lighting() -> Any:
    return declare_setting("live", "Lighting", "Where the light of the capture comes from", choices=_CHOICES)
