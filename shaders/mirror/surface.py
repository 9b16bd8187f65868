"""A planar mirror, as a layer over a surface's own shader."""

import re
from collections.abc import Mapping
from math import tau
from typing import Literal, Protocol

import bpy
from mathutils import Color, Matrix

from ..graph.arrange import arrange_nodes
from ..graph.builder import (
    Input,
    Node,
    Socket,
    add_group_node,
    add_math_node,
    add_node,
    combine_xyz,
    create_group,
    dot,
    length,
    lerp,
    maximum,
    normalize,
    set_input,
)
from ..graph.emission import add_unsampled_emission
from ..graph.roles import Role

ROLE = Role.MIRROR

_INPUTS = {
    "Shader": Input("Shader"),
    "Color": Input("Color", (1.0, 1.0, 1.0, 1.0), {"description": "The surface's own color"}),
    "Alpha": Input("Float", 1.0, {"description": "The surface's own alpha"}),
    "Normal": Input("Vector", details={"description": "The surface's own normal map", "hide_value": True}),
}
_BLUR_TAPS = 4
#: Meters from black to white in a bump map.
_BUMP_HEIGHT = 0.01


class MirrorShading(Protocol):
    strength: float
    tint: tuple[float, float, float]
    blend: Literal["mix", "add", "multiply", "screen"]
    blur: float
    fresnel: float
    ior: float
    refraction: float
    distortion: float
    distortion_source: Literal["surface", "texture", "bump_map", "normal_map", "ripples"]
    distortion_scale: float
    distortion_image: bpy.types.Image | None
    ripple_speed: float


def create_passthrough_layer(name: str) -> bpy.types.NodeTree:
    """Return a layer that outputs its input shader, until `build_layer_nodes` replaces its nodes."""
    return create_group(name, ROLE, _INPUTS, lambda inputs: {"Shader": inputs["Shader"]})


def build_layer_nodes(
    layer: bpy.types.NodeTree, settings: MirrorShading, projection_group: bpy.types.NodeTree | None
) -> None:
    """Rebuild `layer` with only the nodes that `settings` need. A live mirror has no `projection_group`."""
    layer.animation_data_clear()
    layer.nodes.clear()
    shader = _build_mirror_shader(Node(layer.nodes.new("NodeGroupInput")), settings, projection_group)
    set_input(layer.nodes.new("NodeGroupOutput").inputs[0], shader)
    arrange_nodes(layer)


def _build_mirror_shader(
    inputs: Node, settings: MirrorShading, projection_group: bpy.types.NodeTree | None
) -> Socket:
    tree, surface = inputs[0].tree, inputs["Shader"]
    geometry = add_node(tree, "NewGeometry")
    plane_normal = normal = _get_plane_normal(geometry)
    if settings.distortion:
        normal = normalize(
            plane_normal + _compute_normal_offset(inputs, geometry, settings) * settings.distortion
        ).set_label("Distorted normal")
    front = ((1 - geometry["Backfacing"]) * inputs["Alpha"]).set_label("Front")
    if settings.refraction:
        surface = _add_refraction(surface, normal, front, settings)
    amount = front * settings.strength
    if settings.fresnel:
        amount *= lerp(
            1.0, add_node(tree, "Fresnel", {"IOR": settings.ior, "Normal": normal})[0], settings.fresnel
        )

    # Two shaders cannot be multiplied, so products use the surface's color.
    gain = add_node(tree, "RGB", label="Tint")[0]
    gain.output.default_value = (*settings.tint, 1.0)
    if settings.blend == "multiply":
        gain *= inputs["Color"]
    elif settings.blend == "screen":
        gain *= maximum(1 - inputs["Color"], 0.0)

    reflection = add_node(
        tree, "BsdfAnisotropic", {"Color": gain, "Roughness": settings.blur, "Normal": normal}
    )[0]
    coverage = amount
    if projection_group:
        projected = _sample_projection(projection_group, geometry, plane_normal, normal, settings.blur)
        reflection = lerp(reflection, add_unsampled_emission(projected["Color"] * gain), projected["Applies"])
        coverage = amount * lerp(1.0, projected["Alpha"], projected["Applies"])
    if settings.blend in ("mix", "multiply"):
        surface = add_node(tree, "MixShader", {0: coverage, 1: surface})[0]
    return surface + add_node(tree, "MixShader", {0: amount, 2: reflection})[0]


def _get_plane_normal(geometry: Node) -> Socket:
    """Use True Normal only where smooth shading bends Normal, as it is less precise in EEVEE."""
    is_bent = length(geometry["Normal"] - geometry["True Normal"]) > 0.01
    return lerp(geometry["Normal"], geometry["True Normal"], is_bent).set_label("Plane normal")


