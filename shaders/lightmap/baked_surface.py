"""The shared node groups that light a surface as a game engine does.

Diffuse light is emitted: albedo × the lightmap or the light volume. Live lamps add their direct light.
Reflections stay BSDFs, so Cycles traces them into the baked scene. EEVEE would reflect the sky through walls,
so it reflects no more of the sky than the baked light allows, and emits the highlights that this removes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

import bpy

from ..cube_lookup import is_eevee
from ..graph.builder import (
    Input,
    Node,
    Socket,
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
    set_input,
)
from ..graph.emission import add_unsampled_emission
from ..graph.parameters import read_scene_property
from ..graph.roles import Role

PART_ROLE = Role.BAKED_VIEW_PART
#: A scene with this custom property at 1 renders the Lit view, whatever view its materials have.
BYPASS_PROPERTY = "cubelight_bypass_view"
#: At 1 on the scene that shows its bake. Other scenes share materials with it, but not its light volume.
ACTIVE_PROPERTY = "cubelight_shows_bake"
#: The input of a surface group for the material's `use_backface_culling`.
CULLING_INPUT = "Backface Culling"
#: On the nodes whose first input is 1 while the scene has live lamps. As a constant, it prunes the shader.
_LIVE_SWITCH_KEY = "cubelight_live_switch"
#: A coarse light volume leaks through thin walls, so a reflection is limited to this × the lightmap.
_MAX_ENVIRONMENT_RATIO = 2.0
#: Probes are coarse and noisy, so the sky counts as unoccluded where they have this fraction of its light.
_OPEN_SKY_RATIO = 0.8
#: The color scale of a highlight lobe: see `_Lighting._isolate_highlights`.
_HIGHLIGHT_GAIN = 1e6
_COAT_REFLECTANCE = 0.04
_WHITE = (1.0, 1.0, 1.0, 1.0)
_NORMAL_INPUT = Input("Vector", details={"hide_value": True})


class SurfaceKind(StrEnum):
    """The values are stored in .blend files."""

    DIFFUSE = "diffuse"
    GLOSSY = "glossy"
    PRINCIPLED = "principled"
    #: Emission, glass and any other shader that the bake does not light.
    OTHER = "other"


@dataclass(frozen=True)
class LightSources:
    """The lookup groups of one bake."""

    lightmap: bpy.types.NodeTree
    probes: bpy.types.NodeTree | None = None
    #: Whether EEVEE reflects the world while the scene has live lamps: see `create_sky_layer`.
    keeps_sky_reflection: bool = True
    #: The color of a world without nodes, which cannot have that layer.
    flat_sky: Sequence[float] = (0.0, 0.0, 0.0)


def build_view_weight(tree: bpy.types.NodeTree, sources: LightSources) -> Socket:
    """Return 1 where the view replaces the material's own shader, and else 0."""
    has_light = add_group_node(tree, sources.lightmap)["Baked"]
    if sources.probes:
        has_light = maximum(has_light, read_scene_property(tree, ACTIVE_PROPERTY))
    return has_light * (1.0 - read_scene_property(tree, BYPASS_PROPERTY))


def create_surface_group(kind: SurfaceKind, sources: LightSources) -> bpy.types.NodeTree:
    """Its inputs, except Shader and `CULLING_INPUT`, have the names of those of the BSDF that it replaces."""
    inputs, build_shader = _SURFACE_DEFINITIONS[kind]
    return create_group(
        f"Baked {kind.title()}",
        PART_ROLE,
        inputs | {CULLING_INPUT: Input("Float")},
        lambda sockets: {"Shader": _hide_from_diffuse_rays(build_shader(sockets, sources))},
    )


def create_sky_layer(*, keeps_reflection: bool) -> bpy.types.NodeTree:
    """Return the layer that hides the world from the BSDF of live lamps: EEVEE has no such setting."""

    def hide_sky(inputs: Node) -> dict[str, Socket]:
        tree = inputs.node.id_data
        path = add_node(tree, "LightPath")
        is_hidden = path["Is Diffuse Ray"] if keeps_reflection else 1.0 - path["Is Camera Ray"]
        factor = is_hidden * (1.0 - read_scene_property(tree, BYPASS_PROPERTY)) * _get_eevee_weight(tree)
        return {"Shader": add_node(tree, "MixShader", {0: factor, 1: inputs[0]})[0]}

    return create_group("Baked Sky", Role.VIEW_SKY, _SHADER_INPUTS, hide_sky)


