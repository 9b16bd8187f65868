"""The instance of the model: materials, visibility, LODs, collision shapes and animation."""

from collections import defaultdict
from itertools import pairwise

import numpy as np

from ...description import Level, Lod, Node
from . import import_options
from .builder import SceneBuilder
from .materials import MaterialLibrary
from .model import MODEL_NODE, PLAYER_NODE, to_animation_name, to_matrix
from .text_format import Expression, Properties, pack_numbers

#: Lightmapped meshes are on layer 20 as well as on the first.
LIGHTMAPPED_LAYER = 1 << 19
_NULL = Expression("null")
_GI_DYNAMIC = 2
_SHADOWS_OFF, _SHADOWS_DOUBLE_SIDED, _SHADOWS_ONLY = 0, 2, 3
_LOOP_LINEAR = 1


def add_model(builder: SceneBuilder, materials: MaterialLibrary) -> None:
    level, importer = builder.level, import_options.MODEL
    if animation := level.animation:
        clips: Properties = {to_animation_name(animation.name): {"settings/loop_mode": _LOOP_LINEAR}}
        importer = importer.with_options(
            {"animation/fps": float(animation.frames_per_second), "_subresources": {"animations": clips}}
        )
    builder.scene.add_node(".", MODEL_NODE, builder.import_file(level.model_file, importer), {})
    if animation:
        builder.scene.set_properties(
            f"{MODEL_NODE}/{PLAYER_NODE}", {"autoplay": to_animation_name(animation.name)}
        )

    lod_ends = _find_lod_ends(level)
    for index, node in enumerate(level.nodes):
        if node.kind == "COLLISION":
            builder.scene.set_properties(builder.model.mesh_paths[index], {"mesh": _NULL})
            _add_collision_body(builder, index)
        elif node.kind == "MESH":
            properties: Properties = (
                {"layers": 1 | LIGHTMAPPED_LAYER} if node.lightmap else {"gi_mode": _GI_DYNAMIC}
            )
            properties |= _get_visibility_properties(node)
            if lod := node.lod if node.back_of is None else level.nodes[node.back_of].lod:
                properties["visibility_range_begin"] = float(lod.distance)
                properties["visibility_range_end"] = lod_ends.get((lod.group, lod.level), 0.0)
            for slot, material_index in enumerate(node.materials):
                properties[f"surface_material_override/{slot}"] = materials.get_material(
                    material_index, index
                )
            builder.scene.set_properties(builder.model.mesh_paths[index], properties)


def _get_visibility_properties(node: Node) -> Properties:
    """In Blender both sides of a face cast a shadow, so the front node casts for its back node too."""
    if not node.casts_shadow or node.back_of is not None:
        return {"cast_shadow": _SHADOWS_OFF} | ({} if node.is_visible else {"layers": 0})
    return {"cast_shadow": _SHADOWS_DOUBLE_SIDED if node.is_visible else _SHADOWS_ONLY}


def _find_lod_ends(level: Level) -> dict[tuple[str, int], float]:
    """Return, by group and level, the distance at which the next level starts."""
    groups: dict[str, dict[int, Lod]] = defaultdict(dict)
    for node in level.nodes:
        if node.lod:
            groups[node.lod.group][node.lod.level] = node.lod
    return {
        (group, current): float(lods[following].distance)
        for group, lods in groups.items()
        for current, following in pairwise(sorted(lods))
    }


def _add_collision_body(builder: SceneBuilder, index: int) -> None:
    """Physics bodies cannot be scaled unevenly, so the shape has the node's rotation and scale."""
    node = builder.level.nodes[index]
    matrix, body_matrix = to_matrix(node.matrix), np.eye(4)
    corners = builder.model.read_corners(index, "POSITION") @ matrix[:3, :3].T
    minimum, maximum = corners.min(axis=(0, 1)), corners.max(axis=(0, 1))
    body_matrix[:3, 3] = matrix[:3, 3] + (minimum + maximum) / 2
    corners -= (minimum + maximum) / 2

    shape: tuple[str, Properties]
    if node.collision_shape == "SPHERE":
        shape = "SphereShape3D", {"radius": float(np.linalg.norm(corners, axis=-1).max())}
    elif node.collision_shape == "TRIANGLES":
        faces = pack_numbers("PackedVector3Array", corners[:, ::-1])  # Godot's front faces are clockwise.
        shape = "ConcavePolygonShape3D", {"data": faces, "backface_collision": True}
    else:
        points = np.unique(corners.reshape(-1, 3), axis=0)
        shape = "ConvexPolygonShape3D", {"points": pack_numbers("PackedVector3Array", points)}
    if node.mobility == "MOVABLE":
        # A body that is synchronized with physics ignores the motion of its parent.
        body = builder.attach_node(index, "Body", "AnimatableBody3D", body_matrix, {"sync_to_physics": False})
    else:
        body = builder.attach_node(index, "Body", "StaticBody3D", body_matrix, {})
    builder.scene.add_node(body, "Shape", "CollisionShape3D", {"shape": builder.scene.add_resource(*shape)})
