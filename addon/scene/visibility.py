"""Render visibility of collections and objects, and light linking."""

from collections.abc import Iterator
from typing import Literal

import bpy


def iterate_rendered_layers(layer: bpy.types.LayerCollection) -> Iterator[bpy.types.LayerCollection]:
    """Yield those of `layer` and its descendants that are enabled for rendering."""
    if not layer.collection.hide_render:
        if not layer.exclude:
            yield layer
        for child in layer.children:
            yield from iterate_rendered_layers(child)


def list_rendered_objects(depsgraph: bpy.types.Depsgraph) -> list[bpy.types.Object]:
    """Return the originals of the objects that are enabled for rendering at the frame of `depsgraph`."""
    layers = iterate_rendered_layers(depsgraph.view_layer.layer_collection)
    objects = dict.fromkeys(obj.original for layer in layers for obj in layer.collection.objects)
    return [obj for obj in objects if not obj.evaluated_get(depsgraph).hide_render]


def get_light_link_states(
    collection: bpy.types.Collection,
) -> dict[bpy.types.Object, Literal["INCLUDE", "EXCLUDE"]]:
    """Return the link state of each object in the light-linking `collection`."""
    entries = zip(collection.children, collection.collection_children, strict=True)
    states = {obj: entry.light_linking.link_state for child, entry in entries for obj in child.all_objects}
    entries = zip(collection.objects, collection.collection_objects, strict=True)
    return states | {obj: entry.light_linking.link_state for obj, entry in entries}