def create_culling_layer(sources: LightSources) -> bpy.types.NodeTree:
    """Return the layer that replaces a material's Backface Culling in EEVEE, and keeps the lit backs."""

    def cull_backs(inputs: Node) -> dict[str, Socket]:
        tree = inputs.node.id_data
        lookup = add_group_node(tree, sources.lightmap)
        is_shown = lookup["Baked"] * (1.0 - read_scene_property(tree, BYPASS_PROPERTY))
        is_culled = lerp(add_node(tree, "NewGeometry")["Backfacing"], lookup["Reversed"], is_shown)
        factor = is_culled * (1.0 - add_node(tree, "LightPath")["Is Shadow Ray"]) * _get_eevee_weight(tree)
        return {"Shader": lerp(inputs[0], add_node(tree, "BsdfTransparent")[0], factor)}

    return create_group("Baked Culling", Role.VIEW_CULLING, _SHADER_INPUTS, cull_backs)


def set_live_lighting(group: bpy.types.NodeTree, *, is_enabled: bool) -> None:
    """Switch the direct light of live lamps in a group from `create_surface_group`. Writes only changes."""
    for switch in group.nodes:
        if _LIVE_SWITCH_KEY in switch and switch.inputs[0].default_value != is_enabled:
            switch.inputs[0].default_value = float(is_enabled)


class _Lighting:
    """The baked light at the shading point. An unlinked Normal is zero, and means the surface's own."""

    def __init__(self, sources: LightSources, inputs: Node) -> None:
        normal = inputs["Normal"]
        self._sources, self._tree = sources, (tree := normal.tree)
        geometry = add_node(tree, "NewGeometry")
        self.normal = _resolve_normal(normal)
        self.view_cosine = saturate(dot(self.normal, geometry["Incoming"]))
        reflection = add_math_node("REFLECT", -geometry["Incoming"], self.normal)
        lookup = add_group_node(tree, sources.lightmap)
        self._lightmap, self._is_lightmapped = lookup["Light"], lookup["Baked"]
        if "Gradient" in lookup.node.outputs:
            self._lightmap *= maximum(dot(lookup["Gradient"], self.normal - geometry["Normal"]) + 1.0, 0.0)
        self._probes = None
        if sources.probes:
            # Cycles shows the back faces that a game culls. The light of their front would glow through.
            is_culled = self._is_lightmapped * lookup["Reversed"] * inputs[CULLING_INPUT]
            self._is_lightmapped -= is_culled
            vectors = {
                "Normal": self.normal,
                "Reflection": reflection,
                "Offset": geometry["Normal"] * is_culled,
            }
            self._probes = add_group_node(tree, sources.probes, vectors)

    def build_diffuse(self, albedo: Socket) -> Socket:
        baked = add_unsampled_emission(albedo * self._lightmap)
        if self._probes:  # Cycles skips the branch of a shader mix that has no weight.
            baked = lerp(add_unsampled_emission(albedo * self._probes["Light"]), baked, self._is_lightmapped)
        traced, white = (
            add_node(self._tree, "BsdfDiffuse", {"Color": color, "Normal": self.normal})[0]
            for color in (albedo, _WHITE)
        )
        # As emission, the light gets no screen-space bounces in EEVEE.
        direct = maximum(add_node(self._tree, "ShaderToRGB", {0: white})[0] - self._sources.flat_sky, 0.0)
        live = lerp(traced, add_unsampled_emission(albedo * direct), _get_eevee_weight(self._tree))
        return baked + _mark_live_switch(add_node(self._tree, "MixShader", {0: 0.0, 2: live}))

    def build_reflection(
        self, shader: Socket, reflectance: Socket, roughness: Socket, highlight_lobes: Socket
    ) -> Socket:
        """Return `shader`. In EEVEE, scale its sky down to the baked light, and emit the missing light.

        `highlight_lobes` approximates `shader` with BSDFs from `_add_highlight_lobe`.
        """
        if not self._probes:
            return shader
        limited = minimum(self._probes["Environment"], self._lightmap * _MAX_ENVIRONMENT_RATIO)
        environment = lerp(self._probes["Environment"], limited, self._is_lightmapped)
        # EEVEE takes rough reflections from the world's diffuse light, which `create_sky_layer` hides.
        hidden = saturate((roughness - 0.7) / 0.2) ** 2.0 if self._sources.keeps_sky_reflection else 1.0
        sky = self._probes["Sky"] * (1.0 - _scale_by_live_switch(self._tree, hidden))
        red, green, blue = ((environment + 1e-6) / (sky + 1e-6)).xyz()
        visibility = saturate(minimum(minimum(red, green), blue) / _OPEN_SKY_RATIO)
        # With ray tracing, `shader` reflects the scene too.
        reflected = lerp(sky, environment, read_scene_property(self._tree, "eevee.use_raytracing"))
        # Scaling `shader` dims its highlights too. The fallback replaces wide ones by the lamps' baked light.
        lamps = maximum(lerp(self._probes["Light"], self._lightmap, self._is_lightmapped) - environment, 0.0)
        fallback = reflectance * lamps * saturate((roughness - 0.2) / 0.2)
        highlights = self._isolate_highlights(highlight_lobes, fallback) * (1.0 - visibility)
        missing = reflectance * maximum(environment - reflected * visibility, 0.0) + highlights
        eevee = _get_eevee_weight(self._tree)
        occluded = add_node(self._tree, "MixShader", {0: (1.0 - visibility) * eevee, 1: shader})[0]
        return occluded + add_node(self._tree, "MixShader", {0: eevee, 2: add_unsampled_emission(missing)})[0]

    def _isolate_highlights(self, lobes: Socket, fallback: Socket) -> Socket:
        """Return the direct light of `lobes` in EEVEE, or `fallback` if the scene's clamps prevent that.

        Shader to RGB clamps direct and indirect light separately, after the BSDF's color. By default only
        the indirect light has a limit, so the sky's share vanishes when `_HIGHLIGHT_GAIN` is divided out.
        """
        direct_limit, indirect_limit = (
            read_scene_property(self._tree, f"eevee.clamp_surface_{term}") for term in ("direct", "indirect")
        )
        is_separable = (indirect_limit > 0.0) * (1.0 - (direct_limit > 0.0))
        highlights = add_node(self._tree, "ShaderToRGB", {0: lobes})[0] / _HIGHLIGHT_GAIN
        return highlights * is_separable + fallback * (1.0 - is_separable)


