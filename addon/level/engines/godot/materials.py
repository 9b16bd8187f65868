"""Materials: a StandardMaterial3D where that is exact, and otherwise a variant of the surface shader."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ...description import Material
from .builder import ASSET_DIRECTORY, SceneBuilder
from .colors import pack_color
from .pbr import PbrInputs, read_pbr_inputs
from .surface_shader import ShaderPass, SurfaceShaders
from .text_format import Expression, Properties, pack_numbers
from .uniforms import pack_fog, pack_uniforms

#: A mirror's camera has its number in four bits of its cull mask, which are all set in some other passes.
MAX_MIRROR_COUNT = 14
_INCLUDE_FILES = ("surface", "common", "fog", "view", "chrome", "mirror", "srgb_blending")
_TRANSPARENCY_MODES = {"OPAQUE": 0, "MASK": 2, "BLEND": 4}
_CULL_BACK, _CULL_DISABLED = 0, 2
_LAMBERT, _MULTIPLY_EMISSION = 1, 1
_GREEN, _BLUE = 1, 2
#: Anisotropic filtering would blur a nearest texture on some drivers.
_NEAREST_MIPMAP, _LINEAR_ANISOTROPIC = 2, 5


class MaterialLibrary:
    def __init__(self, builder: SceneBuilder) -> None:
        self._builder, self._shaders = builder, SurfaceShaders(builder)
        self._materials: dict[tuple[int, bool, int], Expression] = {}
        self._shader_files: dict[str, str] = {}
        #: By node index: a bit for each mirror that does not reflect it.
        self._exclusion_masks: dict[int, int] = defaultdict(int)
        for index, mirror in enumerate(builder.level.mirrors[:MAX_MIRROR_COUNT]):
            for node_index in mirror.excluded_nodes:
                self._exclusion_masks[node_index] |= 1 << index
        #: Ordered sets of all ShaderMaterials, and of those that show each mirror.
        self.shader_materials: dict[Expression, None] = {}
        self.mirror_materials: dict[int, dict[Expression, None]] = defaultdict(dict)

    def get_material(self, material_index: int, node_index: int) -> Expression:
        """Return the resource for a material on a node. Nodes share it unless their fog or mirrors differ."""
        level = self._builder.level
        is_fogged = (
            bool(level.fog)
            and level.nodes[node_index].is_fogged
            and level.materials[material_index].is_fogged
        )
        key = material_index, is_fogged, self._exclusion_masks[node_index]
        if key not in self._materials:
            self._materials[key] = self._create_material(*key)
        return self._materials[key]

    def add_shader_material(self, shader_file: str, properties: Properties) -> Expression:
        scene = self._builder.scene
        shader: Properties = {"shader": scene.add_external_resource("Shader", shader_file)}
        exposure = pack_uniforms("", {"screen_exposure": 2.0**self._builder.level.display.exposure})
        material = scene.add_resource("ShaderMaterial", shader | properties | exposure)
        self.shader_materials[material] = None
        return material

    def _create_material(self, material_index: int, is_fogged: bool, exclusion_mask: int) -> Expression:
        level = self._builder.level
        material, inputs = _fold_simple_blend(
            level.materials[material_index], read_pbr_inputs(self._builder, material_index)
        )
        name: Properties = {"resource_name": material.name}
        has_effect = material.phong or material.chrome or material.blend
        if not (has_effect or is_fogged or level.mirrors) and _has_standard_textures(inputs):
            properties = name | _get_standard_properties(inputs) | {"disable_fog": bool(level.fog)}
            return self._builder.scene.add_resource("StandardMaterial3D", properties)

        shared = name | (pack_fog(level.fog) if is_fogged else {})
        if exclusion_mask:
            shared |= pack_uniforms("", {"mirror_exclusion_mask": exclusion_mask})
        next_pass: Properties = {}
        for priority, shader_pass in reversed(list(enumerate(self._shaders.create_passes(material, inputs)))):
            properties = shared | {"render_priority": priority} | next_pass | shader_pass.uniforms
            resource = self.add_shader_material(self._write_shader(shader_pass), properties)
            next_pass = {"next_pass": resource}
            if material.mirror is not None:
                self.mirror_materials[material.mirror][resource] = None
        return resource

    def _write_shader(self, shader_pass: ShaderPass) -> str:
        code = shader_pass.format_code()
        if code not in self._shader_files:
            self._shader_files[code] = f"{ASSET_DIRECTORY}/surface_{len(self._shader_files)}.gdshader"
            self._builder.write_text(self._shader_files[code], code)
            self._builder.copy_runtime_files(*(f"{name}.gdshaderinc" for name in _INCLUDE_FILES))
        return self._shader_files[code]


def _fold_simple_blend(material: Material, inputs: PbrInputs) -> tuple[Material, PbrInputs]:
    """Replace a blend state by the glTF alpha mode that equals it, if there is one."""
    blend = material.blend
    if not blend or blend.preset not in ("OPAQUE", "MASKED", "TRANSLUCENT"):
        return material, inputs
    if blend.clip is not None:
        inputs = replace(inputs, alpha_mode="MASK", alpha_cutoff=blend.clip)
    elif blend.preset == "OPAQUE":
        inputs = replace(inputs, alpha_mode="OPAQUE")
    else:
        inputs = replace(inputs, alpha_mode="BLEND", albedo=inputs.albedo * (1, 1, 1, blend.opacity))
    return replace(material, blend=None), inputs


def _has_standard_textures(inputs: PbrInputs) -> bool:
    """A StandardMaterial3D has one sampler and one unrotated transform, for the first UV set."""
    textures = list(inputs.textures.values())
    return all(
        (texture.uv_set, texture.transform[0, 1], texture.transform[1, 0]) == (0, 0, 0)
        and (texture.is_nearest, texture.is_repeated) == (textures[0].is_nearest, textures[0].is_repeated)
        and np.array_equal(texture.transform, textures[0].transform)
        for texture in textures
    )


def _get_standard_properties(inputs: PbrInputs) -> Properties:
    properties: Properties = {
        "transparency": _TRANSPARENCY_MODES[inputs.alpha_mode],
        "cull_mode": _CULL_DISABLED if inputs.is_double_sided else _CULL_BACK,
        "shading_mode": int(not inputs.is_unlit),
        "diffuse_mode": _LAMBERT,
        "vertex_color_use_as_albedo": True,
        "albedo_color": pack_color(inputs.albedo[:3], inputs.albedo[3]),
        "metallic": inputs.metallic,
        "metallic_specular": inputs.specular,
        "roughness": inputs.roughness,
    }
    if inputs.alpha_mode == "MASK":
        properties["alpha_scissor_threshold"] = inputs.alpha_cutoff
    textures = inputs.textures
    if inputs.emission.any():
        # The Compatibility renderer applies the multiplier to sRGB values, so it is 1 where possible.
        energy = max(float(inputs.emission.max()), 1.0)
        properties |= {"emission_enabled": True, "emission": pack_color(inputs.emission / energy)}
        properties["emission_energy_multiplier"] = energy
        if texture := textures.get("emission"):
            properties |= {"emission_operator": _MULTIPLY_EMISSION, "emission_texture": texture.resource}
    if texture := textures.get("albedo"):
        properties["albedo_texture"] = texture.resource
    if texture := textures.get("metallic_roughness"):
        properties |= {"metallic_texture": texture.resource, "metallic_texture_channel": _BLUE}
        properties |= {"roughness_texture": texture.resource, "roughness_texture_channel": _GREEN}
    if texture := textures.get("normal"):
        properties |= {
            "normal_enabled": True,
            "normal_scale": inputs.normal_scale,
            "normal_texture": texture.resource,
        }
    if texture := next(iter(textures.values()), None):
        properties |= {
            "uv1_scale": pack_numbers("Vector3", [*texture.transform.diagonal(), 1]),
            "uv1_offset": pack_numbers("Vector3", [*texture.transform[:, 2], 0]),
            "texture_filter": _NEAREST_MIPMAP if texture.is_nearest else _LINEAR_ANISOTROPIC,
            "texture_repeat": texture.is_repeated,
        }
    return properties
