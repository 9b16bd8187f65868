"""A cubemap reflection, lerp(ambient, cubemap(I − 2N(I·N)), amount), as a layer over a material."""

import bpy

from ..addon.core.parameters import ParameterSpec
from .graph.builder import (
    Input,
    Node,
    Socket,
    add_emission_node,
    add_group_node,
    add_math_node,
    add_node,
    create_group,
    dot,
    length,
    lerp,
    maximum,
    minimum,
    normalize,
    saturate,
)
from .graph.parameters import create_input_specs
from .graph.roles import Role

ROLE = Role.CHROME
#: Names of the nodes that `addon.reflections.chrome_groups` sets.
PROBE, ORIGIN, READY = "Probe", "Captured At", "Is Captured"

_WHITE = (1.0, 1.0, 1.0, 1.0)
_ORIGIN = (0.0, 0.0, 0.0)


def _create_factor_spec(label: str, default: float, description: str) -> ParameterSpec:
    return ParameterSpec(label, default, description, 0, 1, "FACTOR")


def _create_color_spec(prefix: str, name: str, description: str) -> ParameterSpec:
    return ParameterSpec(f"{prefix} Color", _WHITE, description, maximum=None, rna_options={"name": name})


def _create_position_spec(label: str, name: str, description: str) -> ParameterSpec:
    return ParameterSpec(label, _ORIGIN, description, None, None, "TRANSLATION", rna_options={"name": name})


#: Each label is the name of a socket in stored files.
PARAMETERS = {
    "amount": _create_factor_spec(
        "Amount", 1.0, "ReflectionAmount: from the surface's own color to the reflection"
    ),
    "ambient_color": _create_color_spec(
        "Ambient", "Ambient", "AmbientColor: its RGB and its alpha multiply the color texture"
    ),
    "env_color": _create_color_spec(
        "Env", "Reflection", "EnvColor: its RGB and its alpha multiply the reflection"
    ),
    "keep_material": ParameterSpec(
        "Keep Material",
        False,
        "Mix the reflection with the object's own lit material instead of the ambient color",
    ),
    "roughness": _create_factor_spec("Roughness", 0.0, "Blur the reflection as a rough metal does"),
    "fresnel": _create_factor_spec(
        "Fresnel", 0.0, "Reflect less where the surface faces the camera, as varnish does"
    ),
    "box_projection": ParameterSpec(
        "Box Projection",
        False,
        "Treat the cubemap as the walls of a room, so that their reflection lines up with them",
    ),
    "box_center": _create_position_spec("Box Center", "Center", "The center of the room"),
    "box_size": ParameterSpec(
        "Box Size",
        (10.0, 10.0, 10.0),
        "The room's width, depth and height",
        subtype="XYZ",
        rna_options={"name": "Size", "subtype": "XYZ_LENGTH"},
    ),
    "box_rotation": ParameterSpec(
        "Box Rotation",
        0.0,
        "The room's rotation about the vertical",
        None,
        None,
        "ANGLE",
        rna_options={"name": "Rotation"},
    ),
    "box_offset": _create_position_spec(
        "Box Offset",
        "Seen From",
        "Where the cubemap was captured, measured from the center. A probe supplies this itself",
    ),
}
#: By parameter name: the inputs that hold it. A color's alpha has its own.
SOCKET_NAMES = {
    name: (spec.label, spec.label.replace("Color", "Alpha")) if spec.kind == "Color" else (spec.label,)
    for name, spec in PARAMETERS.items()
}


def _create_inputs() -> dict[str, Input]:
    inputs = {
        "Shader": Input("Shader"),
        "Texture": Input("Color", _WHITE),
        "Alpha": Input("Float", 1.0, {"min_value": 0.0, "max_value": 1.0}),
        "Normal": Input("Vector", details={"hide_value": True}),
    }
    for name, spec in PARAMETERS.items():
        alphas = {
            label: _create_factor_spec(label, 1.0, spec.description) for label in SOCKET_NAMES[name][1:]
        }
        inputs |= create_input_specs({name: spec} | alphas)
    return inputs


def reflect(incident: Socket, normal: Socket) -> Socket:
    """I − 2N(I·N)."""
    return add_math_node("REFLECT", incident, normal).set_label("R = I − 2N(I·N)")


