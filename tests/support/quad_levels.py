"""Write the neutral files of a level of quads directly, so that its light is known and needs no bake."""

import io
from dataclasses import replace
from math import pi

import numpy as np
from PIL import Image

from cubelight.addon.blender.images import write_exr
from cubelight.addon.export.glb import write_glb
from cubelight.addon.level import description as model
from cubelight.addon.level.engines import WriteContext, load_writer
from cubelight.addon.level.settings import ExportSettings

#: The camera is at this Z, looks along −Z, and sees x and y from −4 to 4 in the plane z = 0.
CAMERA_DISTANCE, FRAME_SIZE = 10.0, 8.0
_LUT_SIZE, _LUT_TOE, _LUT_STOPS = 32, 0.01, 14.0


def create_matrix(position=(0, 0, 0), scale=1.0, yaw=0.0):
    cosine, sine = np.cos(yaw), np.sin(yaw)
    axes = np.array([[cosine, 0, -sine], [0, 1, 0], [sine, 0, cosine]]) * np.reshape(scale, (-1, 1))
    return tuple(np.column_stack([[*axes, position], [0, 0, 0, 1]]).ravel().tolist())


class QuadLevel:
    """`fields` are those of the `Level`. Positions are in glTF's axes."""

    def __init__(self, directory):
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self._binary = directory, bytearray()
        self.document = {"asset": {"version": "2.0"}, "scene": 0, "scenes": [{"nodes": []}]}
        sky = self.write_panorama("sky", lambda directions: directions * 0)
        camera_matrix, fov = (
            create_matrix((0, 0, CAMERA_DISTANCE)),
            2 * np.arctan(FRAME_SIZE / 2 / CAMERA_DISTANCE),
        )
        self.fields = {
            **{name: [] for name in ("nodes", "materials", "atlases", "light_volumes", "lights")},
            "bounds": model.Bounds((-5, -5, -5), (5, 5, 5)),
            "camera": model.Camera(
                "Eye", None, camera_matrix, "PERSPECTIVE", 1, fov, FRAME_SIZE, False, (0, 0), 0.1, 100
            ),
            "sky": model.Sky(sky, sky),
        }
        self.set_display("Standard", lambda light: light)

    def append_item(self, key, item):
        """Add `item` to a top-level list of the glTF document, and return its index."""
        self.document.setdefault(key, []).append(item)
        return len(self.document[key]) - 1

    def add_accessor(self, values, type_name, dtype="<f4"):
        array = np.array(values, dtype)
        accessor = {
            "bufferView": self._add_buffer_view(array.tobytes()),
            "count": len(array),
            "type": type_name,
        }
        return self.append_item("accessors", accessor | {"componentType": 5126 if dtype == "<f4" else 5123})

    def _add_buffer_view(self, data):
        view = {"buffer": 0, "byteOffset": len(self._binary), "byteLength": len(data)}
        self._binary += data + bytes(-len(data) % 4)
        return self.append_item("bufferViews", view)

    def add_texture(self, byte_rows, name="Image"):
        Image.fromarray(np.array(byte_rows, np.uint8)).save(stream := io.BytesIO(), "PNG")
        image = {
            "name": name,
            "mimeType": "image/png",
            "bufferView": self._add_buffer_view(stream.getvalue()),
        }
        sampler = self.append_item("samplers", {"magFilter": 9728})
        return {
            "index": self.append_item(
                "textures", {"source": self.append_item("images", image), "sampler": sampler}
            )
        }

    def add_material(self, color=(0, 0, 0, 1), emission=(0, 0, 0), *, name="Material", gltf=None, **effects):
        """The material is Lambertian, unless `gltf` overrides that."""
        self.fields["materials"].append(model.Material(name, **effects))
        material = {
            "name": name,
            "pbrMetallicRoughness": {"baseColorFactor": list(color), "metallicFactor": 0},
            "emissiveFactor": list(emission),
            "extensions": {"KHR_materials_specular": {"specularFactor": 0}},
        }
        return self.append_item("materials", material | (gltf or {}))

    def add_node(self, name, kind, matrix, parent=None, gltf=None, **fields):
        """`matrix` is in world space."""
        parent_matrix = (
            np.eye(4) if parent is None else np.reshape(self.fields["nodes"][parent].matrix, (4, 4))
        )
        local_matrix = np.reshape(matrix, (4, 4)) @ np.linalg.inv(parent_matrix)
        index = self.append_item(
            "nodes", {"name": name, "matrix": local_matrix.ravel().tolist()} | (gltf or {})
        )
        self.fields["nodes"].append(model.Node(name, kind, parent, matrix, **fields))
        siblings = (
            self.document["scenes"][0]["nodes"]
            if parent is None
            else self.document["nodes"][parent].setdefault("children", [])
        )
        siblings.append(index)
        return index

    def add_quad(
        self, position, material, size=1.0, yaw=0.0, *, name="Quad", kind="MESH", skin=None, **fields
    ):
        """Add a square that faces +Z before `yaw`. Both UV sets span it, with v down."""
        corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
        uvs = self.add_accessor(corners * (1, -1) + 0.5, "VEC2")
        attributes = {
            "POSITION": self.add_accessor(np.pad(corners, ((0, 0), (0, 1))), "VEC3"),
            "NORMAL": self.add_accessor([(0, 0, 1)] * 4, "VEC3"),
            "TEXCOORD_0": uvs,
            "TEXCOORD_1": uvs,
        }
        if skin is not None:
            attributes["JOINTS_0"] = self.add_accessor(np.zeros((4, 4)), "VEC4", "<u2")
            attributes["WEIGHTS_0"] = self.add_accessor([(1, 0, 0, 0)] * 4, "VEC4")
        indices = self.add_accessor([0, 1, 2, 0, 2, 3], "SCALAR", "<u2")
        primitive = {"attributes": attributes, "indices": indices, "material": material}
        gltf = {"mesh": self.append_item("meshes", {"name": "Quad", "primitives": [primitive]})}
        gltf |= {} if skin is None else {"skin": skin}
        return self.add_node(
            name, kind, create_matrix(position, size, yaw), gltf=gltf, materials=[material], **fields
        )

    def _write_pixels(self, file, values):
        pixels = np.ones((*values.shape[:2], 4), np.float32)
        pixels[..., : values.shape[2]] = values
        (self.directory / file).parent.mkdir(exist_ok=True)
        write_exr(pixels, self.directory / file, alpha=values.shape[2] == 4, half=True, codec="ZIP")
        return file

    def add_atlas(self, texels, directions=None):
        """Return a cell that covers the new atlas."""
        index = len(self.fields["atlases"])
        atlas = model.Atlas(self._write_pixels(f"lightmaps/{index}.exr", texels), *texels.shape[1::-1])
        if directions is not None:
            atlas = replace(atlas, direction_file=self._write_pixels(f"lightmaps/{index}_d.exr", directions))
        self.fields["atlases"].append(atlas)
        return model.LightmapCell(index, (1, 1), (0, 0), len(texels))

    def add_light_volume(self, minimum, maximum, indirect, direct):
        """The coefficients are indexed [z, y, x, coefficient, channel]."""
        files = [f"{name}_{len(self.fields['light_volumes'])}.bin" for name in ("indirect", "direct")]
        for file, coefficients in zip(files, (indirect, direct), strict=True):
            coefficients.astype("<f4").tofile(self.directory / file)
        self.fields["light_volumes"].append(
            model.LightVolume(model.Bounds(minimum, maximum), indirect.shape[2::-1], *files)
        )

    def add_light(
        self, light_type, intensity, position=(0, 0, 0), color=(1, 1, 1), mobility="STATIONARY", **fields
    ):
        """Add a light that points along −Z, on a node that is scaled and rotated."""
        name = fields.pop("name", light_type.title())
        node = self.add_node(name, "LIGHT", create_matrix(position, 2.0, 1.0))
        matrix, is_baked = create_matrix(position), mobility == "STATIC"
        self.fields["lights"].append(
            model.Light(name, light_type, mobility, is_baked, node, matrix, color, intensity, **fields)
        )

    def write_panorama(self, name, compute_radiance, width=64):
        longitudes = (np.arange(width) + 0.5) / width * 2 * pi - pi
        polar_angles = (np.arange(width // 2)[:, None] + 0.5) / width * 2 * pi
        radii = np.sin(polar_angles)
        directions = np.dstack(
            np.broadcast_arrays(radii * np.cos(longitudes), np.cos(polar_angles), radii * np.sin(longitudes))
        )
        return model.Panorama(
            self._write_pixels(f"environment/{name}.exr", compute_radiance(directions) / 2),
            width,
            width // 2,
            2.0,
        )

    def set_display(self, view_transform, encode_light, exposure=0.0):
        """`encode_light` maps exposed RGB to display values."""
        steps = _LUT_TOE * (2 ** np.linspace(0, _LUT_STOPS, _LUT_SIZE) - 1)
        green, blue, red = np.meshgrid(steps, steps, steps, indexing="ij")
        values = encode_light(np.stack([red, green, blue], axis=-1) * 2**exposure).reshape(_LUT_SIZE, -1, 3)
        file = self._write_pixels("display.exr", values)
        self.fields["display"] = model.Display(
            file, _LUT_SIZE, _LUT_TOE, _LUT_STOPS, view_transform, "None", exposure, 1.0, False
        )

    def export_level(self, engine):
        """Write the model and run the writer of `engine`. Return what the engine cannot show."""
        write_glb(
            self.directory / "level.glb",
            self.document | {"buffers": [{"byteLength": len(self._binary)}]},
            self._binary,
        )
        level = model.Level(**{"name": "Quads", "model_file": "level.glb"} | self.fields)
        return load_writer(engine).write(
            level, WriteContext(self.directory, self.directory, ExportSettings())
        )
