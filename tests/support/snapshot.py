"""Record the state of `bpy.data` as comparable values, to assert that an operation does not modify it."""

import bpy

# Not user data: the interface, caches, and values that Blender derives.
_SKIPPED_COLLECTIONS = {"window_managers", "screens", "workspaces", "brushes", "palettes", "all_ids"}
_SKIPPED_PROPERTIES = {
    *("rna_type", "original", "preview", "depsgraph", "session_uid", "tag", "is_dirty", "has_data"),
    *("uv_layer_clone", "uv_layer_stencil", "storage_type"),
    # Reading these adds attributes to a mesh in Blender 4.
    *("pin", "vertex_selection", "edge_selection"),
    *("pixels", "bindcode", "render_slots", "tool_settings", "dimensions", "bound_box"),
    *("selected_studio_light", "paint_active_slot", "texture_paint_images", "texture_paint_slots"),
}
# A copied Principled BSDF has stale values until its tree is next edited.
_SOCKET_AVAILABILITY = {"enabled", "is_icon_visible", "is_inactive", "is_unavailable"}
if bpy.app.version < (4, 3):
    _SKIPPED_PROPERTIES.add("users")  # Copying a scene miscounts them until the next undo step or load.


def create_snapshot():
    bpy.context.view_layer.update()
    state = {}
    for collection_property in bpy.data.bl_rna.properties:
        if (
            collection_property.type == "COLLECTION"
            and collection_property.identifier not in _SKIPPED_COLLECTIONS
        ):
            for datablock in getattr(bpy.data, collection_property.identifier):
                _record_struct(
                    datablock, f"{collection_property.identifier}[{datablock.name_full}]", state, set()
                )
    return state


def _record_struct(value, path, state, visited):
    visited.add(value)
    if isinstance(value, bpy.types.ID):
        state[path + ".keys"] = sorted(key for key in value.keys() if key not in value.bl_rna.properties)  # noqa: SIM118
    for prop in value.bl_rna.properties:
        name = prop.identifier
        if name in _SKIPPED_PROPERTIES or (name == "data" and isinstance(value, bpy.types.MeshUVLoopLayer)):
            continue
        if name in _SOCKET_AVAILABILITY and isinstance(value, bpy.types.NodeSocket):
            continue
        member = getattr(value, name, None)
        if prop.type == "COLLECTION":
            state[f"{path}.{name}"] = len(member)
            children = {
                f"{path}.{name}[{index}]": element for index, element in zip(range(64), member, strict=False)
            }
        elif prop.type == "POINTER":
            children = {f"{path}.{name}": member}
        else:
            state[f"{path}.{name}"] = _to_plain_value(member)
            continue
        for child_path, child in children.items():
            if child is None or (isinstance(child, bpy.types.ID) and not child.is_embedded_data):
                state[child_path] = child and child.name_full
            # UVs are listed twice, and their addresses are equal only until Blender unshares them.
            elif child not in visited or isinstance(child, bpy.types.Float2AttributeValue):
                _record_struct(child, child_path, state, visited)


def _to_plain_value(value):
    if isinstance(value, str | bytes | set) or not hasattr(value, "__len__"):
        return value if value == value else "nan"
    return [_to_plain_value(element) for element in value]
