"""The demo's base scene, without Cubelight's effects: a colonnade around a pool."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import bpy
from mathutils import Vector

from ...shaders.graph.arrange import arrange_nodes
from ...shaders.graph.builder import add_node, get_or_create_node_tree, length, saturate
from ..blender.accessors import get_lightmap_properties
from .dusk import SUN_DIRECTION

_COLUMN_Y_POSITIONS = (-3.0, 0.0, 3.0, 6.0, 9.0, 12.0)


@dataclass(frozen=True)
class Courtyard:
    lamp: bpy.types.Object
    water: bpy.types.Object
    ball: bpy.types.Object
    ring: bpy.types.Object
    glow_sprites: list[bpy.types.Object]


def build_courtyard(scene: bpy.types.Scene) -> Courtyard:
    stone, clay = (
        _create_diffuse_material("Stone", (0.72, 0.62, 0.5)),
        _create_diffuse_material("Clay", (0.52, 0.17, 0.09)),
    )
    camera = _add_oriented_object(scene, bpy.data.cameras.new("Camera"), (1.5, -6.4, 1.35), (-0.25, 3, 1.55))
    camera.data.lens, scene.camera = 26, camera
    sun = _add_oriented_object(scene, bpy.data.lights.new("Sun", "SUN"), tuple(SUN_DIRECTION * 12), (0, 0, 0))
    sun.data.energy, sun.data.color, sun.data.angle = 5, (1, 0.66, 0.38), 0.03

    _add_box("Pool floor", _create_diffuse_material("Tiles", (0.03, 0.2, 0.22)), (0, 3, -0.7), (7, 20, 0.2))
    _add_box("Landing", stone, (0, 14, -0.3), (13, 3, 0.9))
    column = None
    for side in (-1, 1):
        _add_box("Walk", stone, (side * 4.9, 2.75, -0.3), (3.2, 19.5, 0.9))
        _add_box("Beam", clay, (side * 4.2, 4.5, 4.3), (0.9, 16.4, 0.5))
        for y in _COLUMN_Y_POSITIONS:
            column = _add_column(stone, (side * 4.2, y, 0.15), column)
    _add_box("Gate", clay, (0, 12, 4.3), (7.5, 0.9, 0.5))
    _add_box("Wall", clay, (6.3, 4.5, 1.65), (0.4, 16, 3))
    _add_box("Plinth", stone, (0, 1.5, -0.15), (1.3, 1.3, 0.9))
    for x, y, height in ((-15, 36, 9), (-3, 50, 13), (10, 40, 9.5), (26, 46, 14), (-32, 30, 7)):
        transform = {"location": (x, y, height / 2 - 1), "rotation": (0, 0, 0.5)}
        pyramid = _add_primitive(
            "cone", "Pyramid", clay, vertices=4, radius1=height * 1.1, depth=height, **transform
        )
        get_lightmap_properties(pyramid).resolution = 32

    ball = _add_primitive(
        "uv_sphere", "Ball", stone, radius=0.95, location=(0, 1.5, 1.25), segments=64, ring_count=32
    )
    ring = _add_primitive(
        "torus",
        "Ring",
        _create_diffuse_material("Glaze", (0.05, 0.4, 0.45)),
        major_radius=0.42,
        minor_radius=0.15,
        location=(-3.55, 1.3, 0.72),
        rotation=(1.57, 0, 0.6),
    )
    water = _add_primitive(
        "plane",
        "Water",
        _create_diffuse_material("Water", (0.01, 0.06, 0.08)),
        size=1,
        location=(0, 2.75, -0.05),
    )
    water.scale = (6.6, 19.5, 1)
    lamp = _add_oriented_object(scene, bpy.data.lights.new("Lamp", "POINT"), (-1.2, -1.5, 2.7), (0, 0, 0))
    lamp.data.energy, lamp.data.color = 60, (1, 0.8, 0.6)
    glow_material = _create_glow_material()
    camera_rotation = camera.rotation_euler
    glow_sprites = [
        _add_primitive(
            "plane", "Glow", glow_material, size=1.3, location=(side * 3.6, y, 2.7), rotation=camera_rotation
        )
        for side in (-1, 1)
        for y in _COLUMN_Y_POSITIONS[1:5]
    ]
    return Courtyard(lamp, water, ball, ring, glow_sprites)


def _create_diffuse_material(name: str, color: Sequence[float]) -> bpy.types.Material:
    material = bpy.data.materials.new(name)
    material.diffuse_color = (*color, 1)
    tree = get_or_create_node_tree(material)
    tree.nodes.clear()
    surface = add_node(tree, "BsdfPrincipled", {"Base Color": color, "Roughness": 0.8})
    add_node(tree, "OutputMaterial", {"Surface": surface[0]})
    arrange_nodes(tree)
    return material


def _create_glow_material() -> bpy.types.Material:
    """Return an emissive sprite material with a radial falloff to black."""
    material = bpy.data.materials.new("Glow")
    tree = get_or_create_node_tree(material)
    tree.nodes.clear()
    falloff = saturate(1 - length(add_node(tree, "TexCoord")["Object"]) / 0.65)
    light = add_node(tree, "Emission", {"Color": (falloff**3 + falloff**14 * 30) * (1.6, 0.62, 0.16)})
    add_node(tree, "OutputMaterial", {"Surface": light[0]})
    arrange_nodes(tree)
    return material


def _add_primitive(
    primitive: Literal["cone", "cube", "cylinder", "plane", "torus", "uv_sphere"],
    name: str,
    material: bpy.types.Material,
    **arguments: object,
) -> bpy.types.Object:
    getattr(bpy.ops.mesh, f"primitive_{primitive}_add")(**arguments)
    obj = bpy.context.object
    obj.name = obj.data.name = name
    obj.data.materials.append(material)
    obj.data.shade_smooth()
    obj.data.set_sharp_from_angle(angle=0.7)
    return obj


def _add_box(
    name: str, material: bpy.types.Material, location: Sequence[float], size: Sequence[float]
) -> bpy.types.Object:
    return _add_primitive("cube", name, material, location=location, scale=[side / 2 for side in size])


def _add_column(
    material: bpy.types.Material, base_location: Sequence[float], template: bpy.types.Object | None
) -> bpy.types.Object:
    """Add a column that shares the mesh of `template`, if given, to demonstrate per-instance lightmaps."""
    if template:
        column = template.copy()
        bpy.context.collection.objects.link(column)
    else:
        slabs = [_add_box("Slab", material, (0, 0, z), (0.85, 0.85, 0.2)) for z in (0.1, 3.8)]
        column = _add_primitive(
            "cylinder", "Column", material, radius=0.3, depth=3.5, location=(0, 0, 1.95), vertices=24
        )
        with bpy.context.temp_override(selected_editable_objects=[*slabs, column]):
            bpy.ops.object.join()
    column.location = Vector(base_location) + Vector((0, 0, 1.95))
    return column


def _add_oriented_object(
    scene: bpy.types.Scene, data: bpy.types.ID, location: Sequence[float], target: Sequence[float]
) -> bpy.types.Object:
    obj = bpy.data.objects.new(data.name, data)
    scene.collection.objects.link(obj)
    obj.location = location
    obj.rotation_euler = (Vector(target) - Vector(location)).to_track_quat("-Z", "Y").to_euler()
    return obj
