"""Detect settings that silently prevent a correct bake, and provide their corrections."""

from collections.abc import Iterator
from dataclasses import dataclass

import bpy

from ...core.finding_codes import FindingCode, Severity
from ...materials.effects import needs_ray_tracing
from ...scene.traversal import InstanceGroup, SceneGeometry
from ..findings import Finding

_DEFAULT_BOUNCES = 4


@dataclass(frozen=True)
class SettingIssue:
    finding: Finding
    #: (owner, attribute, value) assignments that fix the issue.
    corrections: list[tuple[object, str, object]]


def find_setting_issues(
    scene_geometry: SceneGeometry,
    floor: InstanceGroup | None,
    scene: bpy.types.Scene,
    view_layer: bpy.types.ViewLayer,
) -> Iterator[SettingIssue]:
    if cycles := getattr(scene, "cycles", None):
        if cycles.use_fast_gi:
            message = "Fast GI Approximation is on: Cycles shows ambient occlusion in place of bounced light"
            yield _create_issue(
                FindingCode.REALTIME_GI,
                message,
                "Turn it off in Render > Light Paths",
                cycles,
                use_fast_gi=False,
            )
        if bounce_values := {
            name: _DEFAULT_BOUNCES for name in ("max_bounces", "diffuse_bounces") if not getattr(cycles, name)
        }:
            message = "Light paths allow no diffuse bounce, so there is no indirect light"
            yield _create_issue(
                FindingCode.NO_BOUNCES,
                message,
                "Raise the bounces in Render > Light Paths",
                cycles,
                **bounce_values,
            )
    else:
        message = "Cycles is disabled, and no other renderer can bake"
        yield SettingIssue(
            Finding(
                FindingCode.CYCLES_DISABLED,
                Severity.ERROR,
                None,
                message,
                "Enable it in Preferences > Add-ons",
            ),
            [],
        )
    # Live mirrors need ray tracing, and it adds no light to the baked view.
    if "EEVEE" in scene.render.engine and scene.eevee.use_raytracing and not needs_ray_tracing(scene):
        message = "EEVEE's ray tracing is on: its screen-space GI hides whether light is baked"
        yield _create_issue(
            FindingCode.REALTIME_GI,
            message,
            "Turn off Render > Raytracing",
            scene.eevee,
            use_raytracing=False,
        )
    for name, target_text in (("material_override", "every material"), ("world_override", "the world")):
        if override := getattr(view_layer, name):
            message = f"View layer {view_layer.name} replaces {target_text} by {override.name}"
            yield _create_issue(
                FindingCode.LAYER_OVERRIDE,
                message,
                "Clear it in View Layer > Override",
                view_layer,
                **{name: None},
            )

    if scene_geometry.lights and not any(is_static for _, is_static, _ in scene_geometry.lights):
        message, fix = "Every light is movable, so no light is baked", "Set a light's Mobility to Static"
        corrections = _get_mobility_corrections([light for light, _, _ in scene_geometry.lights])
        yield SettingIssue(
            Finding(FindingCode.LIGHTS_MOVABLE, Severity.WARNING, None, message, fix), corrections
        )
    if not any(instance_group.static for instance_group in scene_geometry.instance_groups):
        message = "Every object is movable" if scene_geometry.instance_groups else "No mesh renders"
        fix = (
            "Set an object's Mobility to Static"
            if scene_geometry.instance_groups
            else "Add a mesh, or enable one for renders"
        )
        objects = [
            obj
            for instance_group in scene_geometry.instance_groups
            for obj in (instance_group.object, instance_group.owner)
        ]
        yield SettingIssue(
            Finding(
                FindingCode.NOTHING_STATIC,
                Severity.WARNING,
                None,
                f"{message}: there is nothing to bake",
                fix,
            ),
            _get_mobility_corrections(objects),
        )
    elif floor and not floor.static:
        message = "The floor is movable, so it has no lightmap and shows no baked shadow"
        corrections = _get_mobility_corrections([floor.object, floor.owner])
        yield SettingIssue(
            Finding(FindingCode.FLOOR_UNLIT, Severity.WARNING, floor.name, message, "Set it to Static"),
            corrections,
        )
    for name, description in (("is_holdout", "a holdout"), ("is_shadow_catcher", "a shadow catcher")):
        if floor and getattr(floor.object, name):
            message = f"The floor is {description}, so it shows no baked light"
            finding = Finding(
                FindingCode.FLOOR_UNLIT,
                Severity.WARNING,
                floor.name,
                message,
                "Turn that off in Object > Visibility",
            )
            yield SettingIssue(finding, [] if floor.object.library else [(floor.object, name, False)])


def _get_mobility_corrections(objects: list[bpy.types.Object]) -> list[tuple[object, str, object]]:
    """Return corrections that reset MOVABLE to AUTO, under which animated objects remain movable."""
    movable_objects = [obj for obj in dict.fromkeys(objects) if obj.cubelight_lightmap.mobility == "MOVABLE"]
    return [(obj.cubelight_lightmap, "mobility", "AUTO") for obj in movable_objects if not obj.library]


def _create_issue(code: FindingCode, message: str, fix: str, owner: object, **values: object) -> SettingIssue:
    return SettingIssue(
        Finding(code, Severity.WARNING, None, message, fix), [(owner, *item) for item in values.items()]
    )