def _compute_normal_offset(inputs: Node, geometry: Node, settings: MirrorShading) -> Socket:
    """Return the offset that `settings.distortion_source` adds to the normal."""
    tree, source, shading_normal = inputs[0].tree, settings.distortion_source, geometry["Normal"]
    if source == "ripples":
        noise_inputs = {"Vector": geometry["Position"], "Scale": settings.distortion_scale, "Detail": 2.0}
        noise = add_node(tree, "TexNoise", noise_inputs, noise_dimensions="4D")
        if settings.ripple_speed:
            noise.node.inputs["W"].driver_add(
                "default_value"
            ).driver.expression = f"frame * {settings.ripple_speed / 100 / settings.distortion_scale:.8f}"
        slope = noise["Color"] - 0.5
        return slope - shading_normal * dot(slope, shading_normal)
    if source == "surface":
        return (
            lerp(_add_bump_node(inputs["Color"]), inputs["Normal"], length(inputs["Normal"]) > 0.5)
            - shading_normal
        )
    if source == "texture":
        return _add_bump_node(inputs["Color"]) - shading_normal
    if not settings.distortion_image:
        return shading_normal * 0.0
    tiled = add_node(tree, "TexCoord")["UV"] * settings.distortion_scale
    texel = add_node(tree, "TexImage", {"Vector": tiled}, image=settings.distortion_image)["Color"]
    if source == "bump_map":
        return _add_bump_node(texel) - shading_normal
    return (
        add_node(tree, "NormalMap", {"Color": _restore_raw_color(texel, settings.distortion_image)})[0]
        - shading_normal
    )


def _restore_raw_color(texel: Socket, image: bpy.types.Image) -> Socket:
    """Undo the conversion to the working space that a normal map gets when it is tagged as sRGB color."""
    if not re.search(r"^sRGB|sRGB - Texture", image.colorspace_settings.name):  # In ACES configurations too.
        return texel
    to_rec709 = Matrix([Color(row).from_scene_linear_to_rec709_linear() for row in Matrix.Identity(3)])
    if abs(to_rec709[0][0] - 1) > 1e-3:
        texel = combine_xyz(*(dot(texel, column[:]) for column in to_rec709.col))
    return add_node(texel.tree, "Gamma", {"Color": texel, "Gamma": 1 / 2.4})[0] * 1.055 - 0.055


def _add_bump_node(height: Socket) -> Socket:
    return add_node(height.tree, "Bump", {"Height": height, "Distance": _BUMP_HEIGHT})[0]


def _add_refraction(surface: Socket, normal: Socket, front: Socket, settings: MirrorShading) -> Socket:
    """Refract camera rays. Shadow and diffuse rays pass straight, or the far side would be unlit."""
    tree = normal.tree
    glass = add_node(
        tree,
        "BsdfRefraction",
        {"Color": 1.0, "Roughness": settings.blur, "IOR": settings.ior, "Normal": normal},
    )
    ray = add_node(tree, "LightPath")
    is_light = maximum(ray["Is Shadow Ray"], ray["Is Diffuse Ray"])
    transmission = lerp(glass[0], add_node(tree, "BsdfTransparent")[0], is_light)
    return lerp(surface, transmission, maximum(front, is_light) * settings.refraction)


def _sample_projection(
    projection_group: bpy.types.NodeTree, geometry: Node, plane_normal: Socket, normal: Socket, blur: float
) -> Mapping[str, Socket]:
    """Sample `projection_group` along the distorted and blurred reflection rays."""
    incident = -geometry["Incoming"]
    undistorted = add_math_node("REFLECT", incident, plane_normal)
    normals = _sample_ggx_normals(normal, geometry["Position"], blur) if blur else [normal]
    taps = [
        add_group_node(
            plane_normal.tree,
            projection_group,
            {"Bend": add_math_node("REFLECT", incident, tap_normal) - undistorted},
        )
        for tap_normal in normals
    ]
    means = {
        name: sum((tap[name] for tap in taps[1:]), taps[0][name]) / len(taps) for name in ("Color", "Alpha")
    }
    return means | {"Applies": taps[0]["Applies"]}


def _sample_ggx_normals(normal: Socket, position: Socket, blur: float) -> list[Socket]:
    """Return stratified GGX microfacet normals around `normal`, randomized for each render sample."""
    tree = normal.tree
    radial_random, angular_random, _ = add_node(tree, "TexWhiteNoise", {"Vector": position})["Color"].xyz()
    tangent = normalize(add_math_node("CROSS_PRODUCT", normal, (0.36, 0.48, 0.8)))
    normals = []
    for tap in range(_BLUR_TAPS):
        quantile = (radial_random + tap) * (
            0.9 / _BLUR_TAPS
        )  # The distribution's tail would fall outside the image.
        rotation_inputs = {"Vector": tangent, "Axis": normal, "Angle": (angular_random + tap * 0.382) * tau}
        normals.append(
            normal
            + add_node(tree, "VectorRotate", rotation_inputs)[0]
            * ((quantile / (1 - quantile)) ** 0.5 * blur**2)
        )
    return normals