def _resolve_normal(normal: Socket) -> Socket:
    return lerp(add_node(normal.tree, "NewGeometry")["Normal"], normalize(normal), length(normal) > 0.0)


def _add_highlight_lobe(color: Socket, roughness: Socket, normal: Socket) -> Socket:
    """Add a single-scattering GGX lobe: no other glossy BSDF is linear in a `color` above 1."""
    inputs = {"Color": color * _HIGHLIGHT_GAIN, "Roughness": roughness, "Normal": normal}
    return add_node(color.tree, "BsdfAnisotropic", inputs, distribution="GGX")[0]


def _get_eevee_weight(tree: bpy.types.NodeTree) -> Socket:
    """Cycles uses the default value of the input that `is_eevee` is linked to, so that must be 0."""
    weight = add_node(tree, "Math", {0: 0.0, 1: 0.0})
    set_input(weight.node.inputs[0], is_eevee(tree))
    return weight[0]


def _scale_by_live_switch(tree: bpy.types.NodeTree, value: Socket | float) -> Socket:
    return _mark_live_switch(add_node(tree, "Math", {0: 0.0, 1: value}, operation="MULTIPLY"))


def _mark_live_switch(switch: Node) -> Socket:
    switch.node[_LIVE_SWITCH_KEY], switch.node.label = True, "Has live lamps"
    return switch[0]


def _hide_from_diffuse_rays(shader: Socket) -> Socket:
    """The BSDF of live lamps must not gather bounced light in Cycles: the bake has it."""
    path = add_node(shader.tree, "LightPath")
    is_bounce = path["Is Diffuse Ray"] * (1.0 - path["Is Transmission Ray"])
    return add_node(shader.tree, "MixShader", {0: _scale_by_live_switch(shader.tree, is_bounce), 1: shader})[
        0
    ]


