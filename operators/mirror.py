"""Add, capture and remove planar mirrors."""

from pathlib import Path

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from ..addon.blender.accessors import MirrorProperties, get_mirrors
from ..addon.blender.color_management import convert_to_rec709
from ..addon.blender.compat import RELATIVE_PATH_OPTIONS
from ..addon.blender.images import get_pixels
from ..addon.blender.preconditions import get_object_mode_error
from ..addon.blender.properties import add_settings_properties, create_property
from ..addon.blender.registration import Registration
from ..addon.blender.selection import select_only
from ..addon.errors import CubelightError
from ..addon.jobs import Job, Result
from ..addon.mirror import editing, export, handlers, probe
from ..addon.mirror.capturing import capture_mirrors
from ..addon.mirror.material import get_mirror_slots
from ..addon.mirror.projection import find_captured_image
from ..addon.mirror.properties import get_mirror_name, list_mirrors, select_mirrors_to_capture
from ..addon.mirror.settings import PRESET_LABELS, TINT, CaptureSettings, MirrorMaterialSettings
from ..addon.texture.tone_settings import ToneSettings
from .base import Operator, RenderOperator
from .files import FileOperator, check_dependencies_are_kept, create_glob_property, get_default_filepath
from .tone_preview import TonePreview

_PREVIEW_SIZE = 256
_PRESET = EnumProperty(
    name="Preset",
    description="Settings to start from",
    items=[(name, *texts) for name, texts in PRESET_LABELS.items()],
    options={"SKIP_SAVE"},
)


def find_active_mirror(context: bpy.types.Context) -> MirrorProperties | None:
    """Return the active object's mirror that uses the active material slot, or else its first."""
    mirrors = getattr(context.object, "cubelight_mirrors", ())
    matches = (
        mirror for mirror in mirrors if context.object.active_material_index in get_mirror_slots(mirror)
    )
    return next(matches, mirrors[0] if mirrors else None)


def _get_selected_mirrors(context: bpy.types.Context) -> list[MirrorProperties]:
    """Return the active mirror, and the mirrors of the other selected objects."""
    others = [
        mirror for obj in context.selected_objects if obj != context.object for mirror in get_mirrors(obj)
    ]
    return [*filter(None, [find_active_mirror(context)]), *others]


class _MirrorOperator(Operator):
    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        if not find_active_mirror(context):
            return "Select a mirror"
        return "This mirror is linked from another file" if context.object.library else None


@add_settings_properties(MirrorMaterialSettings, CaptureSettings, options={"SKIP_SAVE"})
class CUBELIGHT_OT_add_mirror(Operator):
    """Make the selected flat objects or faces into mirrors. With none selected, add a mirror"""

    bl_idname = "cubelight.add_mirror"
    bl_label = "Add Mirror"
    needs_material_preview = True

    preset: _PRESET
    tint: create_property(TINT, options={"SKIP_SAVE"})
    new: BoolProperty(
        name="New Object",
        description="Add a mirror at the 3D cursor, regardless of the selection",
        options={"SKIP_SAVE"},
    )

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if context.mode in ("OBJECT", "EDIT_MESH") else "Go to Object Mode, or a mesh's Edit Mode"

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_arguments(("preset", "mode"))

    def run(self, context: bpy.types.Context) -> Result:
        names = (*MirrorMaterialSettings.get_specs(), *CaptureSettings.get_specs(), "tint", "preset")
        explicit_values = self.get_explicit_values(names)
        if context.mode == "EDIT_MESH":
            objects = [obj for obj in context.objects_in_mode_unique_data if obj.data.total_face_sel] or [
                context.object
            ]
        else:
            objects = [
                obj for obj in context.selected_objects if obj.type in editing.SURFACE_TYPES and not self.new
            ]
        mirrors = editing.add_mirrors(objects or [self._add_plane(context)], **explicit_values)
        editing.set_active_mirror(mirrors[0])
        return Result(
            f"{get_mirror_name(mirrors[0])} is a mirror"
            if len(mirrors) == 1
            else f"Made {len(mirrors)} mirrors"
        )

    def _add_plane(self, context: bpy.types.Context) -> bpy.types.Object:
        plane = editing.add_plane_object(
            context.collection, context.scene.cursor.location, upright=self.preset == "mirror"
        )
        select_only(plane, context.view_layer)
        return plane


class CUBELIGHT_OT_remove_mirror(_MirrorOperator):
    """Remove the selected mirrors and restore their original materials"""

    bl_idname = "cubelight.remove_mirror"
    bl_label = "Remove Mirror"

    def run(self, context: bpy.types.Context) -> None:
        editing.remove_mirrors(_get_selected_mirrors(context))


class CUBELIGHT_OT_mirror_preset(_MirrorOperator):
    """Apply a preset to the active mirror"""

    bl_idname = "cubelight.mirror_preset"
    bl_label = "Mirror Preset"

    preset: _PRESET

    def run(self, context: bpy.types.Context) -> None:
        editing.apply_preset(_get_selected_mirrors(context)[0], self.preset)


class CUBELIGHT_OT_choose_mirror(_MirrorOperator):
    """Show the settings of another of this object's mirrors"""

    bl_idname = "cubelight.choose_mirror"
    bl_label = "Choose Mirror"
    bl_options = {"UNDO", "INTERNAL"}

    index: IntProperty(name="Index", description="Index among the object's mirrors", min=0)

    def run(self, context: bpy.types.Context) -> None:
        if self.index >= len(get_mirrors(context.object)):
            raise CubelightError(f"{context.object.name} has no mirror {self.index}")
        editing.set_active_mirror(get_mirrors(context.object)[self.index])


