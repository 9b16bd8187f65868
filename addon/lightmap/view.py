"""The Lit, Baked and Lighting Only views. The last two are an effect of plain nodes, which Lit removes."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import bpy

from ...shaders.graph.expression_nodes import LayerExpressions
from ...shaders.graph.layers import add_layer, find_layer_target, get_active_outputs, get_layers
from ...shaders.graph.node_batch import edit_node_trees
from ...shaders.graph.roles import Role, filter_by_role, get_role
from ...shaders.lightmap import baked_view, lighting_view, probe_lookup
from ...shaders.lightmap import lookup as lightmap
from ...shaders.lightmap.baked_surface import ACTIVE_PROPERTY, PART_ROLE, LightSources, set_live_lighting
from ...shaders.lightmap.baked_view import LAYER_ROLE, BakedView
from ..blender.accessors import get_bake_properties
from ..blender.cleanup import CleanupStack
from ..blender.handlers import is_blender_busy, suspend_handlers
from ..blender.migrations import OutdatedData
from ..blender.shared_groups import replace_node_group
from ..core.formatting import format_name_list
from ..errors import CubelightError
from ..light_volume.storage import get_probe_image
from ..materials import effects, slots
from ..scene.datablock_hash import VIEW_ROLES
from ..scene.motion import Mobility, get_mobility
from . import view_culling, view_lights, view_materials, view_sources
from .metadata import BakeMetadata, has_bake, load_metadata
from .sources import SOURCE_KEY, has_unbaked_faces, tag_baked_objects
from .staleness import find_changes, preserve_bake_validity

_MATERIAL_LAYER_ROLES = (*VIEW_ROLES, Role.VIEW_CULLING)
_ROLES = (
    *_MATERIAL_LAYER_ROLES,
    Role.VIEW_SKY,
    PART_ROLE,
    lightmap.ROLE,
    probe_lookup.ROLE,
    Role.LIGHTMAP_TABLE,
)
#: On a layer group: the mode of its bake, so that no handler parses the metadata.
_MODE_KEY = "cubelight_bake_mode"
_LIGHTING_ID_TYPES = ("WORLD", "MATERIAL", "COLLECTION", "ACTION")


@dataclass
class _State:
    #: Compared on each update, because the depsgraph does not report renames.
    object_names: list[str] = field(default_factory=list)
    #: The numbers of objects and worlds at the last update.
    datablock_counts: tuple[int, ...] = ()
    #: By `session_uid`: the lamps of the update that last scanned the scene.
    lamp_mobilities: dict[int, Mobility] = field(default_factory=dict)


_state = _State()


def apply_view(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> None:
    """Update the materials and lamps to match the scene's `view` setting."""
    for other_scene in bpy.data.scenes:  # Scenes share materials, so only one can show its bake.
        if (
            other_scene != scene
            and get_bake_properties(other_scene).view != "lit"
            and not other_scene.library
        ):
            get_bake_properties(other_scene).view = "lit"
    with preserve_bake_validity(scene, view_layer):
        build_view(scene, view_layer, get_bake_properties(scene).view)


def build_view(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, view: str) -> None:
    """Replace the file's view by `view` of `scene`. The `view` setting does not change."""
    with suspend_handlers():
        _remove_view()
        if view != "lit" and has_bake(scene) and (metadata := load_metadata(scene)):
            _add_view(scene, view_layer, metadata, is_lighting_only=view == "lighting")


def override_view_with_baked(
    cleanup: CleanupStack, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
) -> list[str]:
    """Show the Baked view of `scene` until `cleanup` exits. Return a warning if its bake is out of date."""
    if (metadata := load_metadata(scene)) and metadata.mode == "ao":
        raise CubelightError("Baked lighting needs a bake of light, and this scene stores ambient occlusion")
    changes = find_changes(scene, view_layer)
    active_scene = find_active_scene()
    if active_scene != scene or not _find_active_group([LAYER_ROLE]):
        shown = active_scene or scene
        previous_view = get_bake_properties(shown).view if active_scene else "lit"
        cleanup.callback(
            build_view, shown, view_layer if shown == scene else shown.view_layers[0], previous_view
        )
        build_view(scene, view_layer, "baked")
    return [f"The baked lighting is out of date ({format_name_list(changes)}): bake again"] if changes else []


def find_active_scene() -> bpy.types.Scene | None:
    """Return the scene that shows its bake."""
    return next((scene for scene in bpy.data.scenes if ACTIVE_PROPERTY in scene and not scene.library), None)


