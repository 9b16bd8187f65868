"""Bake the open scene, and sample its lightmaps from the output files, as an engine does."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.images import read_raw_pixels
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.bake import bake
from cubelight.addon.lightmap.output import Destination
from cubelight.addon.lightmap.settings import BakeSettings, OutputSettings
from cubelight.addon.render.render_scene import can_denoise

from .levels import SQUARE, add_mesh_object
from .scenes import add_camera, add_light, add_primitive, create_diffuse_material

needs_denoiser = pytest.mark.skipif(not can_denoise(), reason="this build has no denoiser")


@dataclass
class Lightmaps:
    index: dict
    #: (height, width, 3), bottom row first.
    atlases: list
    result: object = None
    #: (height, width, 4) for each atlas of a directional bake.
    directions: list = ()

    @classmethod
    def read(cls, file, result=None):
        index = json.loads(file.read_text(encoding="utf-8"))
        atlases = [read_raw_pixels(file.parent / atlas["file"])[::-1, :, :3] for atlas in index["atlases"]]
        entries = [atlas["direction"] for atlas in index["atlases"] if "direction" in atlas]
        directions = [read_raw_pixels(file.parent / entry["file"])[::-1] for entry in entries]
        return cls(index, atlases, result, directions)

    @property
    def instances(self):
        return {instance["name"]: instance for instance in self.index["instances"]}

    def sample(self, name, uvs=(0.5, 0.5)):
        """Return bilinear samples at the (..., 2) lightmap `uvs` of the instance `name`."""
        instance = self.instances[name]
        atlas = self.atlases[instance["atlas"]]
        positions = (np.asarray(uvs) * instance["scale"] + instance["offset"]) * atlas.shape[1::-1] - 0.5
        x, y = np.moveaxis(np.floor(positions).astype(int), -1, 0)
        weight_x, weight_y = np.moveaxis(positions % 1, -1, 0)[..., None]
        rows = [atlas[row, x] * (1 - weight_x) + atlas[row, x + 1] * weight_x for row in (y, y + 1)]
        return rows[0] * (1 - weight_y) + rows[1] * weight_y

    def sample_direction(self, name, uvs=(0.5, 0.5)):
        return Lightmaps(self.index, self.directions).sample(name, uvs)

    def sample_faces(self, obj):
        """Return the lightmap value at each face center, and each face's world-space unit normal."""
        mesh = obj.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
        uvs = np.array([corner.vector for corner in mesh.uv_layers[self.instances[obj.name]["uv_map"]].uv])
        normal_matrix = obj.matrix_world.to_3x3().inverted().transposed()
        normals = np.array([(normal_matrix @ face.normal).normalized() for face in mesh.polygons])
        return self.sample(obj.name, [uvs[face.loop_indices].mean(axis=0) for face in mesh.polygons]), normals


def create_bake_job(directory, output=None, view=None, objects=None, **settings):
    settings = BakeSettings(**{"samples": 8, "denoise": False} | settings)
    output, destination = OutputSettings(**output or {}), Destination(Path(directory), "level")
    return bake(
        bpy.context.scene, bpy.context.view_layer, settings, output, destination, view=view, objects=objects
    )


def run_bake(directory=None, **arguments):
    with tempfile.TemporaryDirectory() as temp_directory:
        result = run(create_bake_job(directory or temp_directory, **arguments))
        return Lightmaps.read(Path(directory or temp_directory, "level_lightmap.json"), result)


def add_floor(name="Floor", size=4.0, resolution=16, material=None, **values):
    """Add an upward-facing square centered on its origin, with lightmap UVs along x and y."""
    corners = np.pad((SQUARE - 0.5) * size, ((0, 0), (0, 1)))
    obj = add_mesh_object(name, corners, [(0, 1, 2, 3)], SQUARE, **values)
    obj.cubelight_lightmap.resolution = resolution
    if material:
        obj.data.materials.append(material)
    return obj


def add_sun(irradiance=np.pi, direction=(0, 0, 1)):
    """With the default `irradiance`, a surface that faces the sun bakes to 1."""
    light = add_light("SUN", irradiance, location=direction)
    light.data.angle = 0
    return light


def create_uv_grid(count=33):
    """Return (count, count, 2) UVs over the unit square, including its edges."""
    return np.stack(np.meshgrid(*[np.linspace(0, 1, count)] * 2), axis=-1)


def create_cornell_box(material=create_diffuse_material):
    """Build a Cornell box with a cube and an area light, and return its camera."""
    walls = {
        "Floor": ((0, 0, -1), (0, 0, 0), 0.7),
        "Ceiling": ((0, 0, 1), (np.pi, 0, 0), 0.7),
        "Back": ((0, 1, 0), (np.pi / 2, 0, 0), 0.7),
        "Red": ((-1, 0, 0), (0, np.pi / 2, 0), (0.7, 0.1, 0.1)),
        "Green": ((1, 0, 0), (0, -np.pi / 2, 0), (0.1, 0.7, 0.1)),
    }
    for name, (location, rotation, color) in walls.items():
        add_floor(name, 2, 24, material(color), location=location, rotation_euler=rotation)
    block = add_primitive(
        "cube", material((0.3, 0.4, 0.7)), size=0.7, location=(0.3, 0.2, -0.65), rotation=(0, 0, 0.5)
    )
    block.cubelight_lightmap.resolution = 40
    add_light("AREA", 14, location=(0, -0.2, 0.98), target=(0, -0.2, 0)).data.size = 0.8
    return add_camera((0, -3.4, 0), lens=50)
