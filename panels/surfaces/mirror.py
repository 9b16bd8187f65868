"""The Mirrors panel: the active object's mirror, in either mode."""

import bpy

from ...addon import blend
from ...addon.blender.accessors import MirrorProperties, get_mirrors
from ...addon.core.formatting import format_name_list
from ...addon.mirror import probe
from ...addon.mirror.properties import get_mirror_name
from ...addon.mirror.settings import PRESET_LABELS
from ...addon.mirror.staleness import STATUS_MESSAGES
from ...operators.mirror import find_active_mirror
from ..base import Panel, draw_automatic, draw_hint, draw_text


class CUBELIGHT_PT_mirror(Panel):
    bl_label = "Mirror"
    bl_parent_id = "CUBELIGHT_PT_surfaces"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "mirror"
    remove_operator = "cubelight.remove_mirror"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return find_active_mirror(context) is not None

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        mirror = find_active_mirror(context)
        if not mirror or context.mode == "EDIT_MESH":
            layout.operator("cubelight.add_mirror", icon="LIGHTPROBE_PLANE")
        if not mirror:
            draw_hint(context, layout, "Select a flat object or faces first, or nothing for a new mirror.")
            return
        if len(get_mirrors(context.object)) > 1:
            row = layout.row(align=True)
            for index, candidate in enumerate(get_mirrors(context.object)):
                row.operator(
                    "cubelight.choose_mirror", text=str(index + 1), depress=candidate == mirror
                ).index = index
        layout.operator_menu_enum("cubelight.mirror_preset", "preset", text="Preset", icon="PRESET")
        layout.row().prop(mirror, "mode", expand=True)
        if message := (STATUS_MESSAGES.get_value() or {}).get(get_mirror_name(mirror)):
            draw_text(context, layout, message, "ERROR")
        if not probe.is_ray_tracing_enabled(context.scene):
            draw_text(context, layout, "Ray tracing is off, so EEVEE shows no live reflection", "ERROR")
            layout.operator("cubelight.refit_mirror")
        if mirror.mode == "live" and (limit := probe.find_recommended_clip_end(context.scene)):
            advice = (
                f"EEVEE smears the reflection for this orthographic camera: set Clip End below {limit:.0f}"
            )
            draw_text(context, layout, advice + ", or capture the mirror", "ERROR")
            layout.prop(context.scene.camera.data, "clip_end")
        if mirror.mode == "live" and blend.has_unsupported_probe_blending(context.scene):
            draw_text(
                context,
                layout,
                "EEVEE reflects additive and multiplying surfaces only when captured",
                "ERROR",
            )
        if mirror.mode == "captured":
            row = layout.row(align=True)
            row.operator("cubelight.capture_mirror", text="Capture", icon="RENDER_STILL")
            row.operator(
                "cubelight.capture_mirror", text="Animation", icon="RENDER_ANIMATION"
            ).animation = True
        column = layout.column()
        for name in ("strength", "tint", "blend", "blur", "fresnel"):
            column.prop(mirror, name)


class _MirrorSubpanel(Panel):
    bl_parent_id = "CUBELIGHT_PT_mirror"
    bl_options = {"DEFAULT_CLOSED"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return find_active_mirror(context) is not None

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        if mirror := find_active_mirror(context):
            self.draw_mirror(context, layout.column(), mirror)

    def draw_mirror(
        self, context: bpy.types.Context, layout: bpy.types.UILayout, mirror: MirrorProperties
    ) -> None:
        raise NotImplementedError


class CUBELIGHT_PT_mirror_distortion(_MirrorSubpanel):
    bl_label = "Distortion and Refraction"

    def draw_mirror(
        self, context: bpy.types.Context, layout: bpy.types.UILayout, mirror: MirrorProperties
    ) -> None:
        layout.prop(mirror, "distortion")
        layout.prop(mirror, "distortion_source")
        if mirror.distortion_source.endswith("_map"):
            layout.template_ID(mirror, "distortion_image", open="image.open")
            layout.prop(mirror, "distortion_scale")
        elif mirror.distortion_source == "ripples":
            layout.prop(mirror, "distortion_scale", text="Scale (1/m)")
            layout.prop(mirror, "ripple_speed", text="Per 100 Frames")
        layout.separator()
        layout.prop(mirror, "refraction")
        layout.prop(mirror, "ior")


class CUBELIGHT_PT_mirror_capture(_MirrorSubpanel):
    bl_label = "Capture Settings"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return getattr(find_active_mirror(context), "mode", None) == "captured"

    def draw_mirror(
        self, context: bpy.types.Context, layout: bpy.types.UILayout, mirror: MirrorProperties
    ) -> None:
        layout.prop(mirror, "reflect")
        if mirror.reflect != "all":
            layout.prop(mirror, "listed")
            names = [obj.name for obj in mirror.listed.all_objects] if mirror.listed else []
            if names:
                draw_text(context, layout, format_name_list(names))
            row = layout.row(align=True)
            row.operator("cubelight.mirror_list", text="Add Selected", icon="ADD")
            row.operator("cubelight.mirror_list", text="Unlist", icon="REMOVE").remove = True
            layout.separator()
        row = layout.row()
        row.active = mirror.reflect != "only" and not mirror.fade
        row.prop(mirror, "reflect_sky")
        for name in ("fade", "bounces", "resolution", "lighting"):
            layout.prop(mirror, name)
        draw_automatic(layout, mirror, "samples", 16)
        layout.separator()
        layout.operator("cubelight.capture_mirror", text="Capture All Mirrors").everything = True
        layout.operator("cubelight.export_mirror", text="Capture to File…", icon="EXPORT")


def draw_add_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    for name, (label, _) in PRESET_LABELS.items():
        button = menu.layout.operator("cubelight.add_mirror", text=label, icon="LIGHTPROBE_PLANE")
        button.preset, button.new = name, True


CLASSES = [CUBELIGHT_PT_mirror, CUBELIGHT_PT_mirror_distortion, CUBELIGHT_PT_mirror_capture]
