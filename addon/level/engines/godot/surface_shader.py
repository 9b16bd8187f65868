"""Variants of `runtime/surface.gdshaderinc`. Their code has only macros: a material's values are uniforms."""

from dataclasses import dataclass, field, replace
from typing import get_args, get_type_hints

import numpy as np

from .....shaders.blend_states import BlendInputs, BlendState
from ....cube.axes import to_axis_convention
from ....cube.ggx import Prefilter
from ...assets import read_panorama_cubemap, write_data_image
from ...description import Blend, Chrome, Material, Mirror, Panorama
from .builder import ASSET_DIRECTORY, SceneBuilder
from .import_options import CUBEMAP, TEXTURE
from .pbr import PbrInputs, TextureInput, TextureSlot
from .text_format import Expression, Properties
from .uniforms import pack_box, pack_fields, pack_uniforms

#: Godot's importer stores the third and later UV sets in custom attributes.
_UV_SETS = ("UV", "UV2", *(f"CUSTOM{index}.{pair}" for index in range(3) for pair in ("xy", "zw")))
_PHONG_FIELDS = (
    "ambient_color",
    "light_color",
    "specular_color",
    "specular_power",
    "is_point",
    "light_vector",
    "radius",
)
_CHROME_FIELDS = ("amount", "ambient_color", "reflection_color", "keep_material", "fresnel", "origin")
_MIRROR_FIELDS = (
    "strength",
    "tint",
    "blur",
    "fresnel",
    "ior",
    "refraction",
    "distortion",
    "distortion_scale",
    "ripple_speed",
)
_MIRROR_TYPES = get_type_hints(Mirror)


@dataclass
class ShaderPass:
    render_modes: list[str]
    macros: dict[str, str] = field(default_factory=dict)
    uniforms: Properties = field(default_factory=dict)

    def format_code(self) -> str:
        lines = ["shader_type spatial;", f"render_mode {', '.join(self.render_modes)};", ""]
        lines += [f"#define {name} {body}".rstrip() for name, body in self.macros.items()]
        return "\n".join([*lines, '#include "surface.gdshaderinc"', ""])

    def create_variant(self, render_mode: str, macro: str) -> "ShaderPass":
        return replace(self, render_modes=[*self.render_modes, render_mode], macros=self.macros | {macro: ""})


class _ShaderTerm:
    """A vec3 expression with the operators that `BlendState.compute_terms` uses."""

    def __init__(self, code: str) -> None:
        self._code = code

    def __str__(self) -> str:
        return self._code

    def __add__(self, other: object) -> "_ShaderTerm":
        return _ShaderTerm(f"({self} + {other})")

    def __sub__(self, other: object) -> "_ShaderTerm":
        return _ShaderTerm(f"({self} - {other})")

    def __rsub__(self, other: object) -> "_ShaderTerm":
        return _ShaderTerm(f"({other} - {self})")

    def __mul__(self, other: object) -> "_ShaderTerm":
        return _ShaderTerm(f"({self} * {other})")

    __radd__ = __add__


