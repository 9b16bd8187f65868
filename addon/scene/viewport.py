"""Detect differences between the viewport's evaluation of a scene and a render's."""

import bpy

from ...shaders.graph.builder import iter_nested_nodes

#: The viewport and render properties of modifiers that have a level of detail for each.
_DETAIL_PROPERTIES = {
    "SUBSURF": ("levels", "render_levels"),
    "MULTIRES": ("levels", "render_levels"),
    "SCREW": ("steps", "render_steps"),
    "OCEAN": ("viewport_resolution", "resolution"),
}
_MODE_DEPENDENT_MODIFIERS = {"PARTICLE_SYSTEM", "FLUID", "MESH_SEQUENCE_CACHE"}


def is_modifier_render_equivalent(obj: bpy.types.Object, modifier: bpy.types.Modifier) -> bool:
    """Return whether `modifier` evaluates identically in the viewport and a render, except for detail."""
    if modifier.show_viewport != modifier.show_render or modifier.type in _MODE_DEPENDENT_MODIFIERS:
        return False
    if obj.mode != "OBJECT" or getattr(obj.data, "is_editmode", False):
        return False  # Edit and sculpt modes skip some modifiers.
    return modifier.type != "NODES" or all(
        node.bl_idname != "GeometryNodeIsViewport" for node in iter_nested_nodes(modifier.node_group)
    )


def has_render_detail(modifier: bpy.types.Modifier) -> bool:
    """Return whether `modifier` has the same level of detail in the viewport as in a render."""
    names = _DETAIL_PROPERTIES.get(modifier.type)
    return not names or getattr(modifier, names[0]) == getattr(modifier, names[1])


def collect_viewport_objects(depsgraph: bpy.types.Depsgraph) -> dict[bpy.types.Object, bool]:
    """Return the originals that a viewport `depsgraph` evaluates completely.

    The value is False for a hidden instancer, whose instances `object_instances` omits.
    """
    objects: dict[bpy.types.Object, bool] = {}
    view_layer, visited_collections = depsgraph.view_layer, set()

    def add_object(obj: bpy.types.Object, is_visible: bool) -> None:
        evaluated = obj.evaluated_get(depsgraph)
        if evaluated.is_evaluated and not evaluated.hide_viewport:
            objects[obj] = objects.get(obj, True) and is_visible
            if obj.instance_collection and obj.instance_type == "COLLECTION":
                add_collection(obj.instance_collection, is_visible)

    def add_collection(collection: bpy.types.Collection, is_visible: bool) -> None:
        if not collection.hide_viewport and (collection, is_visible) not in visited_collections:
            visited_collections.add((collection, is_visible))
            for obj in collection.objects:
                add_object(obj, is_visible)
            for child in collection.children:
                add_collection(child, is_visible)

    def add_layer(layer: bpy.types.LayerCollection, is_visible: bool) -> None:
        if not layer.collection.hide_viewport:
            is_visible = is_visible and not layer.hide_viewport
            for obj in () if layer.exclude else layer.collection.objects.values():
                may_instance = obj.is_instancer or obj.modifiers
                add_object(obj, is_visible and not (may_instance and obj.hide_get(view_layer=view_layer)))
            for child in layer.children:
                add_layer(child, is_visible)

    add_layer(view_layer.layer_collection, True)
    return objects
