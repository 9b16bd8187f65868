"""Draw the parameters of a group node as fields that can be keyframed and driven."""

from collections.abc import Iterable, Mapping

import bpy

from ..addon.core.parameters import ParameterSpecs

#: Replacements for labels that the sidebar would truncate, or that repeat the panel title.
_SHORT_LABELS = {
    "density": "Density",
    "height_falloff": "Height Falloff",
    "max_opacity": "Max Opacity",
    "cutoff_distance": "Cutoff",
    "second_density": "Density",
    "second_height_falloff": "Height Falloff",
    "second_height_offset": "Height Offset",
    "directional_color": "Color",
    "directional_exponent": "Exponent",
    "directional_start": "Start Distance",
    "clip": "Clip Value",
    "ambient": "Ambient",
    "specular": "Specular",
    "specular_power": "Power",
}


def draw_parameters(
    layout: bpy.types.UILayout,
    group_node: bpy.types.Node,
    specs: ParameterSpecs,
    names: Iterable[str],
    labels: Mapping[str, str] | None = None,
) -> None:
    column = layout.column()
    column.use_property_decorate = True
    for name in names:
        label = specs[name].label
        if socket := group_node.inputs.get(label):  # A linked node group can be of an older release.
            column.prop(socket, "default_value", text={**_SHORT_LABELS, **(labels or {})}.get(name, label))
