"""Bake a scene's lightmaps, rewrite their files, and clear them."""

import time
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace

import bpy

from ..blender.accessors import get_bake_properties
from ..blender.cleanup import CleanupStack
from ..blender.migrations import require_supported_file
from ..blender.preconditions import require_cycles, require_object_mode
from ..check.findings import Finding
from ..core.arrays import Pixels
from ..core.formatting import format_count, format_name_list
from ..errors import CubelightError
from ..jobs import Job, Result, scale_progress
from ..light_volume.storage import get_probe_image, load_probe_grids, store_probe_grids
from ..render.render_scene import can_denoise
from ..scene.motion import is_stationary
from ..scene.traversal import SceneGeometry
from ..uv.allocation import measure_level_size
from ..uv.change_log import UvChangeLog, revert_changes
from .background_runner import BUSY_MESSAGE, BackgroundBake
from .emitters.analysis import find_textured_emitters
from .metadata import (
    BakeMetadata,
    BakeReport,
    has_bake,
    load_metadata,
    replace_atlases,
    store_atlases,
    store_metadata,
    unpack_atlases,
)
from .output import Destination, delete_files, get_destination, write_files
from .partial_bake import PartialBake
from .placement import BakeLayout, StoredCells, create_layout
from .preparation import BakePreparation, prepare_bake
from .probe_baker import bake_probe_grids
from .settings import BakeSettings, OutputSettings, View
from .sources import read_tags, tag_baked_objects
from .staleness import compute_lighting_fingerprint, compute_probe_fingerprint, find_changes
from .stored_seams import stitch_to_stored_cells
from .texture_preloading import preload_textures
from .tracing import trace_layout

UNSAVED_WARNING = (
    "The file is not saved, so the lightmaps are only inside it: save it, then press Write Files"
)


@dataclass
class BakeResult(Result):
    instance_count: int = 0
    atlas_count: int = 0
    #: The number of meshes that got generated lightmap UVs.
    unwrapped_count: int = 0
    #: The checklist's findings after UV generation.
    findings: list[Finding] = field(default_factory=list)
    #: Thumbnails of the first few atlases.
    previews: list[Pixels] = field(default_factory=list)


