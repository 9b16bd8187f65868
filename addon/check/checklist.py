"""The checklist: read-only detection of problems that would degrade a bake."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import bpy
import numpy as np

from ..blender.migrations import require_supported_file
from ..core.finding_codes import FindingCode, Severity
from ..core.formatting import format_count
from ..core.progress import map_with_progress
from ..geometry.mesh import Geometry
from ..geometry.resolution import MAX_RESOLUTION, round_resolution
from ..geometry.unwrap import compute_min_resolution
from ..geometry.uv_validation import UvValidator
from ..jobs import Job, Step
from ..scene.traversal import InstanceGroup, SceneGeometry, read_scene_geometry
from ..uv.allocation import allocate_texels
from ..uv.limits import check_mesh_sizes
from ..uv.properties import get_check_settings
from ..uv.settings import CheckSettings
from ..uv.storage import can_generate_instances
from .density import DensityStats, measure_density
from .findings import CheckReport, Finding
from .rules.face_orientation import FaceOrientationAnalyzer
from .rules.lighting import check_lighting
from .rules.scene_settings import find_setting_issues

#: Fraction of `ideal_density`. With the default budget, a large level is expected to be far below ideal.
_MIN_AUTOMATIC_FRACTION = 0.05


def check_scene(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, settings: CheckSettings | None = None
) -> Job[CheckReport]:
    """Run the checklist. `settings` defaults to the scene's settings."""
    require_supported_file()
    settings = settings or get_check_settings(scene)
    yield Step("Reading the scene", 0.0)
    return (
        yield from check_scene_geometry(read_scene_geometry(scene, view_layer), scene, view_layer, settings)
    )


def check_scene_geometry(
    scene_geometry: SceneGeometry,
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
    settings: CheckSettings,
    get_validator: Callable[[Geometry], UvValidator] | None = None,
) -> Job[CheckReport]:
    """Run the checklist on `scene_geometry`. `get_validator` lets the caller cache results per mesh."""
    check_mesh_sizes(scene_geometry)
    allocation = allocate_texels(scene_geometry, settings)
    stats_by_group = measure_density(allocation, settings.layer_count).create_stats()
    analyzer = create_orientation_analyzer(scene_geometry, scene)
    findings = [
        issue.finding for issue in find_setting_issues(scene_geometry, analyzer.floor, scene, view_layer)
    ]
    findings += check_lighting(scene_geometry, scene)
    get_cached_validator = get_validator or cache(UvValidator)
    # One finding per mesh and code, regardless of how many objects use the mesh.
    findings_by_mesh: dict[tuple[Geometry, FindingCode, Severity, str], list[Finding]] = defaultdict(list)

    def check_instance_group(instance_group: InstanceGroup) -> None:
        stats = stats_by_group[instance_group]
        is_automatic = (
            instance_group in allocation.automatic_groups
            or settings.get_density(instance_group.explicit_resolution) > 0
        )
        # A bake repacks generated UVs for the allocated size, so their current padding is irrelevant.
        is_repacked = instance_group in allocation.stamps and is_automatic
        padding = 0 if is_repacked else settings.padding
        faults = get_cached_validator(instance_group.geometry).get_faults(
            allocation.get_min_size(instance_group), padding
        )
        flipped_mask, cause = analyzer.find_flipped_triangles(instance_group)
        if not (faults or cause) and is_automatic:
            return
        group_findings = [
            Finding(fault.code, fault.severity, stats.name, fault.cause, _describe_uv_fix(instance_group))
            for fault in faults
        ]
        if cause and flipped_mask.any():
            face_count_text = format_count(
                len(np.unique(instance_group.geometry.triangle_faces[flipped_mask])), "face"
            )
            group_findings.append(
                Finding(
                    FindingCode.NORMALS_FLIPPED,
                    Severity.WARNING,
                    stats.name,
                    f"{face_count_text} flipped: {cause}",
                    "Flip Faces",
                )
            )
        # Density is meaningless for invalid UVs, and is not set per object for automatic resolutions.
        if not is_automatic and all(fault.severity != Severity.ERROR for fault in faults):
            group_findings += _check_density(stats, get_cached_validator(instance_group.geometry), settings)
        for finding in group_findings:
            findings_by_mesh[instance_group.geometry, finding.code, finding.severity, finding.fix].append(
                finding
            )

    baked_groups = [
        instance_group
        for instance_group in scene_geometry.instance_groups
        if stats_by_group[instance_group].static and stats_by_group[instance_group].area > 0
    ]
    yield from map_with_progress("Checking meshes", baked_groups, check_instance_group)
    findings += map(_merge_findings, findings_by_mesh.values())
    density = allocation.automatic_density
    if density and density < (settings.min_density or _MIN_AUTOMATIC_FRACTION * settings.ideal_density):
        message = f"The texel budget gives only {density:.3g} texels per meter"
        fix = "Raise the quality or the texel budget, or lower the scale of large objects"
        findings.append(Finding(FindingCode.DENSITY_LOW, Severity.WARNING, None, message, fix))
    findings = sorted(dict.fromkeys(findings), key=lambda finding: finding.severity != Severity.ERROR)
    report = CheckReport(
        "",
        objects=[stats_by_group[instance_group] for instance_group in scene_geometry.instance_groups],
        findings=findings,
    )
    error_count = len(report.errors)
    count_text = (
        f"{format_count(error_count, 'error')}, {format_count(len(findings) - error_count, 'warning')}"
    )
    report.summary = (
        f"{format_count(len(stats_by_group), 'object')}: {count_text if findings else 'ready to bake'}"
    )
    return report


