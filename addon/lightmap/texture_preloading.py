"""Decode a level's textures once. Otherwise Cycles decodes every file again for each pass of a bake."""

from collections import defaultdict

import bpy

from ...shaders.graph.builder import iter_nested_nodes
from ..blender.cleanup import CleanupStack
from ..blender.handlers import suspend_handlers
from ..blender.images import restore_load_state
from ..jobs import Job, Step
from ..scene.traversal import SceneGeometry

#: Cycles keeps a second copy, so images past this many decoded bytes are left to it.
_MAX_PRELOADED_BYTES = 1 << 30
#: `Image.depth` of float images without alpha: grayscale and RGB.
_OPAQUE_FLOAT_DEPTHS = (32, 96)


def preload_textures(
    cleanup: CleanupStack, scene: bpy.types.Scene, scene_geometry: SceneGeometry
) -> Job[None]:
    """Until `cleanup` is closed, shaders use packed, loaded images, whose pixels Cycles only copies."""
    # Handlers would copy the temporary images to private materials, where nothing restores the originals.
    cleanup.enter_context(suspend_handlers())
    owners = dict.fromkeys([scene.world, *scene_geometry.list_materials()])
    nodes_by_image = defaultdict(list)
    for node in (node for owner in owners if owner for node in iter_nested_nodes(owner.node_tree)):
        image = node.image if node.type in ("TEX_IMAGE", "TEX_ENVIRONMENT") else None
        if image and _is_saved_single_file(image):
            nodes_by_image[image].append(node)
    byte_count = 0
    for index, (image, nodes) in enumerate(nodes_by_image.items()):
        if byte_count >= _MAX_PRELOADED_BYTES:
            break
        yield Step("Loading textures", index / len(nodes_by_image))
        loaded = image if image.packed_file else cleanup.register_temporary(image.copy())
        if loaded == image:
            restore_load_state(cleanup, image)
        width, height = loaded.size  # Decodes the file. A missing or corrupt one has no size.
        if loaded != image and not (width and _can_pack_without_color_change(loaded)):
            loaded.buffers_free()
            continue
        byte_count += width * height * (16 if loaded.is_float else 4)
        if loaded != image:
            loaded.pack()
            for node in nodes:
                cleanup.override_attributes(node, image=loaded)


def _is_saved_single_file(image: bpy.types.Image) -> bool:
    """A copy of an image with unsaved paint would have the pixels of the file."""
    return (image.source, image.type) == ("FILE", "IMAGE") and not (image.use_multiview or image.is_dirty)


def _can_pack_without_color_change(image: bpy.types.Image) -> bool:
    """Blender, which decodes packed images, multiplies some colors by alpha differently from Cycles."""
    if not image.is_float:
        return image.alpha_mode != "PREMUL"
    is_premultiplied_exr = image.file_format == "OPEN_EXR" and image.alpha_mode == "PREMUL"
    return is_premultiplied_exr or image.depth in _OPAQUE_FLOAT_DEPTHS
