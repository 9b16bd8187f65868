"""Actors for the level's meshes, empties, lights and camera, with their hierarchy and animation."""

import math
from dataclasses import replace

from ....core.serialization import format_json
from ...description import Camera, Level
from .animation import count_frames, sample_animation
from .lights import create_light_actor
from .model import Model
from .plan import (
    Actor,
    LevelSequence,
    Limitations,
    Plan,
    Track,
    Value,
    encode_asset,
    encode_enum,
    encode_struct,
)
from .space import CENTIMETERS_PER_METER, Transform, to_array

#: A tag is an Unreal name.
_MAX_TAG_LENGTH = 1000


def add_node_actors(
    plan: Plan, level: Level, model: Model, mesh_names: dict[int, str], limitations: Limitations
) -> dict[int, int]:
    """Return the index of each node's actor, for the nodes that have one."""
    channels = sample_animation(model, level.animation) if level.animation else {}
    joints = {joint for skin in model.document.get("skins", ()) for joint in skin["joints"]}
    empties = {index for index, node in enumerate(level.nodes) if node.kind == "EMPTY"} - joints
    # A light or camera has other axes than its node, so it moves as the child of an empty.
    carriers = {index for index in channels if level.nodes[index].kind in ("LIGHT", "CAMERA")}
    actor_indices: dict[int, int] = {}

    def add_actor(index: int | None) -> int | None:
        if index is None or index in actor_indices:
            return None if index is None else actor_indices[index]
        node = level.nodes[index]
        parent = add_actor(node.parent)
        transform = Transform.from_gltf(to_array(node.matrix))
        actor = Actor("TargetPoint", node.name, "Objects", transform, mobility=node.mobility, parent=parent)
        if index in mesh_names:
            actor = _add_mesh_component(actor, level, model, index, mesh_names[index], plan.unreal_bake)
        actor_indices[index] = append_actor(
            replace(actor, mobility="MOVABLE") if index in channels else actor, index
        )
        return actor_indices[index]

    def append_actor(actor: Actor, node_index: int | None) -> int:
        if actor.parent is not None and actor.mobility == "STATIC" != plan.actors[actor.parent].mobility:
            actor = replace(actor, parent=None)  # Unreal attaches a static actor only to another.
        extras = {} if node_index is None else model.nodes[node_index].get("extras", {})
        tags = [
            f"{key}={value if isinstance(value, str) else format_json(value)}"
            for key, value in extras.items()
        ]
        if any(len(tag) > _MAX_TAG_LENGTH for tag in tags):
            limitations.add_entry(f"Custom properties are cut to {_MAX_TAG_LENGTH} characters", actor.label)
        plan.actors.append(replace(actor, tags=[tag[:_MAX_TAG_LENGTH] for tag in tags]))
        return len(plan.actors) - 1

    def find_carrier(index: int | None) -> int | None:
        return add_actor(index if index is None or index in actor_indices else level.nodes[index].parent)

    for index in sorted({*mesh_names, *empties, *carriers}):
        add_actor(index)
    for light in level.lights:
        parent = find_carrier(light.node)
        append_actor(
            create_light_actor(light, level, parent, limitations, unreal_bake=plan.unreal_bake), light.node
        )
    append_actor(_create_camera_actor(level.camera, find_carrier(level.camera.node)), level.camera.node)
    plan.viewport = plan.actors[-1].transform
    if any(level.camera.shift):
        limitations.add_entry("The camera has no lens shift", level.camera.name)
    tracks = [Track(actor_indices[index], keys) for index, keys in channels.items() if index in actor_indices]
    if level.animation and tracks:
        frame_count = count_frames(level.animation)
        plan.sequence = LevelSequence(
            f"LS_{plan.name}", level.animation.frames_per_second, frame_count, tracks
        )
    return actor_indices


def _add_mesh_component(
    actor: Actor, level: Level, model: Model, index: int, mesh_name: str, unreal_bake: bool
) -> Actor:
    node = level.nodes[index]
    is_filter = node.materials and all(
        (blend := level.materials[material].blend) and blend.is_filter for material in node.materials
    )
    casts_shadow = node.kind == "MESH" and node.casts_shadow and not is_filter
    properties: dict[str, Value] = {"static_mesh": encode_asset(mesh_name), "cast_shadow": casts_shadow}
    if node.kind == "COLLISION" or not node.is_visible:
        properties |= {"visible": False, "cast_hidden_shadow": casts_shadow}
    if unreal_bake and node.lightmap:
        materials = model.document.get("materials", [])
        is_emissive = any(any(materials[material].get("emissiveFactor", ())) for material in node.materials)
        properties |= {
            "override_light_map_res": True,
            "overridden_light_map_res": math.ceil(node.lightmap.resolution / 4) * 4,
            "lightmass_settings": encode_struct(
                "LightmassPrimitiveSettings", use_emissive_for_static_lighting=is_emissive
            ),
        }
    return replace(
        actor,
        actor_class="StaticMeshActor",
        component_class="StaticMeshComponent",
        component_properties=properties,
    )


def _create_camera_actor(camera: Camera, parent: int | None) -> Actor:
    properties = {
        "projection_mode": encode_enum("CameraProjectionMode", camera.projection),
        "aspect_ratio": camera.aspect_ratio,
    }
    if camera.projection == "PERSPECTIVE":
        half_width = math.tan(camera.vertical_fov / 2) * camera.aspect_ratio
        properties["field_of_view"] = math.degrees(2 * math.atan(half_width))
    else:
        properties["ortho_width"] = camera.orthographic_height * camera.aspect_ratio * CENTIMETERS_PER_METER
    return Actor(
        "CameraActor",
        camera.name,
        "Cameras",
        Transform.from_view(camera.matrix),
        component_class="CameraComponent",
        component_properties=properties,
        parent=parent,
    )