def compute_schlick_fresnel(cosine: Socket) -> Socket:
    """Return Schlick's approximation of the Fresnel reflectance, for F0 = 0.04."""
    return 0.04 + 0.96 * saturate(1 - cosine) ** 5


def intersect_box(position: Socket, direction: Socket, center: Socket, size: Socket, angle: Socket) -> Socket:
    """Return the point where a ray exits a box that is rotated by `angle` about Z."""
    local_position, local_direction = (
        add_node(
            angle.tree,
            "VectorRotate",
            {"Vector": vector, "Angle": angle},
            rotation_type="Z_AXIS",
            invert=True,
        )[0]
        for vector in (position - center, direction)
    )
    abs_direction = maximum(abs(local_direction), 1e-6)
    x, y, z = ((size * 0.5 - local_position * local_direction / abs_direction) / abs_direction).xyz()
    # Clamp the distance to 0 for points outside the box.
    return position + direction * maximum(minimum(minimum(x, y), z), 0)


def create_chrome_group(
    name: str, source: bpy.types.NodeTree, probe: bpy.types.Object | None = None
) -> bpy.types.NodeTree:
    """`source` is a cube lookup or a sky group. With `probe`, the group also stores the capture origin."""

    def build_outputs(inputs: Node) -> dict[str, Socket]:
        tree = inputs[0].tree
        geometry = add_node(tree, "NewGeometry")
        incident = (-geometry["Incoming"]).set_label("I")
        normal = (inputs["Normal"] + geometry["Normal"] * (length(inputs["Normal"]) < 1e-6)).set_label("N")
        direction = reflect(incident, normal)

        if probe:
            # A node references the probe, as Blender 4 miscounts users through a group's ID properties.
            _add_named_node(tree, "TexCoord", PROBE).output.node.object = probe
        origin = (
            _add_named_node(tree, "CombineXYZ", ORIGIN)
            if probe
            else inputs["Box Center"] + inputs["Box Offset"]
        )
        box = inputs["Box Center"], inputs["Box Size"], inputs["Box Rotation"]
        in_box = intersect_box(geometry["Position"], direction, *box) - origin
        direction = direction * (1 - inputs["Box Projection"]) + in_box * inputs["Box Projection"]

        cubemap = add_group_node(tree, source, {"Direction": direction, "Roughness": inputs["Roughness"]})[0]
        cosine = abs(dot(incident, normalize(normal)))
        amount = inputs["Amount"] * (1 + (compute_schlick_fresnel(cosine) - 1) * inputs["Fresnel"])
        # With Keep Material there is no ambient term, and `amount` mixes the shaders.
        weight = 1 + (amount - 1) * (1 - inputs["Keep Material"])
        ambient = (inputs["Ambient Color"] * inputs["Ambient Alpha"] * inputs["Texture"]).set_label("Ambient")
        tint = inputs["Env Color"] * inputs["Env Alpha"]
        ambient_term, tint = ambient * (1 - weight), tint * weight
        surface = _select_by_ray_type(add_emission_node(ambient_term + tint * cubemap), ambient_term + tint)
        surface = lerp(add_node(tree, "BsdfTransparent")[0], surface, inputs["Alpha"])
        return {"Shader": lerp(surface, lerp(inputs["Shader"], surface, amount), inputs["Keep Material"])}

    return create_group(name, ROLE, _create_inputs(), build_outputs)


def _select_by_ray_type(reflection: Socket, albedo: Socket) -> Socket:
    """Return `reflection`, or a diffuse BSDF of `albedo` after a diffuse bounce or before any capture.

    As an emitter, chrome would light dark rooms and cause fireflies.
    """
    tree = reflection.tree
    is_ready = _add_named_node(tree, "Value", READY)
    is_ready.output.default_value = 1.0
    is_specular_path = add_node(tree, "LightPath")["Diffuse Depth"] < 0.5
    return lerp(
        add_node(tree, "BsdfDiffuse", {"Color": saturate(albedo) * 0.8})[0],
        reflection,
        is_specular_path * is_ready,
    )


def _add_named_node(tree: bpy.types.NodeTree, node_type: str, name: str) -> Socket:
    return add_node(tree, node_type, name=name, label=name)[0]
