"""A real export with every feature, in Chromium, against the Baked view."""

import bpy
import numpy as np
import pytest
from PIL import Image

from cubelight.addon.level.engines import WriteContext, threejs
from cubelight.addon.level.settings import ExportSettings
from support import browser
from support.sample_level import copy_sample_export, open_sample_level

SIZE = (96, 54)


@pytest.mark.skipif(bpy.app.version < (5, 3), reason="the browser does not depend on Blender's version")
def test_page_shows_sample_level_as_baked_view(tmp_path):
    browser.require_three()
    level, settings = copy_sample_export(tmp_path), ExportSettings(three_url=browser.LOCAL_THREE_URL)
    assert threejs.WRITER.write(level, WriteContext(tmp_path, tmp_path, settings)) == []
    frame = browser.render_level_page(tmp_path, SIZE)

    scene = open_sample_level()
    scene.cubelight_lightmaps.view = "baked"
    scene.render.resolution_x, scene.render.resolution_y = SIZE
    scene.cycles.samples, scene.cycles.use_denoising = 32, False
    scene.render.filepath = str(tmp_path / "baked.png")
    bpy.ops.render.render(write_still=True)
    expected = np.array(Image.open(tmp_path / "baked.png").convert("RGB"))
    assert abs(frame.astype(int) - expected).mean() < 3
