"""A small level with every feature of Export Level, whose one export the tests of all engines share."""

import tempfile
from functools import cache
from pathlib import Path
from shutil import copytree

import bpy
from mathutils import Matrix

from cubelight.addon import jobs
from cubelight.addon.blend import set_blend
from cubelight.addon.capture.probes import add_probe
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.demo.dusk import create_dusk_sky
from cubelight.addon.fog.fog import add_fog, set_fogged
from cubelight.addon.fog.volumes import add_fog_volume
from cubelight.addon.level.description import read_level
from cubelight.addon.level.exporting import export_level
from cubelight.addon.level.settings import ExportSettings
from cubelight.addon.mirror.editing import add_mirrors
from cubelight.addon.phong import add_phong
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.addon.reflections.skybox import add_skybox
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.shaders.graph.builder import add_node, set_input

from .scenes import add_camera, add_light, add_primitive, create_diffuse_material, create_emission_material

#: The name of a static box. It must stay text in every file.
ODD_NAME = "Café \"</script>' ../a\\b"
FRAME_COUNT = 5


def _add_mesh(name, primitive, color, location, *, is_movable=False, **arguments):
    obj = add_primitive(primitive, color and create_diffuse_material(color), location=location, **arguments)
    obj.name = name
    obj.cubelight_lightmap.mobility = "MOVABLE" if is_movable else "AUTO"
    return obj


def _add_empty(name, location):
    bpy.context.scene.collection.objects.link(empty := bpy.data.objects.new(name, None))
    empty.location = location
    return empty


def _add_static_objects():
    floor = _add_mesh("Floor", "plane", (0.6, 0.6, 0.6), (0, 0, 0), size=8)
    tree = floor.active_material.node_tree
    checker = add_node(tree, "TexChecker", {"Color1": (0.7, 0.7, 0.7), "Color2": (0.3, 0.4, 0.5), "Scale": 4})
    set_input(tree.nodes["Diffuse BSDF"].inputs["Color"], checker["Color"])
    _add_mesh("Wall", "cube", (0.7, 0.2, 0.1), (0, 4, 1.5), scale=(4, 0.1, 1.5))
    _add_mesh("Banner", "plane", (0.2, 0.6, 0.2), (-3, 1, 1.2), size=1.5, rotation=(1.57, 0, 1))
    group = _add_empty("Props", (2.5, 2, 0))
    group.rotation_euler.z, group["faction"] = 0.4, "blue"
    crate = _add_mesh("Crate", "cube", (0.7, 0.5, 0.2), (0, 0, 0.5), size=1)
    crate.parent, crate["health"] = group, 25
    (twin := crate.copy()).name, twin.location = ODD_NAME, (0, -1.4, 0.5)
    bpy.context.scene.collection.objects.link(twin)
    collision = _add_mesh("UBX_Crate", "cube", None, (0, 0, 0), size=1)
    collision.parent, collision.hide_render = crate, True
    for level, subdivisions in enumerate((2, 1)):
        _add_mesh(
            f"Rock_LOD{level}",
            "ico_sphere",
            (0.4, 0.4, 0.4),
            (-2.5, -1, 0.4),
            radius=0.4,
            subdivisions=subdivisions,
        )


def _add_animated_objects(scene):
    scene.frame_start, scene.frame_end = 1, FRAME_COUNT
    lift = _add_mesh("Lift", "cube", (0.8, 0.8, 0.8), (1, -1.5, 0.3), size=0.6)
    for frame, height in ((FRAME_COUNT, 1.3), (1, 0.3)):
        lift.location.z = height
        lift.keyframe_insert("location", frame=frame)
    bpy.ops.object.armature_add(location=(-1.2, -1.5, 0))
    (rig := bpy.context.object).name = "Rig"
    arm = _add_mesh("Arm", "cube", (0.8, 0.3, 0.6), (0, 0, 0), scale=(0.1, 0.1, 0.5))
    arm.data.transform(Matrix.Translation((0, 0, 0.5)))
    arm.vertex_groups.new(name="Bone").add(range(8), 1, "REPLACE")
    arm.parent = arm.modifiers.new("Armature", "ARMATURE").object = rig
    bone = rig.pose.bones[0]
    bone.rotation_mode = "XYZ"
    for frame, angle in ((FRAME_COUNT, 1.0), (1, 0.3)):
        bone.rotation_euler.z = angle
        bone.keyframe_insert("rotation_euler", frame=frame)


