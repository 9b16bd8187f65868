"""Temporary datablocks that replace the user's during an export, under the same names."""

from typing import TypeVar

import bpy

from ..blender.cleanup import CleanupStack

ID = TypeVar("ID", bound=bpy.types.ID)
_INTERNAL_PREFIX = "cubelight_"


def get_user_properties(datablock: bpy.types.ID) -> dict[str, object]:
    """Return custom properties, except Cubelight's and those that store registered RNA properties."""
    return {
        key: value
        for key, value in datablock.items()
        if not key.startswith(_INTERNAL_PREFIX) and key not in datablock.bl_rna.properties
    }


class ScratchDatablocks:
    """When `cleanup` exits, removes the datablocks in one batch and then restores the originals' names."""

    def __init__(self, cleanup: CleanupStack) -> None:
        self._name_cleanup = cleanup.enter_context(CleanupStack())
        self._datablocks: list[bpy.types.ID] = []
        cleanup.callback(bpy.data.batch_remove, self._datablocks)
        collections = (bpy.data.objects, bpy.data.materials, bpy.data.lights, bpy.data.cameras)
        self._originals = {
            (datablock.id_type, datablock.name): datablock
            for collection in collections
            for datablock in collection
            if not datablock.library
        }

    def add(self, datablock: ID, name: str | None = None) -> ID:
        self._datablocks.append(datablock)
        if name:
            self.release_name(datablock.id_type, name)
            datablock.name = name
        return datablock

    def release_name(self, id_type: str, name: str) -> None:
        """Rename the original that has `name`: names are unique, and exporters write them as they are."""
        if original := self._originals.pop((id_type, name), None):
            self._name_cleanup.override_attributes(
                original, name=f"Cubelight original {len(self._originals)}"
            )

    @staticmethod
    def remove_internal_properties(datablock: bpy.types.ID) -> None:
        for key in list(datablock.keys()):
            if key.startswith(_INTERNAL_PREFIX):
                del datablock[key]
