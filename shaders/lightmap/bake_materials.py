"""Shaders that exist only during a bake."""

from collections.abc import Sequence
from math import cos

import bpy

from ..graph.builder import (
    Socket,
    Value,
    add_node,
    dot,
    get_or_create_node_tree,
    lerp,
    maximum,
    set_input,
    uses_nodes,
)


def build_receiver(material: bpy.types.Material, target: bpy.types.Image, mask: bpy.types.Image) -> None:
    """A diffuse surface that bakes its incident light to `target`, and traces nothing where `mask` is 0."""
    tree = get_or_create_node_tree(material)
    tree.nodes.clear()
    color = add_node(tree, "TexImage", image=mask, interpolation="Closest")["Color"]
    add_node(tree, "OutputMaterial", {"Surface": add_node(tree, "BsdfDiffuse", {"Color": color})[0]})
    tree.nodes.active = add_node(tree, "TexImage", image=target).node


def tilt_receiver(
    material: bpy.types.Material, pole: Sequence[float], tangent: Sequence[float], cosine: float
) -> None:
    """Shade with `cosine` × the normal + `tangent`, which is rotated as `pole` would be onto the normal."""
    tree = material.node_tree
    normal = add_node(tree, "NewGeometry")["Normal"]
    rotated = tangent - (normal + pole) * (dot(normal, tangent) / maximum(1.0 + dot(normal, pole), 1e-6))
    bsdf = next(node for node in tree.nodes if node.bl_idname == "ShaderNodeBsdfDiffuse")
    set_input(bsdf.inputs["Normal"], normal * cosine + rotated)
    material.cycles.use_bump_map_correction = False  # It darkens a tilted normal.


def scale_emission_estimate(light: bpy.types.Light, factor: float) -> None:
    """Cycles estimates a shader's emission from its constant inputs, and takes a varying one as 1."""
    had_nodes, tree = uses_nodes(light), get_or_create_node_tree(light)
    if not had_nodes:  # An inactive tree must not start to count.
        tree.animation_data_clear()
        tree.nodes.clear()
        add_node(
            tree, "OutputLight", {"Surface": add_node(tree, "Emission", {"Color": 1.0, "Strength": 1.0})[0]}
        )
    if tree.animation_data:  # It would reset one of the two values that cancel each other.
        return
    for emission in [shader for shader in tree.nodes if shader.type == "EMISSION"]:
        color, strength = emission.inputs["Color"], emission.inputs["Strength"]
        if not (color.is_linked or strength.is_linked):
            varying_one = add_node(tree, "LightPath")["Ray Depth"] > -1.0
            set_input(color, varying_one * [channel / factor for channel in color.default_value[:3]])
            strength.default_value *= factor


def set_emission_estimate(material: bpy.types.Material, estimate: float) -> None:
    """Make Cycles estimate each textured emission node as `estimate`, without changing its light."""
    tree = material.node_tree
    if tree.animation_data:  # It would reset one of the two values that cancel each other.
        return
    for node in [node for node in tree.nodes if node.type in ("EMISSION", "BSDF_PRINCIPLED")]:
        prefix = "" if node.type == "EMISSION" else "Emission "
        color, strength = node.inputs[prefix + "Color"], node.inputs[prefix + "Strength"]
        if _find_source(color) or _find_source(strength):
            factor = add_node(tree, "Math", {1: estimate}, operation="DIVIDE")
            product = add_node(tree, "VectorMath", {"Scale": factor[0]}, operation="SCALE")
            _move_input(strength, factor.node.inputs[0])
            _move_input(color, product.node.inputs[0])
            set_input(color, product[0])
            strength.default_value = estimate


def _move_input(socket: bpy.types.NodeSocket, target: bpy.types.NodeSocket) -> None:
    """Give `target` the link of `socket` and its value, which Cycles uses if the linked node is muted."""
    set_input(target, socket.default_value)
    if source := _find_source(socket):
        set_input(target, Socket(source))
    for link in socket.links:
        socket.id_data.links.remove(link)


def fill_world_cone(
    world: bpy.types.World, direction: Sequence[float], radius: float, color: Sequence[float]
) -> None:
    """Give `world` the radiance `color` within the angle `radius` of the unit `direction`."""
    tree = world.node_tree
    surface = tree.get_output_node("CYCLES").inputs["Surface"]
    is_inside = dot(add_node(tree, "TexCoord")["Generated"], tuple(direction)) > cos(radius)
    fill = add_node(tree, "Background", {"Color": tuple(color)})[0]
    set_input(surface, lerp(Socket(surface.links[0].from_socket), fill, is_inside))


def is_refractive(bsdf: bpy.types.Node) -> bool:
    if bsdf.mute or bsdf.type != "BSDF_PRINCIPLED":
        return not bsdf.mute and bsdf.type in ("BSDF_GLASS", "BSDF_REFRACTION")
    transmission = bsdf.inputs["Transmission Weight"]
    return bool(_find_source(transmission)) or transmission.default_value > 0


def _find_source(socket: bpy.types.NodeSocket) -> bpy.types.NodeSocket | None:
    return next((link.from_socket for link in socket.links if not link.is_muted), None)


def build_thin_glass(bsdf: bpy.types.Node) -> Socket:
    """Return `bsdf` with straight transmission in place of refraction, which shadow rays cannot pass."""
    tree = bsdf.id_data

    def get_input(name: str) -> Socket:
        socket = bsdf.inputs[name]
        if source := _find_source(socket):
            return Socket(source)
        constant = add_node(tree, "RGB" if socket.type == "RGBA" else "Value")[0]
        constant.output.default_value = socket.default_value
        return constant

    is_principled = bsdf.type == "BSDF_PRINCIPLED"
    # The Principled BSDF applies half of its tint at each of a pane's two faces.
    color = (
        add_node(tree, "Gamma", {0: get_input("Base Color"), 1: 0.5})[0]
        if is_principled
        else get_input("Color")
    )
    # The Fresnel node inverts the IOR on back faces, but an unrefracted ray leaves at its angle of entry.
    ior = get_input("IOR")
    reflectance = add_node(
        tree, "Fresnel", {"IOR": lerp(ior, 1.0 / ior, add_node(tree, "NewGeometry")["Backfacing"])}
    )[0]
    # The reflected light is dropped: as a caustic it would add fireflies and little else.
    pane = add_node(tree, "BsdfTransparent", {"Color": color * (1.0 - reflectance)})[0]
    weight: Value = 1.0
    if is_principled:
        weight = get_input("Transmission Weight") * (1.0 - get_input("Metallic")) * get_input("Alpha")
    return lerp(Socket(bsdf.outputs[0]), pane, weight)
