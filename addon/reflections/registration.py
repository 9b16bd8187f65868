import bpy
from bpy.props import PointerProperty

from ..blender.debounce import create_new_scene_handler
from ..blender.handlers import Phase
from ..blender.migrations import Migration, register_migration
from ..blender.registration import Registration, register_list_entry
from ..capture.probes import CAPTURE_LISTENERS
from ..materials.effects import register_effect
from . import chrome_groups, chrome_surface, chrome_updates, frame_blurring, live, scene_copies, world
from .properties import CubelightChrome, CubelightDynamic, CubelightReflections

REGISTRATION = Registration(
    classes=[CubelightChrome, CubelightDynamic, CubelightReflections],
    properties=[
        (bpy.types.Object, "cubelight_chrome", PointerProperty(type=CubelightChrome)),
        (bpy.types.Object, "cubelight_dynamic", PointerProperty(type=CubelightDynamic)),
        (bpy.types.Scene, "cubelight_reflections", PointerProperty(type=CubelightReflections)),
    ],
    handlers=[
        ("depsgraph_update_post", chrome_updates.repair_objects, Phase.REPAIR_OBJECTS),
        (
            "frame_change_post",
            create_new_scene_handler(scene_copies.make_sky_single_user),
            Phase.REPAIR_OBJECTS,
        ),
        ("depsgraph_update_post", live.schedule_update),
        ("frame_change_post", live.schedule_update),
        ("undo_post", live.schedule_update),
        ("redo_post", live.schedule_update),
        ("load_post", live.on_load),
    ],
    contexts=[
        register_list_entry(CAPTURE_LISTENERS, chrome_groups.on_capture),
        live.register_scheduler,
        frame_blurring.cancel_timer_on_unregister,
        register_effect(chrome_surface.CHROME_EFFECT),
        register_migration(Migration(schema=2, convert=chrome_updates.migrate_chrome)),
        register_migration(Migration(schema=2, convert=world.migrate_worlds)),
    ],
)
