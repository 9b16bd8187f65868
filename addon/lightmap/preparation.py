"""Generate UVs, run the checklist and list the instances to bake."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import bpy
import numpy as np

from ..blender.cleanup import CleanupStack
from ..check.checklist import check_scene_geometry
from ..check.findings import UV_CODES, Finding
from ..check.fixes import make_lightmap_uvs
from ..errors import CubelightError
from ..geometry.atlas_packing import BORDER
from ..geometry.mesh import Geometry
from ..geometry.uv_validation import UvValidator
from ..jobs import Job, scale_progress
from ..scene.traversal import InstanceGroup, SceneGeometry, read_scene_geometry
from ..uv.allocation import Allocation, allocate_texels
from ..uv.limits import check_bake_size
from ..uv.properties import get_check_settings
from ..uv.storage import BAKE_STAMP_KEY
from .layout import BakeInstance
from .light_linking import collect_light_links
from .settings import BakeSettings

#: Findings about scene settings that the bake overrides.
_IGNORED_CODES = {"realtime-gi"}
_AO_IGNORED_CODES = {"no-light", "no-bounces", "lights-movable"}
_MAX_LISTED_FINDINGS = 3
#: Follows the name of a skipped object in a warning.
NO_LIGHTMAP_SUFFIX = " has no lightmap"
#: In texels. Generated UVs keep a larger margin from the edge of the UV square.
_MIN_UV_MARGIN = 0.2
_MIN_SIZE_FOR_DOUBLE_BORDER = 16

ValidatorFactory = Callable[[Geometry], UvValidator]


@dataclass
class BakePreparation:
    scene_geometry: SceneGeometry
    instances: list[BakeInstance]
    #: The number of meshes that got generated lightmap UVs.
    unwrapped_count: int
    findings: list[Finding]
    warnings: list[str]


def prepare_bake(
    rollback: CleanupStack, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, settings: BakeSettings
) -> Job[BakePreparation]:
    """Generate missing lightmap UVs and run the checklist. Closing `rollback` removes the new UVs."""
    check_settings = get_check_settings(scene)
    unwrap_job = make_lightmap_uvs(
        scene, view_layer, check_settings, stamp_key=BAKE_STAMP_KEY, cleanup=rollback
    )
    unwrap_result = yield from scale_progress(unwrap_job, 0, 0.7)
    scene_geometry = read_scene_geometry(scene, view_layer, include_shading=True)
    check_bake_size(scene_geometry)
    get_validator = cache(UvValidator)
    report = yield from scale_progress(
        check_scene_geometry(scene_geometry, scene, view_layer, check_settings, get_validator), 0.7, 1
    )
    allocation = allocate_texels(scene_geometry, check_settings)
    instances = list_instances(
        scene_geometry.instance_groups, allocation, get_validator, check_settings.padding
    )
    if len(instances) == 1:  # It has no neighbor in its atlas.
        instances = [replace(instances[0], border=BORDER)]
    if not instances:
        raise CubelightError(
            f"Nothing to bake: {_diagnose_empty_bake(scene_geometry, unwrap_result.warnings)}"
        )
    ignored_codes = {*_IGNORED_CODES, *(_AO_IGNORED_CODES if settings.mode == "ao" else ())}
    findings = [finding for finding in report.findings if finding.code not in ignored_codes]
    return BakePreparation(
        scene_geometry,
        instances,
        len(unwrap_result.layouts),
        findings,
        unwrap_result.warnings + _format_warnings(findings),
    )


def has_valid_uvs(
    instance_group: InstanceGroup, allocation: Allocation, get_validator: ValidatorFactory, padding: int
) -> bool:
    faults = get_validator(instance_group.geometry).get_faults(
        allocation.get_min_size(instance_group), padding
    )
    return all(fault.severity != "error" for fault in faults)


def list_instances(
    instance_groups: list[InstanceGroup],
    allocation: Allocation,
    get_validator: ValidatorFactory,
    padding: int,
) -> list[BakeInstance]:
    """Return the instances of `instance_groups` that get a lightmap."""
    instances = []
    get_margin = cache(lambda geometry: float(min(geometry.uvs.min(), 1 - geometry.uvs.max())))
    for group, links in collect_light_links(instance_groups).items():
        indices = np.flatnonzero(allocation.areas[group]).tolist()
        if not (
            group.receives_lightmap and indices and has_valid_uvs(group, allocation, get_validator, padding)
        ):
            continue
        for index, (width, height) in zip(indices, allocation.sizes[group][indices].tolist(), strict=True):
            # Bicubic filtering reads two texels past authored UVs that touch the edge of their square.
            # A fixed resolution keeps Unreal's border.
            needs_double_border = (
                group in allocation.automatic_groups
                and min(width, height) >= _MIN_SIZE_FOR_DOUBLE_BORDER
                and get_margin(group.geometry) * max(width, height) < _MIN_UV_MARGIN
            )
            instances.append(
                BakeInstance(group, index, (width, height), links, BORDER * (1 + needs_double_border))
            )
    return instances


def _diagnose_empty_bake(scene_geometry: SceneGeometry, uv_warnings: list[str]) -> str:
    if not scene_geometry.instance_groups:
        return "no mesh renders in this view layer"
    if not any(instance_group.static for instance_group in scene_geometry.instance_groups):
        return "every object is animated or marked Movable"
    if not any(instance_group.receives_lightmap for instance_group in scene_geometry.instance_groups):
        return "every static object is a collision mesh or is marked Cast Only"
    return uv_warnings[0] if uv_warnings else "the static objects have no area"


def _format_warnings(findings: list[Finding]) -> list[str]:
    by_code = defaultdict(list)
    for finding in findings:
        by_code[finding.code].append(finding)
    lines = []
    for code, code_findings in by_code.items():
        for finding in code_findings[:_MAX_LISTED_FINDINGS]:
            is_skipped = finding.severity == "error" and code in UV_CODES
            subject = (
                f"{finding.object}{NO_LIGHTMAP_SUFFIX if is_skipped else ''}: " if finding.object else ""
            )
            lines.append(f"{subject}{finding.message}. {finding.fix}")
        if remaining := code_findings[_MAX_LISTED_FINDINGS:]:
            lines.append(f"{len(remaining)} more with {code}: the checklist lists them all")
    return lines
