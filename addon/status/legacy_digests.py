"""The digests that release 0.1 stored. They are checksums of `repr()`, so every value here is frozen."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cache

import bpy

from ...shaders.graph.animation import get_animated_paths
from ...shaders.graph.roles import Role
from ..capture.probes import create_viewpoint
from ..geometry.resolution import round_resolution
from ..lightmap.staleness import is_baked_object
from ..mirror import material, projection
from ..mirror.passes import ReflectionPass
from ..mirror.properties import list_mirrors
from ..scene.fingerprint import Fingerprint, get_object_label
from ..scene.visibility import iterate_rendered_layers
from .legacy_reader import LegacyReader, hash_repr, round_matrix

LEGACY_DIGEST_LENGTH = 8

_INVISIBLE_TYPES = {"CAMERA", "EMPTY", "ARMATURE", "LATTICE", "SPEAKER"}
_PROBE_SETTINGS = "CaptureSettings", "size samples renderer denoise clip_start clip_end"
_MIRROR_SETTINGS = "CaptureSettings", "reflect reflect_sky fade bounces resolution samples"
_MIRROR_MATERIAL_SETTINGS = (
    "LookSettings",
    "mode strength blend blur fresnel refraction ior distortion distortion_source distortion_scale "
    "ripple_speed",
)
_LIGHT_PATHS = (
    *("max_bounces", "diffuse_bounces", "glossy_bounces", "transmission_bounces", "transparent_max_bounces"),
    *("sample_clamp_direct", "sample_clamp_indirect", "caustics_reflective", "caustics_refractive"),
)
#: The values that release 0.1 used for an unset sample count and resolution.
_DEFAULT_SAMPLES = _DEFAULT_RESOLUTION = 64


class _SettingsText:
    """Has the `repr()` of a settings dataclass of release 0.1."""

    def __init__(self, definition: tuple[str, str], settings: object) -> None:
        class_name, field_names = definition
        fields = (f"{name}={getattr(settings, name)!r}" for name in field_names.split())
        self._text = f"{class_name}({', '.join(fields)})"

    def __repr__(self) -> str:
        return self._text


def compute_legacy_fingerprint(
    depsgraph: bpy.types.Depsgraph,
    is_included: Callable[[bpy.types.Object], bool] = lambda obj: True,
    ignored_roles: Collection[Role] = (),
    get_extra_values: Callable[[bpy.types.Object], object] = lambda obj: None,
    *,
    ignore_frame: bool = False,
) -> Fingerprint:
    frame = None if ignore_frame else depsgraph.scene.frame_current
    reader = LegacyReader(depsgraph, ignored_roles, get_extra_values, frame)
    values: dict[bpy.types.Object, list[object]] = defaultdict(list)
    is_included, evaluated, instancers = cache(is_included), set(), set()
    for instance in depsgraph.object_instances:
        obj = instance.object
        parent = instance.parent if instance.is_instance else obj
        evaluated.add(owner := parent.original)
        is_visible = obj.type not in _INVISIBLE_TYPES and not parent.hide_render
        if is_visible and is_included(owner) and is_included(obj.original):
            values[owner].append((round_matrix(instance.matrix_world), reader.hash_object(obj)))
            if instance.is_instance and owner not in instancers:
                instancers.add(owner)
                values[owner].append(reader.read_settings(parent))
    layers = iterate_rendered_layers(depsgraph.view_layer.layer_collection)
    for owner in {obj.original for layer in layers for obj in layer.collection.objects} - evaluated:
        may_render = not owner.hide_render or "hide_render" in get_animated_paths(owner)
        if (
            may_render
            and is_included(owner)
            and (owner.instance_collection or owner.type not in _INVISIBLE_TYPES)
        ):
            values[owner].append(reader.read_hidden_object(owner))
    fingerprint = {get_object_label(owner): hash_repr(entries) for owner, entries in values.items()}
    view_layer = depsgraph.view_layer
    if view_layer.material_override:
        fingerprint["Material override"] = reader.hash_shader(view_layer.material_override)
    fingerprint |= {f"Material {name}": hash_repr(digest) for name, digest in reader.materials.items()}
    world = view_layer.world_override or depsgraph.scene_eval.world
    return fingerprint | {"World": hash_repr(reader.hash_shader(world))}


def compute_legacy_probe_digest(
    probe: bpy.types.Object, depsgraph: bpy.types.Depsgraph, fingerprint: Fingerprint
) -> str:
    viewpoint = create_viewpoint(probe, depsgraph.scene)
    return _combine_digests(
        fingerprint,
        set(map(get_object_label, viewpoint.hidden)),
        _SettingsText(_PROBE_SETTINGS, viewpoint.settings),
        sorted(obj.name_full for obj in viewpoint.camera_invisible),
        round_matrix([probe.evaluated_get(depsgraph).matrix_world.translation]),
    )


def compute_legacy_pass_digest(
    root_pass: ReflectionPass, depsgraph: bpy.types.Depsgraph, fingerprint: Fingerprint
) -> str:
    values: list[object] = []
    for reflection_pass in root_pass.iter_passes():
        placement = (projection.compute_placement(reflection_pass).round(6) + 0.0).tolist()
        settings = _SettingsText(_MIRROR_SETTINGS, reflection_pass.settings)
        values.append(
            (
                placement,
                reflection_pass.reflected_view.size,
                settings,
                sorted(obj.name_full for obj in reflection_pass.listed_objects),
            )
        )
        for mirror in (
            *(nested_pass.mirror for nested_pass in reflection_pass.nested_passes),
            *reflection_pass.depth_limited_mirrors,
        ):
            trees = [mirror.layer, *(owner.node_tree for owner in material.get_mirror_materials(mirror))]
            frame = depsgraph.scene.frame_current if any(tree.animation_data for tree in trees) else None
            values.append((_SettingsText(_MIRROR_MATERIAL_SETTINGS, mirror), mirror.tint[:], frame))
    mirror_materials = (
        owner for mirror in list_mirrors(depsgraph.scene) for owner in material.get_mirror_materials(mirror)
    )
    return _combine_digests(
        fingerprint, {f"Material {owner.name_full}" for owner in mirror_materials}, values
    )


def compute_legacy_bake_fingerprint(depsgraph: bpy.types.Depsgraph) -> Fingerprint:
    scene, bake = depsgraph.scene, depsgraph.scene.cubelight_lightmaps

    def read_lightmap_settings(obj: bpy.types.Object) -> tuple[int, int] | None:
        resolution = (
            obj.cubelight_lightmap.resolution or scene.cubelight_check.resolution or _DEFAULT_RESOLUTION
        )
        return (
            None if obj.type == "LIGHT" else (round_resolution(resolution), obj.cubelight_lightmap.uv_channel)
        )

    fingerprint = compute_legacy_fingerprint(
        depsgraph, is_baked_object, [Role.FOG], read_lightmap_settings, ignore_frame=True
    )
    samples = bake.samples or _DEFAULT_SAMPLES
    settings = [bake.mode, samples, bake.denoise, bake.density, bake.atlas_size, bake.ao_distance]
    return fingerprint | {
        "Bake settings": repr((settings, [getattr(scene.cycles, name) for name in _LIGHT_PATHS]))
    }


def _combine_digests(fingerprint: Fingerprint, excluded_labels: set[str], *extra_values: object) -> str:
    entries = sorted(entry for entry in fingerprint.items() if entry[0] not in excluded_labels)
    return hash_repr((entries, extra_values))
