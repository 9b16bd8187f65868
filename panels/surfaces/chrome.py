import bpy

from ...addon.blender.accessors import (
    get_chrome_properties,
    get_dynamic_properties,
    get_probe_properties,
    get_reflection_properties,
)
from ...addon.reflections import chrome_groups, skybox
from ...addon.reflections.baking import STALE_PROBES
from ...addon.reflections.chrome import has_chrome
from ...addon.reflections.chrome_values import get_chrome_layers
from ...addon.reflections.dynamic import find_source_probe, is_baked
from ...addon.reflections.frame_blurring import needs_blurred_frames
from ...addon.reflections.live import SCHEDULER
from ...addon.reflections.lookups import get_source_node
from ...addon.render import image_sequence
from ...shaders.chrome import PARAMETERS, SOCKET_NAMES
from ...shaders.graph.roles import Role, get_role
from ..base import Panel, draw_text, draw_value

_LABELS = {
    "Env Color": "Reflection",
    "Env Alpha": "Alpha",
    "Ambient Color": "Ambient",
    "Ambient Alpha": "Alpha",
}


class CUBELIGHT_PT_chrome(Panel):
    bl_label = "Chrome"
    bl_parent_id = "CUBELIGHT_PT_surfaces"
    bl_options = {"DEFAULT_CLOSED"}
    manual_page = "chrome"
    remove_operator = "cubelight.remove_chrome"

    def has_removable(self, context: bpy.types.Context) -> bool:
        return has_chrome(context.object)

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        _draw_sources(context, layout.column(align=True))
        if not (group := chrome_groups.find_object_group(context.object)):
            return
        draw_value(layout, "Source", describe_chrome_source(context.object))
        _draw_inputs(context, layout, ["Amount", "Env Color", "Env Alpha", "Roughness"])
        if needs_blurred_frames(group):
            layout.operator("cubelight.blur_frames", icon="ERROR")


def describe_chrome_source(obj: bpy.types.Object) -> str:
    """Return the kind and the name of the cubemap that the chrome of `obj` reflects."""
    if probe := find_source_probe(obj):
        return "Dynamic" if probe.parent == obj else f"Probe: {probe.name}"
    source = get_source_node(chrome_groups.find_object_group(obj)).node_tree
    return "Skybox" if get_role(source) == Role.SKY else f"Cubemap: {source.name}"


def _draw_inputs(context: bpy.types.Context, layout: bpy.types.UILayout, names: list[str]) -> None:
    """Draw inputs of the primary layer, which can be keyed and driven."""
    layer, column = get_chrome_layers(context.object)[0], layout.column()
    column.use_property_decorate = True
    for name in names:
        column.prop(layer.inputs[name], "default_value", text=_LABELS.get(name, name), slider=True)


def _draw_box_value(obj: bpy.types.Object, layout: bpy.types.UILayout, name: str, text: str) -> None:
    layout.prop(get_chrome_layers(obj)[0].inputs[SOCKET_NAMES[name][0]], "default_value", text=text)


