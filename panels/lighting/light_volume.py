"""The light probes of the scene, and the active light volume."""

import bpy

from ...addon.blender.accessors import get_light_volume_properties, get_volume_properties
from ...addon.light_volume.storage import get_probe_image, load_grid_layouts
from ...addon.light_volume.volumes import compute_volume_layout, is_light_volume
from ..base import Panel, draw_automatic, draw_bake_button

_INITIAL_PROBE_BUDGET = 4096


class CUBELIGHT_PT_light_volumes(Panel):
    bl_label = "Light Volumes"
    bl_parent_id = "CUBELIGHT_PT_lighting"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "light-volumes"
    remove_operator = "cubelight.remove_light_volume"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return is_light_volume(context.view_layer.objects.active)

    def draw_header(self, context: bpy.types.Context) -> None:
        self.layout.prop(get_light_volume_properties(context.scene), "light_volumes", text="")

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        settings = get_light_volume_properties(context.scene)
        layout.active = settings.light_volumes
        draw_automatic(layout, settings, "probe_budget", _INITIAL_PROBE_BUDGET)
        layout.operator("cubelight.add_light_volume", icon="ADD")
        if is_light_volume(volume := context.view_layer.objects.active):
            box = layout.box()
            counts = compute_volume_layout(volume, context.scene).counts
            box.label(text=f"{volume.name}: {'×'.join(map(str, counts))}", icon="LIGHTPROBE_VOLUME")
            box.prop(get_volume_properties(volume), "spacing")
        draw_bake_button(layout, "cubelight.bake_light_volumes", "Bake Light Volumes", "RENDER_STILL")
        if image := get_probe_image(context.scene):
            probe_count = sum(grid.probe_count for grid in load_grid_layouts(image))
            layout.prop(settings, "show_probes", text=f"Show {probe_count:,} Probes")


def draw_add_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.operator("cubelight.add_light_volume", text="Light Volume", icon="LIGHTPROBE_VOLUME")


CLASSES = [CUBELIGHT_PT_light_volumes]
