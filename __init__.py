"""Cubelight: cubemaps, mirrors, fog and lightmaps for game art."""

import atexit
import sys
from contextlib import ExitStack
from importlib import import_module

# Each module defines REGISTRATION. `register` imports them, so that commands which do not need Blender
# start without importing bpy. Panels appear in this order.
_REGISTRATION_MODULES = (
    ".addon.blender.migrations",
    ".addon.blender.preferences",
    ".addon.cli.registration",
    ".addon.blender.debounce",
    ".addon.scene.sequence_storage",
    ".addon.materials.updates",
    ".addon.capture.registration",
    ".addon.reflections.registration",
    ".addon.mirror.registration",
    ".addon.fog.registration",
    ".addon.blend",
    ".addon.phong",
    ".addon.check.registration",
    ".addon.light_volume.registration",
    ".addon.lightmap.registration",
    ".addon.level.registration",
    ".addon.status.migration",
)
_INTERFACE_MODULES = (
    ".operators.base",
    ".operators.automatic",
    ".operators.manual",
    ".operators.view_mode",
    ".operators.image_editor",
    ".operators.tone_preview",
    ".operators.finding_rows",
    ".operators.convert",
    ".operators.capture",
    ".operators.reflections",
    ".operators.mirror",
    ".operators.fog",
    ".operators.check",
    ".operators.lightmap",
    ".operators.light_volume",
    ".operators.level",
    ".operators.preview",
    ".operators.frames",
    ".panels.base",
    ".panels.header",
    ".panels.probe_menus",
    ".panels.environment",
    ".panels.surfaces",
    ".panels.probes",
    ".panels.lighting",
    ".panels.export",
)

_cleanup_stacks: list[ExitStack] = []


def register(*, has_interface: bool = True) -> None:
    """Register the properties and the command and, if `has_interface`, operators and panels. Idempotent."""
    if _cleanup_stacks:
        return
    with ExitStack() as cleanup:
        for module_name in _REGISTRATION_MODULES + (_INTERFACE_MODULES if has_interface else ()):
            import_module(module_name, __package__).REGISTRATION.register_all(cleanup)
        _cleanup_stacks.append(cleanup.pop_all())
    import_module(".addon.blender.migrations", __package__).migrate_on_enable()
    if not sys.modules["bpy"].app.binary_path:
        atexit.register(_unregister_at_exit)


def unregister() -> None:
    if _cleanup_stacks:
        _cleanup_stacks.pop().close()


def glTF2_pre_export_callback(export_settings: object) -> None:
    """Blender's glTF exporter looks up this hook and the next by name in each enabled add-on."""
    import_module(".addon.fog.exporters", __package__).begin_gltf_export()


def glTF2_post_export_callback(export_settings: object) -> None:
    import_module(".addon.fog.exporters", __package__).end_gltf_export()


def _unregister_at_exit() -> None:
    """Blender 4's wheels leak property callbacks, and crash on exit if a callback's globals refer to `bpy`.

    Python clears the globals of the modules that are alive at shutdown, so one reference keeps ours alive.
    """
    import ctypes

    unregister()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(sys.modules[__name__]))
