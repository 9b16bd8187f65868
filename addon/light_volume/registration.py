import bpy
from bpy.props import PointerProperty

from ..blender.registration import Registration
from .overlay import register_draw_handler
from .properties import CUBELIGHT_PG_light_volume, CUBELIGHT_PG_light_volumes

REGISTRATION = Registration(
    classes=[CUBELIGHT_PG_light_volumes, CUBELIGHT_PG_light_volume],
    properties=[
        (bpy.types.Scene, "cubelight_light_volumes", PointerProperty(type=CUBELIGHT_PG_light_volumes)),
        (bpy.types.Object, "cubelight_light_volume", PointerProperty(type=CUBELIGHT_PG_light_volume)),
    ],
    contexts=[register_draw_handler],
)
