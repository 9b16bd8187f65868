"""Describe a scene's fog and its fog volumes."""

from collections.abc import Iterable

import bpy
import numpy as np

from ...shaders.fog import formulas, volume
from ...shaders.fog.groups import SUN_KEY
from ..fog.fog import find_controls_group, get_controls_node, get_fog_kind
from ..fog.volumes import volume_controls
from .description import Fog, FogVolume
from .space import LevelSpace, convert_direction, read_parameters, to_matrix


def describe_fog(scene: bpy.types.Scene, space: LevelSpace) -> Fog | None:
    if not (controls := find_controls_group(scene)):
        return None
    sun = scene.get(SUN_KEY)
    return Fog(
        kind=get_fog_kind(scene),
        to_sun=convert_direction(sun.matrix_world.col[2].xyz.normalized() if sun else (0, 0, 0)),
        affects_sky=bool(controls.get("sky")),
        **read_parameters(get_controls_node(scene), formulas.PARAMETERS, space),
    )


def describe_fog_volumes(
    objects: Iterable[bpy.types.Object], depsgraph: bpy.types.Depsgraph, space: LevelSpace
) -> list[FogVolume]:
    volumes = []
    for obj in objects:
        if not (controls := volume_controls(obj)):
            continue
        evaluated, values = obj.evaluated_get(depsgraph), read_parameters(controls, volume.PARAMETERS, space)
        corners, to_bounds = np.array(evaluated.bound_box), np.eye(4)
        to_bounds[:3, :3], to_bounds[:3, 3] = np.diag(np.ptp(corners, axis=0) / 2), corners.mean(axis=0)
        volumes.append(
            FogVolume(
                name=obj.name,
                shape=controls.node_tree["shape"],
                matrix=to_matrix(space.convert_matrices(np.array(evaluated.matrix_world) @ to_bounds)),
                density=volume.OPTICAL_DEPTH_AT_VISIBILITY / values.pop("visibility"),
                base_height=evaluated.matrix_world.translation.z * space.meters_per_unit,
                **values,
            )
        )
    return volumes
