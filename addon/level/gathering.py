"""Write the neutral files of a scene whose bake and captures are up to date."""

from pathlib import Path

import bpy

from ..blender.cleanup import CleanupStack
from ..core.formatting import format_name_groups
from ..jobs import Job, Step, scale_progress
from ..lightmap.metadata import BakeMetadata
from ..reflections.chrome import is_owned_probe
from .animation import get_frame_rate, sample_motion
from .assets import write_panorama
from .camera import describe_camera, generate_camera
from .captures import Capture
from .culling import list_culling_warnings
from .description import Animation, Level, write_level
from .display import write_display
from .fog import describe_fog, describe_fog_volumes
from .hierarchy import gather_hierarchy
from .lighting import describe_lights, write_atlases, write_light_volumes, write_sky_volume
from .limitations import list_limitations
from .materials import EffectWriter
from .model import ANIMATION_NAME, write_level_model
from .nodes import assign_probes, compute_level_bounds, describe_nodes
from .probes import describe_probe
from .settings import ExportSettings
from .sky import write_sky
from .space import LevelSpace

MODEL_FILE = "level.glb"


def write_neutral_files(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    metadata: BakeMetadata,
    captures: list[Capture],
    settings: ExportSettings,
    name: str,
    directory: Path,
) -> Job[tuple[Level, list[str]]]:
    """Write the description and its files to the empty `directory`. Return it, with warnings."""
    with CleanupStack() as cleanup:
        yield Step("Reading the level", 0.0)
        hierarchy = gather_hierarchy(cleanup, scene, view_layer, metadata)
        space, warnings = (
            LevelSpace(hierarchy.scene_geometry.meters_per_unit),
            list_limitations(scene, hierarchy),
        )
        viewpoint = scene.camera.matrix_world.translation if scene.camera else captures[0].position
        warnings += list_culling_warnings(hierarchy, viewpoint)
        sky = yield from scale_progress(write_sky(scene, view_layer, space, directory), 0.05, 0.4)
        motion = yield from scale_progress(sample_motion(scene, view_layer, hierarchy), 0.4, 0.6)
        job = write_level_model(
            cleanup, scene, hierarchy, motion, directory / MODEL_FILE, settings.texture_density
        )
        model = yield from scale_progress(job, 0.6, 0.9)
    yield Step("Writing the lighting", 0.9)
    view_layer.update()
    nodes, panoramas, probes = describe_nodes(model), {}, []
    bounds = compute_level_bounds(nodes)
    for index, capture in enumerate(captures):
        panorama = write_panorama(capture.panorama, directory, f"probe_{index}")
        if capture.probe:
            panoramas[capture.probe] = panorama
        if not is_owned_probe(capture.probe):
            probes.append(
                describe_probe(capture.name, capture.position, panorama, view_layer.depsgraph, bounds, space)
            )
    effects, frame_rate = EffectWriter(model, sky, panoramas, space, directory), get_frame_rate(scene)
    mirrors = effects.describe_mirrors(view_layer)
    duration = float(motion.times[-1])
    current_time = min(max((scene.frame_current - scene.frame_start) / frame_rate, 0), duration)
    light_volumes = write_light_volumes(scene, space, directory) if metadata.sizes else []
    if not metadata.transforms:
        light_volumes = [write_sky_volume(sky.lighting, bounds, directory)]
    elif metadata.sizes and not light_volumes:
        names = [node.name for node in nodes if node.is_visible and node.bounds and not node.lightmap]
        warnings += format_name_groups({"Light Volumes are off, so these get no baked light": names})
    level = Level(
        name=name,
        model_file=MODEL_FILE,
        bounds=bounds,
        nodes=assign_probes(nodes, probes),
        materials=effects.describe_materials(),
        camera=describe_camera(scene, model, space) or generate_camera(probes[0], bounds),
        display=write_display(scene, directory),
        sky=sky,
        atlases=write_atlases(scene, metadata, directory),
        light_volumes=light_volumes,
        lights=describe_lights(model, metadata, space),
        probes=probes,
        fog=describe_fog(scene, space),
        fog_volumes=describe_fog_volumes(hierarchy.rendered_objects, view_layer.depsgraph, space),
        mirrors=mirrors,
        animation=Animation(ANIMATION_NAME, duration, current_time, frame_rate)
        if "animations" in model.document
        else None,
        time=scene.frame_current / frame_rate,
    )
    write_level(level, directory)
    return level, warnings + model.warnings + effects.warnings