def refresh_baked_layers(materials: Sequence[bpy.types.Material]) -> None:
    """Rebuild the baked shaders of edited materials, and add the layer to new materials."""
    groups = [group for group in filter_by_role(bpy.data.node_groups, LAYER_ROLE) if not group.library]
    active_group = _find_active_group([LAYER_ROLE]) if groups else None
    by_group = defaultdict(list)
    for material in filter(view_materials.can_show_view, materials) if groups else ():
        existing_layers = get_layers(material.node_tree, LAYER_ROLE)
        by_group[existing_layers[0].node_tree if existing_layers else active_group].append(material)
    for group in by_group.keys() & groups:
        view = BakedView(group)
        stale_materials = [material for material in by_group[group] if not view.is_current(material)]
        edit_node_trees(stale_materials, lambda material: baked_view.remove_baked_view(material.node_tree))
        _build_baked_shaders(view, stale_materials)


def refresh_lighting_layers(materials: Sequence[bpy.types.Material]) -> None:
    """Add the Lighting Only layer to new materials, and update its inputs."""
    if not (group := _find_active_group([lighting_view.LAYER_ROLE])):
        return

    def read_expressions(material: bpy.types.Material) -> LayerExpressions:
        add_layer(material.node_tree, group)
        return [
            (
                find_layer_target(output, lighting_view.LAYER_ROLE).links[0].from_node,
                lighting_view.read_layer_inputs(material, output),
            )
            for output in get_active_outputs(material.node_tree)
        ]

    targets = [
        material
        for material in filter(view_materials.can_show_view, materials)
        if all(output.inputs["Surface"].is_linked for output in get_active_outputs(material.node_tree))
    ]
    effects.add_missing_layers(dict.fromkeys(targets, group))
    effects.update_layer_inputs(lighting_view.LAYER_ROLE, targets, read_expressions)


