"""The project file that lets an export open by itself."""

from pathlib import Path

from .builder import SceneBuilder
from .text_format import Properties, format_ini

PROJECT_FILE, SCENE_FILE = "project.godot", "level.tscn"
_WINDOW_HEIGHT = 648


def write_project_file(builder: SceneBuilder, output_directory: Path) -> None:
    """Write nothing within another project, which would ignore a directory that has a project file."""
    if any((parent / PROJECT_FILE).is_file() for parent in output_directory.resolve().parents):
        return
    sections: dict[str, Properties] = {
        "": {"config_version": 5},
        "application": {"config/name": builder.level.name, "run/main_scene": f"res://{SCENE_FILE}"},
        "display": {
            "window/size/viewport_width": round(_WINDOW_HEIGHT * builder.level.camera.aspect_ratio),
            "window/size/viewport_height": _WINDOW_HEIGHT,
        },
        "rendering": {
            "anti_aliasing/quality/msaa_3d": 2,
            "lightmapping/lightmap_gi/use_bicubic_filter": False,
        },
    }
    builder.write_text(PROJECT_FILE, format_ini(sections))