def bake(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    settings: BakeSettings | None = None,
    output: OutputSettings | None = None,
    destination: Destination | None = None,
    *,
    view: View | None = None,
    keep: bool = True,
    export_new_uvs: bool = False,
    objects: Collection[bpy.types.Object] | None = None,
    writes_files: bool = True,
) -> Job[BakeResult]:
    """Arguments that are None default to the scene's; `settings` and `output` are stored in the scene.

    If `keep` is False, only the files are written and the scene is unchanged. If `export_new_uvs` is True,
    a model is written whenever the bake generates lightmap UVs. With `objects`, only those are traced, into
    the stored bake. If `writes_files` is False, the result is only stored in the scene.
    """
    require_supported_file()
    start_time = time.time()
    properties = get_bake_properties(scene)
    settings, output = (
        settings or BakeSettings.from_properties(properties),
        output or OutputSettings.from_properties(properties),
    )
    destination, view, previous_metadata = (
        (destination or get_destination(scene)) if writes_files else None,
        view or properties.view,
        load_metadata(scene),
    )
    require_bakeable_scene(scene)
    if destination:
        destination.check_outputs(output, previous_metadata)
    partial = None if objects is None else PartialBake(scene, objects, settings)
    warnings = [] if destination or not writes_files else [UNSAVED_WARNING]
    with CleanupStack() as cleanup, CleanupStack() as rollback:
        rollback.override_attributes(properties, **asdict(settings), **asdict(output))
        override_views_for_bake(cleanup, rollback, scene)
        if settings.denoise and not can_denoise():
            settings = replace(settings, denoise=False)
            warnings.append("This build of Blender has no denoiser: raise the samples instead")
        change_log, tile_directory = UvChangeLog(), cleanup.create_temp_directory()
        if partial:
            unpack_atlases(scene, tile_directory, partial.stored)
            preparing = partial.prepare_instances(rollback, view_layer)
            preparation, stored_cells = yield from scale_progress(preparing, 0, 0.04)
            settings = replace(settings, samples=settings.samples or partial.stored.samples)
        else:
            preparation = yield from scale_progress(
                prepare_bake(rollback, scene, view_layer, settings), 0, 0.04
            )
            stored_cells = StoredCells()
        layout = yield from scale_progress(
            create_layout(preparation, settings.atlas_size, stored_cells), 0.04, 0.05
        )
        settings = replace(settings, samples=_get_sample_count(preparation, layout, settings))
        with CleanupStack() as texture_cleanup:
            preloading = preload_textures(texture_cleanup, scene, preparation.scene_geometry)
            yield from scale_progress(preloading, 0.05, 0.055)
            analysis = find_textured_emitters(scene, view_layer, preparation.scene_geometry)
            emitters = [] if settings.mode == "ao" else (yield from scale_progress(analysis, 0.055, 0.06))
            if partial:
                probe_grids = load_probe_grids(scene)
            else:
                probe_job = bake_probe_grids(
                    scene, view_layer, preparation.scene_geometry, settings, emitters
                )
                probe_grids = yield from scale_progress(probe_job, 0.06, 0.14)
            tracing = trace_layout(scene, view_layer, preparation, layout, settings, emitters, tile_directory)
            traced = yield from scale_progress(tracing, 0.06 if partial else 0.14, 0.98)
        if partial:
            yield from stitch_to_stored_cells(preparation, layout, partial.stored, tile_directory)
        warnings = preparation.warnings + warnings
        stationary_lights = _list_stationary_lights(preparation.scene_geometry)
        # A surface that only a stationary light reaches is rightly black.
        if traced.unlit_names and settings.mode == "full" and not stationary_lights:
            names = format_name_list(traced.unlit_names)
            warnings.append(f"No light reaches the front of {names}: check the lights and normals")
        metadata = BakeMetadata(
            settings.mode,
            settings.samples,
            settings.denoise,
            layout.sizes,
            layout.compute_transforms(preparation),
            files=previous_metadata.files if previous_metadata else {},
            blend_path=previous_metadata.blend_path if previous_metadata else "",
            directional=settings.directional,
            stationary_lights=stationary_lights,
        )
        metadata, files = partial.merge_metadata(metadata) if partial else metadata, []
        if partial:
            warnings += partial.list_skipped_object_warnings(metadata)
        if destination:
            if export_new_uvs and preparation.unwrapped_count and output.export == "none":
                output = replace(output, export="glb")
            write_job = write_files(
                scene, view_layer, metadata, tile_directory, destination, output, probe_grids
            )
            write_result = yield from scale_progress(write_job, 0.98, 1)
            files, warnings = write_result.files, warnings + write_result.warnings
        if keep:
            metadata.report = BakeReport(time.time(), time.time() - start_time, traced.device, warnings)
            store_atlases(scene, tile_directory, metadata)
            if not partial:
                store_probe_grids(scene, probe_grids)
            rollback.pop_all()
            change_log.commit()
            _store_bake(scene, view_layer, metadata, partial)
    if keep and view != "lit":
        properties.view = view
    instance_count = len(preparation.instances)
    sizes = ", ".join(dict.fromkeys(f"{width}×{height}" for width, height in layout.sizes))
    summary = f"Baked {format_count(instance_count, 'instance')}"
    summary += f" into {format_count(len(layout.sizes), 'atlas')} of {sizes}"
    summary += f" in {destination.directory}" if destination else ""
    return BakeResult(
        summary,
        files,
        warnings,
        instance_count,
        len(layout.sizes),
        preparation.unwrapped_count,
        preparation.findings,
        traced.previews,
    )


