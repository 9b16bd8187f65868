"""Apply each feature to the courtyard scene, and write the demo's files."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import bpy

from ..blend import set_blend
from ..blender.accessors import get_check_properties, get_level_properties, get_lightmap_properties
from ..blender.cleanup import CleanupStack
from ..blender.preconditions import require_cycles
from ..capture.probes import get_probes, stored_cubemap
from ..capture.settings import CaptureSettings
from ..check.report.data import gather_report_data
from ..check.report.writers import write_html
from ..convert.output import OutputSettings, write_cubemap
from ..core.transaction import FileTransaction
from ..fog.fog import add_fog
from ..fog.volumes import add_fog_volume
from ..jobs import BlenderTask, Job, Result, Step, scale_progress
from ..level.exporting import export_level
from ..lightmap.bake import bake
from ..lightmap.output import Destination
from ..lightmap.settings import BakeSettings
from ..mirror.editing import add_mirrors
from ..phong import add_phong
from ..reflections.dynamic import add_dynamic_chrome
from ..reflections.skybox import add_skybox
from ..render.devices import activate_device
from ..render.render_scene import can_denoise
from ..scene.file_io import load_empty_scene, save_scene
from ..uv.properties import get_check_settings
from .courtyard import build_courtyard
from .dusk import HAZE_COLOR, create_dusk_sky


def make_demo(output_directory: Path, level_directory: Path, width: int, samples: int) -> Job[Result]:
    """Replace the open file with the demo scene, and write its files and its three.js export atomically."""
    require_cycles()
    with FileTransaction() as transaction:
        return (yield from _create_demo(output_directory, level_directory, width, samples, transaction))


def _create_demo(
    output_directory: Path, level_directory: Path, width: int, samples: int, transaction: FileTransaction
) -> Job[Result]:
    yield Step("Building the scene", 0.0)
    scene, view_layer = load_empty_scene(), bpy.context.view_layer
    _configure_render(scene, width, samples)
    courtyard = build_courtyard(scene)
    add_skybox(scene, create_dusk_sky(), "Dusk")
    add_mirrors([courtyard.water], "water")
    add_phong([courtyard.ring], courtyard.lamp, ambient=0.25)
    set_blend(scene, courtyard.glow_sprites, "ADDITIVE")
    add_fog(scene, start=12, range=48, color=HAZE_COLOR)
    add_fog_volume(
        scene, "SPHERE", (0, 12, 0), 7, color=HAZE_COLOR, visibility=12, softness=1, height_falloff=0.8
    )
    for obj in (courtyard.water, courtyard.ball, courtyard.ring, *courtyard.glow_sprites):
        get_lightmap_properties(obj).mobility = "MOVABLE"

    blend_path, dds_path, image_path = (
        output_directory / f"demo.{extension}" for extension in ("blend", "dds", "png")
    )
    get_check_properties(scene).resolution = 64
    lightmap_destination = Destination(
        output_directory / "lightmaps", "demo", transaction, blend_path=blend_path
    )
    bake_job = bake(
        scene, view_layer, BakeSettings(samples=8 * samples), destination=lightmap_destination, view="baked"
    )
    bake_result = yield from scale_progress(bake_job, 0.05, 0.35)
    record = yield from scale_progress(
        gather_report_data(scene, view_layer, get_check_settings(scene), figures=True), 0.35, 0.4
    )
    write_html(
        [record | {"file": "demo.blend"}],
        transaction.stage_file(report_path := output_directory / "check.html"),
    )
    capture_settings = CaptureSettings(size=max(width // 5, 8), samples=max(samples // 2, 1))
    yield from scale_progress(
        add_dynamic_chrome(scene, view_layer, [courtyard.ball], capture_settings), 0.4, 0.55
    )

    cube = stored_cubemap(get_probes(scene)[0])
    assert cube
    write_cubemap(cube, dds_path, OutputSettings(engine="unreal"), transaction=transaction)
    export_job = export_level(scene, view_layer, level_directory, name="demo", transaction=transaction)
    export_result = yield from scale_progress(export_job, 0.55, 0.65)
    get_level_properties(scene).directory = f"//{level_directory.relative_to(output_directory).as_posix()}"
    scene.render.filepath = str(transaction.stage_file(image_path))
    with CleanupStack() as cleanup:
        activate_device(cleanup, scene)
        yield Step(
            "Rendering the image", 0.65, BlenderTask("RENDER", {"write_still": True}), task_fraction=0.35
        )
    scene.render.filepath = "//render"
    transaction.add_commit_action(partial(save_scene, blend_path))
    file_names = ", ".join(path.name for path in (dds_path, image_path, report_path))
    directory_names = f"{lightmap_destination.directory.name}/ and {level_directory.name}/"
    summary = f"Wrote {blend_path}, {file_names}, {directory_names}"
    files = [blend_path, dds_path, image_path, report_path, *bake_result.files, *export_result.files]
    # The bake's findings are the low densities that keep the demo quick, which check.html shows.
    warnings = [warning for warning in export_result.warnings if warning not in bake_result.warnings]
    return Result(summary, files, warnings)


def _configure_render(scene: bpy.types.Scene, width: int, samples: int) -> None:
    scene.render.engine = "CYCLES"
    scene.render.resolution_x, scene.render.resolution_y = width, width // 2
    scene.render.image_settings.color_mode = "RGB"
    scene.cycles.samples, scene.cycles.use_denoising = samples, can_denoise()
    scene.cycles.diffuse_bounces = 2
    with suppress(TypeError):  # Another OpenColorIO configuration keeps its default view.
        scene.view_settings.view_transform = "Standard"
