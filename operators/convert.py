"""Import, export and convert cubemaps: from the File menu, the sidebar, or by dropping a file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, PointerProperty, StringProperty

from ..addon import jobs
from ..addon.blender.accessors import get_probe_properties
from ..addon.blender.compat import RELATIVE_PATH_OPTIONS
from ..addon.blender.properties import add_settings_properties
from ..addon.blender.registration import Registration
from ..addon.capture import probes
from ..addon.capture.preview import create_cross_image
from ..addon.convert import conversion
from ..addon.convert.decoding import READABLE_EXTENSIONS
from ..addon.convert.engines import TARGET_ENGINES, WRITABLE_CONTAINERS
from ..addon.convert.output_settings import (
    BYTE_IMAGE_EXTENSIONS,
    EXTENSIONS,
    HARMONICS_EXTENSION,
    OutputSettings,
    check_output,
    get_applicable_options,
    get_extension,
    list_output_files,
)
from ..addon.convert.reading import InputSettings, read_cubemap
from ..addon.core.files import sanitize_filename
from ..addon.cube.cubemap import Cubemap
from ..addon.cube.test_pattern import create_test_cubemap
from ..addon.errors import CubelightError
from ..addon.reflections.importing import create_import_job
from ..addon.reflections.sources import load_cubemap
from ..addon.texture.limits import MAX_SIZE
from ..addon.texture.tone_settings import ToneSettings
from .automatic import AUTOMATIC_ITEMS
from .files import (
    FileOperator,
    check_dependencies_are_kept,
    create_glob_property,
    get_default_filepath,
    resolve_filepath,
)
from .tone_preview import TonePreview

_TRANSIENT_OPTIONS = {"SKIP_SAVE", "HIDDEN"}
_PREVIEW_FACE_SIZE, _INITIAL_SIZE = 64, 256
_SOURCE_KEYWORDS = {
    "name": "Input",
    "description": "A cubemap, a panorama or one of six faces",
    "subtype": "FILE_PATH",
}


@add_settings_properties(InputSettings, options={"SKIP_SAVE"})
class CUBELIGHT_OT_import_cubemap(FileOperator):
    """Load a cubemap, a panorama or one of six faces, as the sky or as an image"""

    bl_idname = "cubelight.import_cubemap"
    bl_label = "Import Cubemap"

    use_as: EnumProperty(
        name="Use As",
        description="What to create from the file",
        items=[
            ("SKY", "Sky", "The scene's skybox"),
            ("IMAGE", "Image", "A packed panorama, for an Environment Texture node"),
        ],
        options={"SKIP_SAVE"},
    )
    filter_glob: create_glob_property(READABLE_EXTENSIONS)

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        self.needs_material_preview = self.use_as == "SKY"
        scene = context.scene if self.needs_material_preview else None
        return create_import_job(
            resolve_filepath(self.filepath, "import"), InputSettings.from_properties(self), scene
        )


class CUBELIGHT_FH_cubemap(bpy.types.FileHandler):
    bl_idname = "CUBELIGHT_FH_cubemap"
    bl_label = "Cubemap as Sky"
    bl_import_operator = "cubelight.import_cubemap"
    bl_file_extensions = ";".join(READABLE_EXTENSIONS)

    @classmethod
    def poll_drop(cls, context: bpy.types.Context) -> bool:
        return context.area is not None and context.area.type == "VIEW_3D"


@add_settings_properties(OutputSettings)
class _WriteOperator(FileOperator):
    """Shows only the options of the file type. Changing `engine` selects its preferred file type."""

    bl_options: set[str] = set()  # Nothing in the scene changes, so there is nothing to undo.

    file_type: EnumProperty(
        name="File Type",
        description="Sets the extension in the file browser. The extension decides what is written",
        items=[
            (
                extension,
                "Spherical Harmonics" if extension == HARMONICS_EXTENSION else extension[1:].upper(),
                f"A {extension} file",
            )
            for extension in EXTENSIONS
        ],
    )
    filter_glob: create_glob_property(EXTENSIONS)
    check_existing: BoolProperty(default=True, options={"HIDDEN"})
    size_mode: EnumProperty(
        name="Size",
        description="Automatic keeps the size of the cubemap",
        items=AUTOMATIC_ITEMS,
        get=lambda properties: int(properties.size > 0),
        set=lambda properties, index: setattr(
            properties, "size", index and (properties.size or _INITIAL_SIZE)
        ),
        options=_TRANSIENT_OPTIONS,
    )

    _preview: TonePreview | None = None

    def get_default_name(self, context: bpy.types.Context) -> str:
        """Return the default file name, without an extension."""
        raise NotImplementedError

    def set_default_filepath(self, context: bpy.types.Context) -> None:
        self.filepath = get_default_filepath(
            sanitize_filename(self.get_default_name(context)) + self.file_type
        )
        self._previous_selection = (self.engine, self.file_type)
        self._update_preview(context)

    def load_preview_cubemap(self, context: bpy.types.Context) -> Cubemap:
        raise NotImplementedError

    def _is_8_bit(self) -> bool:
        is_byte_format = self.format == "rgba8" or (self.format == "auto" and self.view_transform)
        return self.file_type in BYTE_IMAGE_EXTENSIONS or (
            self.file_type in WRITABLE_CONTAINERS and is_byte_format
        )

    def _update_preview(self, context: bpy.types.Context) -> None:
        if not self._is_8_bit():
            return
        with suppress(CubelightError):  # The export reports it.
            self._preview = self._preview or TonePreview(
                create_cross_image(self.load_preview_cubemap(context), _PREVIEW_FACE_SIZE)
            )
            self._preview.update(ToneSettings.from_properties(self))

    def check(self, context: bpy.types.Context) -> bool:
        if not self.has_opened_browser:
            return False
        self._update_file_type()
        self._update_preview(context)
        return True

    def _update_file_type(self) -> None:
        if not bpy.path.basename(self.filepath):
            return
        path = Path(self.filepath)
        has_type = get_extension(path) in EXTENSIONS
        if self.engine != self._previous_selection[0]:
            self.file_type = next(iter(TARGET_ENGINES[self.engine].importable_formats))
            self.layout = self.format = "auto"
        elif self.file_type == self._previous_selection[1] and has_type:
            self.file_type = get_extension(path)
        self._previous_selection = (self.engine, self.file_type)
        if get_extension(path) != self.file_type:
            self.filepath = str(path.with_suffix("") if has_type else path) + self.file_type

    def draw(self, context: bpy.types.Context) -> None:
        layout = self.path_resolve("layout")  # `self.layout` is the setting of that name.
        layout.use_property_split, layout.use_property_decorate = True, False
        for name in ("engine", "file_type"):
            layout.prop(self.properties, name)
        if self.file_type != HARMONICS_EXTENSION:
            column = layout.column(align=True)
            column.prop(self.properties, "size_mode")
            if self.size:
                column.prop(self.properties, "size", text=" ")
        for name in get_applicable_options(self.file_type):
            layout.prop(self.properties, name, text="Exposure (EV)" if name == "exposure" else None)
        if self._preview and self._is_8_bit():
            self._preview.draw(layout)

    def resolve_output(self) -> tuple[Path, OutputSettings]:
        (path,), settings = self.resolve_outputs([""])
        return path, settings

    def resolve_outputs(self, names: Sequence[str]) -> tuple[list[Path], OutputSettings]:
        """Return one validated path for each of `names`."""
        path, values = resolve_filepath(self.filepath, "write"), OutputSettings.get_explicit_values(self)
        if self.has_opened_browser:  # Ignore the options that the file browser hid.
            values = {name: values[name] for name in ("engine", *get_applicable_options(get_extension(path)))}
        settings = OutputSettings(**values)
        paths = conversion.list_export_paths(path, names)
        for path in paths:
            check_output(path, settings)
        check_dependencies_are_kept(file for path in paths for file in list_output_files(path, settings))
        return paths, settings


class _ExportOperator(_WriteOperator):
    size: IntProperty(
        name="Size",
        description="Width of a face in pixels. 0 is Automatic, which keeps the cubemap's size",
        min=0,
        max=MAX_SIZE,
        subtype="PIXEL",
        options={"SKIP_SAVE"},
    )


class CUBELIGHT_OT_export_cubemap(_ExportOperator):
    """Write probe captures for a game engine. Several go to files that end in their probe's name"""

    bl_idname = "cubelight.export_cubemap"
    bl_label = "Export Cubemap"

    probe: StringProperty(
        name="Probe", description="The probe to export instead of the active one", options=_TRANSIENT_OPTIONS
    )
    which: EnumProperty(
        name="Probes",
        description="Which probes to export",
        items=[
            ("ACTIVE", "Active", "The active probe"),
            ("SELECTED", "Selected", "The selected probes that have a capture"),
            ("ALL", "All", "Every probe that has a capture"),
        ],
        options=_TRANSIENT_OPTIONS,
    )

    @classmethod
    def get_poll_error(cls, context: bpy.types.Context) -> str | None:
        return None if _list_captured_probes(context) else "Capture a probe first"

    def get_default_name(self, context: bpy.types.Context) -> str:
        selected_probes = self._list_probes(context)
        return selected_probes[0].name if len(selected_probes) == 1 else "probe"

    def load_preview_cubemap(self, context: bpy.types.Context) -> Cubemap:
        return load_cubemap(self._list_probes(context)[0])

    def invoke(self, context: bpy.types.Context, event: bpy.types.Event | None) -> set[str]:
        try:
            self._list_probes(context)
        except CubelightError as error:
            return self._report_error(error)
        return super().invoke(context, event)

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        selected_probes = self._list_probes(context)
        paths, settings = self.resolve_outputs([probe.name for probe in selected_probes])
        return conversion.create_batch_export_job(
            map(load_cubemap, selected_probes), paths, settings, self.size
        )

    def _list_probes(self, context: bpy.types.Context) -> list[bpy.types.Object]:
        captured = _list_captured_probes(context)
        if self.probe:
            return [probes.find_probe(context.scene, self.probe)]
        if self.which == "ACTIVE":
            if not (active := probes.find_active_probe(context)) and len(captured) > 1:
                raise CubelightError("Several probes have a capture: select the one to export")
            return [active or captured[0]]
        if self.which == "SELECTED" and not (captured := [probe for probe in captured if probe.select_get()]):
            raise CubelightError("No selected probe has a capture")
        return captured


