"""The collections and children of many objects. Blender's own accessors scan the file on every call."""

from collections import defaultdict
from functools import cached_property

import bpy

from ...shaders.graph.roles import get_role


class ObjectLinks:
    """An index that is built on first use. Link and unlink through it, and discard it after one operation."""

    @cached_property
    def _collections(self) -> dict[bpy.types.Object | None, set[bpy.types.Collection]]:
        index = defaultdict(set)
        for collection in (*bpy.data.collections, *(scene.collection for scene in bpy.data.scenes)):
            for obj in collection.objects:
                index[obj].add(collection)
        return index

    @cached_property
    def _children(self) -> dict[bpy.types.Object | None, list[bpy.types.Object]]:
        index = defaultdict(list)
        for obj in bpy.data.objects:
            index[obj.parent].append(obj)
        return index

    def get_collections(self, obj: bpy.types.Object | None) -> set[bpy.types.Collection]:
        return self._collections[obj]

    def get_children(self, obj: bpy.types.Object) -> list[bpy.types.Object]:
        """Return the children of `obj` that are in a collection."""
        return [child for child in self._children[obj] if self._collections[child]]

    def get_editable_collections(
        self, obj: bpy.types.Object | None, scene: bpy.types.Scene
    ) -> set[bpy.types.Collection]:
        """Return the collections for a helper of `obj`: its own or, if those are read-only, the scene's."""
        collections = {collection for collection in self._collections[obj] if not get_role(collection)}
        return set(filter(_is_editable, collections)) or ({scene.collection} if collections else set())

    def link_object(self, obj: bpy.types.Object, collection: bpy.types.Collection) -> None:
        collection.objects.link(obj)
        self._collections[obj].add(collection)

    def set_collections(self, obj: bpy.types.Object, collections: set[bpy.types.Collection]) -> None:
        """Link `obj` to `collections`, and unlink it from all other editable ones."""
        for collection in collections - self._collections[obj]:
            self.link_object(obj, collection)
        for collection in filter(_is_editable, self._collections[obj] - collections):
            collection.objects.unlink(obj)
            self._collections[obj].remove(collection)


def _is_editable(collection: bpy.types.Collection) -> bool:
    return not (collection.library or collection.override_library)
