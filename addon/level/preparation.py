"""Bake a level whose bake is missing or out of date."""

from dataclasses import dataclass

import bpy

from ..blender.accessors import get_bake_properties
from ..blender.cleanup import CleanupStack
from ..errors import CubelightError
from ..jobs import Job, Step
from ..lightmap.background import update_stored_bake
from ..lightmap.bake import UNSAVED_WARNING
from ..lightmap.layout import generate_instance_names
from ..lightmap.metadata import AtlasTransform, BakeMetadata, has_bake, load_metadata
from ..lightmap.preparation import prepare_bake
from ..lightmap.settings import BakeSettings
from ..lightmap.staleness import find_changes_by_result
from ..scene.traversal import read_scene_geometry
from ..uv.allocation import get_nominal_resolution


@dataclass(frozen=True)
class BakeUpdate:
    metadata: BakeMetadata
    warnings: list[str]
    #: False if the stored bake was up to date, or there is nothing to bake.
    is_traced: bool


def update_bake(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Job[BakeUpdate]:
    """Store an up-to-date bake in `scene`, without writing its files."""
    mode, warnings = get_bake_properties(scene).mode, []
    if mode == "ao":
        raise CubelightError("The bake mode is Ambient Occlusion, which has no light to export: select Full")
    yield Step("Detecting changes", 0.0)
    lightmap_changes, volume_changes = find_changes_by_result(scene, view_layer)
    needs_lightmaps = bool(lightmap_changes) or not has_bake(scene)
    if needs_lightmaps and _has_only_movable_meshes(scene, view_layer):
        warning = "Every mesh is animated or marked Movable, so nothing is baked and no light bounces"
        return BakeUpdate(_create_unbaked_metadata([]), [warning], is_traced=False)
    if is_traced := needs_lightmaps or bool(volume_changes):
        warnings = (
            yield from update_stored_bake(scene, view_layer, volumes_only=not needs_lightmaps)
        ).warnings
    if mode == "indirect":
        warnings.append(
            "The bake mode is Indirect Only, so the level lacks the direct light of the sky and of emission"
        )
    metadata = load_metadata(scene)
    assert metadata
    if not needs_lightmaps and metadata.report:
        warnings += [warning for warning in metadata.report.warnings if warning != UNSAVED_WARNING]
    return BakeUpdate(metadata, warnings, is_traced)


def generate_lightmap_uvs(
    cleanup: CleanupStack, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer
) -> Job[tuple[BakeMetadata, list[str]]]:
    """For an engine's own bake: add missing UVs until `cleanup` exits. Return cells without atlases."""
    settings = BakeSettings.from_properties(get_bake_properties(scene))
    preparation = yield from prepare_bake(cleanup, scene, view_layer, settings)
    names = generate_instance_names(preparation.scene_geometry.instance_groups)
    transforms = [
        AtlasTransform(
            name=names[instance.instance_group][instance.index],
            object=instance.instance_group.object.name_full,
            instancer=None,
            random_id=0,
            location=[],
            uv_map="",
            resolution=get_nominal_resolution(*instance.size),
            atlas=0,
            scale=[1.0, 1.0],
            offset=[0.0, 0.0],
        )
        for instance in preparation.instances
    ]
    return _create_unbaked_metadata(transforms), preparation.warnings


def _create_unbaked_metadata(transforms: list[AtlasTransform]) -> BakeMetadata:
    """It has no atlas, and no light counts as baked."""
    return BakeMetadata("indirect", 0, False, [], transforms)


def _has_only_movable_meshes(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> bool:
    groups = read_scene_geometry(scene, view_layer).instance_groups
    return bool(groups) and not any(group.static for group in groups)
