"""The menus of captured probes, in the Skybox and Chrome panels."""

import bpy

from ..addon.blender.accessors import get_probe_properties
from ..addon.blender.registration import Registration
from ..addon.capture.probes import get_probes


class _ProbeMenu(bpy.types.Menu):
    bl_label = "Probe"
    bl_description = "Use a probe's capture"
    operator: str

    def draw(self, context: bpy.types.Context) -> None:
        captured = [probe for probe in get_probes(context.scene) if get_probe_properties(probe).image]
        for probe in captured:
            self.layout.operator(self.operator, text=probe.name, translate=False).probe = probe.name
        if not captured:
            self.layout.label(text="Add a probe and capture it first")


class CUBELIGHT_MT_skybox_probes(_ProbeMenu):
    operator = "cubelight.add_skybox"


class CUBELIGHT_MT_chrome_probes(_ProbeMenu):
    operator = "cubelight.add_chrome"


REGISTRATION = Registration(classes=[CUBELIGHT_MT_skybox_probes, CUBELIGHT_MT_chrome_probes])
