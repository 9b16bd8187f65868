"""Render settings that make a scratch scene independent of the user's output settings."""

import bpy

# RNA paths from the scene. A path that this version of Blender lacks is skipped.
_NEUTRAL_VALUES: dict[str, bool | float | str] = {
    "render.resolution_percentage": 100,
    "render.pixel_aspect_x": 1,
    "render.pixel_aspect_y": 1,
    "render.use_border": False,
    "render.film_transparent": False,
    "render.filter_size": 1.5,
    "render.use_compositing": False,
    "render.use_sequencer": False,
    "render.use_freestyle": False,
    "render.use_motion_blur": False,
    "render.use_stamp": False,
    "render.use_single_layer": False,
    "render.use_render_cache": False,
    "render.use_persistent_data": False,
    "render.use_file_extension": True,
    "render.use_overwrite": True,
    "render.use_placeholder": False,
    "render.save_output": True,
    "render.use_multiview": False,
    "render.views_format": "MULTIVIEW",
    "render.image_settings.media_type": "IMAGE",
    "render.image_settings.file_format": "OPEN_EXR",
    "render.image_settings.color_mode": "RGBA",
    "render.image_settings.color_depth": "32",
    "render.image_settings.exr_codec": "NONE",
    "render.image_settings.use_preview": False,
    "render.image_settings.views_format": "INDIVIDUAL",
    "render.image_settings.color_management": "FOLLOW_SCENE",
    "cycles.film_exposure": 1.0,
    "cycles.film_transparent_glass": False,
    "cycles.pixel_filter_type": "BLACKMAN_HARRIS",
    "cycles.filter_width": 1.5,
    "cycles.time_limit": 0.0,
    "cycles.use_layer_samples": "IGNORE",
    "cycles.use_sample_subset": False,
    "cycles.use_camera_cull": False,
    "cycles.use_distance_cull": False,
    "eevee.use_overscan": False,
}


def apply_neutral_settings(scene: bpy.types.Scene, view_layer_name: str) -> None:
    """Make a scratch `scene` render one view layer, with none of the user's output settings."""
    for layer in scene.view_layers:
        layer.use = layer.name == view_layer_name
    for path, value in _NEUTRAL_VALUES.items():
        owner_path, _, name = path.rpartition(".")
        owner = scene.path_resolve(owner_path)
        if hasattr(owner, name):
            setattr(owner, name, value)
