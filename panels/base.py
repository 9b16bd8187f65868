"""The base class of the sidebar panels, shared controls, and the Add menu that features append to."""

import textwrap

import bpy

from ..addon.blender.migrations import get_file_error
from ..addon.blender.registration import Registration
from ..addon.lightmap.background_runner import BackgroundBake
from ..operators.automatic import OWNER_MEMBER

#: The height of the main button of a section, in rows.
MAIN_BUTTON_SCALE = 1.4


class Panel(bpy.types.Panel):
    """Subclasses implement `draw_body`. The header has the Remove control and the link to the manual."""

    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "Cubelight"
    #: A file name in docs/, without its extension.
    manual_page = ""
    #: The operator that removes what the panel shows, if `has_removable`.
    remove_operator = ""

    @classmethod
    def poll(cls, context: bpy.types.Context) -> bool:
        return get_file_error() is None

    def has_removable(self, context: bpy.types.Context) -> bool:
        return False

    def draw_body(self, context: bpy.types.Context, layout: bpy.types.UILayout) -> None:
        """A section that has only subpanels draws nothing."""

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.use_property_split = True
        self.layout.use_property_decorate = False
        self.draw_body(context, self.layout)

    def draw_header_preset(self, context: bpy.types.Context) -> None:
        row = self.layout.row(align=True)
        row.emboss = "NONE"
        if self.has_removable(context):
            row.operator(self.remove_operator, text="", icon="X")
        if self.manual_page:
            row.operator("cubelight.open_manual", text="", icon="QUESTION").page = self.manual_page


def draw_text(context: bpy.types.Context, layout: bpy.types.UILayout, text: str, icon: str = "NONE") -> None:
    """Draw `text` wrapped to the sidebar's width. Blender would truncate a single label."""
    margin = 8 if icon == "NONE" else 12
    line_length = max(16, int(context.region.width / (6.5 * context.preferences.system.ui_scale)) - margin)
    column = layout.column(align=True)
    column.scale_y = 0.8
    for index, line in enumerate(textwrap.wrap(text, line_length)):
        column.label(text=line, icon="BLANK1" if index and icon != "NONE" else icon, translate=False)


def draw_hint(context: bpy.types.Context, layout: bpy.types.UILayout, text: str) -> None:
    """Draw `text` wrapped and dimmed."""
    column = layout.column()
    column.active = False
    draw_text(context, column, text)


def split_labeled_row(layout: bpy.types.UILayout, label: str) -> bpy.types.UILayout:
    """Draw `label` as Blender draws that of a property, and return the layout of the field."""
    split = layout.split(factor=0.4)
    label_row = split.row()
    label_row.alignment = "RIGHT"
    label_row.label(text=label)
    field_row = split.row(align=True)
    field_row.use_property_split = False
    return field_row


def draw_value(layout: bpy.types.UILayout, label: str, text: str) -> None:
    """Draw a read-only value."""
    split_labeled_row(layout, label).label(text=text, translate=False)


def draw_automatic(
    layout: bpy.types.UILayout,
    owner: bpy.types.bpy_struct,
    name: str,
    initial_value: float,
    label: str = "",
) -> None:
    """Draw a number whose 0 means Automatic as a menu. Choosing Custom shows a field with `initial_value`."""
    row = split_labeled_row(layout, label or owner.bl_rna.properties[name].name)
    row.context_pointer_set(OWNER_MEMBER, owner)
    if is_custom := bool(getattr(owner, name)):
        row.prop(owner, name, text="")
    appearance = {"text": "", "icon": "DOWNARROW_HLT"} if is_custom else {"text": "Automatic"}
    menu = row.operator_menu_enum("cubelight.set_automatic", "choice", **appearance)
    menu.property_name, menu.initial_value = name, initial_value


def draw_bake_button(
    layout: bpy.types.UILayout, operator: str, text: str, icon: str
) -> bpy.types.OperatorProperties | None:
    """Draw a button that starts a background bake, or a disabled placeholder while one runs.

    Blender keeps a disabled button disabled while the pointer is on it, unless its operator changes.
    """
    if not BackgroundBake.current:
        return layout.operator(operator, text=text, icon=icon)
    row = layout.row()
    row.enabled = False
    row.operator("cubelight.cancel_bake", text=text, icon=icon)
    return None


class CUBELIGHT_MT_add(bpy.types.Menu):
    bl_label = "Cubelight"

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.operator_context = "INVOKE_REGION_WIN"


def _draw_add_menu(menu: bpy.types.Menu, context: bpy.types.Context) -> None:
    menu.layout.menu("CUBELIGHT_MT_add", icon="LIGHTPROBE_SPHERE")


REGISTRATION = Registration(classes=[CUBELIGHT_MT_add], menus=[("VIEW3D_MT_add", _draw_add_menu)])