def _merge_findings(findings: list[Finding]) -> Finding:
    first, *others = findings
    if not (
        names := tuple(dict.fromkeys(other.object or "" for other in others if other.object != first.object))
    ):
        return first
    message = f"{first.message} (also in {format_count(len(names), 'other object')} with this mesh)"
    return replace(first, message=message, other_objects=names)


def create_orientation_analyzer(
    scene_geometry: SceneGeometry, scene: bpy.types.Scene
) -> FaceOrientationAnalyzer:
    return FaceOrientationAnalyzer(
        scene_geometry, [np.array(scene.camera.matrix_world.translation)] if scene.camera else []
    )


def _describe_uv_fix(instance_group: InstanceGroup) -> str:
    if instance_group.object.library:
        return f"Make Lightmap UVs in {instance_group.object.library.filepath}, or make the object local"
    if instance_group.instancer == instance_group.object and can_generate_instances(instance_group.object):
        return "End the geometry nodes with Realize Instances, then Make Lightmap UVs"
    return "Make Lightmap UVs"


def _check_density(stats: DensityStats, validator: UvValidator, settings: CheckSettings) -> Iterator[Finding]:
    if not stats.min_instance_density or not stats.max_instance_density:
        return

    def create_finding(code: FindingCode, density: float, comparison: str) -> Finding:
        target_resolution = stats.resolution * settings.ideal_density / density
        fix = f"Set the resolution to {round_resolution(target_resolution)}"
        if target_resolution > MAX_RESOLUTION and stats.resolution == MAX_RESOLUTION:
            fix = f"Split the object, or check the scene's unit scale: the maximum is {MAX_RESOLUTION}"
        message = f"{density:.3g} texels per meter at resolution {stats.resolution} is {comparison}"
        return Finding(code, Severity.WARNING, stats.name, message, fix)

    # Unreal's default minimum of 0 would never trigger. ideal / 4 is symmetric with its maximum, ideal * 4.
    min_density = settings.min_density or settings.ideal_density / 4
    if stats.min_instance_density < min_density:
        yield create_finding(FindingCode.DENSITY_LOW, stats.min_instance_density, f"under {min_density:g}")
    # High density is not reported if the UV islands require this resolution.
    if stats.max_instance_density > settings.max_density and stats.resolution > compute_min_resolution(
        validator.island_count, settings.padding
    ):
        yield create_finding(
            FindingCode.DENSITY_HIGH, stats.max_instance_density, f"over {settings.max_density:g}"
        )
