"""Evaluate inputs of materials over a mesh with Cycles, and store the results as textures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import bpy
import numpy as np

from ...shaders.graph.analysis import Expression, Operation, SocketReference
from ...shaders.graph.builder import add_node, set_input
from ...shaders.graph.expression_nodes import connect_expression
from ..blender.cleanup import CleanupStack
from ..blender.color_management import SRGB, convert_to_rec709, set_color_space
from ..blender.images import get_pixels, write_image
from ..core.arrays import Pixels
from ..core.files import sanitize_filename
from ..jobs import BlenderTask
from ..render.render_scene import RenderScene
from ..texture.color import decode_srgb
from .surface import ALPHA, BASE_COLOR, EMISSION, METALLIC, NORMAL, ROUGHNESS, SurfaceInputs

#: The inputs that glTF stores in one texture.
TEXTURE_GROUPS = ((BASE_COLOR, ALPHA), (ROUGHNESS, METALLIC), (EMISSION,), (NORMAL,))
_MARGIN = 8
#: A texture has 8 bits, so the rare texels above this emission are clipped to keep the dim ones precise.
_MIN_EMISSION_CLIP = 16.0


@dataclass(frozen=True)
class BakeSurface:
    """A temporary material without layers, and the inputs of it to evaluate."""

    material: bpy.types.Material
    inputs: SurfaceInputs


class TextureBaker:
    """Valid until `cleanup` exits."""

    def __init__(self, cleanup: CleanupStack, frame: int) -> None:
        empty_scene = cleanup.register_temporary(bpy.data.scenes.new("Cubelight textures"))
        empty_scene.frame_current = frame
        self._render_scene = RenderScene(cleanup, empty_scene, empty_scene.view_layers[0], "bake")
        self._render_scene.set_renderer("cycles", 1, denoise=False)

    def bake_inputs(
        self, obj: bpy.types.Object, surfaces: Sequence[BakeSurface], uv_name: str, size: tuple[int, int]
    ) -> dict[str, Pixels]:
        """Return pixels by input name, over the UV map `uv_name` of `obj`. Only `surfaces` cover texels."""
        results = {}
        with CleanupStack() as cleanup:
            self._render_scene.scene.collection.objects.link(obj)
            cleanup.callback(self._render_scene.scene.collection.objects.unlink, obj)
            image = cleanup.register_temporary(
                bpy.data.images.new("Target", *size, float_buffer=True, is_data=True)
            )
            for surface in surfaces:
                tree = surface.material.node_tree
                tree.nodes.active = add_node(tree, "TexImage", image=image).node
            for name in dict.fromkeys(name for surface in surfaces for name in surface.inputs):
                for surface in surfaces:
                    _connect_output(surface, name)
                arguments = {
                    "type": "NORMAL" if name == NORMAL else "EMIT",
                    "target": "IMAGE_TEXTURES",
                    "uv_layer": uv_name,
                    "margin": _MARGIN,
                    "margin_type": "EXTEND",
                    "use_clear": True,
                }
                selection = {"active_object": obj, "object": obj, "selected_objects": [obj]}
                task = BlenderTask("OBJECT_BAKE", arguments, self._render_scene.context | selection)
                task.invoke_operator("EXEC_DEFAULT")
                pixels = np.nan_to_num(get_pixels(image))
                results[name] = convert_to_rec709(pixels) if name in (BASE_COLOR, EMISSION) else pixels
        return results


def _connect_output(surface: BakeSurface, name: str) -> None:
    tree = surface.material.node_tree
    target = tree.nodes.active
    shader = add_node(tree, "BsdfDiffuse" if name == NORMAL else "Emission")
    default = None if name == NORMAL else 0.0
    expression = surface.inputs.get(name, default)
    if name != NORMAL and name not in (BASE_COLOR, EMISSION):  # Convert a color to a number first.
        set_input(shader.node.inputs["Color"], 1.0)
        connect_expression(surface.material, shader.node.inputs["Strength"], expression)
    else:
        connect_expression(
            surface.material, shader.node.inputs[NORMAL if name == NORMAL else "Color"], expression
        )
    set_input(tree.get_output_node("CYCLES").inputs["Surface"], shader[0])
    tree.nodes.active = target


@dataclass(frozen=True)
class BakedTextures:
    #: By the first name of each of `TEXTURE_GROUPS` that was baked.
    images: dict[str, bpy.types.Image]
    emission_strength: float

    def create_inputs(
        self, tree: bpy.types.NodeTree, names: Sequence[str], vector: Expression, uv_name: str
    ) -> SurfaceInputs:
        """Add nodes that sample the inputs `names` at `vector`. `uv_name` gives the normal map's tangents."""
        inputs: SurfaceInputs = {}
        for group in TEXTURE_GROUPS:
            if not set(group) & set(names):
                continue
            texture = add_node(tree, "TexImage", image=self.images[group[0]])
            connect_expression(tree, texture.node.inputs[0], vector)
            outputs = [texture["Color"], texture["Alpha"]]
            if group[0] == ROUGHNESS:
                channels = add_node(tree, "SeparateColor", {0: texture["Color"]})
                outputs = [channels[1], channels[2]]
            elif group[0] == NORMAL:
                outputs = [add_node(tree, "NormalMap", {"Color": texture["Color"]}, uv_map=uv_name)[0]]
            inputs |= {
                name: SocketReference(output.output)
                for name, output in zip(group, outputs, strict=False)
                if name in names
            }
        if EMISSION in inputs:
            inputs[EMISSION] = Operation("multiply", (inputs[EMISSION], self.emission_strength))
        return inputs


def store_textures(cleanup: CleanupStack, name: str, baked: Mapping[str, Pixels]) -> BakedTextures:
    """Return 8-bit images of `baked`, which `cleanup` removes."""
    images: dict[str, bpy.types.Image] = {}
    strength, directory = 1.0, cleanup.create_temp_directory()
    for group in TEXTURE_GROUPS:
        if not set(group) & baked.keys():
            continue
        pixels = np.ones_like(next(iter(baked.values())))
        if group[0] == ROUGHNESS:
            for channel, key in enumerate(group, 1):
                pixels[..., channel] = baked[key][..., 0] if key in baked else 1
        elif group[0] in baked:
            pixels[..., :3] = baked[group[0]][..., :3]
        if ALPHA in group and ALPHA in baked:
            pixels[..., 3] = baked[ALPHA][..., 0]
        if EMISSION in group:
            peaks = pixels[..., :3].max(axis=2)
            strength = max(
                min(float(peaks.max()), max(_MIN_EMISSION_CLIP, 2 * float(np.quantile(peaks, 0.99)))), 1.0
            )
            pixels[..., :3] /= strength
        if is_data := group[0] in (ROUGHNESS, NORMAL):
            decode_srgb(pixels)  # `write_image` encodes them again.
        # The exporter names an image after its file.
        path = directory / f"{sanitize_filename(name)} {group[0]}.png"
        write_image(pixels, path, alpha=ALPHA in group and ALPHA in baked)
        images[group[0]] = image = cleanup.register_temporary(bpy.data.images.load(str(path)))
        if is_data:
            image.colorspace_settings.is_data = True
        else:
            set_color_space(image.colorspace_settings, SRGB)
    return BakedTextures(images, strength)
