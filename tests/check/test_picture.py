import bpy
import gpu
import numpy as np
import pytest
from mathutils import Matrix

from cubelight.addon.check.density import GRID_SHADE, MOVABLE_COLOR, OVERLAP_COLOR
from cubelight.addon.check.overlay.batches import create_batches
from cubelight.addon.check.overlay.draw import DensityOverlayRenderer
from cubelight.addon.check.report.density_image import render_density_image
from cubelight.addon.check.report.figures import HISTOGRAM_EDGES, compute_histogram
from cubelight.addon.jobs import run
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.addon.uv.allocation import allocate_texels
from cubelight.addon.uv.settings import CheckSettings
from support.levels import add_scatter, add_tiles
from support.scenes import add_camera, add_primitive, compute_camera_rays


def read_current_geometry():
    return read_scene_geometry(bpy.context.scene, bpy.context.view_layer)


def render_image(size=128):
    scene = bpy.context.scene
    scene.render.resolution_x = scene.render.resolution_y = size
    return run(render_density_image(read_current_geometry(), scene, CheckSettings(resolution=64), size))[
        ..., :3
    ]


def add_top_camera():
    camera = add_camera((0.5, 0.5, 5), (0.5, 0.5, 0), type="ORTHO", ortho_scale=1)
    camera.rotation_euler = (0, 0, 0)


def test_density_image_shows_ramp_color_and_texel_grid(scene):
    add_tiles()
    add_top_camera()
    rows, columns = np.indices((256, 256)) // 4
    shade = np.where((63 - rows + columns) % 2, GRID_SHADE, 1)
    assert np.allclose(render_image(256), shade[..., None] * (0.616, 0.384, 0), atol=1e-4)


def test_density_image_grid_is_perspective_correct_after_near_clipping(scene):
    add_tiles(size=8).cubelight_lightmap.resolution = 8
    origins, directions = compute_camera_rays(add_camera((4.2, 2, 1), (4, 5, 0), lens=24), (128, 128))
    points = origins - directions * (origins[..., 2] / directions[..., 2])[..., None]
    x, y = points[..., 0], points[..., 1]
    is_floor = (directions[..., 2] < 0) & (y < 6) & (np.abs(x - 4) < 3.5)
    expected = np.where((np.floor(x) + np.floor(y)) % 2, GRID_SHADE, 1)
    assert is_floor[-1].all()
    assert np.allclose(render_image()[..., 2][is_floor], expected[is_floor], atol=0.01)


def test_density_image_shows_nearest_surface_and_movable_color(scene):
    add_tiles("Above", location=(0.5, 0, 1)).cubelight_lightmap.mobility = "MOVABLE"
    add_tiles("Below")
    add_top_camera()
    pixels = render_image()
    assert np.allclose(pixels[:, 66:], MOVABLE_COLOR)
    assert not pixels[:, :62, 2].any()


def test_density_image_stripes_only_overlapping_texels(scene):
    add_tiles(boxes=[(0, 0, 1, 1), (0.5, 0.5, 0.5, 0.5)])
    add_top_camera()
    pixels = render_image(256)[::2, ::2]
    is_black = ~pixels.any(axis=2)
    assert is_black[:64, 64:].mean() == pytest.approx(1 / 3, abs=0.02)
    assert not is_black[64:].any()
    assert not is_black[:, :64].any()
    assert np.allclose(pixels[:64, 64:].max(axis=(0, 1)), OVERLAP_COLOR)


def test_density_image_without_camera_frames_scene_and_culls_backfaces(scene):
    add_primitive("cube", size=6).data.flip_normals()
    add_primitive("cube").cubelight_lightmap.mobility = "MOVABLE"
    pixels = render_image()
    assert np.allclose(pixels[42, 70], MOVABLE_COLOR)
    assert np.ptp(np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])) == 0


def test_histogram_sums_area_per_density(scene):
    add_tiles(size=3.2)
    add_scatter(100, add_tiles(size=0.8))
    areas = np.array(compute_histogram(read_current_geometry(), CheckSettings(resolution=64)))
    assert areas[np.searchsorted(HISTOGRAM_EDGES, [1, 4]) - 1] == pytest.approx([3.2**2, 101 * 0.8**2])
    assert np.count_nonzero(areas) == 2


@pytest.mark.skipif(not hasattr(gpu, "init"), reason="before 5.2 only a window has a GPU context")
def test_viewport_shader_matches_density_image(scene):
    add_tiles(boxes=[(0, 0, 1, 1)], size=0.25, scale=(-2, 4, 1), location=(0.5, 0, 0))
    add_tiles(location=(0.5, 0.5, 0), size=0.5).cubelight_lightmap.resolution = 8
    add_tiles(location=(0.5, 0, 0), size=0.5).cubelight_lightmap.mobility = "MOVABLE"
    add_top_camera()
    gpu.init()
    offscreen = gpu.types.GPUOffScreen(512, 512, format="RGBA32F")
    with offscreen.bind():
        view = Matrix.Translation((-1, -1, 0)) @ Matrix.Scale(2, 4)
        scene_geometry, settings = read_current_geometry(), CheckSettings(resolution=64)
        DensityOverlayRenderer().draw(
            create_batches(scene_geometry.instance_groups, allocate_texels(scene_geometry, settings)),
            set(),
            settings,
            1.0,
            view,
        )
    actual = np.array(offscreen.texture_color.read().to_list())[::-1, :, :3]
    offscreen.free()
    assert (np.abs(actual - render_image(512)).max(axis=2) < 0.01).mean() > 0.99