def _add_effects(scene, lamp, capture):
    probe = add_probe(scene.collection, (0, 0, 1.5), capture)
    ball = _add_mesh(
        "Ball", "ico_sphere", (0.8, 0.8, 0.8), (0, 1.5, 0.6), is_movable=True, radius=0.6, subdivisions=3
    )
    ball.data.shade_smooth()
    add_chrome([ball], scene)
    add_mirrors(
        [_add_mesh("Mirror", "plane", (0.1, 0.1, 0.1), (-1.5, 3.85, 1.3), size=2, rotation=(1.5708, 0, 0))]
    )
    cone = _add_mesh(
        "Cone", "cone", (0.1, 0.4, 0.8), (-1.3, 0.5, 0.5), is_movable=True, vertices=12, radius1=0.4, depth=1
    )
    add_phong([cone], lamp)
    glow = _add_mesh(
        "Glow", "plane", None, (1.3, 0.5, 1.6), is_movable=True, size=0.8, rotation=(1.5708, 0, 0)
    )
    glow.data.materials.append(create_emission_material((0.8, 0.3, 0.05)))
    set_blend(scene, [glow], "ADDITIVE")
    add_fog(scene, start=4, range=40, color=(0.5, 0.45, 0.5))
    set_fogged(cone, False)
    add_fog_volume(scene, "SPHERE", (2, 3, 1.5), 2, visibility=6, softness=0.5)
    return probe


def build_sample_level(*, texel_budget=96**2, samples=4, capture_size=16, directional=True):
    """Replace the open file by the sample level, which is not baked yet, and return its scene."""
    scene = load_empty_scene()
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "CYCLES", 480, 270
    add_camera((0.5, -7.5, 2.8), (0, 0, 0.8), lens=35)
    add_skybox(scene, create_dusk_sky(2 * capture_size), "Dusk", rotation=0.5)
    add_light("SUN", 2, (-3, -4, 6))
    lamp = add_light("POINT", 60, (0, -1, 2.5))
    lamp.cubelight_lightmap.mobility = "STATIONARY"
    add_light("SPOT", 80, (-3, -2, 3), (-2.5, -1, 0)).cubelight_lightmap.mobility = "MOVABLE"
    add_light("AREA", 30, (2.5, 2, 3), (2.5, 2, 0))
    _add_static_objects()
    _add_animated_objects(scene)
    _add_effects(scene, lamp, CaptureSettings(size=capture_size, samples=samples, denoise=False))
    bake = scene.cubelight_lightmaps
    bake.texel_budget, bake.samples, bake.directional, bake.denoise = (
        texel_budget,
        samples,
        directional,
        samples > 4,
    )
    scene.cubelight_light_volumes.probe_budget = max(texel_budget // 128, 64)
    scene.cubelight_level.texture_density = 16
    return scene


@cache
def _export_sample_level():
    directory, scene = tempfile.TemporaryDirectory(prefix="cubelight-sample-"), build_sample_level()
    settings = ExportSettings("neutral", texture_density=scene.cubelight_level.texture_density)
    jobs.run(
        export_level(scene, bpy.context.view_layer, Path(directory.name, "level"), settings, name="sample")
    )
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(directory.name, "sample.blend")), copy=True)
    return directory


def copy_sample_export(directory):
    """Copy the neutral export to `directory`, and return its description. This may replace the open file."""
    copytree(Path(_export_sample_level().name, "level"), directory, dirs_exist_ok=True)
    return read_level(Path(directory))


def open_sample_level():
    """Open the baked and captured scene of `copy_sample_export`, and return it. Do not save it."""
    bpy.ops.wm.open_mainfile(filepath=str(Path(_export_sample_level().name, "sample.blend")))
    return bpy.context.scene
