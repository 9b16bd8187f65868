from functools import partial

import bpy
import numpy as np
import pytest

from cubelight.addon.blender.modal_job import ModalJobRunner
from cubelight.addon.capture.probes import add_probe, store_cubemap
from cubelight.addon.convert.output import OutputSettings, write_cubemap
from cubelight.addon.convert.reading import read_cubemap
from cubelight.addon.cube.faces import sample_cubemap
from cubelight.addon.cube.test_pattern import create_test_cubemap
from cubelight.addon.reflections.skybox import find_sky_group
from cubelight.addon.scene.file_io import load_empty_scene
from support.files import save_blend
from support.scenes import add_camera, compute_camera_rays, render_image, set_up_render
from support.snapshot import create_snapshot
from support.window import run_gui_test

CUBE = create_test_cubemap(32)


def test_import_cubemap_creates_skybox(scene, tmp_path):
    files = write_cubemap(CUBE, tmp_path / "sky.tga", OutputSettings("quake")).files
    bpy.ops.cubelight.import_cubemap(filepath=str(files[3]))
    _, rays = compute_camera_rays(add_camera((0, 0, 0), (1, 1, 1), lens=12), (32, 32))
    assert np.abs(render_image(size=(32, 32), samples=1) - sample_cubemap(CUBE, rays)).mean() < 0.005


def test_import_cubemap_as_image_packs_panorama(scene, tmp_path):
    write_cubemap(CUBE, tmp_path / "sky.ktx2")
    bpy.ops.cubelight.import_cubemap(filepath=str(tmp_path / "sky.ktx2"), use_as="IMAGE", size=16)
    (image,) = bpy.data.images
    assert (image.size[:], bool(image.packed_file), image.users, scene.world) == ((64, 32), True, 1, None)


def test_export_and_convert_do_not_modify_scene(scene, tmp_path):
    assert not bpy.ops.cubelight.export_cubemap.poll()
    store_cubemap(add_probe(scene.collection), CUBE)
    expected = create_snapshot()
    first, second = str(tmp_path / "a.dds"), str(tmp_path / "b.exr")
    bpy.ops.cubelight.export_cubemap(filepath=first, engine="unreal", format="rgba32f")
    bpy.ops.cubelight.convert_cubemap(source=first, filepath=second, layout="cross")
    assert np.array_equal(read_cubemap(second).cube.faces, CUBE.faces)
    assert create_snapshot() == expected


def test_export_cubemap_rejects_ambiguous_probe(scene, tmp_path):
    for name, size in (("A", 4), ("B", 8)):
        store_cubemap(add_probe(scene.collection, name=name), create_test_cubemap(size))
    with pytest.raises(RuntimeError, match="select the one"):
        bpy.ops.cubelight.export_cubemap(filepath=str(file := tmp_path / "a.dds"))
    bpy.ops.cubelight.export_cubemap(filepath=str(file), probe="B")
    assert read_cubemap(file).size == 8


def test_export_cubemap_refuses_to_replace_a_texture_of_the_scene(scene, tmp_path):
    store_cubemap(add_probe(scene.collection), CUBE)
    path = write_cubemap(create_test_cubemap(4), tmp_path / "sky.png", OutputSettings("threejs")).files[2]
    content = path.read_bytes()
    bpy.data.images.load(str(path)).use_fake_user = True
    with pytest.raises(RuntimeError, match="it is an input"):
        bpy.ops.cubelight.export_cubemap(filepath=str(tmp_path / "sky.png"), engine="threejs")
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("operator", "texture_name", "arguments"),
    [
        ("export_test_cube", "a.png", {"size": 4}),
        ("export_test_cube", "a_nz.png", {"size": 4, "layout": "faces"}),
        ("convert_cubemap", "a.png", {"source": "//source.dds"}),
        ("check_report", "a.png", {}),
        ("export_mirror", "a.png", {}),
        ("capture_mirror", "a_0002.png", {"animation": True}),
    ],
)
def test_export_operator_replaces_a_file_only_if_the_scene_does_not_read_it(
    scene, tmp_path, operator, texture_name, arguments
):
    write_cubemap(CUBE, tmp_path / "source.dds")
    texture_path = write_cubemap(create_test_cubemap(2), tmp_path / texture_name).files[0]
    previous_content = texture_path.read_bytes()
    image = bpy.data.images.load(str(texture_path))
    image.use_fake_user = True
    add_camera((0, -5, 1))
    set_up_render(size=(8, 8), samples=1)
    scene.frame_end = 2
    bpy.ops.cubelight.add_mirror(new=True, samples=1)
    save_blend(tmp_path / "level.blend")
    export = partial(getattr(bpy.ops.cubelight, operator), filepath="//a.png", **arguments)

    with pytest.raises(RuntimeError, match=f"{texture_name}: it is an input"):
        export()
    assert texture_path.read_bytes() == previous_content

    bpy.data.images.remove(image)
    export()
    assert texture_path.read_bytes() != previous_content


def find_file_browser():
    windows = bpy.context.window_manager.windows
    areas = [(window, area) for window in windows for area in window.screen.areas]
    return next(((window, area) for window, area in areas if area.type == "FILE_BROWSER"), None)


def open_file_browser(window, operator, **arguments):
    window.invoke_operator(operator, **arguments)
    yield from window.wait_until(find_file_browser, 20)
    yield 0.5
    return find_file_browser()[1].spaces.active


def close_file_browser(window, button):
    with bpy.context.temp_override(window=find_file_browser()[0], area=find_file_browser()[1]):
        button()
    yield from window.wait_until(lambda: not find_file_browser(), 20)
    yield
    yield from window.wait_until_idle()


def run_file_browser_session(window):
    load_empty_scene()
    yield
    yield from window.open_sidebar(expanded_prefixes=["CUBELIGHT_PT_convert"])
    window.set_wireframe_shading()
    yield from open_file_browser(window, "cubelight.import_cubemap")
    yield from close_file_browser(window, bpy.ops.file.cancel)

    space = yield from open_file_browser(window, "cubelight.export_test_cube", mips="box", size=16)
    space.params.directory = bytes(window.directory)
    space.params.filename = "typed.png"  # The hidden `mips` option must be ignored.
    yield from window.save_screenshot("export.png")
    yield from close_file_browser(window, bpy.ops.file.execute)
    file = window.directory / "typed.png"
    assert read_cubemap(file).size == 16

    bpy.ops.ed.undo_push()
    write_cubemap(CUBE, file := file.with_suffix(".ktx2"))
    window.invoke_operator(
        "wm.drop_import_file", directory=f"{window.directory}/", files=[{"name": file.name}]
    )
    yield from window.wait_until(lambda: find_sky_group(bpy.context.scene) and not ModalJobRunner.current, 20)
    yield from window.save_screenshot("sidebar.png")
    with window.override_view_context():
        bpy.ops.ed.undo()
    assert not find_sky_group(bpy.context.scene)

    with window.override_view_context():
        add_camera((0, -5, 1))
        set_up_render(size=(8, 8), samples=1)
        bpy.ops.cubelight.add_mirror(new=True)
    for operator, name in (("export_mirror", "reflection.exr"), ("check_report", "check.html")):
        space = yield from open_file_browser(window, f"cubelight.{operator}")
        space.params.directory = bytes(window.directory)
        yield from close_file_browser(window, bpy.ops.file.execute)
        assert (window.directory / name).stat().st_size > 100


def test_operators_run_from_file_browser_and_file_drop(tmp_path):
    run_gui_test(run_file_browser_session, tmp_path)
