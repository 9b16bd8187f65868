"""The Surfaces section: the effects of the active object."""

from ...addon.blender.registration import Registration
from . import chrome, effects, mirror, shading

REGISTRATION = Registration(
    classes=[
        *effects.CLASSES,
        *chrome.CLASSES,
        *mirror.CLASSES,
        *shading.CLASSES,
    ],
    menus=[
        ("CUBELIGHT_MT_add", mirror.draw_add_menu),
    ],
)
