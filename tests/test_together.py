"""Interactions between features."""

import bpy
import pytest

from cubelight.addon.fog import fog
from cubelight.addon.lightmap.staleness import find_changes
from cubelight.addon.reflections.chrome import add_chrome
from cubelight.addon.render.render_scene import RENDER_ENGINES
from support.lightmaps import add_floor, add_sun, run_bake
from support.scenes import add_camera, add_light, add_primitive, create_diffuse_material, render_image
from support.skies import create_cubemap


def test_fix_all_keeps_ray_tracing_for_live_mirrors(scene):
    scene.render.engine = RENDER_ENGINES["eevee"]
    add_light("SUN", 1)
    add_primitive("plane", create_diffuse_material(0.5))
    bpy.ops.cubelight.add_mirror()
    bpy.ops.cubelight.fix_all()
    assert scene.eevee.use_raytracing


def test_fog_does_not_invalidate_bake(scene):
    add_floor()
    add_sun()
    run_bake()
    bpy.ops.cubelight.add_fog()
    fog.control(scene, "range").default_value = 3
    assert find_changes(scene, bpy.context.view_layer) == []
    bpy.ops.cubelight.remove_fog()
    assert find_changes(scene, bpy.context.view_layer) == []


def test_chrome_ambient_term_excludes_baked_light(scene):
    add_chrome([add_floor(material=create_diffuse_material(0.5))], create_cubemap(size=4), amount=0)
    add_sun(irradiance=9)
    add_camera((0, -1, 3))
    run_bake(view="baked")
    bpy.context.view_layer.update()
    assert render_image(size=(8, 8))[4, 4, :3] == pytest.approx(0.5, abs=0.01)
    assert find_changes(scene, bpy.context.view_layer) == []
