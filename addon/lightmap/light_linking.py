"""Light linking. A bake proxy copies its objects' links, so all objects of an atlas must have equal links."""

from collections.abc import Iterable

import bpy

from ..blender.cleanup import CleanupStack
from ..scene.traversal import InstanceGroup
from ..scene.visibility import get_light_link_states

#: The receiver collections that contain an object, each with its link state: INCLUDE or EXCLUDE.
LightLinks = frozenset[tuple[bpy.types.Collection, str]]


def collect_light_links(instance_groups: Iterable[InstanceGroup]) -> dict[InstanceGroup, LightLinks]:
    receivers = {obj.light_linking.receiver_collection for obj in bpy.data.objects} - {None}
    members = {collection: get_light_link_states(collection) for collection in receivers}
    return {
        instance_group: frozenset(
            (collection, state)
            for collection, states in members.items()
            if (state := states.get(instance_group.owner) or states.get(instance_group.object))
        )
        for instance_group in instance_groups
    }


def apply_light_links(obj: bpy.types.Object, links: LightLinks) -> None:
    """Add `obj` to the receiver collections in `links`. Deleting `obj` reverts this."""
    for collection, state in links:
        if not collection.library and not collection.override_library:
            collection.objects.link(obj)
            collection.collection_objects[-1].light_linking.link_state = state


def exclude_receiver(
    cleanup: CleanupStack, obj: bpy.types.Object, lights: Iterable[bpy.types.Object]
) -> None:
    """Keep the direct light of `lights` from `obj`. They still light, and bounce off, the same objects."""
    copies: dict[bpy.types.Collection | None, bpy.types.Collection] = {}
    for light in lights:
        receivers = light.light_linking.receiver_collection
        if receivers not in copies:
            # Static lights can share the user's collection, and it can be linked from a library.
            copy = receivers.copy() if receivers else bpy.data.collections.new("Cubelight receivers")
            copies[receivers] = cleanup.register_temporary(copy)
            if obj in copy.objects.values():
                copy.objects.unlink(obj)
            apply_light_links(obj, frozenset([(copy, "EXCLUDE")]))
        cleanup.override_attributes(light.light_linking, receiver_collection=copies[receivers])
