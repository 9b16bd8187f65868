"""Evaluate a scene in render mode, which can differ from the viewport's evaluation."""

from collections.abc import Callable
from itertools import compress
from typing import Any, TypeVar

import bpy
import numpy as np

from ...shaders.graph.roles import Role, set_role
from ..blender.cleanup import CleanupStack
from ..blender.handlers import suspend_handlers
from ..core.arrays import Mask
from ..jobs import BlenderTask
from .timeline import create_scratch_scene, remove_settings_animation
from .viewport import has_render_detail, is_modifier_render_equivalent

T = TypeVar("T")


def read_render_depsgraph(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, reader: Callable[[bpy.types.Depsgraph], T]
) -> T:
    """Return `reader(depsgraph)` with render visibility and detail. `reader` must copy evaluated data."""
    if is_viewport_render_equivalent(scene, view_layer):
        with bpy.context.temp_override(scene=scene, view_layer=view_layer):
            return reader(bpy.context.evaluated_depsgraph_get())
    return _read_in_bake(scene, view_layer, reader)


def is_viewport_render_equivalent(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> bool:
    """Return True only if the existing viewport depsgraph is certain to equal a render's."""
    if scene.render.use_simplify or bpy.data.metaballs:
        return False
    if any(collection.hide_viewport or collection.hide_render for collection in bpy.data.collections):
        return False
    if any(curve.render_resolution_u or curve.render_resolution_v for curve in bpy.data.curves):
        return False
    view_layer.update()
    objects = view_layer.objects
    if _find_visible_objects(view_layer) != set(compress(objects[:], ~_read_flags(objects, "hide_render"))):
        return False
    objects = bpy.data.objects
    has_flags = _read_flags(objects, "hide_viewport", "hide_render", "is_instancer").tolist()
    return all(
        is_object_render_equivalent(obj)
        for obj, has_flag in zip(objects[:], has_flags, strict=True)
        if has_flag or obj.modifiers
    )


def _find_visible_objects(view_layer: bpy.types.ViewLayer) -> set[bpy.types.Object]:
    context = bpy.context
    # The context's list is ten times faster, but it ignores an override of the window's view layer.
    if context.window and context.window.view_layer == context.view_layer == view_layer:
        return set(context.visible_objects)
    return {obj for obj in view_layer.objects[:] if obj.visible_get(view_layer=view_layer)}


def _read_flags(objects: bpy.types.bpy_prop_collection, *names: str) -> Mask:
    """Return which of `objects` have any of the boolean properties `names` set."""
    flags = np.empty((len(names), len(objects)), bool)
    for name, row in zip(names, flags, strict=True):
        objects.foreach_get(name, row)
    return flags.any(axis=0)


def is_object_render_equivalent(obj: bpy.types.Object) -> bool:
    # `is_viewport_render_equivalent` skips objects that are not hidden, instancers or modified.
    if obj.hide_viewport != obj.hide_render:
        return False
    if obj.is_instancer and (
        obj.show_instancer_for_viewport != obj.show_instancer_for_render
        or obj.instance_type in ("VERTS", "FACES")  # Only the viewport shows their source too.
    ):
        return False
    modifiers = obj.modifiers
    return not modifiers or all(
        is_modifier_render_equivalent(obj, modifier) and has_render_detail(modifier) for modifier in modifiers
    )


def _read_in_bake(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, reader: Callable[[bpy.types.Depsgraph], T]
) -> T:
    """Only a render engine receives a render depsgraph, so call `reader` from one that outputs nothing.

    Unlike a render, a blocking bake does not call other add-ons' render handlers.
    """
    result: dict[str, Any] = {}

    class CUBELIGHT_RE_reader(bpy.types.RenderEngine):
        bl_idname = "CUBELIGHT_READER"
        bl_label = "Cubelight reader"

        def bake(
            self,
            depsgraph: bpy.types.Depsgraph,
            obj: object,
            pass_type: str,
            pass_filter: int,
            width: int,
            height: int,
        ) -> None:
            try:
                result["value"] = reader(depsgraph)
            except BaseException as error:  # Blender would print it and continue.
                result["error"] = error

    with CleanupStack() as cleanup:
        bpy.utils.register_class(CUBELIGHT_RE_reader)
        cleanup.callback(bpy.utils.unregister_class, CUBELIGHT_RE_reader)
        scratch_scene = create_scratch_scene(cleanup, scene)
        cleanup.enter_context(suspend_handlers())
        remove_settings_animation(cleanup, scratch_scene)
        scratch_scene.render.engine = CUBELIGHT_RE_reader.bl_idname
        mesh = cleanup.register_temporary(bpy.data.meshes.new("Cubelight reader"))
        mesh.from_pydata([(0, 0, 0), (1, 0, 0), (0, 1, 0)], [], [(0, 1, 2)])
        mesh.color_attributes.active_color = mesh.color_attributes.new("Target", "FLOAT_COLOR", "POINT")
        mesh.uv_layers.new()  # Blender 4.4.0 requires one even for this target.
        target = cleanup.register_temporary(bpy.data.objects.new(mesh.name, mesh))
        set_role(target, Role.BAKE_PROXY)
        scratch_scene.collection.objects.link(target)
        context = {
            "scene": scratch_scene,
            "view_layer": scratch_scene.view_layers[view_layer.name],
            "active_object": target,
            "object": target,
            "selected_objects": [target],
        }
        arguments = {"type": "EMIT", "target": "VERTEX_COLORS", "use_selected_to_active": False}
        BlenderTask("OBJECT_BAKE", arguments, context).invoke_operator("EXEC_DEFAULT")
    if "error" in result:
        raise result["error"]
    return result["value"]
