"""Write a level of flat cards directly in the level format, so that every input of a pixel is known."""

from dataclasses import replace

import numpy as np

from cubelight.addon.blender.images import write_exr
from cubelight.addon.export.glb import write_glb
from cubelight.addon.level import description

#: The rotation that turns a card, which faces +Z, to face up.
FACING_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], float)
LUT_SIZE, LUT_TOE, LUT_STOPS = 4, 0.25, 4.0

_NO_SPECULAR = {"KHR_materials_specular": {"specularFactor": 0}}
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, -1), (1, 1), (-1, 1)]) / 2
_ARRAYS = {
    "POSITION": np.c_[_CORNERS, np.zeros(6)],
    "NORMAL": np.tile([0, 0, 1], (6, 1)),
    "TEXCOORD_0": _CORNERS * (1, -1) + 0.5,
}


def create_matrix(position=(0, 0, 0), rotation=None, scale=1.0):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = (np.eye(3) if rotation is None else rotation) * scale, position
    return tuple(matrix.T.ravel().tolist())


def compute_panorama_directions(width):
    """Return the direction of each texel, as (width ÷ 2, width, 3)."""
    azimuth, polar = np.meshgrid(
        ((np.arange(width) + 0.5) / width - 0.5) * 2 * np.pi,
        (np.arange(width // 2) + 0.5) / width * 2 * np.pi,
    )
    return np.stack([np.sin(polar) * np.cos(azimuth), np.cos(polar), np.sin(polar) * np.sin(azimuth)], -1)


class CardLevel:
    """Its display LUT is the identity on its coordinates, with red and blue exchanged."""

    def __init__(self, directory, sky_color=(0, 0, 0)):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.nodes, self.materials = directory, [], []
        self._gltf = {name: [] for name in ("nodes", "meshes", "materials", "accessors", "bufferViews")}
        self._binary = b""
        self._attributes = {name: self._add_accessor(values) for name, values in _ARRAYS.items()}
        self._attributes["TEXCOORD_1"] = self._attributes["TEXCOORD_0"]
        self._sky_color = tuple(map(float, sky_color))
        self.sky = self.write_panorama(np.tile(sky_color, (2, 4, 1)))

    def _add_accessor(self, values):
        data = np.asarray(values, "<f4").reshape(len(values), -1)
        self._gltf["bufferViews"].append(
            {"buffer": 0, "byteOffset": len(self._binary), "byteLength": data.nbytes}
        )
        self._binary += data.tobytes()
        accessor = {
            "bufferView": len(self._gltf["accessors"]),
            "componentType": 5126,
            "count": len(data),
            "type": {1: "SCALAR", 2: "VEC2", 3: "VEC3"}[data.shape[1]],
            "min": data.min(0).tolist(),
            "max": data.max(0).tolist(),
        }
        self._gltf["accessors"].append(accessor)
        return accessor["bufferView"]

    def write_image(self, pixels):
        file = f"image #{len(list(self.directory.iterdir()))}.exr"
        rgba = np.ones((*pixels.shape[:2], 4), np.float32)
        rgba[..., : pixels.shape[2]] = pixels
        write_exr(rgba, self.directory / file, alpha=pixels.shape[2] == 4, half=True, codec="ZIP")
        return file

    def write_panorama(self, pixels, strength=1.0):
        return description.Panorama(self.write_image(pixels / strength), *pixels.shape[1::-1], strength)

    def write_light_volume(self, minimum, maximum, indirect, direct):
        """The coefficients are indexed [z, y, x, coefficient, channel]."""
        files = [f"volume {minimum} {part}.bin" for part in ("indirect", "direct")]
        for file, values in zip(files, (indirect, direct), strict=True):
            values.astype("<f4").tofile(self.directory / file)
        return description.LightVolume(description.Bounds(minimum, maximum), indirect.shape[2::-1], *files)

    def add_material(
        self,
        color=(0, 0, 0),
        emission=(0, 0, 0),
        alpha=1.0,
        metal_roughness=None,
        *,
        is_unlit=False,
        **effects,
    ):
        """Return the index of a new material: a metal if it has `metal_roughness`, else without specular."""
        surface = {"baseColorFactor": [*map(float, color), alpha], "metallicFactor": 0}
        if metal_roughness is not None:
            surface |= {"metallicFactor": 1, "roughnessFactor": metal_roughness}
        primitive = {"attributes": self._attributes, "material": len(self.materials)}
        self._gltf["meshes"].append({"primitives": [primitive]})
        self._gltf["materials"].append(
            {
                "pbrMetallicRoughness": surface,
                "emissiveFactor": list(map(float, emission)),
                "alphaMode": "OPAQUE" if alpha == 1 else "BLEND",
                "extensions": {"KHR_materials_unlit": {}} if is_unlit else _NO_SPECULAR,
            }
        )
        self.materials.append(description.Material("Material", **effects))
        return primitive["material"]

    def add_node(self, material, position, rotation=None, size=1.0, kind="MESH", **members):
        """Return the index of a new card, or of an empty if `material` is None."""
        name, matrix = f"Node{len(self.nodes)}", create_matrix(position, rotation, size)
        self._gltf["nodes"].append({"name": name, "matrix": matrix})
        if material is not None:
            self._gltf["nodes"][-1]["mesh"] = material
            bounds = description.Bounds(*(tuple(np.add(position, side * size / 2)) for side in (-1, 1)))
            members |= {"materials": [material], "bounds": bounds}
        self.nodes.append(description.Node(name, kind, None, matrix, **members))
        return len(self.nodes) - 1

    def animate_position(self, node, start, end):
        """Move `node` from `start` to `end` in two seconds."""
        sampler = {"input": self._add_accessor([0, 2]), "output": self._add_accessor([start, end])}
        channel = {"sampler": 0, "target": {"node": node, "path": "translation"}}
        self._gltf["animations"] = [{"samplers": [sampler], "channels": [channel]}]

    def write_level(self, camera, **members):
        """Write the model and the description, and return the latter."""
        document = self._gltf | {
            "asset": {"version": "2.0"},
            "buffers": [{"byteLength": len(self._binary)}],
            "scenes": [{"nodes": list(range(len(self.nodes)))}],
            "extensionsUsed": ["KHR_materials_specular", "KHR_materials_unlit"],
        }
        write_glb(self.directory / "level.glb", document, self._binary)
        green, blue, red = np.indices((LUT_SIZE,) * 3) / (LUT_SIZE - 1)
        lut_file = self.write_image(np.stack([blue, green, red], -1).reshape(LUT_SIZE, -1, 3))
        level = description.Level(
            name="Cards",
            model_file="level.glb",
            bounds=description.Bounds((-8, -4, -4), (8, 4, 4)),
            nodes=self.nodes,
            materials=self.materials,
            camera=camera,
            display=description.Display(
                lut_file, LUT_SIZE, LUT_TOE, LUT_STOPS, "Custom", "None", 0, 1, False
            ),
            sky=description.Sky(self.sky, self.sky, self._sky_color),
        )
        description.write_level(level := replace(level, **members), self.directory)
        return level
