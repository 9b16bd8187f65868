"""Cube lookups in the file: one node group for each cubemap."""

import filecmp
import zlib

import bpy

from ...shaders import cube_lookup
from ...shaders.graph.expression_nodes import GROUP_COPY_ROLE
from ...shaders.graph.roles import Role, filter_by_role, get_role, set_role
from ...shaders.skybox import SKY_ROLE
from .. import jobs
from ..blender.cleanup import CleanupStack
from ..blender.color_management import LINEAR_REC709, set_color_space
from ..blender.images import read_raw_pixels, read_rec709_pixels, write_exr
from ..core.arrays import Pixels
from ..core.files import sanitize_filename
from ..cube.cubemap import Cubemap
from ..materials.slots import remove_unused_datablocks
from ..render import image_sequence
from ..scene.sequence_storage import get_frame_path, get_sequence_directory
from .atlas import create_blurred_atlas, create_sharp_atlas, extract_cubemap

_CONTENT_KEY = "cubelight_content"
_MIN_HALF_MEAN, _MAX_HALF_VALUE = 1e-3, 65_000


def get_or_create_lookup(cube: Cubemap, name: str, *, is_rough: bool = False) -> bpy.types.NodeTree:
    """Return the lookup with the pixels of `cube`. If `is_rough`, it includes the blurred levels."""
    checksum = f"{zlib.crc32(cube.faces.data):08x}"
    for lookup in filter_by_role(bpy.data.node_groups, cube_lookup.ROLE):
        if not lookup.library and lookup.get(_CONTENT_KEY) == checksum:
            if is_rough:
                add_blurred_levels(lookup)
            return lookup
    # The checksum in the image name distinguishes skies where only names and sizes are compared.
    lookup = create_lookup(cube, f"{name[:48]} {checksum}", is_rough=is_rough)
    lookup.name, lookup[_CONTENT_KEY] = name, checksum
    return lookup


def create_lookup(cube: Cubemap, name: str, *, is_rough: bool) -> bpy.types.NodeTree:
    sharp = _pack_atlas(name, create_sharp_atlas(cube))
    blurred = _pack_atlas(f"{name[:54]} blurred", create_blurred_atlas(cube)) if is_rough else None
    return cube_lookup.create_lookup_group(name, cube.size, sharp, blurred)


def find_unblurred_atlas(lookup: bpy.types.NodeTree) -> bpy.types.Image | None:
    """Return the sharp atlas of `lookup` if its blurred levels are missing and can be computed."""
    images = get_atlas_images(lookup)
    if len(images) != 1 or lookup.library:
        return None
    # The panel reports missing frames.
    is_readable = images[0].source != "SEQUENCE" or image_sequence.is_sequence_complete(images[0])
    return images[0] if is_readable else None


def add_blurred_levels(lookup: bpy.types.NodeTree) -> None:
    """Run `compute_blurred_levels` to completion. Safe in a handler."""
    jobs.run(compute_blurred_levels(lookup))


def compute_blurred_levels(lookup: bpy.types.NodeTree) -> jobs.Job[None]:
    """Compute the levels that roughness needs, if `lookup` lacks them."""
    if not (sharp := find_unblurred_atlas(lookup)):
        return
    name = f"{lookup.name[:48]} blurred"
    if sharp.source == "SEQUENCE":
        size, blurred = yield from _blur_sequence(sharp, name)
    else:
        cube = extract_cubemap(read_rec709_pixels(sharp))
        size, blurred = cube.size, _pack_atlas(name, create_blurred_atlas(cube))
    cube_lookup.rebuild_lookup(lookup, size, sharp, blurred)
    for texture in get_texture_nodes(lookup):
        if texture.image.source == "SEQUENCE":
            image_sequence.assign_sequence_image(texture, texture.image)


def _blur_sequence(sharp: bpy.types.Image, name: str) -> jobs.Job[tuple[int, bpy.types.Image]]:
    """Return the face size of baked frames, and a sequence of their blurred levels. Renders nothing."""
    frames, directory = image_sequence.get_sequence_frames(sharp), get_sequence_directory(sharp)
    with CleanupStack() as cleanup:
        writer = image_sequence.ImageSequenceWriter(cleanup, name, frames, use_temp_directory=True)
        for number, frame in enumerate(frames, 1):
            yield jobs.Step(f"Blurring frame {frame}", (number - 1) / len(frames))
            path = get_frame_path(directory, number)
            if number > 1 and filecmp.cmp(path, get_frame_path(directory, number - 1), shallow=False):
                writer.repeat_frame()
            else:
                writer.add_frame(create_blurred_atlas(cube := extract_cubemap(read_raw_pixels(path))))
        return cube.size, writer.finish_sequence()


def get_texture_nodes(lookup: bpy.types.NodeTree) -> list[bpy.types.Node]:
    return [node for node in lookup.nodes if node.type == "TEX_IMAGE" and node.image]


def get_atlas_images(lookup: bpy.types.NodeTree) -> list[bpy.types.Image]:
    """Return the sharp atlas, followed by the blurred one if it exists."""
    return list(dict.fromkeys(node.image for node in get_texture_nodes(lookup)))


def get_source_node(group: bpy.types.NodeTree) -> bpy.types.Node:
    """Return the node through which `group` samples its cube lookup or sky group."""
    roles = (cube_lookup.ROLE, SKY_ROLE)
    return next(node for node in group.nodes if node.type == "GROUP" and get_role(node.node_tree) in roles)


def resolve_lookup(group: bpy.types.NodeTree) -> bpy.types.NodeTree:
    return group if get_role(group) == cube_lookup.ROLE else resolve_lookup(get_source_node(group).node_tree)


def replace_source(group: bpy.types.NodeTree, lookup: bpy.types.NodeTree) -> None:
    get_source_node(group).node_tree = lookup
    remove_unused_lookups()


def remove_unused_lookups() -> None:
    """Remove unused lookups, and the unused copies of chrome groups that other layers have read."""
    roles = (cube_lookup.ROLE, SKY_ROLE, GROUP_COPY_ROLE)
    remove_unused_datablocks(
        group for group in bpy.data.node_groups if get_role(group) in roles and not group.library
    )


def _pack_atlas(name: str, atlas: Pixels) -> bpy.types.Image:
    """Pack `atlas` as RGB half floats if its range allows, which is 3/8 of the size of `Image.pack`."""
    fits_half = atlas.max() < _MAX_HALF_VALUE and atlas[::16, ::16, :3].mean() > _MIN_HALF_MEAN
    with CleanupStack() as cleanup:
        write_exr(
            atlas, file := cleanup.create_temp_directory() / "atlas.exr", half=bool(fits_half), codec="NONE"
        )
        image = bpy.data.images.load(str(file))
        set_color_space(image.colorspace_settings, LINEAR_REC709)
        image.pack()
    image.name = name
    image.filepath_raw = image.packed_files[0].filepath = f"//{sanitize_filename(name)}.exr"
    return set_role(image, Role.CUBE_ATLAS)
