"""Copy the edits of a shared material to the private materials that replace it.

A private material tracks its original until the user edits the private one. The record stores its digests
as of the last copy. They also change with the Blender version, so the original's digests count as well.
"""

from collections.abc import Iterable
from functools import cache

import bpy
from idprop.types import IDPropertyArray, IDPropertyGroup

from ...shaders.graph.builder import uses_nodes
from ...shaders.graph.layers import remove_layer
from ...shaders.graph.roles import Role
from ...shaders.graph.tree_copy import copy_user_nodes
from ...shaders.graph.tree_digest import compute_user_digest, get_user_nodes, hash_description
from ..scene.view_overrides import get_user_values, set_view_overrides
from .default_material import copy_flat_settings, create_default_material
from .overrides import get_original_settings, is_setting_available, set_original_setting

#: On a private material. See `slots.py`.
RECORD_KEY = "cubelight_slot"
#: These stand in while Cycles is disabled, so that disabling it does not change a digest.
_CYCLES_DEFAULTS = {
    "cycles.emission_sampling": "AUTO",
    "cycles.use_bump_map_correction": True,
    "cycles.volume_sampling": "MULTIPLE_IMPORTANCE",
}
_SETTINGS = (
    *("diffuse_color", "metallic", "roughness", "pass_index", "surface_render_method", "displacement_method"),
    *("use_backface_culling", "use_backface_culling_shadow", "use_backface_culling_lightprobe_volume"),
    *("use_transparency_overlap", "use_transparent_shadow", "use_raytrace_refraction", "thickness_mode"),
    *("use_thickness_from_shadow", "max_vertex_displacement", "volume_intersection_method"),
    *_CYCLES_DEFAULTS,
)

#: The members of a node's nested structs that the digest of the nodes omits.
_NESTED_NODE_SETTINGS = {
    "image_user": ("frame_start", "frame_offset", "frame_duration", "use_cyclic", "use_auto_refresh"),
    "color_ramp": ("color_mode", "hue_interpolation"),
}

#: The digests of the user's nodes and of the user's material settings.
Digests = tuple[str, str]


def sync_private_materials(materials: Iterable[bpy.types.Material]) -> None:
    """Update those of `materials` that are unedited private copies. Writes only what differs."""
    compute_source_digests = cache(compute_digests)
    for private in materials:
        if not (original := private.get(RECORD_KEY, {}).get("original")):
            continue
        stored, source = _get_stored_digests(private), compute_source_digests(original)
        if source == stored:
            continue
        current = compute_digests(private)
        if current == source:
            store_digests(private, current)
        elif current == stored and (uses_nodes(original) or current[1] != source[1]):
            _copy_material(original, private)
            store_digests(private, compute_digests(private))


def is_private_material_edited(private: bpy.types.Material) -> bool:
    current = compute_digests(private)
    if current == _get_stored_digests(private):
        return False
    if original := private[RECORD_KEY].get("original"):
        return current != compute_digests(original)
    default = create_default_material("Material")
    try:
        return current != compute_digests(default)
    finally:
        bpy.data.materials.remove(default)


def compute_digests(material: bpy.types.Material) -> Digests:
    return compute_user_digest(material) if uses_nodes(material) else "", _compute_settings_digest(material)


def store_digests(private: bpy.types.Material, digests: Digests) -> None:
    private[RECORD_KEY]["as_copied"], private[RECORD_KEY]["settings_as_copied"] = digests


def _get_stored_digests(private: bpy.types.Material) -> Digests:
    """Schema 1 has no digest of the settings, and its first files have none of the nodes."""
    record = private[RECORD_KEY]
    return (
        record.get("as_copied") or compute_user_digest(private),
        record.get("settings_as_copied") or _compute_settings_digest(private),
    )


def _compute_settings_digest(material: bpy.types.Material) -> str:
    values = _CYCLES_DEFAULTS | get_original_settings(material, filter(is_setting_available, _SETTINGS))
    settings = [values[path] for path in _SETTINGS]
    nested_settings = [
        repr([getattr(struct, name) for name in names])
        for user_node in (get_user_nodes(material.node_tree) if uses_nodes(material) else ())
        for struct_name, names in _NESTED_NODE_SETTINGS.items()
        if (struct := getattr(user_node, struct_name, None))
    ]
    properties = {key: _to_plain_value(material[key]) for key in _get_custom_keys(material)}
    return hash_description([settings, sorted(nested_settings), properties])


def _get_custom_keys(material: bpy.types.Material) -> list[str]:
    """Return the user's custom properties. Blender 4 also lists those that add-ons register."""
    keys = (key for key in material.keys() if key != "cycles" and not key.startswith("cubelight_"))  # noqa: SIM118
    return sorted(key for key in keys if key not in material.bl_rna.properties)


def _to_plain_value(value: object) -> object:
    if isinstance(value, IDPropertyGroup):
        return value.to_dict()
    return value.to_list() if isinstance(value, IDPropertyArray) else value


def _copy_settings(original: bpy.types.Material, private: bpy.types.Material) -> None:
    """A view's culling layer replaces `use_backface_culling` for as long as `original` enables it."""
    view_paths = list(get_user_values(private))
    set_view_overrides(private, ())
    for path, value in get_original_settings(original, filter(is_setting_available, _SETTINGS)).items():
        set_original_setting(private, path, value)
    if private.use_backface_culling:
        set_view_overrides(private, view_paths)
    else:
        remove_layer(private.node_tree, Role.VIEW_CULLING)


def _copy_material(original: bpy.types.Material, private: bpy.types.Material) -> None:
    _copy_settings(original, private)
    for key in set(_get_custom_keys(private)).difference(original.keys()):
        del private[key]
    for key in _get_custom_keys(original):
        private[key] = _to_plain_value(original[key])
    if uses_nodes(original):
        copy_user_nodes(original, private)
        return
    for shader in get_user_nodes(private.node_tree):
        if shader.type == "BSDF_PRINCIPLED":
            copy_flat_settings(original, shader)
