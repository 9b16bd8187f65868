"""Operators for the scene's fog and for fog volumes."""

from dataclasses import replace

import bpy
from bpy.props import BoolProperty, EnumProperty, FloatProperty, FloatVectorProperty

from ...addon.blender.preconditions import get_object_mode_error
from ...addon.blender.properties import add_operator_arguments
from ...addon.blender.selection import select_only
from ...addon.errors import CubelightError
from ...addon.fog import fog, volumes
from ...addon.jobs import Result
from ...addon.lightmap.staleness import preserve_bake_validity
from ...shaders.fog import formulas
from ...shaders.fog import volume as fog_volume
from ...shaders.graph.roles import filter_by_role
from ..base import Operator

_SKIP_SAVE = {"SKIP_SAVE"}
PARAMETERS_BY_KIND = {
    "DISTANCE": ("color", "start", "range"),
    "EXPONENTIAL": ("color", "start", "density"),
    "EXPONENTIAL_SQUARED": ("color", "start", "density"),
    "HEIGHT": ("color", "start", "density", "height", "height_falloff", "max_opacity", "cutoff_distance"),
}


@add_operator_arguments(formulas.PARAMETERS)
class CUBELIGHT_OT_add_fog(Operator):
    """Add fog to the whole scene, or update its fog"""

    bl_idname = "cubelight.add_fog"
    bl_label = "Add Fog"
    needs_material_preview = True

    kind: EnumProperty(
        name="Kind",
        description="How fog thickens with distance",
        items=[(name, *texts) for name, texts in fog.KINDS.items()],
        options=_SKIP_SAVE,
    )
    sky: BoolProperty(name="Fade Sky", description=fog.SKY_DESCRIPTION, options=_SKIP_SAVE)

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_arguments(("kind", *PARAMETERS_BY_KIND[self.kind], "sky"))

    def run(self, context: bpy.types.Context) -> Result:
        scene = context.scene
        with preserve_bake_validity(scene, context.view_layer):
            result = fog.add_fog(scene, **self.get_explicit_values(["kind", "sky", *formulas.PARAMETERS]))
        self.kind, self.sky = scene.cubelight_fog_kind, scene.cubelight_fog_sky
        self.copy_socket_values(fog.get_controls_node(scene).inputs, formulas.PARAMETERS)
        return result


class CUBELIGHT_OT_remove_fog(Operator):
    """Remove the scene's fog and restore every material. Fog volumes are kept"""

    bl_idname = "cubelight.remove_fog"
    bl_label = "Remove Fog"

    def run(self, context: bpy.types.Context) -> Result:
        with preserve_bake_validity(context.scene, context.view_layer):
            return fog.remove_fog(context.scene)


@add_operator_arguments(
    {
        name: replace(spec, label=fog_volume.FIELD_LABELS.get(name, spec.label))
        for name, spec in fog_volume.PARAMETERS.items()
    }
)
class CUBELIGHT_OT_add_fog_volume(Operator):
    """Add a box or sphere of fog, or fill the selected closed meshes with it"""

    bl_idname = "cubelight.add_fog_volume"
    bl_label = "Add Fog Volume"
    needs_material_preview = True

    shape: EnumProperty(
        name="Shape",
        description="Shape of the fog volume",
        items=[(name, *texts) for name, texts in volumes.SHAPES.items()],
        options=_SKIP_SAVE,
    )
    size: FloatProperty(
        name="Size",
        description="Width of a box or sphere",
        default=4,
        min=1e-6,
        unit="LENGTH",
        options=_SKIP_SAVE,
    )
    location: FloatVectorProperty(
        name="Location",
        description="Center of the volume. Defaults to the 3D cursor",
        subtype="TRANSLATION",
        options=_SKIP_SAVE,
    )

    @classmethod
    def description(cls, context: bpy.types.Context, properties: bpy.types.OperatorProperties) -> str:
        return volumes.SHAPES[properties.shape][1]

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return get_object_mode_error(context)

    def draw(self, context: bpy.types.Context) -> None:
        placement = () if self.shape == "MESH" else ("size", "location")
        self.draw_arguments((*placement, "color", "visibility", "softness", "lit"))

    def run(self, context: bpy.types.Context) -> None:
        values = self.get_explicit_values(fog_volume.PARAMETERS)
        if self.shape == "MESH":
            if not (meshes := [obj for obj in context.selected_objects if obj.type == "MESH"]):
                raise CubelightError("Select a closed mesh to fill with fog")
            volumes.fill_with_fog(context.scene, meshes, **values)
            return
        if not self.properties.is_property_set("size"):
            self.size /= context.scene.unit_settings.scale_length
        values |= {"location": context.scene.cursor.location} | self.get_explicit_values(["size", "location"])
        volume = volumes.add_fog_volume(context.scene, self.shape, collection=context.collection, **values)
        select_only(volume, context.view_layer)
        self.location = volume.location


class CUBELIGHT_OT_remove_fog_volume(Operator):
    """Restore the selected meshes that are fog volumes, and delete the selected boxes and spheres of fog"""

    bl_idname = "cubelight.remove_fog_volume"
    bl_label = "Remove Fog Volume"

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        if error := get_object_mode_error(context):
            return error
        return None if filter_by_role(context.selected_objects, fog_volume.ROLE) else "Select a fog volume"

    def run(self, context: bpy.types.Context) -> None:
        volumes.remove_fog_volumes(filter_by_role(context.selected_objects, fog_volume.ROLE))


CLASSES = [
    CUBELIGHT_OT_add_fog,
    CUBELIGHT_OT_remove_fog,
    CUBELIGHT_OT_add_fog_volume,
    CUBELIGHT_OT_remove_fog_volume,
]
