import bpy
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mathutils import Vector

from cubelight.addon import jobs
from cubelight.addon.capture.capturing import capture_cubemap
from cubelight.addon.capture.rig import Viewpoint
from cubelight.addon.capture.settings import CaptureSettings
from cubelight.addon.cube.cubemap import Cubemap
from cubelight.addon.cube.faces import (
    compute_directions,
    compute_texel_centers,
    compute_texel_directions,
    pad_faces,
)
from cubelight.addon.cube.seams import blend_views
from cubelight.shaders.graph.builder import add_node
from support.scenes import add_light, add_primitive, create_diffuse_material


def rotate_faces(faces):
    """Return the four rotations of `faces`, so that each side is the top row once."""
    return [np.rot90(faces, turn, axes=(1, 2)) for turn in range(4)]


def compute_seam_ratios(faces):
    """Return, for each face side, the mean difference across the edge ÷ the largest within three rows."""
    inward = np.zeros((3, *faces.shape), np.float32)
    for row, differences in enumerate(inward):
        for target, side in zip(rotate_faces(differences), rotate_faces(faces), strict=True):
            target[:, 0] = np.abs(side[:, row + 1] - side[:, row])
    # Padding puts the adjacent face's outermost row above the face's first row.
    interior_differences = np.array(
        [rotate_faces(pad_faces(Cubemap(differences), 1)) for differences in inward]
    )[..., :2, 2:-2, :3]
    edge_differences = np.abs(
        np.diff(np.array(rotate_faces(pad_faces(Cubemap(faces), 1)))[..., :2, 2:-2, :3], axis=2)
    )
    return edge_differences.mean(axis=(2, 3, 4)) / (
        interior_differences.mean(axis=(4, 5)).max(axis=(0, 3)) + 1e-3
    )


@given(size=st.integers(16, 40), margin=st.integers(0, 5))
def test_blend_views_preserves_consistent_views(size, margin):
    centers = compute_texel_centers(size, margin).astype(np.float32)
    views = np.pad(compute_directions(centers, centers[:, None]), [(0, 0)] * 3 + [(0, 1)])
    assert np.allclose(blend_views(views, margin)[..., :3], compute_texel_directions(size), atol=0.01)


@given(levels=st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_blend_views_makes_inconsistent_views_continuous(levels):
    views = np.ones((6, 40, 40, 4), np.float32) * np.reshape(levels, (6, 1, 1, 1)).astype(np.float32)
    faces = blend_views(views, 4)
    assert np.allclose(faces[:, 16, 16, 0], levels)
    assert compute_seam_ratios(faces).max() < 1.1


@pytest.mark.parametrize(("renderer", "samples"), [("cycles", 4), ("eevee", 4), ("workbench", 8)])
def test_capture_of_scattering_volume_has_no_seams(scene, renderer, samples):
    add_primitive(
        "uv_sphere", create_diffuse_material(0.7), radius=4, segments=96, ring_count=48
    ).data.shade_smooth()
    bpy.context.object.data.flip_normals()
    add_light("POINT", 100, location=(1, 0.6, -0.8))
    if renderer != "workbench":
        haze = add_primitive("cube", create_diffuse_material(0), size=9).active_material.node_tree
        haze.nodes.clear()
        add_node(haze, "OutputMaterial", {"Volume": add_node(haze, "VolumeScatter", {"Density": 0.05})[0]})
    scene.eevee.use_raytracing, scene.eevee.use_shadows = True, False  # Nothing here casts a shadow.
    scene.eevee.volumetric_samples = 16
    settings = CaptureSettings(size=48, samples=samples, renderer=renderer)
    job = capture_cubemap(scene, bpy.context.view_layer, Viewpoint("here", Vector((0.3, 0, 0.2)), settings))
    faces = jobs.run(job).cube.faces
    assert faces[..., :3].mean() > 0.02
    assert compute_seam_ratios(faces).max() < 1.1
