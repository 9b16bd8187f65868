"""The shader of a fog volume."""

from math import log
from typing import Literal, TypeAlias

import bpy

from ...addon.core.parameters import ParameterSpec
from ..graph.analysis import read_value
from ..graph.arrange import arrange_nodes
from ..graph.builder import (
    Input,
    Node,
    Socket,
    add_group_node,
    add_node,
    create_group,
    length,
    lerp,
    maximum,
    saturate,
    set_input,
)
from ..graph.drivers import remove_nodes
from ..graph.parameters import GroupParameters, create_input_specs, read_meters_per_unit, read_scene_property
from ..graph.roles import Role, filter_by_role, get_role
from .path import is_sharp_reflection

VolumeShape: TypeAlias = Literal["BOX", "SPHERE", "MESH"]

ROLE = Role.FOG_VOLUME
PARAMETERS = {
    "color": ParameterSpec(
        "Color", (0.8, 0.85, 0.9), "Color of flat fog, or the scattering albedo of lit fog"
    ),
    "visibility": ParameterSpec(
        "Visibility (m)", 10.0, "Distance in meters at which transmittance falls to 5%", 1e-3
    ),
    "lit": ParameterSpec(
        "Lit", 0.0, "0 is a flat color. 1 scatters the scene's light, with light shafts", 0, 1, "FACTOR"
    ),
    "anisotropy": ParameterSpec(
        "Anisotropy", 0.3, "How much lit fog scatters forward", -0.95, 0.95, "FACTOR"
    ),
    "height_falloff": ParameterSpec("Height Falloff", 0.0, "Halvings of density per meter above the origin"),
    "softness": ParameterSpec(
        "Soft Edge", 0.0, "Fraction of the distance to the center over which fog fades in", 0, 1, "FACTOR"
    ),
    "noise": ParameterSpec("Noise", 0.0, "Strength of the noise that modulates density", 0, 1, "FACTOR"),
    "noise_size": ParameterSpec("Noise Size", 2.0, "Feature size of the noise", 1e-4, subtype="DISTANCE"),
    "drift": ParameterSpec(
        "Drift", (0.3, 0.0, 0.0), "Distance that the noise moves per second", -1e9, subtype="XYZ"
    ),
}
#: Labels with units, for fields. Those of `PARAMETERS` are socket names, which files store.
FIELD_LABELS = {"height_falloff": "Falloff (1/m)", "drift": "Drift per Second"}
#: Meteorological visibility is the distance at which transmittance is 5%.
OPTICAL_DEPTH_AT_VISIBILITY = log(20)
# The scene fog at the volume, and the frame number for the drift.
_SCENE_INPUTS = {
    "Fog Amount": Input("Float", 0.0, {"hide_value": True}),
    "Fog Color": Input("Color", None, {"hide_value": True}),
    "Frame": Input("Float", 0.0),
}


def find_volume_node(tree: bpy.types.NodeTree | None) -> bpy.types.Node | None:
    """Return the group node whose inputs are the fog volume's parameters."""
    return next((node for node in tree.nodes if _is_group_node(node, ROLE)), None) if tree else None


def build_volume(material: bpy.types.Material, shape: VolumeShape) -> bpy.types.Node:
    tree = material.node_tree
    tree.nodes.clear()
    volume = add_group_node(tree, get_or_create_volume_group(shape))
    add_node(tree, "OutputMaterial", {"Volume": volume[0]})
    arrange_nodes(tree)
    return volume.node


def update_frame_driver(tree: bpy.types.NodeTree) -> None:
    """Drive the Frame input only if noise drifts, so that other volumes are not time-dependent."""
    if not (volume := find_volume_node(tree)):
        return
    frame = volume.inputs["Frame"]
    drivers = tree.animation_data and tree.animation_data.drivers
    has_driver = bool(drivers and drivers.find(frame.path_from_id("default_value")))
    has_drift = read_value(volume.inputs["Noise"]) != 0.0 and read_value(volume.inputs["Drift"]) != 0.0
    if has_drift and not has_driver:
        frame.driver_add("default_value").driver.expression = "frame"
    elif has_driver and not has_drift:
        frame.driver_remove("default_value")


