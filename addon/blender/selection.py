"""Change the object selection."""

import bpy


def select_only(obj: bpy.types.Object, view_layer: bpy.types.ViewLayer) -> bool:
    """Select and activate only `obj`. Return False outside Object Mode, or if `view_layer` lacks `obj`."""
    if bpy.context.mode != "OBJECT" or obj.name not in view_layer.objects:
        return False
    for other in list(view_layer.objects.selected):
        other.select_set(False, view_layer=view_layer)
    obj.select_set(True, view_layer=view_layer)
    view_layer.objects.active = obj
    return True
