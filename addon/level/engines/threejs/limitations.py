"""What the loader cannot show of a level."""

from itertools import permutations

import numpy as np

from ....core.formatting import format_name_groups
from ...description import Level, Mirror

#: The loader has the same constants.
MAX_FOG_VOLUME_COUNT, MAX_MIRROR_COUNT = 8, 4
#: The shadow maps that fit beside a material with five maps, into the 16 texture units of most GPUs.
TYPICAL_SHADOW_COUNT = 6


def list_limitations(level: Level) -> list[str]:
    live_lights = [light for light in level.lights if not light.is_baked]
    shadow_casters = sorted(
        (light for light in live_lights if light.casts_shadow),
        key=lambda light: -np.inf if light.type == "SUN" else -light.intensity,
    )
    volumes = level.fog_volumes
    names_by_limitation = {
        "shows these stationary or movable area lights as spot lights": [
            light.name for light in live_lights if light.type == "AREA"
        ],
        "casts the shadows of these lights only if the GPU has texture units left": [
            light.name for light in shadow_casters[TYPICAL_SHADOW_COUNT:]
        ],
        "fills the bounding box of these fog volumes": [
            volume.name for volume in volumes if volume.shape == "MESH"
        ],
        "lights these fog volumes with baked light only, without light shafts or shadows": [
            volume.name for volume in volumes if volume.lit
        ],
        f"shows only the {MAX_FOG_VOLUME_COUNT} nearest of these fog volumes": [
            volume.name for volume in volumes if len(volumes) > MAX_FOG_VOLUME_COUNT
        ],
        f"renders the {MAX_MIRROR_COUNT} nearest of these mirrors in view, and a probe in the others": [
            mirror.name for mirror in level.mirrors if len(level.mirrors) > MAX_MIRROR_COUNT
        ],
        "shows a reflection probe in these mirrors where another mirror reflects them": [
            reflected.name
            for mirror, reflected in permutations(level.mirrors, 2)
            if _are_facing(mirror, reflected)
        ],
    }
    return [f"three.js {message}" for message in format_name_groups(names_by_limitation)]


def _are_facing(mirror: Mirror, other: Mirror) -> bool:
    """Return whether each mirror's center is in front of the other."""
    offset = np.subtract(other.center, mirror.center)
    return bool(offset @ mirror.normal > 1e-3 and offset @ other.normal < -1e-3)