class SurfaceShaders:
    def __init__(self, builder: SceneBuilder) -> None:
        self._builder = builder
        self._cubemaps: dict[tuple[Panorama, float], Expression] = {}

    def create_passes(self, material: Material, inputs: PbrInputs) -> list[ShaderPass]:
        """Return the passes that draw `material`, in order."""
        level, phong, chrome, blend = self._builder.level, material.phong, material.chrome, material.blend
        shader = ShaderPass(["cull_disabled" if inputs.is_double_sided else "cull_back", "diffuse_lambert"])
        shader.uniforms |= pack_fields("", inputs, "albedo", "metallic", "roughness", "specular", "emission")
        for slot, texture in inputs.textures.items():
            _add_texture(shader, slot, texture)
        if "normal" in inputs.textures:
            shader.uniforms |= pack_fields("", inputs, "normal_scale")
        if level.mirrors:
            shader.macros["CLIP_AT_MIRRORS"] = ""
        if inputs.is_unlit or phong or (chrome and not chrome.keep_material) or (blend and blend.is_unlit):
            shader.macros["UNLIT"] = ""
            if material.mirror is None:
                shader.render_modes.append("unshaded")
        if phong:
            shader.macros["PHONG"] = ""
            shader.uniforms |= pack_fields("phong_", phong, *_PHONG_FIELDS)
            if phong.light_node is not None and level.nodes[phong.light_node].mobility == "MOVABLE":
                self._builder.report_limitation(
                    "These lit materials do not follow their light", material.name
                )
        if chrome:
            self._add_chrome(shader, chrome, material.name)
        if material.mirror is not None:
            self._add_mirror(shader, level.mirrors[material.mirror])
        if blend:
            return _create_blend_passes(shader, blend)
        if material.mirror is not None and level.mirrors[material.mirror].refraction:
            shader.render_modes.append("depth_draw_always")
            return [shader.create_variant("blend_premul_alpha", "REFRACTING_PASS")]
        if inputs.alpha_mode == "MASK":
            shader.macros["ALPHA_MASK"] = ""
            shader.uniforms |= pack_fields("", inputs, "alpha_cutoff")
        return [
            shader.create_variant("depth_prepass_alpha", "ALPHA_BLEND")
            if inputs.alpha_mode == "BLEND"
            else shader
        ]

    def _add_chrome(self, shader: ShaderPass, chrome: Chrome, material_name: str) -> None:
        shader.macros["CHROME"] = ""
        shader.uniforms |= pack_fields("chrome_", chrome, *_CHROME_FIELDS) | pack_box(chrome.box)
        shader.uniforms |= pack_uniforms(
            "chrome_", {"cubemap": self._import_cubemap(chrome.panorama, chrome.roughness)}
        )
        if chrome.is_dynamic:
            self._builder.report_limitation("Dynamic chrome reflects the exported frame", material_name)

    def _import_cubemap(self, panorama: Panorama, roughness: float) -> Expression:
        """A material has one roughness, so its cubemap is filtered here."""
        if (panorama, roughness) not in self._cubemaps:
            cube = read_panorama_cubemap(self._builder.directory, panorama)
            if roughness:
                cube = Prefilter(cube).prefilter_ggx(roughness, cube.size)
            file = f"{ASSET_DIRECTORY}/chrome_{len(self._cubemaps)}.exr"
            column = np.concatenate(to_axis_convention(cube, "x z -y"))
            write_data_image(column.clip(0, np.finfo(np.float16).max), self._builder.prepare_path(file))
            self._cubemaps[panorama, roughness] = self._builder.import_file(file, CUBEMAP)
        return self._cubemaps[panorama, roughness]

    def _add_mirror(self, shader: ShaderPass, mirror: Mirror) -> None:
        shader.macros["MIRROR"] = ""
        uniforms: dict[str, object] = {
            name: get_args(_MIRROR_TYPES[name]).index(getattr(mirror, name))
            for name in ("blend", "distortion_source")
        }
        uniforms["start_time"] = float(self._builder.level.time)
        if mirror.distortion_file:
            uniforms["distortion_map"] = self._builder.import_file(mirror.distortion_file, TEXTURE)
        elif mirror.distortion_source in ("BUMP_MAP", "NORMAL_MAP"):
            uniforms["distortion"] = 0.0
        shader.uniforms |= pack_fields("mirror_", mirror, *_MIRROR_FIELDS) | pack_uniforms(
            "mirror_", uniforms
        )


def _add_texture(shader: ShaderPass, slot: TextureSlot, texture: TextureInput) -> None:
    shader.macros[f"{slot.upper()}_UV"] = _UV_SETS[texture.uv_set]
    shader.macros[f"{slot.upper()}_SAMPLER"] = (
        f"filter_{'nearest_mipmap' if texture.is_nearest else 'linear_mipmap_anisotropic'}, "
        f"repeat_{'enable' if texture.is_repeated else 'disable'}"
    )
    u_row, v_row = texture.transform
    shader.uniforms |= pack_uniforms(f"{slot}_", {"texture": texture.resource, "u": u_row, "v": v_row})


def _create_blend_passes(shader: ShaderPass, blend: Blend) -> list[ShaderPass]:
    """Draw A + B × destination: in one pass if B is gray, else by multiplying and then adding."""
    state = BlendState(blend.source_factor, blend.destination_factor, blend.operator)
    operands = ("color", "vec3(alpha)", "blend_factor", "second_color", "vec3(second_alpha)")
    source_term, destination_weight = state.compute_terms(BlendInputs(*map(_ShaderTerm, operands)))
    shader.macros |= {
        "SOURCE_TERM": f"vec3({source_term})",
        "DESTINATION_WEIGHT": f"vec3({destination_weight})",
    }
    shader.uniforms |= pack_fields(
        "", blend, "blend_factor", "second_color", "second_alpha", "opacity", "is_filter"
    )
    if blend.clip is not None:
        shader.uniforms |= pack_uniforms("", {"blend_clip": blend.clip})
    if (blend.operator, blend.destination_factor) == (
        "REV_SUBTRACT",
        "ONE",
    ) and "DEST" not in blend.source_factor:
        return [shader.create_variant("blend_sub", "SUBTRACTING_PASS")]
    if not ("DEST" in blend.source_factor or blend.destination_factor.endswith(("COLOR", "FACTOR"))):
        return [shader.create_variant("blend_premul_alpha", "PREMULTIPLIED_PASS")]
    passes = [
        shader.create_variant("blend_mul", "MULTIPLYING_PASS"),
        shader.create_variant("blend_add", "ADDING_PASS"),
    ]
    return passes[:1] if blend.source_factor in ("ZERO", "DEST_COLOR") else passes
