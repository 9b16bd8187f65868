"""The sky shader: a rotated and tinted cube lookup, rendered by the world or on a cube."""

import bpy

from ..addon.core.parameters import ParameterSpec
from . import cube_lookup
from .graph.arrange import arrange_nodes
from .graph.builder import (
    Input,
    Node,
    Socket,
    add_emission_node,
    add_group_node,
    add_math_node,
    add_node,
    combine_xyz,
    create_group,
    get_or_create_group,
    get_or_create_node_tree,
    lerp,
)
from .graph.parameters import create_input_specs
from .graph.roles import Role

SKY_ROLE = Role.SKY
LAYER_ROLE = Role.SKYBOX
CONTROLS_ROLE = Role.SKY_CONTROLS

_SKY_PARAMETERS = {
    "rotation": ParameterSpec("Rotation", 0.0, "Turn the sky about the vertical", None, None, "ANGLE"),
    "strength": ParameterSpec("Strength", 1.0, "Multiplies the sky's brightness", maximum=None),
    "tint": ParameterSpec("Tint", (1.0, 1.0, 1.0), "Multiplies the sky's color", maximum=None),
}
PARAMETERS = _SKY_PARAMETERS | {
    "lights_scene": ParameterSpec(
        "Lights Scene", True, "Light the scene and show in reflections. If off, the previous world does both"
    )
}


def create_sky_group(lookup: bpy.types.NodeTree) -> bpy.types.NodeTree:
    """Return a group with a cube lookup's interface, whose controls the world, cube and chrome share."""

    def build_outputs(inputs: Node) -> dict[str, Socket]:
        direction = inputs["Direction"]
        controls = add_group_node(direction.tree, get_or_create_controls_group())
        # Not a Vector Rotate node, which would recompute the sine for every ray.
        rotated = direction * controls["Cosine"] + add_math_node("CROSS_PRODUCT", direction, controls["Sine"])
        color = add_group_node(
            direction.tree, lookup, {"Direction": rotated, "Roughness": inputs["Roughness"]}
        )[0]
        return {"Color": color * controls["Gain"]}

    return create_group("Sky", SKY_ROLE, cube_lookup.INPUTS, build_outputs)


def get_or_create_controls_group() -> bpy.types.NodeTree:
    return get_or_create_group(
        "Sky Controls", CONTROLS_ROLE, create_input_specs(_SKY_PARAMETERS), _build_control_outputs
    )


def _build_control_outputs(inputs: Node) -> dict[str, Socket]:
    cosine, sine = (add_math_node(name, inputs["Rotation"]) for name in ("COSINE", "SINE"))
    return {
        "Cosine": combine_xyz(cosine, cosine, 1),
        "Sine": combine_xyz(0, 0, sine),
        "Gain": inputs["Tint"] * inputs["Strength"],
    }


def create_world_layer(sky: bpy.types.NodeTree) -> bpy.types.NodeTree:
    """Return a layer over the world's shader, which still lights the scene if Lights Scene is off."""

    def build_outputs(inputs: Node) -> dict[str, Socket]:
        tree = inputs[0].tree
        color = add_group_node(tree, sky, {"Direction": add_node(tree, "TexCoord")["Generated"]})[0]
        is_light = 1 - add_node(tree, "LightPath")["Is Camera Ray"]
        world_weight = is_light * (1 - inputs["Lights Scene"])
        return {
            "Shader": lerp(add_node(tree, "Background", {"Color": color})[0], inputs["Shader"], world_weight)
        }

    input_specs = {"Shader": Input("Shader")} | create_input_specs(
        {"lights_scene": PARAMETERS["lights_scene"]}
    )
    return create_group("Skybox", LAYER_ROLE, input_specs, build_outputs)


def build_cube_material(material: bpy.types.Material, sky: bpy.types.NodeTree) -> None:
    """Build the skybox material: sampled by object-space position, with back faces culled."""

    def build_outputs(inputs: Node) -> dict[str, Socket]:
        group_tree = inputs[0].tree
        color = add_group_node(group_tree, sky, {"Direction": add_node(group_tree, "TexCoord")["Object"]})[0]
        is_outside = add_node(group_tree, "NewGeometry")["Backfacing"]
        return {
            "Shader": lerp(add_emission_node(color), add_node(group_tree, "BsdfTransparent")[0], is_outside)
        }

    tree = get_or_create_node_tree(material)
    tree.nodes.clear()
    add_node(
        tree,
        "OutputMaterial",
        {"Surface": add_group_node(tree, create_group("Sky Cube", Role.SKY_CUBE, {}, build_outputs))[0]},
    )
    arrange_nodes(tree)
    material.use_backface_culling = True
    material.cycles.emission_sampling = "NONE"
