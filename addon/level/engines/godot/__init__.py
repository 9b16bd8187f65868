"""The Godot 4 writer: one text scene over the neutral model, with import files and shaders."""

from ...description import Level
from .. import EngineWriter, WriteContext
from .builder import SceneBuilder
from .camera import add_camera
from .effects import add_fog_volumes, add_mirrors
from .environment import add_environment
from .lightmaps import add_lightmap_gi
from .lights import add_lights
from .materials import MaterialLibrary
from .meshes import add_model
from .project import PROJECT_FILE, SCENE_FILE, write_project_file
from .reflection_probes import add_reflection_probes


def write_godot_scene(level: Level, context: WriteContext) -> list[str]:
    builder = SceneBuilder(level, context.staging_directory)
    materials = MaterialLibrary(builder)
    add_model(builder, materials)
    add_lightmap_gi(builder)
    add_lights(builder)
    add_environment(builder)
    add_reflection_probes(builder)
    add_fog_volumes(builder, materials)
    add_mirrors(builder, materials)
    add_camera(builder)
    builder.write_text(SCENE_FILE, builder.scene.format_text())
    builder.skip_unused_files()
    write_project_file(builder, context.output_directory)
    return builder.list_limitations()


WRITER = EngineWriter(
    write_godot_scene, SCENE_FILE, regenerated_patterns=("*.import",), write_once_patterns=(PROJECT_FILE,)
)
