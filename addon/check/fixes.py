"""Fixes for checklist findings. Each job reverts its changes on failure or cancellation."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache

import bpy
import numpy as np

from ..blender.accessors import get_check_properties, get_lightmap_properties
from ..blender.cleanup import CleanupStack
from ..blender.migrations import require_supported_file
from ..blender.preconditions import require_object_mode
from ..core.arrays import Indices
from ..core.finding_codes import FindingCode
from ..core.formatting import format_count
from ..core.progress import map_with_progress
from ..geometry.unwrap import UvLayout
from ..geometry.uv_validation import UvValidator
from ..jobs import Job, Result, run, scale_progress
from ..scene.traversal import read_mesh_geometry, read_scene_geometry
from ..uv.generation import UvGenerator
from ..uv.properties import get_check_settings
from ..uv.resolutions import ResolutionSolver
from ..uv.settings import CheckSettings
from ..uv.storage import STAMP_KEY, get_uv_modifiers, remove_replaced_modifiers
from .checklist import create_orientation_analyzer
from .face_flipping import reverse_faces
from .rules.scene_settings import find_setting_issues
from .titles import FINDING_TITLES

Objects = Collection[bpy.types.Object] | None
_MAX_FLIP_PASSES = 4


@dataclass
class UnwrapResult(Result):
    #: Keyed by the mesh that stores the new UVs, or by the object whose modifier stores them.
    layouts: dict[bpy.types.ID, UvLayout] = field(default_factory=dict)


def make_lightmap_uvs(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    settings: CheckSettings | None = None,
    objects: Objects = None,
    *,
    stamp_key: str = STAMP_KEY,
    cleanup: CleanupStack | None = None,
) -> Job[UnwrapResult]:
    """Generate lightmap UVs for static objects where they are missing or invalid, optionally only `objects`.

    The UVs are padded for the size that `settings` allocate. A UV map that Cubelight did not generate is
    never changed or moved: the lightmap gets a new channel. Closing `cleanup` reverts all changes.
    """
    with _begin_transaction(cleanup) as transaction:
        repair = UvGenerator(
            transaction, scene, view_layer, settings or get_check_settings(scene), objects, stamp_key
        )
        yield from repair.run()
    if cleanup is None:
        remove_replaced_modifiers(repair.layouts)
    layouts = list(repair.layouts.values())
    summary = "No lightmap UVs were made" if repair.warnings else "All lightmap UVs are already valid"
    if layouts:
        mean_uv_area = np.average(
            [layout.uv_area for layout in layouts],
            weights=[layout.size[0] * layout.size[1] for layout in layouts],
        )
        map_text = "the map" if len(layouts) == 1 else "their maps"
        mesh_text = format_count(len(layouts), "mesh")
        summary = f"Made lightmap UVs for {mesh_text}, using {mean_uv_area:.0%} of {map_text}"
    return UnwrapResult(summary, warnings=repair.warnings, layouts=repair.layouts)


def set_resolutions(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    settings: CheckSettings | None = None,
    objects: Objects = None,
    *,
    cleanup: CleanupStack | None = None,
) -> Job[Result]:
    """Set the resolution of static objects so that they reach `settings.ideal_density`."""
    settings = settings or get_check_settings(scene)
    resolutions, get_validator = (
        ResolutionSolver(read_scene_geometry(scene, view_layer), settings),
        cache(UvValidator),
    )
    selected = None if objects is None else set(objects)
    settings_owners = [
        settings_owner
        for settings_owner, instance_groups in resolutions.groups_by_owner.items()
        if selected is None
        or settings_owner in selected
        or any(instance_group.owner in selected for instance_group in instance_groups)
    ]
    valid_resolutions = yield from map_with_progress(
        "Choosing resolutions",
        settings_owners,
        lambda obj: resolutions.compute_valid_resolution(obj, get_validator, settings),
    )
    changed_count, result = 0, Result("")
    with _begin_transaction(cleanup) as transaction:
        for settings_owner, resolution in zip(settings_owners, valid_resolutions, strict=True):
            if not resolution:
                result.warnings.append(
                    f"Resolution of {settings_owner.name} not set: it has no valid lightmap UVs"
                )
            elif settings_owner.library:
                result.warnings.append(f"Resolution of {settings_owner.name} not set: it is linked")
            else:
                changed_count += 1
                transaction.override_attributes(
                    get_lightmap_properties(settings_owner), resolution=resolution
                )
                if resolution > 2 * (resolutions.compute_ideal_resolution(settings_owner) or resolution):
                    result.warnings.append(
                        f"{settings_owner.name} needs resolution {resolution} to keep its UV islands apart"
                    )
    result.summary = f"Set the resolution of {format_count(changed_count, 'object')}"
    return result


def apply_target_density(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    settings: CheckSettings | None = None,
    objects: Objects = None,
) -> Job[Result]:
    """Generate lightmap UVs where needed, then run `set_resolutions`."""
    return _apply_fixes(scene, view_layer, settings, objects, fix_settings=False, fix_resolutions=True)


def set_up_baking(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, settings: CheckSettings | None = None
) -> Job[Result]:
    """Fix the settings that prevent a correct bake, and generate lightmap UVs for all static objects."""
    return _apply_fixes(scene, view_layer, settings, None, fix_settings=True, fix_resolutions=False)


def fix_all(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, settings: CheckSettings | None = None
) -> Job[Result]:
    """Run `set_up_baking` with an automatic resolution for every object that has no fixed one."""
    require_supported_file()
    settings = settings or get_check_settings(scene)
    with _begin_transaction(None) as transaction:
        if settings.resolution == get_check_properties(scene).resolution:  # Otherwise it is an override.
            transaction.override_attributes(get_check_properties(scene), resolution=0)
            settings = replace(settings, resolution=0)
        return (yield from set_up_baking(scene, view_layer, settings))


def _apply_fixes(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    settings: CheckSettings | None,
    objects: Objects,
    *,
    fix_settings: bool,
    fix_resolutions: bool,
) -> Job[Result]:
    settings = settings or get_check_settings(scene)
    uv_settings = settings.apply_ideal_density() if fix_resolutions else settings
    with _begin_transaction(None) as transaction:
        results = [fix_scene_settings(scene, view_layer, cleanup=transaction)] if fix_settings else []
        unwrap_job = make_lightmap_uvs(scene, view_layer, uv_settings, objects, cleanup=transaction)
        unwrap_result = yield from scale_progress(unwrap_job, 0, 0.8 if fix_resolutions else 1)
        results.append(unwrap_result)
        if fix_resolutions:
            resolution_job = set_resolutions(scene, view_layer, settings, objects, cleanup=transaction)
            results.append((yield from scale_progress(resolution_job, 0.8, 1)))
    remove_replaced_modifiers(unwrap_result.layouts)
    summary = ". ".join(result.summary for result in results)
    return Result(summary, warnings=[warning for result in results for warning in result.warnings])


def fix_scene_settings(
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    code: FindingCode | None = None,
    *,
    cleanup: CleanupStack | None = None,
) -> Result:
    """Apply the corrections of all setting issues, or only of those with `code`."""
    scene_geometry = read_scene_geometry(scene, view_layer)
    all_issues = find_setting_issues(
        scene_geometry, create_orientation_analyzer(scene_geometry, scene).floor, scene, view_layer
    )
    issues = [issue for issue in all_issues if code in (None, issue.finding.code)]
    with _begin_transaction(cleanup) as transaction:
        for owner, name, value in (correction for issue in issues for correction in issue.corrections):
            transaction.override_attributes(owner, **{name: value})
    fixed_titles = dict.fromkeys(FINDING_TITLES[issue.finding.code] for issue in issues if issue.corrections)
    warnings = [f"{issue.finding.message}. {issue.finding.fix}" for issue in issues if not issue.corrections]
    return Result(
        f"Fixed: {', '.join(fixed_titles)}" if fixed_titles else "No setting changed", warnings=warnings
    )


def flip_faces(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, objects: Objects = None) -> Result:
    """Reverse the faces that the checklist reports as flipped, in up to `_MAX_FLIP_PASSES` passes."""
    require_object_mode()
    flipped_faces: dict[bpy.types.Mesh, Indices] = {}
    changed_objects, warnings = set(), {}
    # An instance group reports one cause at a time, and a flipped patch can contain another.
    for _ in range(_MAX_FLIP_PASSES):
        scene_geometry = read_scene_geometry(scene, view_layer)
        analyzer, faces_by_mesh = create_orientation_analyzer(scene_geometry, scene), {}
        for instance_group in scene_geometry.instance_groups:
            obj = instance_group.object
            if not instance_group.receives_lightmap or not (
                objects is None or obj in objects or instance_group.owner in objects
            ):
                continue
            if not analyzer.find_flipped_triangles(instance_group)[0].any():
                continue
            base_geometry = (
                obj.type == "MESH"
                and not obj.data.library
                and read_mesh_geometry(obj.data, instance_group.uv_channel)
            )
            if (
                base_geometry
                and (is_flipped := analyzer.find_flipped_triangles(instance_group, base_geometry)[0]).any()
            ):
                faces_by_mesh[obj.data] = np.unique(base_geometry.triangle_faces[is_flipped])
            else:
                warnings[instance_group.name] = (
                    f"Cannot flip the faces of {instance_group.name}: "
                    "they are linked, or generated by a modifier"
                )
        if not faces_by_mesh:
            break
        changed_objects |= {
            instance_group.object
            for instance_group in scene_geometry.instance_groups
            if instance_group.object.data in faces_by_mesh
        }
        for mesh, faces in faces_by_mesh.items():
            reverse_faces(mesh, faces)
            flipped_faces[mesh] = np.setxor1d(flipped_faces.get(mesh, faces[:0]), faces)
    # A Lightmap UVs modifier stores UVs by corner index, which reversing changes.
    if stale_objects := [obj for obj in changed_objects if get_uv_modifiers(obj)]:
        run(make_lightmap_uvs(scene, view_layer, objects=stale_objects))
    face_count = sum(map(len, flipped_faces.values()))
    return Result(f"Flipped {format_count(face_count, 'face')}", warnings=list(warnings.values()))


@contextmanager
def _begin_transaction(cleanup: CleanupStack | None) -> Iterator[CleanupStack]:
    """Roll back if the block raises. On success, commit, or move the rollback to `cleanup` if given."""
    require_object_mode()
    with CleanupStack() as transaction:
        yield transaction
        committed = transaction.pop_all()
    if cleanup is not None:
        cleanup.push(committed)
