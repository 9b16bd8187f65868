"""Name what a scene has and no level can hold."""

from collections.abc import Iterable

import bpy

from ...shaders.graph.roles import get_role
from ..blender.compat import list_compositor_trees
from ..core.formatting import format_name_groups
from ..export.texture_baking import has_unbaked_inputs
from ..fog.fog import find_controls_group
from ..scene.lights import list_connected_nodes
from ..scene.motion import has_keyframes, is_animated, is_time_modifier
from ..scene.traversal import is_only_volume
from .hierarchy import SourceHierarchy

_PASS_THROUGH_TYPES = {
    "R_LAYERS",
    "COMPOSITE",
    "VIEWER",
    "GROUP_INPUT",
    "GROUP_OUTPUT",
    "REROUTE",
    "FRAME",
    "DENOISE",
}


def list_limitations(scene: bpy.types.Scene, hierarchy: SourceHierarchy) -> list[str]:
    nodes = hierarchy.nodes
    movable_nodes = [node for node in nodes if node.mobility == "MOVABLE" and node.instance]
    lights = {node.object for node in nodes if node.kind == "LIGHT"}
    materials = {material for node in nodes for material in node.model_node.materials if material}
    cameras = [scene.camera] if scene.camera and scene.camera.type == "CAMERA" else []
    mesh_nodes = [node for node in nodes if node.kind == "MESH"]
    shader_nodes = {
        material: [node for node in list_connected_nodes(material) if not get_role(node.id_data)]
        for material in materials
    }
    generated_materials = {
        material
        for node in mesh_nodes
        if node.instancer and node.instancer.type != "EMPTY"
        for material in node.model_node.materials
        if material
    }
    volume_objects = [
        obj
        for obj in hierarchy.rendered_objects
        if obj.material_slots
        and not get_role(obj)
        and all(is_only_volume(slot.material) for slot in obj.material_slots)
    ]
    findings: dict[str, Iterable[bpy.types.ID]] = {
        "Hair, point clouds, volumes and Grease Pencil are left out": [
            *hierarchy.unsupported_objects,
            *volume_objects,
        ],
        "Volume shaders and displacement are left out": filter(
            _has_volume_or_displacement, [*materials, *filter(None, [scene.world])]
        ),
        "Subsurface scattering and translucency are left out": (
            material for material in materials if any(map(_scatters_below_surface, shader_nodes[material]))
        ),
        "Procedural inputs other than color, alpha, metallic, roughness, emission and normal are left out": (
            filter(has_unbaked_inputs, materials)
        ),
        "The attributes of instances are left out, unless the instances are realized": (
            material
            for material in generated_materials
            if any(getattr(node, "attribute_type", "") == "INSTANCER" for node in shader_nodes[material])
        ),
        "Holdouts and shadow catchers become ordinary surfaces": (
            node.object for node in mesh_nodes if node.object.is_holdout or node.object.is_shadow_catcher
        ),
        "Shape keys, simulations and deforming modifiers are exported at the current frame": (
            obj
            for node in movable_nodes
            for obj in (node.object, node.instancer)
            if obj and _is_deforming(obj, is_skinned=bool(node.armature))
        ),
        "Animated values other than transforms are exported at the current frame": filter(
            _has_keyed_values,
            [
                *materials,
                *(obj.data for obj in (*lights, *cameras)),
                *filter(None, [scene.world, find_controls_group(scene)]),
            ],
        ),
        "Light linking applies only to baked light": (
            light
            for light in lights
            if light.light_linking.receiver_collection or light.light_linking.blocker_collection
        ),
        "Negative power applies only to baked light": (light for light in lights if light.data.energy < 0),
        "The textures of lights apply only to baked light": (
            light
            for light in lights
            if any(node.type.startswith("TEX_") for node in list_connected_nodes(light.data))
        ),
        "Compositing is left out": [scene] if _has_compositing(scene) else [],
        "Depth of field and panoramic projections are left out": (
            camera
            for camera in cameras
            if camera.data.dof.use_dof or camera.data.type not in ("PERSP", "ORTHO")
        ),
    }
    return format_name_groups(
        {text: sorted(datablock.name for datablock in datablocks) for text, datablocks in findings.items()}
    )


def _scatters_below_surface(node: bpy.types.Node) -> bool:
    if node.type != "BSDF_PRINCIPLED":
        return node.type in ("SUBSURFACE_SCATTERING", "BSDF_TRANSLUCENT")
    weight = node.inputs["Subsurface Weight"]
    return weight.is_linked or weight.default_value > 0


def _has_compositing(scene: bpy.types.Scene) -> bool:
    nodes = (node for tree in list_compositor_trees(scene) for node in tree.nodes if not node.mute)
    return scene.render.use_compositing and any(node.type not in _PASS_THROUGH_TYPES for node in nodes)


def _has_volume_or_displacement(owner: bpy.types.Material | bpy.types.World) -> bool:
    output = owner.node_tree and owner.node_tree.get_output_node("CYCLES")
    return bool(output) and any(
        output.inputs[name].is_linked for name in ("Volume", "Displacement") if name in output.inputs
    )


def _is_deforming(obj: bpy.types.Object, *, is_skinned: bool) -> bool:
    shape_keys = getattr(obj.data, "shape_keys", None)
    return bool(shape_keys and shape_keys.animation_data) or any(
        is_time_modifier(modifier)
        or modifier.type == "PARTICLE_SYSTEM"
        or (
            getattr(modifier, "object", None)
            and is_animated(modifier.object)
            and not (is_skinned and modifier.type == "ARMATURE")
        )
        for modifier in obj.modifiers
        if modifier.show_render
    )


def _has_keyed_values(datablock: bpy.types.ID) -> bool:
    owners = (datablock, getattr(datablock, "node_tree", None))
    return any(owner and owner.animation_data and has_keyframes(owner.animation_data) for owner in owners)
