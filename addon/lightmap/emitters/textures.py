"""Evaluate the emission textures of a material at UV coordinates.

The values only guide the sampling of lights and the denoiser, so they may be approximate.
"""

from collections.abc import Callable
from functools import cache, partial

import bpy
import numpy as np
from mathutils import Euler

from ....shaders.graph.analysis import Operation, SocketReference, read_value
from ....shaders.graph.evaluation import evaluate_constant, evaluate_expression
from ...blender.cleanup import CleanupStack
from ...blender.images import get_pixels, restore_load_state
from ...core.arrays import Floats, Pixels
from ...scene.lights import is_emissive, read_base_surface
from ...texture.color import decode_srgb

#: Returns the (points, 2) coordinates in the UV map with a name. An empty name is the active map.
UvReader = Callable[[str], Floats]
#: Returns the linear (points, 4) values of an Image Texture node at (points, 3) coordinates.
_ImageSampler = Callable[[bpy.types.Node, Floats], Floats]

#: An image takes 16 bytes per pixel while it is sampled.
_MAX_PIXEL_COUNT = 8192 * 4096
#: With the automatic setting, Cycles does not sample a material whose strength is at most this.
_MIN_SAMPLED_STRENGTH = 0.5
_UNKNOWN = np.full(3, np.nan, np.float32)


class EmissionSampler:
    """Holds the pixels of the images that it has sampled."""

    def __init__(self, material: bpy.types.Material) -> None:
        self._surface = read_base_surface(material) if is_emissive(material) else None
        self._get_pixels = cache(_read_pixels)
        #: The UV maps that `sample_radiance` reads, and the pixel count of its largest image.
        self.uv_names: set[str] = set()
        self.pixel_count = 0
        #: Whether Cycles samples the material as a light, and its emission is a supported function of images.
        self.is_supported = self._inspect_nodes(material.cycles.emission_sampling)

    def sample_radiance(self, read_uvs: UvReader) -> Floats:
        """Return (points, 3). Requires `is_supported`."""
        return np.nan_to_num(self._evaluate_radiance(read_uvs, self._sample_image), posinf=0).clip(min=0)

    def _inspect_nodes(self, sampling_mode: str) -> bool:
        if not self._surface or sampling_mode == "NONE":
            return False
        strength = evaluate_constant(self._surface.emission, texture_value=1)
        if strength.min() < 0 or (sampling_mode == "AUTO" and strength.max() <= _MIN_SAMPLED_STRENGTH):
            return False

        def record_uv_map(name: str) -> Floats:
            self.uv_names.add(name)
            return np.zeros((1, 2), np.float32)

        def record_image(node: bpy.types.Node, _: Floats) -> Floats:
            pixel_count = _count_pixels(node.image)
            self.pixel_count = max(self.pixel_count, pixel_count)
            return np.full((1, 4), 1 if pixel_count else np.nan, np.float32)

        radiance = self._evaluate_radiance(record_uv_map, record_image)
        return self.pixel_count > 0 and not np.isnan(radiance).any()

    def _evaluate_radiance(self, read_uvs: UvReader, sample_image: _ImageSampler) -> Floats:
        assert self._surface
        evaluate_output = partial(_evaluate_output, read_uvs, sample_image)
        alpha = np.fmin(evaluate_expression(self._surface.alpha, evaluate_output), 1)  # An unknown one is 1.
        return evaluate_expression(self._surface.emission, evaluate_output) * alpha

    def _sample_image(self, node: bpy.types.Node, uvs: Floats) -> Floats:
        if (pixels := self._get_pixels(node.image)) is None:
            return np.full((len(uvs), 4), np.nan, np.float32)
        texels = _sample_nearest(pixels, uvs, node.extension)
        if not (node.image.is_float or node.image.colorspace_settings.is_data):
            decode_srgb(texels[:, None])
        return texels


def _evaluate_output(read_uvs: UvReader, sample_image: _ImageSampler, reference: SocketReference) -> Floats:
    """Return (points, 3), or (3,) for a constant. The output of an unsupported node is NaN."""
    socket, node = reference.socket, reference.socket.node
    inputs = [read_value(operand, reference.path) for operand in node.inputs if operand.enabled]
    evaluate_term = partial(
        evaluate_expression, evaluate_output=partial(_evaluate_output, read_uvs, sample_image)
    )
    if node.type in ("UVMAP", "TEX_COORD") and socket.name == "UV" and not node.from_instancer:
        return np.pad(read_uvs(getattr(node, "uv_map", "")), ((0, 0), (0, 1)))
    if node.type == "MAPPING" and node.vector_type == "POINT":
        vectors, location, rotation, scale = map(evaluate_term, inputs)
        if rotation.ndim == 1:
            return (vectors * scale) @ np.array(Euler(rotation).to_matrix(), np.float32).T + location
    if node.type == "TEX_IMAGE" and node.projection == "FLAT":
        uvs = evaluate_term(inputs[0]) if node.inputs[0].is_linked else read_uvs("")
        if uvs.ndim == 2 and np.isfinite(uvs).all():
            texels = sample_image(node, uvs)
            return texels[:, :3] if socket.name == "Color" else texels[:, 3:].repeat(3, axis=1)
    if node.type == "SEPARATE_COLOR" and node.mode == "RGB":
        return evaluate_term(inputs[0])[..., [node.outputs.find(socket.name)] * 3]
    if node.type in ("MATH", "VECT_MATH") and node.operation == "MULTIPLY":
        return evaluate_term(Operation("multiply", tuple(inputs)))
    if node.type in ("MIX", "MIX_RGB") and node.blend_type in ("MIX", "MULTIPLY"):
        factor, first, second = inputs
        if node.blend_type == "MULTIPLY" and socket.type == "RGBA":
            second = Operation("multiply", (first, second))
        return evaluate_term(Operation("mix", (first, second, factor)))
    return _UNKNOWN


def _count_pixels(image: bpy.types.Image | None) -> int:
    """Return 0 unless `image` is one readable RGBA image of a supported size."""
    if not (image and image.source in ("FILE", "GENERATED")):
        return 0
    with CleanupStack() as cleanup:
        restore_load_state(cleanup, image)
        pixel_count = image.size[0] * image.size[1]
        return pixel_count if image.channels == 4 and pixel_count <= _MAX_PIXEL_COUNT else 0


def _read_pixels(image: bpy.types.Image | None) -> Pixels | None:
    """Return the stored values, bottom row first."""
    if not image:
        return None
    with CleanupStack() as cleanup:
        restore_load_state(cleanup, image)
        return get_pixels(image)[::-1] if _count_pixels(image) else None


def _sample_nearest(pixels: Pixels, uvs: Floats, extension: str) -> Floats:
    """Return (points, 4). `extension` is that of an Image Texture node."""
    coordinates = np.ascontiguousarray(uvs.T[:2])
    if extension == "REPEAT":
        coordinates = coordinates - np.floor(coordinates)
    elif extension == "MIRROR":
        coordinates = np.abs(coordinates - 2 * np.round(coordinates / 2))
    height, width = pixels.shape[:2]
    columns, rows = (
        (values * size).clip(0, size - 1).astype(np.int32)
        for values, size in zip(coordinates, (width, height), strict=True)
    )
    texels = pixels.reshape(-1, 4).take(rows * width + columns, axis=0)
    if extension == "CLIP":
        texels[(np.abs(coordinates - 0.5) > 0.5).any(axis=0)] = 0
    return texels