def _draw_sources(context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
    row = layout.row(align=True)
    row.operator("cubelight.add_chrome", text="File…", icon="FILE_IMAGE")
    row.menu("CUBELIGHT_MT_chrome_probes")
    row = layout.row(align=True)
    sky_row = row.row(align=True)
    sky_row.enabled = skybox.find_sky_group(context.scene) is not None
    sky_row.operator("cubelight.add_chrome", text="Skybox", icon="WORLD").use_file_browser = False
    row.operator("cubelight.add_dynamic_chrome", text="Dynamic", icon="LIGHTPROBE_SPHERE")


class CUBELIGHT_PT_chrome_dynamic(Panel):
    bl_label = "Dynamic Cubemap"
    bl_parent_id = "CUBELIGHT_PT_chrome"
    manual_page = "dynamic-cubemaps"

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return find_source_probe(context.object) is not None

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        probe: bpy.types.Object = find_source_probe(context.object)
        mode_row = layout.row()
        mode_row.use_property_split = False
        mode_row.prop(get_dynamic_properties(probe), "update", expand=True)
        column = layout.column()
        column.prop(get_probe_properties(probe), "size")
        column.prop(get_probe_properties(probe), "lighting")
        column.prop(get_reflection_properties(context.scene), "bounces")
        if get_dynamic_properties(probe).update == "FRAMES":
            text = f"Bake Frames {context.scene.frame_start}–{context.scene.frame_end}"
            layout.operator("cubelight.bake_reflections", text=text, icon="RENDER_ANIMATION")
        else:
            layout.operator("cubelight.update_reflections", text="Update", icon="FILE_REFRESH")
        _draw_state(context, layout.column(align=True), probe)


def _draw_state(context: bpy.types.Context, layout: bpy.types.UILayout, probe: bpy.types.Object) -> None:
    duration = f"{get_probe_properties(probe).seconds:.1f} s"
    if is_baked(probe):
        frames = image_sequence.get_sequence_frames(
            chrome_groups.find_sequence_image(chrome_groups.get_or_create_probe_group(probe))
        )
        layout.label(text=f"Frames {frames[0]}–{frames[-1]} took {duration}", icon="TIME")
    elif get_probe_properties(probe).seconds:
        layout.label(text=f"The capture took {duration}", icon="TIME")
    is_live, stale = get_dynamic_properties(probe).update == "LIVE", STALE_PROBES.get_value()
    if is_live and SCHEDULER.worker:
        layout.label(text="Capturing…", icon="FILE_REFRESH")
    elif is_live and SCHEDULER.error:
        draw_text(context, layout, SCHEDULER.error, "ERROR")
    elif probe.name in (stale or ()):
        layout.label(text="Out of date", icon="ERROR")
    elif get_dynamic_properties(probe).update == "FRAMES" and not is_baked(probe):
        layout.label(text="Not baked yet", icon="ERROR")
    elif stale is None:
        layout.label(text="Checking for changes…", icon="TIME")
    else:
        layout.label(text="Up to date", icon="CHECKMARK")


class _ChromeSubpanel(Panel):
    bl_parent_id = "CUBELIGHT_PT_chrome"
    bl_options = {"DEFAULT_CLOSED"}

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return has_chrome(context.object)


class CUBELIGHT_PT_chrome_base(_ChromeSubpanel):
    bl_label = "Base"

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        _draw_inputs(context, layout, ["Keep Material"])
        ambient = layout.column()
        ambient.active = not get_chrome_properties(context.object).keep_material
        _draw_inputs(context, ambient, ["Ambient Color", "Ambient Alpha"])
        _draw_inputs(context, layout, ["Fresnel"])


class CUBELIGHT_PT_chrome_box(_ChromeSubpanel):
    bl_label = "Box Projection"

    def draw_header(self, context: bpy.types.Context) -> None:
        _draw_box_value(context.object, self.layout, "box_projection", text="")

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        obj, column = context.object, layout.column()
        column.active = get_chrome_properties(obj).box_projection
        column.use_property_decorate = True
        # Blender has no socket type for a size, so it shows no unit.
        size_unit = "m" if context.scene.unit_settings.scale_length == 1 else "Units"
        labels = {"box_center": "Center", "box_size": f"Size ({size_unit})", "box_rotation": "Rotation"}
        if not chrome_groups.find_group_probe(chrome_groups.find_object_group(obj)):
            labels["box_offset"] = PARAMETERS["box_offset"].rna_options["name"]
        for name, label in labels.items():
            _draw_box_value(obj, column, name, label)
        column.operator("cubelight.fit_chrome_box", icon="SHADING_BBOX")


CLASSES = [
    CUBELIGHT_PT_chrome,
    CUBELIGHT_PT_chrome_dynamic,
    CUBELIGHT_PT_chrome_base,
    CUBELIGHT_PT_chrome_box,
]
