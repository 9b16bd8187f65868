"""The lit material: ambient, diffuse and Phong specular from one light, with no shadows."""

import bpy

from ..addon.core.parameters import ParameterSpec
from .graph.builder import (
    Input,
    Node,
    Socket,
    add_node,
    dot,
    get_or_create_group,
    length,
    lerp,
    normalize,
    saturate,
)
from .graph.emission import add_unsampled_emission
from .graph.parameters import GroupParameters, create_input_specs
from .graph.roles import Role

ROLE = Role.PHONG
_WHITE = (1.0, 1.0, 1.0)
PARAMETERS = {
    "ambient_color": ParameterSpec("Ambient Color", _WHITE, "AmbientColor.rgb"),
    "ambient": ParameterSpec("Ambient Intensity", 0.1, "AmbientColor.a"),
    "intensity": ParameterSpec("Light Intensity", 1.0, "LightColor.a. The color is the light's own"),
    "radius": ParameterSpec(
        "Light Radius",
        0.0,
        "Distance at which a point light fades to zero. Zero disables attenuation",
        subtype="DISTANCE",
    ),
    "specular_color": ParameterSpec("Specular Color", _WHITE, "SpecularColor.rgb"),
    "specular": ParameterSpec("Specular Intensity", 1.0, "SpecularColor.a"),
    "specular_power": ParameterSpec("Specular Power", 25.0, "Higher makes the highlight smaller", 1e-3),
}
_LINKED_INPUTS = {
    "Shader": Input("Shader"),
    "Color": Input("Color", (1, 1, 1, 1)),
    "Alpha": Input("Float", 1.0),
    "Light Color": Input("Color", (1, 1, 1, 1)),
    "Light": Input("Vector", None, {"description": "A point light's position, or the direction to a sun"}),
    "Is Point": Input("Float", 0.0),
}


def get_or_create_phong_group() -> bpy.types.NodeTree:
    return get_or_create_group(
        "Cubelight Lit Material", ROLE, _LINKED_INPUTS | create_input_specs(PARAMETERS), _build_phong_shader
    )


def _build_phong_shader(inputs: Node) -> dict[str, Socket]:
    parameters, color, is_point = GroupParameters(inputs, PARAMETERS), inputs["Color"], inputs["Is Point"]
    geometry = add_node(parameters.tree, "NewGeometry")
    normal, view = geometry["Normal"], geometry["Incoming"]
    to_light = inputs["Light"] - geometry["Position"] * is_point
    attenuation = saturate(1.0 - length(to_light) / parameters.radius * is_point).set_label("Attenuation")
    light = normalize(to_light).set_label("L")
    n_dot_l = dot(normal, light).set_label("N·L")
    reflected = (normal * (n_dot_l * 2.0) - light).set_label("R")
    highlight = saturate(dot(reflected, view)) ** parameters.specular_power * (n_dot_l > 0.0)

    ambient = (parameters.ambient_color * parameters.ambient * color).set_label("Ambient")
    diffuse = (inputs["Light Color"] * parameters.intensity * saturate(n_dot_l) * color).set_label("Diffuse")
    specular = (parameters.specular_color * parameters.specular * highlight).set_label("Specular")
    lit = add_unsampled_emission(ambient + (diffuse + specular) * attenuation)
    return {"Shader": lerp(add_node(parameters.tree, "BsdfTransparent")[0], lit, inputs["Alpha"])}