def _list_captured_probes(context: bpy.types.Context) -> list[bpy.types.Object]:
    return [probe for probe in probes.get_probes(context.scene) if get_probe_properties(probe).image]


class CUBELIGHT_OT_export_test_cube(_ExportOperator):
    """Write a cube labeled with Blender's axes, to check its orientation in an engine"""

    bl_idname = "cubelight.export_test_cube"
    bl_label = "Export Test Cube"

    def get_default_name(self, context: bpy.types.Context) -> str:
        return "test_cube"

    def load_preview_cubemap(self, context: bpy.types.Context) -> Cubemap:
        return create_test_cubemap(_PREVIEW_FACE_SIZE)

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return conversion.create_test_cube_job(*self.resolve_output(), self.size)


@add_settings_properties(InputSettings, options={"SKIP_SAVE"})
class CUBELIGHT_OT_convert_cubemap(_WriteOperator):
    """Convert a cubemap file to another format, layout or engine"""

    bl_idname = "cubelight.convert_cubemap"
    bl_label = "Convert Cubemap"

    source: StringProperty(**_SOURCE_KEYWORDS, options=_TRANSIENT_OPTIONS | RELATIVE_PATH_OPTIONS)

    def get_default_name(self, context: bpy.types.Context) -> str:
        return f"{Path(bpy.path.abspath(self.source)).stem}_converted"

    def load_preview_cubemap(self, context: bpy.types.Context) -> Cubemap:
        settings = replace(InputSettings.from_properties(self), size=_PREVIEW_FACE_SIZE)
        return read_cubemap(resolve_filepath(self.source, "convert"), settings).cube

    def create_job(self, context: bpy.types.Context) -> jobs.Job[jobs.Result]:
        return conversion.create_convert_job(
            resolve_filepath(self.source, "convert"),
            *self.resolve_output(),
            InputSettings.from_properties(self),
        )


@add_settings_properties(InputSettings)
class CUBELIGHT_PG_convert(bpy.types.PropertyGroup):
    """The sidebar's input. It belongs to the window manager, so it is not saved in the user's file."""

    source: StringProperty(**_SOURCE_KEYWORDS, options=RELATIVE_PATH_OPTIONS)


REGISTRATION = Registration(
    classes=[
        CUBELIGHT_OT_import_cubemap,
        CUBELIGHT_OT_export_cubemap,
        CUBELIGHT_OT_export_test_cube,
        CUBELIGHT_OT_convert_cubemap,
        CUBELIGHT_FH_cubemap,
        CUBELIGHT_PG_convert,
    ],
    properties=[(bpy.types.WindowManager, "cubelight_convert", PointerProperty(type=CUBELIGHT_PG_convert))],
)