def link_scene_fog(tree: bpy.types.NodeTree, controls: bpy.types.NodeTree | None) -> None:
    """Link a fog volume to the scene fog's `controls`, or unlink it if `controls` is None."""
    if not (volume := find_volume_node(tree)):
        return
    controls_nodes = [node for node in tree.nodes if _is_group_node(node, Role.FOG_CONTROLS)]
    if [node.node_tree for node in controls_nodes] == ([controls] if controls else []):
        return
    remove_nodes(tree, controls_nodes)
    if controls:
        fog = add_group_node(tree, controls)
        fog.node.location = (volume.location.x - 220, volume.location.y)
        set_input(volume.inputs["Fog Amount"], fog["Amount"])
        set_input(volume.inputs["Fog Color"], fog["Color"])


def _is_group_node(node: bpy.types.Node, role: Role) -> bool:
    return node.type == "GROUP" and get_role(node.node_tree) == role


def get_or_create_volume_group(shape: VolumeShape) -> bpy.types.NodeTree:
    for group in filter_by_role(bpy.data.node_groups, ROLE):
        if group["shape"] == shape and not group.library:
            return group
    name = f"Cubelight Fog Volume ({shape.title()})"
    group = create_group(
        name,
        ROLE,
        create_input_specs(PARAMETERS) | _SCENE_INPUTS,
        lambda inputs: _build_volume_shader(inputs, shape),
    )
    group["shape"] = shape
    return group


def _build_volume_shader(inputs: Node, shape: VolumeShape) -> dict[str, Socket]:
    parameters = GroupParameters(inputs, PARAMETERS)
    tree, meters_per_unit = parameters.tree, read_meters_per_unit(parameters.tree)
    position, ray = add_node(tree, "NewGeometry")["Position"], add_node(tree, "LightPath")
    height = maximum((position - add_node(tree, "ObjectInfo")["Location"]).xyz()[2], 0.0)
    # A disabled factor is constant-folded to 1, and Cycles needs no ray marching in a homogeneous volume.
    density = OPTICAL_DEPTH_AT_VISIBILITY * meters_per_unit / parameters.visibility
    density = density * 0.5 ** (height * (parameters.height_falloff * meters_per_unit))
    density = density * lerp(1.0, _compute_edge_falloff(parameters, shape), parameters.softness > 0.0)
    density = density * lerp(
        1.0, _compute_noise_factor(parameters, position, inputs["Frame"]), parameters.noise
    )
    # Flat fog affects only camera rays and sharp reflections: it casts no shadow and no light.
    density = density * lerp(ray["Is Camera Ray"] + is_sharp_reflection(ray), 1.0, parameters.lit)
    fog_amount = saturate(inputs["Fog Amount"])
    volume_color = parameters.color * (1.0 - fog_amount)
    shader = {
        "Density": density.set_label("Extinction"),
        "Density Attribute": "",
        "Color": volume_color * parameters.lit,
        "Anisotropy": parameters.anisotropy,
        "Emission Strength": density,
        "Emission Color": volume_color * (1.0 - parameters.lit) + inputs["Fog Color"] * fog_amount,
    }
    return {"Volume": add_node(tree, "VolumePrincipled", shader)[0]}


def _compute_edge_falloff(parameters: GroupParameters, shape: VolumeShape) -> Socket:
    """Return a density factor that is 0 at the boundary and rises smoothly to 1."""

    def smoothstep(depth: Socket) -> Socket:
        return add_node(parameters.tree, "MapRange", {0: depth}, interpolation_type="SMOOTHSTEP")[0]

    if shape == "MESH":  # Its modifier stores the depth in voxels.
        return smoothstep(add_node(parameters.tree, "Attribute", attribute_name="density")["Fac"])
    center_offset = abs(add_node(parameters.tree, "TexCoord")["Generated"] * 2.0 - 1.0)
    if shape == "SPHERE":
        return smoothstep((1.0 - length(center_offset)) / parameters.softness)
    x, y, z = map(smoothstep, ((1.0 - center_offset) / parameters.softness).xyz())
    return x * y * z


def _compute_noise_factor(parameters: GroupParameters, position: Socket, frame: Socket) -> Socket:
    """Return a density factor from 0 to 2, with a mean of 1."""
    seconds = (
        frame
        * read_scene_property(parameters.tree, "render.fps_base")
        / read_scene_property(parameters.tree, "render.fps")
    )
    lookup = {
        "Vector": (position - parameters.drift * seconds) / parameters.noise_size,
        "Scale": 1.0,
        "Detail": 2.0,
    }
    return saturate((add_node(parameters.tree, "TexNoise", lookup)[0] - 0.5) * 4.0 + 0.5) * 2.0
