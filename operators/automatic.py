"""Switch a number between Automatic, which is stored as 0, and a custom value."""

import bpy
from bpy.props import EnumProperty, FloatProperty, StringProperty

from ..addon.blender.registration import Registration
from .base import Operator

#: The context member through which a panel passes the struct that has the property.
OWNER_MEMBER = "cubelight_property_owner"
AUTOMATIC_ITEMS = [
    ("AUTOMATIC", "Automatic", "Let Cubelight choose the value"),
    ("CUSTOM", "Custom", "Enter a value"),
]


class CUBELIGHT_OT_set_automatic(Operator):
    """Choose between an automatic and a custom value"""

    bl_idname = "cubelight.set_automatic"
    bl_label = "Automatic or Custom"
    bl_options = {"UNDO", "INTERNAL"}

    choice: EnumProperty(name="Value", description="Where the value comes from", items=AUTOMATIC_ITEMS)
    property_name: StringProperty(options={"HIDDEN"})
    #: The first value of Custom.
    initial_value: FloatProperty(options={"HIDDEN"})

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        if not (owner := getattr(context, OWNER_MEMBER, None)):
            return "Use the menu beside a field of the sidebar"
        return "This setting is linked from another file" if owner.id_data.library else None

    def run(self, context: bpy.types.Context) -> None:
        owner = getattr(context, OWNER_MEMBER)
        value = getattr(owner, self.property_name)
        new_value = 0 if self.choice == "AUTOMATIC" else value or self.initial_value
        setattr(owner, self.property_name, type(value)(new_value))
        owner.id_data.update_tag()  # Blender does this only after an edit in a field.


REGISTRATION = Registration(classes=[CUBELIGHT_OT_set_automatic])
