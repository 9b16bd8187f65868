"""A bake decodes each texture once, which must change neither its light nor the scene."""

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.jobs import run
from cubelight.addon.lightmap.texture_preloading import preload_textures
from cubelight.addon.lightmap.volume_bake import bake_light_volumes
from cubelight.addon.scene.traversal import read_scene_geometry
from cubelight.shaders.graph.builder import add_node, set_input
from support.lightmaps import add_floor, add_sun, create_bake_job, create_uv_grid, run_bake
from support.scenes import add_camera, create_emission_material, render_image


def add_textured_ceiling(path):
    """Add a floor that sees only a ceiling, which emits the image at `path`. Return the texture node."""
    add_floor(size=0.2)
    material = create_emission_material(1)
    tree = material.node_tree
    texture = add_node(tree, "TexImage", image=bpy.data.images.load(str(path)))
    set_input(next(node for node in tree.nodes if node.type == "EMISSION").inputs["Color"], texture[0])
    add_floor("Ceiling", 100, material=material, location=(0, 0, 0.5), rotation_euler=(np.pi, 0, 0))
    return texture.node


def save_texture(path):
    Image.new("RGB", (4, 4), (255, 188, 0)).save(path)
    return path


@pytest.mark.parametrize("storage", ["file", "packed", "non-color", "linked"])
def test_texture_lights_the_floor_and_is_unchanged(scene, tmp_path, storage):
    node = add_textured_ceiling(save_texture(tmp_path / "Décor 1.png"))
    if storage == "packed":
        node.image.pack()
        node.image.buffers_free()
    elif storage == "non-color":
        node.image.colorspace_settings.name = "Non-Color"
    elif storage == "linked":
        node.image.filepath_raw = "//Décor 1.png"
        bpy.data.libraries.write(str(tmp_path / "library.blend"), {node.image})
        with bpy.data.libraries.load(str(tmp_path / "library.blend"), link=True) as (source, target):
            target.images = source.images
        node.image = target.images[0]
    image, images = node.image, set(bpy.data.images)
    light = run_bake(samples=64).sample("Floor", create_uv_grid(9)).mean(axis=(0, 1))
    assert light == pytest.approx((1, 188 / 255 if storage == "non-color" else 0.503, 0), abs=0.02)
    assert (node.image, bool(image.packed_file)) == (image, storage == "packed")
    assert not [added for added in set(bpy.data.images) - images if added.name.startswith("Décor")]


@pytest.mark.parametrize("is_volume_bake", [False, True])
def test_texture_file_is_read_once_and_a_cancel_restores_its_node(scene, tmp_path, is_volume_bake):
    node = add_textured_ceiling(save_texture(tmp_path / "texture.png"))
    scene.cubelight_light_volumes.light_volumes = is_volume_bake
    job = bake_light_volumes(scene, bpy.context.view_layer) if is_volume_bake else create_bake_job(tmp_path)
    image = node.image
    next(step for step in job if step.task)
    assert node.image.packed_file
    assert node.image.has_data
    job.close()
    assert node.image == image
    assert not image.packed_file


def test_missing_texture_does_not_stop_the_bake(scene, tmp_path):
    node = add_textured_ceiling(save_texture(tmp_path / "texture.png"))
    (tmp_path / "texture.png").unlink()
    assert np.isfinite(run_bake().atlases[0]).all()
    assert not node.image.packed_file


def run_preloading(cleanup, scene):
    run(preload_textures(cleanup, scene, read_scene_geometry(scene, bpy.context.view_layer)))


@pytest.mark.parametrize("kind", ["straight", "premultiplied", "16-bit"])
def test_preload_textures_keeps_the_rendered_color_of_a_translucent_image(scene, tmp_path, kind):
    source = bpy.data.images.new("Source", 4, 4, alpha=True, float_buffer=kind == "16-bit")
    source.generated_color, source.file_format = (0.8, 0.5, 0.2, 0.3), "PNG"
    source.save(filepath=str(tmp_path / "texture.png"))
    node = add_textured_ceiling(tmp_path / "texture.png")
    node.image.alpha_mode = "PREMUL" if kind == "premultiplied" else "STRAIGHT"
    emission = node.outputs["Color"].links[0].to_node
    node.id_data.links.new(node.outputs["Alpha"], emission.inputs["Strength"])
    add_camera((0, 0, 5))
    expected = render_image(size=(4, 4))
    with CleanupStack() as cleanup:
        run_preloading(cleanup, scene)
        assert render_image(size=(4, 4)) == pytest.approx(expected, abs=0.003)


def test_preload_textures_keeps_an_image_with_unsaved_paint(scene, tmp_path):
    node = add_textured_ceiling(save_texture(tmp_path / "texture.png"))
    node.image.pixels[:] = (0, 1, 0, 1) * 16
    with CleanupStack() as cleanup:
        run_preloading(cleanup, scene)
        assert node.image.pixels[:4] == (0, 1, 0, 1)
    assert node.image.is_dirty


def test_preload_textures_leaves_the_private_material_of_a_hidden_object_unchanged(scene, tmp_path):
    node = add_textured_ceiling(save_texture(tmp_path / "texture.png"))
    hidden = add_floor("Hidden", material=bpy.data.objects["Ceiling"].active_material)
    add_sun()
    with bpy.context.temp_override(active_object=hidden, object=hidden, selected_objects=[hidden]):
        bpy.ops.cubelight.add_phong()
    hidden.hide_render = True
    with CleanupStack() as cleanup:
        run_preloading(cleanup, scene)
        bpy.context.view_layer.update()
    bpy.context.view_layer.update()
    assert hidden.active_material.node_tree != node.id_data
    assert hidden.active_material.node_tree.nodes[node.name].image == node.image