class CUBELIGHT_OT_mirror_list(_MirrorOperator):
    """Add the other selected objects to the active mirror's reflection list, or remove them"""

    bl_idname = "cubelight.mirror_list"
    bl_label = "Reflection List"

    remove: BoolProperty(name="Remove", description="Remove the objects from the list", options={"SKIP_SAVE"})

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        is_only_selection = not set(context.selected_objects) - {context.object}
        return super().get_poll_error(context) or (
            "Select objects, then the mirror with Shift" if is_only_selection else None
        )

    def run(self, context: bpy.types.Context) -> None:
        objects = [obj for obj in context.selected_objects if obj != context.object]
        (editing.remove_from_reflection_list if self.remove else editing.add_to_reflection_list)(
            _get_selected_mirrors(context)[0], objects
        )


class CUBELIGHT_OT_refit_mirror(_MirrorOperator):
    """Fit the plane probe to the mirror, and enable the ray tracing that EEVEE needs for it"""

    bl_idname = "cubelight.refit_mirror"
    bl_label = "Set Up for EEVEE"

    def run(self, context: bpy.types.Context) -> None:
        for mirror in _get_selected_mirrors(context):
            handlers.refit_probe(mirror, context.evaluated_depsgraph_get())
        probe.enable_ray_tracing(context.scene)


@add_settings_properties(ToneSettings, options={"SKIP_SAVE"})
class _CaptureOperator(RenderOperator):
    animation: BoolProperty(
        name="Animation", description="Capture the scene's frame range", options={"SKIP_SAVE"}
    )
    filepath: StringProperty(
        name="File",
        description="An .exr or .png file, or a directory, to also write the images to",
        subtype="FILE_PATH",
        options={"SKIP_SAVE", *RELATIVE_PATH_OPTIONS},
    )
    everything: BoolProperty(
        name="All Mirrors",
        description="Capture all captured mirrors, regardless of the selection",
        options={"SKIP_SAVE"},
    )

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        if error := get_object_mode_error(context):
            return error
        if not context.scene.camera:
            return "The scene has no active camera"
        return None if find_active_mirror(context) or list_mirrors(context.scene) else "Add a mirror first"

    def create_job(self, context: bpy.types.Context) -> Job[Result]:
        scene = context.scene
        mirrors = ([] if self.everything else _get_selected_mirrors(context)) or select_mirrors_to_capture(
            context.view_layer
        )
        frames = range(scene.frame_start, scene.frame_end + 1) if self.animation else None
        output_path = Path(bpy.path.abspath(self.filepath)) if self.filepath else None
        if output_path:
            paths_by_mirror = export.get_output_paths(
                output_path, [*map(get_mirror_name, mirrors)], frames or range(1)
            )
            check_dependencies_are_kept(path for paths in paths_by_mirror for path in paths)
        return capture_mirrors(
            scene,
            context.view_layer,
            mirrors,
            frames,
            out=output_path,
            tone_settings=ToneSettings.from_properties(self),
        )


class CUBELIGHT_OT_capture_mirror(_CaptureOperator):
    """Render the reflections of the selected mirrors for the scene's camera, and store them"""

    bl_idname = "cubelight.capture_mirror"
    bl_label = "Capture Mirror"


class CUBELIGHT_OT_export_mirror(FileOperator, _CaptureOperator):
    """Capture the selected mirrors, and also write their images with alpha as .exr or .png files"""

    bl_idname = "cubelight.export_mirror"
    bl_label = "Capture to File"

    filter_glob: create_glob_property((".exr", ".png"))
    check_existing: BoolProperty(default=True, options={"HIDDEN"})

    _preview: TonePreview | None = None

    def set_default_filepath(self, context: bpy.types.Context) -> None:
        self.filepath = get_default_filepath("reflection.exr")

    def check(self, context: bpy.types.Context) -> bool:
        if self._is_png() and not self._preview:
            self._preview = _create_preview(find_active_mirror(context))
        if self._preview:
            self._preview.update(ToneSettings.from_properties(self))
        return True

    def draw(self, context: bpy.types.Context) -> None:
        self.draw_arguments(("animation", "everything"))
        self.layout.prop(self, "exposure", text="Exposure (EV)")
        row = self.layout.row()
        row.active = self._is_png()
        row.prop(self, "view_transform")
        if self._preview and self._is_png():
            self._preview.draw(self.layout)

    def _is_png(self) -> bool:
        return self.filepath.lower().endswith(".png")


def _create_preview(mirror: MirrorProperties | None) -> TonePreview | None:
    """Return a preview of the last capture of `mirror`, if it has one."""
    if not (mirror and (image := find_captured_image(mirror)) and image.size[0]):
        return None
    step = -(-max(image.size) // _PREVIEW_SIZE)
    return TonePreview(convert_to_rec709(get_pixels(image)[::step, ::step]))


REGISTRATION = Registration(
    classes=[
        CUBELIGHT_OT_add_mirror,
        CUBELIGHT_OT_remove_mirror,
        CUBELIGHT_OT_mirror_preset,
        CUBELIGHT_OT_choose_mirror,
        CUBELIGHT_OT_mirror_list,
        CUBELIGHT_OT_refit_mirror,
        CUBELIGHT_OT_capture_mirror,
        CUBELIGHT_OT_export_mirror,
    ],
)
