"""Bypass effects during glTF export, which would otherwise export layer nodes as part of the material."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import bpy

from ...shaders.graph.layers import get_layers, is_backface_culled
from ...shaders.graph.roles import Role, filter_by_role
from ..blender.cleanup import CleanupStack
from ..blender.handlers import Phase, subscribe_callback
from ..materials.effects import bypass_effects

#: Open from the start to the end of an export that calls the add-on's hooks.
_export_cleanup = ExitStack()


@contextmanager
def unfogged_export() -> Iterator[None]:
    """Bypass fog and every other effect, so that an exporter reads each material's own shader."""
    with bypass_effects(), CleanupStack() as cleanup:
        for material in filter(is_backface_culled, bpy.data.materials):  # A view can have disabled it.
            cleanup.override_attributes(material, use_backface_culling=True)
        for material in filter_by_role(bpy.data.materials, Role.SKYBOX):
            for sky_node in get_layers(material.node_tree, Role.SKY_CUBE):
                cleanup.override_attributes(sky_node, mute=True)
        yield


def begin_gltf_export() -> None:
    """An export that fails never calls `end_gltf_export`, so the next timer, save or load does."""
    end_gltf_export()
    _export_cleanup.enter_context(unfogged_export())
    for event in ("save_pre", "load_pre"):
        _export_cleanup.enter_context(subscribe_callback(event, end_gltf_export, Phase.MIGRATE))
    bpy.app.timers.register(end_gltf_export)


def end_gltf_export(*_: object) -> None:
    _export_cleanup.close()
