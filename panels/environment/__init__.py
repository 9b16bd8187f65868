"""The Environment section: the skybox, fog and fog volumes."""

from ...addon.blender.registration import Registration
from ..base import Panel
from . import fog, skybox


class CUBELIGHT_PT_environment(Panel):
    bl_label = "Environment"
    manual_page = "walk-through"


REGISTRATION = Registration(
    classes=[
        CUBELIGHT_PT_environment,
        *skybox.CLASSES,
        *fog.CLASSES,
    ],
    menus=[
        ("CUBELIGHT_MT_add", skybox.draw_add_menu),
        ("CUBELIGHT_MT_add", fog.draw_add_menu),
    ],
)
