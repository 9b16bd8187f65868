"""Operators that run the checklist and fix its findings."""

import bpy

from ..addon import jobs
from ..addon.blender.preconditions import get_object_mode_error
from ..addon.blender.registration import Registration
from ..addon.blender.selection import select_only
from ..addon.check import fixes
from ..addon.check.checklist import check_scene
from ..addon.check.findings import SETTING_CODES
from ..addon.check.overlay.cache import VIEWPORT_CACHE
from ..addon.check.report.data import write_report
from ..addon.core.finding_codes import FindingCode
from ..addon.errors import CubelightError
from .base import JobOperator, Operator
from .files import (
    FileOperator,
    check_dependencies_are_kept,
    create_glob_property,
    get_default_filepath,
    resolve_filepath,
)
from .finding_rows import fill_finding_rows
from .viewport import frame_selection


def _check_and_store_report(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> jobs.Job[jobs.Result]:
    report = yield from check_scene(scene, view_layer)
    VIEWPORT_CACHE.store_report(scene, view_layer, report)
    fill_finding_rows(report)
    return report


class CUBELIGHT_OT_check(JobOperator):
    """Measure lightmap density and find problems that would degrade a bake. Changes nothing"""

    bl_idname = "cubelight.check"
    bl_label = "Check"
    bl_options: set[str] = set()

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return _check_and_store_report(context.scene, context.view_layer)


class _FixOperator(JobOperator):
    """Subclasses implement `create_fix_job`. An existing report is refreshed after the fix."""

    #: Whether to run the checklist even if there is no report yet.
    always_checks = False

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return get_object_mode_error(context)

    def create_fix_job(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> jobs.Job[jobs.Result]:
        raise NotImplementedError

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return self._fix_and_check(context.scene, context.view_layer)

    def _fix_and_check(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> jobs.Job[jobs.Result]:
        result = yield from self.create_fix_job(scene, view_layer)
        if self.always_checks or VIEWPORT_CACHE.find_report(scene):
            jobs.run(
                _check_and_store_report(scene, view_layer)
            )  # Synchronous: the fix is committed, so Esc must not cancel.
        return result


class _ObjectFixOperator(_FixOperator):
    object: bpy.props.StringProperty(
        name="Object",
        description="The name of the one object to fix. Without it, the selection is fixed",
        options={"SKIP_SAVE"},
    )
    code: bpy.props.StringProperty(
        name="Finding",
        description="Fix every object for which the last check reported this code",
        options={"SKIP_SAVE", "HIDDEN"},
    )

    def get_target_objects(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> list[bpy.types.Object]:
        if self.object:
            return [_get_object(scene, self.object)]
        if self.code:
            if not (report := VIEWPORT_CACHE.find_report(scene)):
                raise CubelightError(f"No report lists the objects with {self.code}: run Check")
            names = {
                name
                for finding in report.findings
                if finding.code == self.code
                for name in (finding.object, *finding.other_objects)
            }
            return [_get_object(scene, row.owner) for row in report.objects if row.name in names]
        if not (selected := list(view_layer.objects.selected)):
            raise CubelightError("Select the objects to fix")
        return selected


def _get_object(scene: bpy.types.Scene, name: str) -> bpy.types.Object:
    if name not in scene.objects:
        raise CubelightError(f"The scene has no object named {name}: run Check again")
    return scene.objects[name]


class CUBELIGHT_OT_make_lightmap_uvs(_ObjectFixOperator):
    """Generate padded lightmap UVs where they are missing or invalid. Existing UV maps are not changed"""

    bl_idname = "cubelight.make_lightmap_uvs"
    bl_label = "Make Lightmap UVs"

    def create_fix_job(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> jobs.Job[jobs.Result]:
        return fixes.make_lightmap_uvs(scene, view_layer, objects=self.get_target_objects(scene, view_layer))


class CUBELIGHT_OT_set_lightmap_resolution(_ObjectFixOperator):
    """Set a fixed lightmap resolution that reaches the ideal density, making lightmap UVs where needed"""

    bl_idname = "cubelight.set_lightmap_resolution"
    bl_label = "Set Ideal Resolution"

    def create_fix_job(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> jobs.Job[jobs.Result]:
        return fixes.apply_target_density(
            scene, view_layer, objects=self.get_target_objects(scene, view_layer)
        )


class CUBELIGHT_OT_flip_faces(_ObjectFixOperator):
    """Reverse the faces that the checklist reports as flipped"""

    bl_idname = "cubelight.flip_faces"
    bl_label = "Flip Faces"

    def create_fix_job(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> jobs.Job[jobs.Result]:
        yield jobs.Step("Flipping faces", 0.0)
        return fixes.flip_faces(scene, view_layer, self.get_target_objects(scene, view_layer))


class CUBELIGHT_OT_fix_setting(_FixOperator):
    """Correct the setting that causes this finding"""

    bl_idname = "cubelight.fix_setting"
    bl_label = "Fix Setting"

    code: bpy.props.EnumProperty(
        name="Finding",
        description="The code of the finding",
        items=[(code.value, code.value, "") for code in SETTING_CODES],
    )

    def create_fix_job(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> jobs.Job[jobs.Result]:
        yield jobs.Step("Changing settings", 0.0)
        return fixes.fix_scene_settings(scene, view_layer, FindingCode(self.code))


class CUBELIGHT_OT_set_up_baking(_FixOperator):
    """Fix the settings that prevent a correct bake, and generate lightmap UVs for static objects"""

    bl_idname = "cubelight.set_up_baking"
    bl_label = "Set Up for Baked Lighting"
    always_checks = True

    def create_fix_job(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> jobs.Job[jobs.Result]:
        return fixes.set_up_baking(scene, view_layer)


class CUBELIGHT_OT_fix_all(_FixOperator):
    """Set up for baked lighting, with an automatic resolution for each object that has no fixed one"""

    bl_idname = "cubelight.fix_all"
    bl_label = "Fix All"
    always_checks = True

    def create_fix_job(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
    ) -> jobs.Job[jobs.Result]:
        return fixes.fix_all(scene, view_layer)


class CUBELIGHT_OT_select_finding(Operator):
    """Select and frame this object"""

    bl_idname = "cubelight.select_finding"
    bl_label = "Select Object"
    bl_options = {"UNDO", "INTERNAL"}

    object: bpy.props.StringProperty(name="Object", description="The name of the object")

    def run(self, context: bpy.types.Context) -> None:
        if not select_only(_get_object(context.scene, self.object), context.view_layer):
            raise CubelightError(
                f"Cannot select {self.object}: it must be in this view layer, in Object Mode"
            )
        frame_selection(context)


class CUBELIGHT_OT_check_report(FileOperator):
    """Save the check results as a web page (.html), as data (.json) or as a density image (.png)"""

    bl_idname = "cubelight.check_report"
    bl_label = "Save Report"
    bl_options: set[str] = set()

    filter_glob: create_glob_property((".html", ".json", ".png"))
    check_existing: bpy.props.BoolProperty(default=True, options={"HIDDEN"})

    def set_default_filepath(self, context: bpy.types.Context) -> None:
        self.filepath = get_default_filepath("check.html")

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        path = resolve_filepath(self.filepath, "write")
        check_dependencies_are_kept([path])
        return write_report(context.scene, context.view_layer, path)


REGISTRATION = Registration(
    classes=[
        CUBELIGHT_OT_check,
        CUBELIGHT_OT_make_lightmap_uvs,
        CUBELIGHT_OT_set_lightmap_resolution,
        CUBELIGHT_OT_flip_faces,
        CUBELIGHT_OT_fix_setting,
        CUBELIGHT_OT_set_up_baking,
        CUBELIGHT_OT_fix_all,
        CUBELIGHT_OT_select_finding,
        CUBELIGHT_OT_check_report,
    ]
)
