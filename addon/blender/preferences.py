"""Register and read the add-on's preferences."""

import bpy

from ..core.preferences import Preferences
from .properties import add_settings_properties
from .registration import Registration


@add_settings_properties(Preferences)
class CubelightPreferences(bpy.types.AddonPreferences):
    bl_idname = __name__.rpartition(".addon.")[0]

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.operator("cubelight.open_manual", icon="HELP")
        self.layout.use_property_split = True
        for name in Preferences.get_specs():
            self.layout.prop(self, name)


def get_preferences() -> Preferences:
    """Return the user's values, or the defaults if Blender has no entry for the add-on, as under pip."""
    addon = bpy.context.preferences.addons.get(CubelightPreferences.bl_idname)
    return Preferences.from_properties(addon and addon.preferences)


REGISTRATION = Registration(classes=[CubelightPreferences])