def write_stored_bake(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    output: OutputSettings | None = None,
    destination: Destination | None = None,
) -> Job[Result]:
    """Write the files of the stored bake without rebaking, for example in another format."""
    properties = get_bake_properties(scene)
    output, destination = (
        output or OutputSettings.from_properties(properties),
        destination or get_destination(scene),
    )
    if not (has_bake(scene) and (metadata := load_metadata(scene))):
        raise CubelightError("There are no lightmaps yet: bake first")
    if not destination:
        raise CubelightError("Save the file first, or set Directory to an absolute path")
    require_bakeable_scene(scene)
    changes = find_changes(scene, view_layer)
    with CleanupStack() as cleanup:
        override_view_with_lit(cleanup)
        unpack_atlases(scene, tile_directory := cleanup.create_temp_directory(), metadata)
        result = yield from write_files(
            scene, view_layer, metadata, tile_directory, destination, output, load_probe_grids(scene)
        )
    store_metadata(
        scene, replace(load_metadata(scene) or metadata, files=metadata.files, blend_path=metadata.blend_path)
    )
    result.warnings += [f"The lighting needs a rebuild: {changes[0]} has changed"] if changes else []
    return result


def clear_lightmaps(scene: bpy.types.Scene) -> Result:
    """Reset the view, and remove the lightmaps, the probes, the generated UVs and the output files."""
    require_bakeable_scene(scene)
    properties, metadata = get_bake_properties(scene), load_metadata(scene)
    other_scenes = [
        other_scene for other_scene in bpy.data.scenes if other_scene != scene and has_bake(other_scene)
    ]
    is_shared = any(
        get_bake_properties(other_scene).atlases == properties.atlases for other_scene in other_scenes
    )
    probe_image = get_probe_image(scene)
    is_shared |= bool(probe_image) and list(map(get_probe_image, bpy.data.scenes)).count(probe_image) > 1
    deleted_count = delete_files(metadata) if metadata and not is_shared else 0
    properties.record, properties.view = "", "lit"
    tag_baked_objects(scene)
    replace_atlases(scene, {})
    store_probe_grids(scene, [])
    revert_changes(
        excluded_objects={obj for other_scene in other_scenes for obj in _collect_scene_objects(other_scene)}
    )
    return Result(f"Cleared the lightmaps and deleted {format_count(deleted_count, 'file')}")


def require_bakeable_scene(scene: bpy.types.Scene) -> None:
    require_object_mode()
    require_cycles()
    if BackgroundBake.current:
        raise CubelightError(BUSY_MESSAGE)
    if scene.library:
        raise CubelightError(f"The scene {scene.name} is linked: bake it in its own file")


def override_view_with_lit(cleanup: CleanupStack) -> None:
    for scene in bpy.data.scenes:
        cleanup.override_attributes(get_bake_properties(scene), view="lit")


def override_views_for_bake(cleanup: CleanupStack, rollback: CleanupStack, scene: bpy.types.Scene) -> None:
    """Switch all scenes to Lit. `rollback` restores the view of `scene`, and `cleanup` the others."""
    rollback.override_attributes(get_bake_properties(scene), view="lit")
    override_view_with_lit(cleanup)


def _get_sample_count(preparation: BakePreparation, layout: BakeLayout, settings: BakeSettings) -> int:
    texel_count = sum(surface.compute_texel_area() for surface in layout.front_surfaces.values())
    return settings.get_sample_count(
        texel_count, measure_level_size(preparation.scene_geometry.instance_groups)
    )


def _list_stationary_lights(scene_geometry: SceneGeometry) -> list[str]:
    return sorted(
        {light.name for light, static, _ in scene_geometry.lights if static and is_stationary(light)}
    )


def _store_bake(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    metadata: BakeMetadata,
    partial: PartialBake | None,
) -> None:
    """Store `metadata` with the fingerprints of the scene, which has its atlases and is in the Lit view."""
    fingerprint, kept_tags = compute_lighting_fingerprint(scene, view_layer), None
    if partial and (previous := load_metadata(scene)):
        partial.update_fingerprints(metadata, previous, fingerprint)
        kept_tags = {
            obj: tag for obj, tag in read_tags(previous).items() if obj not in partial.traced_objects
        }
    else:
        metadata.fingerprint = fingerprint
        metadata.probe_fingerprint = compute_probe_fingerprint(scene, view_layer, fingerprint)
    store_metadata(scene, metadata)
    tag_baked_objects(scene, kept_tags)


def _collect_scene_objects(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    metadata = load_metadata(scene)
    names = {transform.object for transform in metadata.transforms} if metadata else set()
    return [*scene.objects, *(obj for obj in bpy.data.objects if obj.name_full in names)]
