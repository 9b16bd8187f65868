"""Bake a scene's light volumes alone, and keep its lightmaps."""

from dataclasses import replace

import bpy

from ..blender.accessors import get_bake_properties, get_light_volume_properties
from ..blender.cleanup import CleanupStack
from ..blender.migrations import require_supported_file
from ..core.formatting import format_count
from ..errors import CubelightError
from ..jobs import Job, Result, scale_progress
from ..light_volume.storage import store_probe_grids
from ..scene.traversal import read_scene_geometry
from .bake import UNSAVED_WARNING, override_view_with_lit, require_bakeable_scene
from .emitters.analysis import find_textured_emitters
from .metadata import BakeMetadata, has_bake, load_metadata, store_metadata, unpack_atlases
from .output import Destination, get_destination, write_files
from .probe_baker import bake_probe_grids
from .settings import BakeSettings, OutputSettings
from .staleness import compute_lighting_fingerprint, compute_probe_fingerprint
from .texture_preloading import preload_textures


def bake_light_volumes(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    destination: Destination | None = None,
    *,
    keep: bool = True,
    writes_files: bool = True,
) -> Job[Result]:
    """Bake with the scene's settings, and rewrite its files. If `keep` is False, the scene is unchanged."""
    require_supported_file()
    require_bakeable_scene(scene)
    properties = get_bake_properties(scene)
    destination = (destination or get_destination(scene)) if writes_files else None
    settings, output = BakeSettings.from_properties(properties), OutputSettings.from_properties(properties)
    metadata = load_metadata(scene) or BakeMetadata(settings.mode, 0, False, [], [])
    if not has_bake(scene):
        metadata = replace(metadata, mode=settings.mode, sizes=[], transforms=[])
        output = replace(output, export="none")
    if metadata.mode == "ao":
        raise CubelightError("An ambient occlusion bake has no light volumes: bake in another mode")
    if not get_light_volume_properties(scene).light_volumes:
        raise CubelightError("Light Volumes are turned off: turn them on to bake them")
    if destination:
        destination.check_outputs(output, metadata)
        check_volume_destination(scene, destination)
    result = Result("", warnings=[UNSAVED_WARNING] if writes_files else [])
    with CleanupStack() as cleanup:
        override_view_with_lit(cleanup)
        scene_geometry = read_scene_geometry(scene, view_layer)
        if not any(
            group.receives_lightmap and group.geometry.get_surface_areas(group.matrices).any()
            for group in scene_geometry.instance_groups
        ):
            raise CubelightError("Nothing to bake: no static mesh renders in this view layer")
        with CleanupStack() as texture_cleanup:
            yield from scale_progress(preload_textures(texture_cleanup, scene, scene_geometry), 0, 0.03)
            analysis = find_textured_emitters(scene, view_layer, scene_geometry)
            emitters = yield from scale_progress(analysis, 0.03, 0.05)
            baking = bake_probe_grids(
                scene, view_layer, scene_geometry, replace(settings, mode=metadata.mode), emitters
            )
            grids = yield from scale_progress(baking, 0.05, 0.95)
        if destination:
            tile_directory = cleanup.create_temp_directory()
            if metadata.sizes:
                unpack_atlases(scene, tile_directory, metadata)
            writing = write_files(scene, view_layer, metadata, tile_directory, destination, output, grids)
            result = yield from scale_progress(writing, 0.95, 1)
        if keep:
            store_probe_grids(scene, grids)  # Before the view is restored, which then samples them.
    if keep:
        lighting = compute_lighting_fingerprint(scene, view_layer)
        store_metadata(
            scene,
            replace(
                (metadata.sizes and load_metadata(scene)) or metadata,  # Switching the view rewrites it.
                files=metadata.files,
                blend_path=metadata.blend_path,
                probe_fingerprint=compute_probe_fingerprint(scene, view_layer, lighting),
            ),
        )
    probe_count = sum(grid.probe_count for grid in grids)
    result.summary = f"Baked {format_count(probe_count, 'light probe')} in {format_count(len(grids), 'grid')}"
    return result


def check_volume_destination(scene: bpy.types.Scene, destination: Destination) -> None:
    if not has_bake(scene) and destination.find_atlases():
        raise CubelightError(
            f"{destination.directory} has lightmaps that this scene does not store, and their index "
            "would be replaced: bake everything, or choose another directory"
        )
