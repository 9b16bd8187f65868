import pytest

from cubelight.addon.capture.rig import _get_overscan
from cubelight.addon.capture.settings import CaptureSettings
from support.scenes import create_diffuse_material


@pytest.mark.parametrize(("effect", "expected"), [(None, 4), ("ray tracing", 32), ("occlusion", 32)])
def test_eevee_overscan_is_wide_only_with_screen_space_tracing(scene, effect, expected):
    scene.eevee.use_raytracing = effect == "ray tracing"
    tree = create_diffuse_material(0.5).node_tree
    if effect == "occlusion":
        tree.nodes.new("ShaderNodeAmbientOcclusion")
    assert _get_overscan(CaptureSettings(256, renderer="eevee"), scene) == expected
