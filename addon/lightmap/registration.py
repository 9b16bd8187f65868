import bpy

from ...shaders.graph.roles import Role
from ...shaders.lightmap import baked_view, lighting_view
from ..blender.handlers import Phase
from ..blender.migrations import Migration, register_migration
from ..blender.registration import Registration, register_list_entry
from ..materials.effects import Effect, register_effect
from ..render.baked_lighting import BAKED_VIEW_HOOKS
from ..scene.view_overrides import RECORD_PROPERTY
from . import view, view_lights
from .properties import CUBELIGHT_PG_lightmaps
from .view_culling import restore_culling

_BAKED_VIEW = Effect(
    baked_view.LAYER_ROLE,
    view.refresh_baked_layers,
    clean_up=lambda material: baked_view.remove_baked_view(material.node_tree),
    is_scene_wide=True,
)
_LIGHTING_VIEW = Effect(lighting_view.LAYER_ROLE, view.refresh_lighting_layers, is_scene_wide=True)
_VIEW_CULLING = Effect(
    Role.VIEW_CULLING, lambda materials: None, clean_up=restore_culling, is_scene_wide=True
)

REGISTRATION = Registration(
    classes=[CUBELIGHT_PG_lightmaps],
    properties=[
        (bpy.types.Scene, "cubelight_lightmaps", bpy.props.PointerProperty(type=CUBELIGHT_PG_lightmaps)),
        (
            bpy.types.Object,
            RECORD_PROPERTY,
            bpy.props.StringProperty(
                name="View Record",
                description="The user's values of the settings that the Baked view turns off",
                options={"HIDDEN"},
                override={"LIBRARY_OVERRIDABLE"},
            ),
        ),
    ],
    handlers=[
        ("depsgraph_update_post", view.repair_objects, Phase.REPAIR_OBJECTS),
        ("save_pre", view.prepare_save),
        ("load_post", view.restore_view_on_load, Phase.REPAIR_OBJECTS),
        *((event, view_lights.remove_library_sky_layers) for event in ("undo_pre", "redo_pre")),
        *((event, view.reset_state, Phase.TRACK) for event in ("load_post", "undo_post", "redo_post")),
    ],
    contexts=[
        register_effect(_BAKED_VIEW),
        register_effect(_LIGHTING_VIEW),
        register_effect(_VIEW_CULLING),
        register_list_entry(BAKED_VIEW_HOOKS, view.override_view_with_baked),
        register_migration(Migration(schema=2, convert=view.migrate_tags)),
        register_migration(Migration(schema=3, convert=view.migrate_view)),
        register_migration(Migration(schema=4, convert=view.migrate_highlights)),
    ],
)