def repair_objects(updated_scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    """Apply the view to new, edited, joined and renamed objects and lamps."""
    if depsgraph.mode != "VIEWPORT":
        return
    if is_blender_busy():
        reset_state()
        return
    counts = len(bpy.data.objects), len(bpy.data.worlds)
    has_new_data, _state.datablock_counts = counts != _state.datablock_counts, counts
    if not (scene := find_active_scene()) or not (group := _find_active_group(VIEW_ROLES)):
        if has_new_data:  # An appended lamp can have the overrides of another file.
            view_lights.restore_lights()
        return
    updates = [update for update in depsgraph.updates if isinstance(update.id, bpy.types.Object)]
    edited_objects = [update.id.original for update in updates if update.is_updated_geometry]
    for obj in edited_objects:
        if not obj.library and has_unbaked_faces(obj):
            view_sources.unbind_object(obj)
    objects = view_lights.list_view_objects(scene) if has_new_data else edited_objects
    if updated_scene != scene:  # As in the temporary scene of a job.
        objects = [obj for obj in edited_objects if scene in obj.users_scene]
    view_materials.release_superseded_materials(edited_objects)
    _acquire_materials(scene, objects)
    view_materials.reuse_single_user_placeholder(depsgraph.view_layer.objects.active)
    # Dragging a lamp or editing a mesh must not scan the scene at each step.
    lamps = (update.id.original for update in updates if update.id.type == "LIGHT")
    mobilities = {lamp.session_uid: get_mobility(lamp) for lamp in lamps}
    if (
        has_new_data
        or any(map(depsgraph.id_type_updated, _LIGHTING_ID_TYPES))
        or any(obj.mode == "OBJECT" and obj.type != "LIGHT" for obj in edited_objects)
        or not mobilities.items() <= _state.lamp_mobilities.items()
    ):
        _state.lamp_mobilities = mobilities
        _update_lights(scene, group)
    previous_names, _state.object_names = _state.object_names, bpy.data.objects.keys()
    if previous_names != _state.object_names and updated_scene == scene:  # Names seed the random IDs.
        view_sources.update_table(view_sources.find_lookup_group(group), scene, depsgraph)


def restore_view_on_load(*_: object) -> None:
    """A file stores none of the view's changes to linked or overridden lamps and worlds."""
    if (scene := find_active_scene()) and (group := _find_active_group(VIEW_ROLES)):
        _update_lights(scene, group)


def reset_state(*_: object) -> None:
    """Force a full scan at the next update: after loading or undoing, anything can have changed."""
    _state.datablock_counts = ()


def prepare_save(*_: object) -> None:
    """Save library overrides with the user's values: a Blender without the add-on would drop their record."""
    view_lights.restore_library_overrides()
    reset_state()


def migrate_tags(data: OutdatedData) -> None:
    """Schema 1 has no tags on baked objects."""
    for scene in bpy.data.scenes:
        if get_bake_properties(scene).atlases in data.datablocks:
            tag_baked_objects(scene)


def migrate_view(data: OutdatedData) -> None:
    """Up to schema 2, a view shows only the lightmap, and Lighting Only is a mode of the Baked layer."""
    if _rebuild_outdated_view(data):
        return
    # These came with appended objects, whose bake is in another file.
    for group in filter_by_role(data.datablocks, LAYER_ROLE):
        if lookup := view_sources.find_lookup_group(group):
            current_group = baked_view.create_layer_group(LightSources(lookup))
            replace_node_group(group, current_group)
            materials = [
                material
                for material in filter(view_materials.can_show_view, bpy.data.materials)
                if any(
                    layer.node_tree == current_group for layer in get_layers(material.node_tree, LAYER_ROLE)
                )
            ]
            edit_node_trees(materials, lambda material: baked_view.remove_baked_view(material.node_tree))
            _build_baked_shaders(BakedView(current_group), materials)


def migrate_highlights(data: OutdatedData) -> None:
    """In schema 3, the Baked view dims the lamps' highlights in EEVEE together with the sky's reflection."""
    _rebuild_outdated_view(data)


def _rebuild_outdated_view(data: OutdatedData) -> bool:
    """Rebuild the view of the scene whose bake is in `data`. Return whether there is one."""
    for scene in bpy.data.scenes if filter_by_role(data.datablocks, LAYER_ROLE) else ():
        properties = get_bake_properties(scene)
        if properties.view != "lit" and properties.atlases in data.datablocks:
            view_layer = bpy.context.view_layer if scene == bpy.context.scene else scene.view_layers[0]
            build_view(scene, view_layer, properties.view)
            return True
    return False


def _find_active_group(roles: Iterable[Role]) -> bpy.types.NodeTree | None:
    """Return the layer group of the scene that shows its bake. Appended objects can add other groups."""
    if not (scene := find_active_scene()):
        return None
    atlases = get_bake_properties(scene).atlases
    for role in roles:
        for group in filter_by_role(bpy.data.node_groups, role):
            textures = view_sources.get_textures(view_sources.find_lookup_group(group))
            if not group.library and any(texture.image == atlases for texture in textures):
                return group
    return None


def _update_lights(scene: bpy.types.Scene, group: bpy.types.NodeTree) -> None:
    has_live_lamps = view_lights.override_lights(
        scene, group.get(_MODE_KEY, "full"), is_lighting_only=get_role(group) == lighting_view.LAYER_ROLE
    )
    for part in filter_by_role(bpy.data.node_groups, PART_ROLE):
        if not part.library:
            set_live_lighting(part, is_enabled=has_live_lamps)


def _remove_view() -> None:
    view_lights.restore_lights()
    for scene in bpy.data.scenes:
        scene.pop(ACTIVE_PROPERTY, None)
    datablocks = [
        datablock for datablock in (*bpy.data.node_groups, *bpy.data.images) if get_role(datablock) in _ROLES
    ]
    if not datablocks:
        return
    layered_materials = [
        material
        for material in bpy.data.materials
        if material.node_tree and any(get_layers(material.node_tree, role) for role in VIEW_ROLES)
    ]
    for role in _MATERIAL_LAYER_ROLES:
        effects.remove_shared_layers(role)
    for material in filter(slots.is_editable, bpy.data.materials):  # The user can have deleted a layer.
        view_culling.restore_culling(material)
    bpy.data.batch_remove([datablock for datablock in datablocks if not datablock.library])
    slots.remove_unused_datablocks(filter_by_role(bpy.data.node_groups, Role.WITHOUT_MIPMAPS))
    effects.refresh_materials(layered_materials)
    for obj in bpy.data.objects:
        if not obj.library:
            view_sources.unbind_object(obj)
    effects.remove_effect(LAYER_ROLE, filter(slots.is_overridable, bpy.data.objects))


def _add_view(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, metadata: BakeMetadata, *, is_lighting_only: bool
) -> None:
    _acquire_materials(scene, view_lights.list_view_objects(scene))
    sources = view_sources.create_light_sources(scene, view_layer, metadata)
    group = (lighting_view if is_lighting_only else baked_view).create_layer_group(sources)
    group[_MODE_KEY], scene[ACTIVE_PROPERTY] = metadata.mode, 1.0
    scene.update_tag()
    _update_lights(scene, group)
    view_culling.add_culling_layers(metadata, sources, view_layer.depsgraph)
    effects.refresh_materials(filter(view_materials.can_show_view, bpy.data.materials))
    _state.object_names, _state.lamp_mobilities = bpy.data.objects.keys(), {}


def _acquire_materials(scene: bpy.types.Scene, objects: Iterable[bpy.types.Object]) -> None:
    """Without a light volume, the view changes only the objects that have a lightmap."""
    has_volume = bool(get_probe_image(scene))
    view_materials.acquire_materials(
        obj for obj in objects if has_volume or SOURCE_KEY in obj or not slots.is_editable(obj)
    )


def _build_baked_shaders(view: BakedView, materials: Sequence[bpy.types.Material]) -> None:
    batched = list(filter(view.can_prepare, materials))
    edit_node_trees(batched, view.prepare_group_nodes)
    edit_node_trees(batched, view.build_baked_shader)
    for material in set(materials).difference(batched):
        view.build_baked_shader(material)
    for material in batched:
        material.update_tag()
