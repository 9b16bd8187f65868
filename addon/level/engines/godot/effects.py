"""The nodes of fog volumes and planar mirrors."""

import numpy as np

from ....core.arrays import Floats
from ....light_volume.harmonics import BASIS_FACTORS
from ...assets import read_light_volume
from ...description import FogVolume
from .builder import SceneBuilder
from .materials import MAX_MIRROR_COUNT, MaterialLibrary
from .model import to_matrix, to_node_name
from .text_format import Properties, pack_numbers
from .uniforms import pack_fields, pack_fog, pack_uniforms

_VOLUME_FIELDS = ("density", "base_height", "height_falloff", "softness", "noise", "noise_size", "drift")


def add_fog_volumes(builder: SceneBuilder, materials: MaterialLibrary) -> None:
    """Godot's FogVolume has no effect on a material with its own fog, so a mesh draws the volume."""
    level, scene = builder.level, builder.scene
    for volume in level.fog_volumes:
        file = builder.copy_runtime_files(
            "fog_volume.gdshader",
            "common.gdshaderinc",
            "fog.gdshaderinc",
            "view.gdshaderinc",
            "srgb_blending.gdshaderinc",
        )
        color = np.array(volume.color)
        if volume.lit:
            color = color * (1 - volume.lit + volume.lit * _estimate_mean_radiance(builder, volume))
            builder.report_limitation("Lit fog volumes are lit evenly, without light shafts", volume.name)
        if volume.shape == "MESH":
            builder.report_limitation("Fog volumes of a mesh's shape fill its bounding box", volume.name)
        uniforms = {"color": color, "is_sphere": volume.shape == "SPHERE", "start_time": float(level.time)}
        material = materials.add_shader_material(
            file, pack_uniforms("", uniforms) | pack_fields("", volume, *_VOLUME_FIELDS) | pack_fog(level.fog)
        )
        properties: Properties = {
            "material_override": material,
            "cast_shadow": 0,
            "gi_mode": 0,
            "mesh": scene.add_resource("BoxMesh", {"size": pack_numbers("Vector3", [2, 2, 2])}),
        }
        builder.attach_node(
            None, to_node_name(volume.name), "MeshInstance3D", to_matrix(volume.matrix), properties
        )


def _estimate_mean_radiance(builder: SceneBuilder, fog_volume: FogVolume) -> Floats:
    """Return the mean over all directions of the baked light, at the probe nearest to the volume's center."""
    if not builder.level.light_volumes:
        return np.ones(3)
    volume = builder.level.light_volumes[0]
    minimum, maximum, counts = np.array([volume.bounds.minimum, volume.bounds.maximum, volume.counts])
    cell = (to_matrix(fog_volume.matrix)[:3, 3] - minimum) / (maximum - minimum) * counts
    x, y, z = cell.clip(0, counts - 1).astype(int)
    indirect, direct = read_light_volume(builder.directory, volume)
    return (indirect + direct)[z, y, x, 0] * BASIS_FACTORS[0]


def add_mirrors(builder: SceneBuilder, materials: MaterialLibrary) -> None:
    """Call this after all materials exist, as the script sets uniforms in each."""
    mirrors = builder.level.mirrors
    for index, mirror in enumerate(mirrors[:MAX_MIRROR_COUNT]):
        matrix = np.eye(4)
        bitangent = np.cross(mirror.normal, mirror.tangent)
        matrix[:3] = np.array([mirror.tangent, bitangent, mirror.normal, mirror.center]).T
        properties: Properties = {
            "script": builder.scene.add_external_resource("Script", builder.copy_runtime_files("mirror.gd")),
            "index": index,
            "reflects_sky": mirror.reflects_sky,
            "surface_materials": list(materials.mirror_materials[index]),
            "clipped_materials": list(materials.shader_materials),
        }
        builder.attach_node(mirror.node, "Mirror", "Node3D", matrix, properties)
        if mirror.fade:
            builder.report_limitation("Reflections do not fade with distance in these mirrors", mirror.name)
        if mirror.refraction:
            builder.report_limitation("Mirrors show what lies behind them without bending it", mirror.name)
    for mirror in mirrors[MAX_MIRROR_COUNT:]:
        builder.report_limitation(
            f"Mirrors after the first {MAX_MIRROR_COUNT} show reflection probes", mirror.name
        )
