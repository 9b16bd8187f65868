"""One material instance for each material and source of baked light, shared by all meshes that use it."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ...description import Atlas, Level, LightVolume, Material, Node
from . import effects, hlsl
from .graph import Graph, GraphLibrary, Pin
from .model import Model
from .names import sanitize_name
from .plan import Limitations, encode_enum
from .space import convert_direction, convert_position
from .surface import Surface, build_surface
from .textures import TextureLibrary

#: For a primitive without a material: Blender's default surface.
_DEFAULT_MATERIAL = {
    "pbrMetallicRoughness": {
        "baseColorFactor": (0.8, 0.8, 0.8, 1),
        "metallicFactor": 0,
        "roughnessFactor": 0.5,
    }
}


class MaterialLibrary:
    def __init__(
        self,
        level: Level,
        model: Model,
        graphs: GraphLibrary,
        textures: TextureLibrary,
        limitations: Limitations,
    ) -> None:
        self._level, self._model, self._graphs = level, model, graphs
        self._textures, self._limitations = textures, limitations
        self._get_instance = cache(self._add_instance)

    def get_slot_names(self, node_index: int) -> list[str]:
        """Return the material instance of each primitive, which is also the name of its slot."""
        node = self._level.nodes[node_index]
        if node.kind == "COLLISION":
            return []
        light_source = self._find_light_source(node)
        return [
            self._get_instance(
                primitive.get("material"),
                light_source,
                node.is_fogged or not self._level.fog,
                "COLOR_0" in primitive["attributes"],
            )
            for primitive in self._model.get_primitives(node_index)
        ]

    def _find_light_source(self, node: Node) -> Atlas | LightVolume | None:
        level = self._level
        if node.lightmap and level.atlases:
            return level.atlases[node.lightmap.atlas]
        if not level.light_volumes:
            return None
        corners = np.array([node.bounds.minimum, node.bounds.maximum] if node.bounds else node.matrix[12:15])
        for volume in reversed(level.light_volumes):
            if ((volume.bounds.minimum <= corners) & (corners <= volume.bounds.maximum)).all():
                return volume
        return level.light_volumes[0]

    def _add_instance(
        self, index: int | None, light_source: Atlas | LightVolume | None, is_fogged: bool, has_colors: bool
    ) -> str:
        level, graph = self._level, Graph()
        material = Material("Default") if index is None else level.materials[index]
        gltf_material = _DEFAULT_MATERIAL if index is None else self._model.document["materials"][index]
        report = partial(self._limitations.add_entry, name=material.name)
        surface = build_surface(graph, self._textures, gltf_material, report, has_vertex_colors=has_colors)
        self._apply_lighting(graph, surface, material, light_source, report)
        mode = effects.apply_blending(graph, surface, material.blend, gltf_material, report)
        is_fogged = is_fogged and material.is_fogged
        if level.fog and level.fog.kind != "HEIGHT" and is_fogged:
            effects.apply_fog(graph, surface, level.fog, mode)
        if not is_fogged and level.fog and level.fog.kind == "HEIGHT":
            report("Height fog also covers these materials, which are exempt in Blender")
        _connect_outputs(graph, surface, mode)
        graph.properties["two_sided"] = gltf_material.get("doubleSided", False)
        name = sanitize_name(material.name, "Material")
        if isinstance(light_source, LightVolume):
            name += "_Movable"
        elif light_source and len(level.atlases) > 1:
            name += f"_Atlas{level.atlases.index(light_source)}"
        return self._graphs.add_instance(graph, name, mode.title().replace("_", ""))

    def _apply_lighting(
        self,
        graph: Graph,
        surface: Surface,
        material: Material,
        light_source: Atlas | LightVolume | None,
        report: Callable[[str], None],
    ) -> None:
        chrome, blend = material.chrome, material.blend
        if material.phong:
            effects.apply_phong(graph, surface, material.phong)
            light_node = material.phong.light_node
            if light_node is not None and self._level.nodes[light_node].mobility == "MOVABLE":
                report("The lit material does not follow its light")
        elif blend and blend.is_unlit and surface.is_lit:
            surface.emission = graph.add_expression("Add", {"A": surface.color, "B": surface.emission})
            surface.is_lit = False
        is_replaced = chrome and not chrome.keep_material
        if material.mirror is not None and surface.is_lit and not is_replaced:
            effects.apply_mirror(graph, surface, self._level.mirrors[material.mirror])
        elif material.mirror is not None:
            report("An unlit material shows no planar reflection")
        if light_source and surface.is_lit and not is_replaced:
            surface.emission = graph.add_code(
                "Baked light",
                3,
                hlsl.BAKED_LIGHT,
                **effects.add_view_inputs(graph),
                Light=self._sample_light(graph, light_source),
                Color=surface.color,
                Metallic=surface.metallic,
                Roughness=surface.roughness,
                Specular=surface.specular,
                Emission=surface.emission,
            )
        if chrome:
            effects.apply_chrome(graph, surface, chrome, self._textures)
            if chrome.is_dynamic:
                report("Dynamic chrome keeps the cubemap of the exported frame")

    def _sample_light(self, graph: Graph, source: Atlas | LightVolume) -> Pin:
        normal = graph.add_expression("PixelNormalWS")
        if isinstance(source, LightVolume):
            return graph.add_code(
                "Light volume",
                3,
                hlsl.LIGHT_VOLUME,
                Normal=normal,
                Position=graph.add_expression("WorldPosition"),
                Volume=graph.add_texture(
                    "LightVolume", self._textures.get_light_volume(source), "LINEAR_COLOR"
                ),
                VolumeMinimum=convert_position(source.bounds.minimum),
                VolumeSize=convert_position(np.subtract(source.bounds.maximum, source.bounds.minimum)),
                VolumeCounts=convert_direction(source.counts),
            )

        def sample_atlas(name: str, file: str) -> Pin:
            asset = self._textures.get_lookup_table(file, f"{name}{self._level.atlases.index(source)}")
            uvs = graph.add_expression("TextureCoordinate", coordinate_index=1)
            return graph.add_texture(name, asset, "LINEAR_COLOR", uvs)

        light = sample_atlas("Lightmap", source.file)
        if not source.direction_file:
            return light
        direction = sample_atlas("LightmapDirection", source.direction_file).select_output("RGBA")
        return graph.add_code(
            "Directional lightmap",
            3,
            hlsl.DIRECTIONAL_LIGHTMAP,
            Light=light,
            Direction=direction,
            Normal=normal,
        )


def _connect_outputs(graph: Graph, surface: Surface, mode: effects.BlendMode) -> None:
    shading_model = "MSM_DEFAULT_LIT" if surface.is_lit else "MSM_UNLIT"
    graph.properties["shading_model"] = encode_enum("MaterialShadingModel", shading_model)
    graph.properties["blend_mode"] = encode_enum("BlendMode", f"BLEND_{mode}")
    graph.outputs["MP_EMISSIVE_COLOR"] = surface.emission
    if mode not in ("OPAQUE", "MODULATE"):
        graph.outputs["MP_OPACITY_MASK" if mode == "MASKED" else "MP_OPACITY"] = surface.alpha
    if surface.normal:
        graph.outputs["MP_NORMAL"] = surface.normal
    if surface.is_lit:
        graph.outputs |= {
            "MP_BASE_COLOR": surface.color,
            "MP_METALLIC": surface.metallic,
            "MP_ROUGHNESS": surface.roughness,
            "MP_SPECULAR": surface.specular,
        }
        if mode not in ("OPAQUE", "MASKED"):
            lighting_mode = encode_enum("TranslucencyLightingMode", "TLM_SURFACE_PER_PIXEL_LIGHTING")
            graph.properties["translucency_lighting_mode"] = lighting_mode
