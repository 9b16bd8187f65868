"""Import a cubemap file."""

from pathlib import Path

import bpy

from ..blender.images import create_packed_image
from ..convert.reading import MAX_SCENE_FACE_SIZE, InputSettings, create_read_job
from ..jobs import Job, Result, Step, scale_progress
from .skybox import add_skybox


def create_import_job(path: Path, settings: InputSettings, scene: bpy.types.Scene | None) -> Job[Result]:
    """Import `path` as the skybox of `scene` or, if `scene` is None, as a packed panorama."""
    read_result = yield from scale_progress(create_read_job(path, settings, MAX_SCENE_FACE_SIZE), 0.0, 0.5)
    yield Step("Creating the skybox" if scene else "Creating the panorama", 0.5)
    if scene:
        add_skybox(scene, read_result.cube, path.stem)
        return Result(read_result.summary, warnings=read_result.warnings)
    image = create_packed_image(path.stem, read_result.compute_panorama(settings.size))
    image.use_fake_user = True  # It has no users yet, so saving would drop it.
    return Result(f"{read_result.summary}. Made the image {image.name}", warnings=read_result.warnings)
