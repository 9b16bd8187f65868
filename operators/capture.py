"""Add probes and capture them."""

import bpy
from bpy.props import EnumProperty, FloatVectorProperty, IntProperty

from ..addon import jobs
from ..addon.blender.accessors import get_probe_properties
from ..addon.blender.preconditions import get_object_mode_error
from ..addon.blender.properties import add_settings_properties
from ..addon.blender.registration import Registration
from ..addon.blender.selection import select_only
from ..addon.capture import probes
from ..addon.capture.capturing import capture_probes
from ..addon.capture.placement import find_free_position
from ..addon.capture.settings import CaptureSettings
from ..addon.errors import CubelightError
from ..addon.reflections.dynamic import list_dynamic_probes
from .base import Operator, RenderOperator


@add_settings_properties(CaptureSettings)
class CUBELIGHT_OT_add_probe(Operator):
    """Add a point from which to capture a cubemap, at the 3D cursor or clear of the surface there"""

    bl_idname = "cubelight.add_probe"
    bl_label = "Add Probe"

    location: FloatVectorProperty(
        name="Location", description="Position of the probe", subtype="TRANSLATION", options={"SKIP_SAVE"}
    )

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        if error := get_object_mode_error(context):
            return error
        return "The active collection is linked from another file" if context.collection.library else None

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_arguments(("location", "size", "renderer", "lighting", "samples"))

    def run(self, context: bpy.types.Context) -> None:
        if not self.properties.is_property_set("location"):
            # A script may put a probe inside an object on purpose, to parent it to that object.
            self.location = find_free_position(
                context.evaluated_depsgraph_get(),
                context.scene.cursor.location,
                leave_solid=self.options.is_invoke,
            )
        probe = probes.add_probe(context.collection, self.location, CaptureSettings.from_properties(self))
        select_only(probe, context.view_layer)


class CUBELIGHT_OT_capture(RenderOperator):
    """Render a cubemap from each probe, and store it in the probe"""

    bl_idname = "cubelight.capture"
    bl_label = "Capture"

    which: EnumProperty(
        name="Probes",
        description="Which probes to capture",
        items=[
            ("ALL", "All", "Every probe in the scene"),
            ("ACTIVE", "Active", "The active probe"),
            ("SELECTED", "Selected", "The selected probes"),
        ],
        options={"SKIP_SAVE"},
    )

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if any(map(probes.is_probe, context.scene.objects)) else "Add a probe first"

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        selected_probes = {
            "ALL": [probe for probe in probes.get_probes(context.scene) if not probe.library],
            "ACTIVE": list(filter(None, [probes.find_active_probe(context)])),
            "SELECTED": list(filter(probes.is_probe, context.view_layer.objects.selected)),
        }[self.which]
        if not selected_probes:
            raise CubelightError(
                f"No probe is {'local to this file' if self.which == 'ALL' else self.which.lower()}"
            )
        return capture_probes(context.scene, context.view_layer, selected_probes)


class _ActiveProbeOperator(Operator):
    bl_options = {"UNDO", "INTERNAL"}

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if probes.find_active_probe(context) else "Select a probe"

    def get_collections(self, context: bpy.types.Context) -> bpy.types.bpy_prop_collection:
        probe: bpy.types.Object = probes.find_active_probe(context)
        return get_probe_properties(probe).collections


class CUBELIGHT_OT_remove_probe(_ActiveProbeOperator):
    """Delete the active probe and its capture"""

    bl_idname = "cubelight.remove_probe"
    bl_label = "Remove Probe"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        if not (probe := probes.find_active_probe(context)):
            return "Select a probe"
        if probe.library or probe.override_library:
            return "This probe is linked from another file"
        if probe in list_dynamic_probes(context.scene):
            return "Chrome reflects this probe: remove the chrome instead"
        return None

    def run(self, context: bpy.types.Context) -> None:
        bpy.data.objects.remove(probes.find_active_probe(context))


class CUBELIGHT_OT_add_probe_collection(_ActiveProbeOperator):
    """Add a collection for this probe to hide or show"""

    bl_idname = "cubelight.add_probe_collection"
    bl_label = "Add Collection"

    def run(self, context: bpy.types.Context) -> None:
        self.get_collections(context).add()


class CUBELIGHT_OT_remove_probe_collection(_ActiveProbeOperator):
    """Remove this collection from the probe's list"""

    bl_idname = "cubelight.remove_probe_collection"
    bl_label = "Remove Collection"

    index: IntProperty(name="Index", description="Index of the collection in the list", min=0)

    def run(self, context: bpy.types.Context) -> None:
        self.get_collections(context).remove(self.index)


REGISTRATION = Registration(
    classes=[
        CUBELIGHT_OT_add_probe,
        CUBELIGHT_OT_capture,
        CUBELIGHT_OT_remove_probe,
        CUBELIGHT_OT_add_probe_collection,
        CUBELIGHT_OT_remove_probe_collection,
    ]
)