def _build_principled(inputs: Node, sources: LightSources) -> Socket:
    lighting = _Lighting(sources, inputs)
    base_color, metallic, ior = inputs["Base Color"], saturate(inputs["Metallic"]), inputs["IOR"]
    amplitude = (ior - 1.0) / (ior + 1.0)
    normal_reflectance = saturate(amplitude * amplitude * inputs["Specular IOR Level"] * 2.0)
    roughness = saturate(inputs["Roughness"])
    specular = _estimate_albedo(normal_reflectance, roughness, lighting.view_cosine)
    # A rough reflection omits the dielectric lobe: about 2% of the light, for a third of Cycles' time.
    tree = base_color.tree
    path = add_node(tree, "LightPath")
    is_blurred = path["Is Glossy Ray"] * (1.0 - path["Is Singular Ray"]) * (1.0 - _get_eevee_weight(tree))
    is_skipped = is_blurred * (metallic < 0.01)
    shader = add_node(tree, "MixShader", {0: is_skipped, 1: inputs["Shader"]})[0]
    coat = saturate(inputs["Coat Weight"])
    dielectric = (1.0 - metallic) * (1.0 - saturate(inputs["Transmission Weight"]))
    albedo = base_color * lerp(_WHITE[:3], inputs["Coat Tint"] * 0.95, coat) * (dielectric * (1.0 - specular))
    reflectance = base_color * metallic + (dielectric * specular + coat * 0.05)
    lobe_albedo = _estimate_lobe_albedo(roughness, lighting.view_cosine)
    metal_color = _add_multiple_scattering(base_color, lobe_albedo)
    lobe_color = metal_color * metallic + dielectric * specular / lobe_albedo
    coat_roughness, coat_normal = saturate(inputs["Coat Roughness"]), _resolve_normal(inputs["Coat Normal"])
    coat_color = _estimate_albedo(coat * _COAT_REFLECTANCE, coat_roughness, lighting.view_cosine)
    # EEVEE can select one of two lobes at random, so an absent coat must have no weight.
    coat_weight = (coat > 0.0) * 0.5
    lobes = lerp(
        _add_highlight_lobe(lobe_color / (1.0 - coat_weight), roughness, lighting.normal),
        _add_highlight_lobe(coat_color * 2.0, coat_roughness, coat_normal),
        coat_weight,
    )
    return lighting.build_diffuse(albedo) + lighting.build_reflection(shader, reflectance, roughness, lobes)


def _build_glossy(inputs: Node, sources: LightSources) -> Socket:
    lighting, roughness = _Lighting(sources, inputs), saturate(inputs["Roughness"])
    color = _add_multiple_scattering(inputs["Color"], _estimate_lobe_albedo(roughness, lighting.view_cosine))
    lobe = _add_highlight_lobe(color, roughness, lighting.normal)
    return lighting.build_reflection(inputs["Shader"], inputs["Color"], roughness, lobe)


def _estimate_lobe_albedo(roughness: Socket, view_cosine: Socket) -> Socket:
    """Return the albedo of a white single-scattering GGX lobe, within 6% for a `view_cosine` above 0.15."""
    return 1.0 - roughness ** (view_cosine * 1.175 + 1.18) * view_cosine**0.39 * 0.71


def _add_multiple_scattering(color: Socket, lobe_albedo: Socket) -> Socket:
    """Return the color with which a single-scattering lobe reflects as much as a metal of `color`."""
    return color / maximum(1.0 - color * (1.0 - lobe_albedo), lobe_albedo)


def _estimate_albedo(normal_reflectance: Socket, roughness: Socket, view_cosine: Socket) -> Socket:
    """Return the fraction of uniform light that a dielectric GGX lobe reflects: a fit to Cycles."""
    grazing = (1.0 - view_cosine) ** (5.0 - roughness * 3.0) * (1.0 - roughness * 0.85) ** 2.5
    facing = normal_reflectance * (1.0 - roughness**3.0 * 0.6)
    return facing + (1.0 - normal_reflectance) * grazing * saturate(normal_reflectance * 50.0)


_COLOR_INPUTS = {"Color": Input("Color", _WHITE), "Normal": _NORMAL_INPUT}
_SHADER_INPUTS = {"Shader": Input("Shader")}
_SURFACE_DEFINITIONS: dict[SurfaceKind, tuple[dict[str, Input], Callable[[Node, LightSources], Socket]]] = {
    SurfaceKind.DIFFUSE: (
        _COLOR_INPUTS,
        lambda inputs, sources: _Lighting(sources, inputs).build_diffuse(inputs["Color"]),
    ),
    SurfaceKind.GLOSSY: (_SHADER_INPUTS | _COLOR_INPUTS | {"Roughness": Input("Float")}, _build_glossy),
    SurfaceKind.PRINCIPLED: (
        _SHADER_INPUTS
        | dict.fromkeys(("Base Color", "Coat Tint"), Input("Color"))
        | dict.fromkeys(
            ("Metallic", "Roughness", "IOR", "Specular IOR Level", "Transmission Weight", "Coat Weight"),
            Input("Float"),
        )
        | {"Coat Roughness": Input("Float"), "Coat Normal": _NORMAL_INPUT, "Normal": _NORMAL_INPUT},
        _build_principled,
    ),
    SurfaceKind.OTHER: (_SHADER_INPUTS, lambda inputs, sources: inputs["Shader"]),
}
