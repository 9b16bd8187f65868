"""Describe the effects of a model's materials, and the level's mirrors."""

from pathlib import Path

import bpy
import numpy as np

from ...shaders import blend, chrome, phong
from ...shaders.fog.groups import NO_FOG_KEY
from ...shaders.graph.layers import get_layers
from ...shaders.graph.roles import Role, get_role
from ..blend import PRESETS
from ..blender.accessors import MirrorProperties, get_dynamic_properties
from ..blender.images import get_pixels, read_rec709_pixels, write_image
from ..core.formatting import format_name_list
from ..mirror.plane import read_mirror_plane
from ..mirror.properties import get_mirror_name, list_mirrors
from ..phong import find_light
from ..reflections.atlas import extract_cubemap
from ..reflections.chrome_groups import find_group_probe
from ..reflections.lookups import get_atlas_images, get_source_node, resolve_lookup
from ..texture.color import decode_srgb
from .animation import get_frame_rate
from .assets import convert_to_panorama, write_panorama
from .description import Blend, Chrome, Material, Mirror, Panorama, Phong, Sky
from .model import ExportedModel
from .space import LevelSpace, convert_color, convert_direction, read_parameters, to_vector


class EffectWriter:
    """Describes effects, and writes the images that they need to `directory`."""

    def __init__(
        self,
        model: ExportedModel,
        sky: Sky,
        probe_panoramas: dict[bpy.types.Object, Panorama],
        space: LevelSpace,
        directory: Path,
    ) -> None:
        self._model, self._sky, self._space, self._directory = model, sky, space, directory
        self._probe_panoramas = probe_panoramas
        self._lookup_panoramas: dict[bpy.types.NodeTree, Panorama] = {}
        self._mirror_indices: dict[bpy.types.NodeTree, int] = {}
        self._node_indices = {
            source.object: index
            for index, node in enumerate(model.nodes)
            if (source := node.source)
            and not source.instancer
            and not (source.instance and source.instance.back_of)
        }
        self.warnings: list[str] = []

    def describe_mirrors(self, view_layer: bpy.types.ViewLayer) -> list[Mirror]:
        mirrors = [mirror for mirror in list_mirrors(view_layer) if mirror.id_data in self._node_indices]
        self._mirror_indices = {mirror.layer: index for index, mirror in enumerate(mirrors)}
        return [self._describe_mirror(mirror, index, view_layer) for index, mirror in enumerate(mirrors)]

    def describe_materials(self) -> list[Material]:
        """Call `describe_mirrors` first."""
        materials, instanced_mirror_names = [], []
        for entry, source in zip(
            self._model.document.get("materials", ()), self._model.materials, strict=True
        ):
            phong_layer, chrome_layer, mirror_layer, blend_layer = (
                _find_layer(source, role) for role in (Role.PHONG, Role.CHROME, Role.MIRROR, Role.BLEND)
            )
            if mirror_layer and mirror_layer.node_tree not in self._mirror_indices:
                instanced_mirror_names.append(entry["name"])
            materials.append(
                Material(
                    entry["name"],
                    phong_layer and self._describe_phong(phong_layer, find_light(source)),
                    chrome_layer and self._describe_chrome(chrome_layer),
                    mirror_layer and self._mirror_indices.get(mirror_layer.node_tree),
                    blend_layer and self._describe_blend(blend_layer),
                    is_fogged=not (source and source.get(NO_FOG_KEY)),
                )
            )
        if instanced_mirror_names:
            self.warnings.append(
                f"Instanced mirrors become plain surfaces: {format_name_list(instanced_mirror_names)}"
            )
        return materials

    def _describe_phong(self, layer: bpy.types.Node, light: bpy.types.Object | None) -> Phong:
        values, is_point = (
            read_parameters(layer, phong.PARAMETERS, self._space),
            layer.inputs["Is Point"].default_value > 0,
        )
        vector, color = (layer.inputs[name].default_value for name in ("Light", "Light Color"))
        if light:  # Drivers update only the evaluated node tree.
            vector, color = light.matrix_world.col[3 if is_point else 2].xyz, light.data.color
        return Phong(
            ambient_color=to_vector(np.multiply(values["ambient_color"], values["ambient"])),
            light_color=convert_color(color, values["intensity"]),
            specular_color=to_vector(np.multiply(values["specular_color"], values["specular"])),
            specular_power=values["specular_power"],
            is_point=is_point,
            light_vector=self._space.convert_point(vector)
            if is_point
            else convert_direction(np.divide(vector, np.linalg.norm(vector) or 1)),
            radius=values["radius"],
            light_node=self._node_indices.get(light),
        )

    def _describe_chrome(self, layer: bpy.types.Node) -> Chrome:
        values = {name: layer.inputs[labels[0]].default_value for name, labels in chrome.SOCKET_NAMES.items()}
        group, probe = layer.node_tree, find_group_probe(layer.node_tree)
        is_sky = get_role(get_source_node(group).node_tree) == Role.SKY
        panorama = self._sky.background if is_sky else self._probe_panoramas.get(probe)
        return Chrome(
            source="SKY" if is_sky else "PROBE" if probe else "IMAGE",
            panorama=panorama or self._write_lookup(resolve_lookup(group)),
            is_dynamic=bool(probe) and get_dynamic_properties(probe).update != "ONCE",
            amount=values["amount"],
            ambient_color=convert_color(values["ambient_color"], layer.inputs["Ambient Alpha"].default_value),
            reflection_color=convert_color(values["env_color"], layer.inputs["Env Alpha"].default_value),
            keep_material=bool(values["keep_material"]),
            roughness=values["roughness"],
            fresnel=values["fresnel"],
            box=self._space.convert_box(values["box_center"], values["box_size"], values["box_rotation"])
            if values["box_projection"]
            else None,
            origin=self._space.convert_point(
                probe.matrix_world.translation
                if probe
                else np.add(values["box_center"], values["box_offset"])
            ),
        )

    def _write_lookup(self, lookup: bpy.types.NodeTree) -> Panorama:
        if lookup not in self._lookup_panoramas:
            cube = extract_cubemap(read_rec709_pixels(get_atlas_images(lookup)[0]))
            stem = f"chrome_{len(self._lookup_panoramas)}"
            self._lookup_panoramas[lookup] = write_panorama(convert_to_panorama(cube), self._directory, stem)
        return self._lookup_panoramas[lookup]

    def _describe_blend(self, layer: bpy.types.Node) -> Blend:
        state, values = (
            blend.get_blend_state(layer.node_tree),
            read_parameters(layer, blend.PARAMETERS, self._space),
        )
        return Blend(
            preset=next((name for name, (_, _, preset) in PRESETS.items() if preset == state), None),
            source_factor=state.source,
            destination_factor=state.destination,
            operator=state.operator,
            clip=values["clip"] if state.is_masked else None,
            is_unlit=state.needs_color,
            is_filter=state.is_filter,
            blend_factor=values["blend_factor"],
            second_color=values["second_color"],
            second_alpha=values["second_alpha"],
            opacity=values["opacity"] if "opacity" in blend.list_used_parameters(state) else 1.0,
        )

    def _describe_mirror(
        self, mirror: MirrorProperties, index: int, view_layer: bpy.types.ViewLayer
    ) -> Mirror:
        plane, meters = read_mirror_plane(mirror, view_layer.depsgraph), self._space.meters_per_unit
        width, height = (2 * meters * plane.half_size).tolist()
        is_captured, has_ripples = mirror.mode == "captured", mirror.distortion_source == "ripples"
        has_image = (
            mirror.distortion and mirror.distortion_source.endswith("_map") and mirror.distortion_image
        )
        return Mirror(
            name=get_mirror_name(mirror),
            node=self._node_indices[mirror.id_data],
            center=self._space.convert_point(plane.center),
            normal=convert_direction(plane.normal),
            tangent=convert_direction(plane.axes[0]),
            size=(width, height),
            strength=mirror.strength,
            tint=convert_color(mirror.tint),
            blend=mirror.blend.upper(),  # type: ignore[arg-type]
            blur=mirror.blur,
            fresnel=mirror.fresnel,
            ior=mirror.ior,
            refraction=mirror.refraction,
            distortion=mirror.distortion,
            distortion_source=mirror.distortion_source.upper(),  # type: ignore[arg-type]
            distortion_scale=mirror.distortion_scale / (meters if has_ripples else 1),
            distortion_file=self._write_distortion_image(mirror.distortion_image, index)
            if has_image
            else None,
            ripple_speed=mirror.ripple_speed / 100 * get_frame_rate(view_layer.id_data),
            excluded_nodes=self._list_excluded_nodes(mirror) if is_captured else [],
            reflects_sky=not is_captured or (mirror.reflect_sky and mirror.reflect != "only"),
            fade=mirror.fade * meters if is_captured else 0.0,
        )

    def _list_excluded_nodes(self, mirror: MirrorProperties) -> list[int]:
        listed_objects = set(mirror.listed.all_objects if mirror.listed and mirror.reflect != "all" else ())
        return [
            index
            for index, node in enumerate(self._model.nodes)
            if (source := node.source)
            and source.kind == "MESH"
            and bool({source.object, source.instancer} & listed_objects) != (mirror.reflect == "only")
        ]

    def _write_distortion_image(self, image: bpy.types.Image, index: int) -> str | None:
        if not image.size[0]:
            return None
        pixels, file = get_pixels(image), f"textures/mirror_{index}.png"
        decode_srgb(pixels)  # `write_image` encodes them again.
        (self._directory / "textures").mkdir(exist_ok=True)
        write_image(pixels, self._directory / file, alpha=False)
        return file


def _find_layer(material: bpy.types.Material | None, role: Role) -> bpy.types.Node | None:
    layers = get_layers(material.node_tree, role) if material and material.node_tree else ()
    return next((layer for layer in layers if not layer.mute), None)
