import bpy

from ...shaders.fog import volume as fog_volume
from ...shaders.fog.groups import FOG_ENABLED_KEY
from ...shaders.graph.roles import Role, filter_by_role
from ..blender.handlers import Phase
from ..blender.migrations import Migration, register_migration
from ..blender.registration import Registration, register_list_entry
from ..materials.effects import Effect, register_effect
from ..render.render_scene import RENDER_SETUP_HOOKS, RenderKind, RenderScene
from . import fog, handlers
from .mesh_volume import migrate_volume_display
from .volumes import add_missing_scene_settings


def _configure_render_scene(render_scene: RenderScene, render_kind: RenderKind) -> None:
    """Disable fog and fog volumes, except in cubemap and mirror captures, so that no lightmap has them."""
    if render_kind in ("cubemap", "mirror"):
        return
    render_scene.scene.pop(FOG_ENABLED_KEY, None)
    for volume in filter_by_role(bpy.data.objects, fog_volume.ROLE):
        render_scene.cleanup.override_attributes(volume, hide_render=True)


def _set_kind(scene: bpy.types.Scene, index: int) -> None:
    fog.add_fog(scene, kind=list(fog.KINDS)[index])


def _set_sky(scene: bpy.types.Scene, sky: bool) -> None:
    fog.add_fog(scene, sky=sky)


# These properties store nothing: they wrap plain data, which renders the same without the add-on.
_KIND = bpy.props.EnumProperty(
    name="Kind",
    description="How fog thickens with distance",
    items=[(name, *texts) for name, texts in fog.KINDS.items()],
    get=lambda scene: list(fog.KINDS).index(fog.get_fog_kind(scene)) if fog.find_controls_group(scene) else 0,
    set=_set_kind,
    options=set(),
)
_SKY = bpy.props.BoolProperty(
    name="Fade Sky",
    description=fog.SKY_DESCRIPTION,
    get=lambda scene: bool((fog.find_controls_group(scene) or {}).get("sky")),
    set=_set_sky,
    options=set(),
)
_FOGGED = bpy.props.BoolProperty(
    name="Fogged",
    description="Apply the scene's fog to this object and its instances",
    get=lambda obj: fog.is_fogged(obj),
    set=lambda obj, fogged: fog.set_fogged(obj, fogged),
    options=set(),
)

REGISTRATION = Registration(
    properties=[
        (bpy.types.Scene, "cubelight_fog_kind", _KIND),
        (bpy.types.Scene, "cubelight_fog_sky", _SKY),
        (bpy.types.Object, "cubelight_fogged", _FOGGED),
    ],
    handlers=[
        ("depsgraph_update_post", handlers.on_update, Phase.REPAIR_OBJECTS),
        # Blender 4 saves files of the current schema too, and no migration runs for those.
        ("load_post", add_missing_scene_settings, Phase.REPAIR_OBJECTS),
        *((event, handlers.reset_state, Phase.TRACK) for event in ("load_post", "undo_post", "redo_post")),
    ],
    contexts=[
        register_migration(Migration(schema=2, convert=add_missing_scene_settings)),
        register_migration(Migration(schema=3, convert=migrate_volume_display)),
        register_list_entry(RENDER_SETUP_HOOKS, _configure_render_scene),
        register_effect(Effect(Role.FOG, handlers.refresh_materials, is_scene_wide=True)),
    ],
)
