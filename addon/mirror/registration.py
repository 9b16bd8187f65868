import bpy

from ..blender.debounce import create_new_scene_handler
from ..blender.handlers import Phase
from ..blender.migrations import Migration, register_migration
from ..blender.registration import Registration, register_list_entry
from ..materials.effects import register_effect
from ..render import render_scene
from . import handlers, material, renderer, staleness
from .properties import CUBELIGHT_PG_mirror

_MIRRORS = bpy.props.CollectionProperty(
    type=CUBELIGHT_PG_mirror, override={"LIBRARY_OVERRIDABLE", "USE_INSERTION"}
)

REGISTRATION = Registration(
    classes=[CUBELIGHT_PG_mirror],
    properties=[(bpy.types.Object, "cubelight_mirrors", _MIRRORS)],
    handlers=[
        ("depsgraph_update_post", handlers.on_depsgraph_update, Phase.REPAIR_OBJECTS),
        (
            "frame_change_post",
            create_new_scene_handler(handlers.make_scene_mirrors_single_user),
            Phase.REPAIR_OBJECTS,
        ),
    ],
    contexts=[
        register_list_entry(render_scene.RENDER_SETUP_HOOKS, renderer.use_live_reflections),
        staleness.register_layer_reader,
        register_effect(material.MIRROR_EFFECT),
        register_migration(Migration(schema=2, convert=handlers.migrate_mirrors)),
    ],
)
