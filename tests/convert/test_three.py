"""Render exports in three.js with a glTF of the scene, and compare them with Blender's render."""

import bpy
import numpy as np

from cubelight.addon.convert.output import OutputSettings, write_cubemap
from cubelight.addon.convert.sky import set_sky
from cubelight.addon.cube.faces import sample_cubemap
from cubelight.addon.cube.ggx import compute_irradiance
from cubelight.addon.cube.test_pattern import create_test_cubemap
from support.browser import render_in_three, require_three, run_script
from support.scenes import add_camera, add_primitive, create_emission_material, render_image

SIZE = 96
FILES = {
    "faces.png": "faces",
    "faces.hdr": "faces",
    "cube.dds": "auto",
    "sky.hdr": "panorama",
    "sky.exr": "auto",
}
SCRIPT = """
const loader = async (name) => new (await import(`three/addons/loaders/${name}.js`))[name]();
const six = (extension) => ["px", "nx", "py", "ny", "pz", "nz"].map((face) => `faces_${face}.${extension}`);
const panorama = (texture) => Object.assign(texture, {mapping: THREE.EquirectangularReflectionMapping});
const dds = await (await loader("DDSLoader")).loadAsync("cube.dds");
const skies = [
  Object.assign(await new THREE.CubeTextureLoader().loadAsync(six("png")), {minFilter: THREE.LinearFilter}),
  await (await loader("HDRCubeTextureLoader")).loadAsync(six("hdr")),
  Object.assign(new THREE.CompressedCubeTexture(dds.image, dds.format),
    {colorSpace: THREE.SRGBColorSpace, minFilter: THREE.LinearFilter, needsUpdate: true}),
  panorama(await (await loader("HDRLoader")).loadAsync("sky.hdr")),
  panorama(await (await loader("EXRLoader")).loadAsync("sky.exr")),
];
const {scene: model, cameras} = await new GLTFLoader().loadAsync("scene.glb");
const scene = new THREE.Scene().add(model);
return skies.flatMap((sky) => cameras.map(
  (camera) => picture(Object.assign(scene, {background: sky}), camera, 96, 96)));
"""
HARMONICS_SCRIPT = """
const light = new (await import("three")).SphericalHarmonics3();
light.fromArray((await (await fetch("light.json")).json()).radiance.flat());
return NORMALS.map(([x, y, z]) => light.getIrradianceAt({x, y, z}, light.coefficients[0].clone()).toArray());
"""


def test_three_js_render_matches_blender_render(scene, tmp_path):
    cube = create_test_cubemap(128)
    for name, layout in FILES.items():
        write_cubemap(cube, tmp_path / name, OutputSettings("threejs", layout))
    write_cubemap(cube, tmp_path / "world.exr", OutputSettings(layout="panorama"))
    set_sky(scene, tmp_path / "world.exr")
    for color in np.eye(3):
        add_primitive("cube", create_emission_material(color), size=0.6, location=3 * color + 0.8)
    scene.render.resolution_x = scene.render.resolution_y = SIZE
    cameras = [add_camera((0, 0, 0), target, lens=9) for target in ((1, 1, 1), (-1, -1, -1))]
    bpy.ops.export_scene.gltf(filepath=str(tmp_path / "scene.glb"), export_cameras=True)

    images = render_in_three(tmp_path, SCRIPT)

    for index, camera in enumerate(cameras):
        scene.camera = camera
        expected = render_image(size=(SIZE, SIZE), samples=1)[..., :3]
        for name, image in zip(FILES, images[index::2], strict=True):
            assert np.abs(image[..., :3] - expected).mean() < 0.01, name
        assert np.abs(expected[:, ::-1] - expected).mean() > 0.05, "the expected image must be asymmetric"


def test_three_js_harmonics_match_irradiance(tmp_path):
    cube = create_test_cubemap(64)
    write_cubemap(cube, tmp_path / "light.json", OutputSettings("threejs"))
    normals = np.random.default_rng(0).normal(size=(50, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    y_up = normals[:, [0, 2, 1]] * (1, 1, -1)
    require_three()
    actual = run_script(tmp_path, HARMONICS_SCRIPT.replace("NORMALS", str(y_up.tolist())))
    assert np.allclose(
        np.divide(actual, np.pi), sample_cubemap(compute_irradiance(cube, 32), normals)[:, :3], atol=0.01
    )
