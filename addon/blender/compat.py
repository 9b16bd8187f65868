"""Differences between the supported Blender versions. No other module reads `bpy.app.version`."""

import bpy
import numpy as np
from numpy.typing import NDArray

EEVEE_ENGINE = "BLENDER_EEVEE" if bpy.app.version >= (5, 0) else "BLENDER_EEVEE_NEXT"

#: Whether `use_nodes` of a material or world can be False.
HAS_OPTIONAL_NODES = bpy.app.version < (5, 0)

#: Whether EEVEE evaluates the world separately for diffuse and for glossy rays.
HAS_WORLD_RAY_TYPES = bpy.app.version >= (5, 2)

#: The major and minor version, for messages.
VERSION_TEXT = "{}.{}".format(*bpy.app.version)

#: Blender truncates a longer datablock name.
MAX_NAME_BYTES = 255 if bpy.app.version >= (5, 0) else 63

#: The module and name of the operator. The Python importer of Blender 5.0 and 5.1 fails on any light.
FBX_IMPORTER = ("wm", "fbx_import") if (5, 0) <= bpy.app.version < (5, 2) else ("import_scene", "fbx")

#: The `options` of a path property whose value can start with "//".
RELATIVE_PATH_OPTIONS = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5) else set()


def escape_output_path(path: str) -> str:
    """Return `path` for `RenderSettings.filepath`, where braces delimit templates since Blender 4.5."""
    return path.replace("{", "{{").replace("}", "}}") if bpy.app.version >= (4, 5) else path


def set_exr_format(settings: bpy.types.ImageFormatSettings, *, is_multilayer: bool) -> None:
    """Select a single-part OpenEXR file, with all passes if `is_multilayer`."""
    if bpy.app.version >= (5, 0):
        settings.media_type = "MULTI_LAYER_IMAGE" if is_multilayer else "IMAGE"
        settings.use_exr_interleave = True
    settings.file_format = "OPEN_EXR_MULTILAYER" if is_multilayer else "OPEN_EXR"


def add_fcurve(owner: bpy.types.ID, path: str) -> bpy.types.FCurve:
    """Add an F-curve for `path` to the action that `owner` has."""
    action = owner.animation_data.action
    if bpy.app.version < (4, 4):
        return action.fcurves.new(path)
    return action.fcurve_ensure_for_datablock(owner, path)


def set_sample_range(cycles: bpy.types.PropertyGroup, samples: range, total_count: int) -> None:
    """Make Cycles trace only `samples` of a sequence of `total_count`.

    Blue noise leaves less error after filtering, but needs `total_count`, which older versions cannot take.
    """
    cycles.sample_offset = samples.start
    if bpy.app.version < (4, 4):
        cycles.sampling_pattern, cycles.samples = "TABULATED_SOBOL", len(samples)
    else:
        cycles.sampling_pattern, cycles.samples = "AUTOMATIC", total_count
        cycles.use_sample_subset, cycles.sample_subset_length = True, len(samples)


def set_vertex_normals(mesh: bpy.types.Mesh, normals: NDArray[np.floating]) -> None:
    if bpy.app.version >= (4, 5):
        attribute = mesh.attributes.new("custom_normal", "FLOAT_VECTOR", "POINT")
        attribute.data.foreach_set("vector", normals.ravel())
    else:
        mesh.normals_split_custom_set_from_vertices(normals.reshape(-1, 3).tolist())


def set_corner_normals(mesh: bpy.types.Mesh, normals: NDArray[np.float32]) -> None:
    """Give `mesh`, which has no `custom_normal` attribute, (corners, 3) unit `normals`."""
    if bpy.app.version >= (5, 0):
        attribute = mesh.attributes.new("custom_normal", "FLOAT_VECTOR", "CORNER")
        attribute.data.foreach_set("vector", normals.ravel())
    else:
        mesh.normals_split_custom_set(normals.tolist())


def create_compositor_output(scene: bpy.types.Scene) -> bpy.types.NodeSocket:
    """Give `scene` an empty compositing tree, and return the socket that takes its result.

    The caller removes the tree (`id_data`), unless it is embedded in `scene`.
    """
    if bpy.app.version < (5, 0):
        scene.use_nodes = True
        scene.node_tree.nodes.clear()
        return scene.node_tree.nodes.new("CompositorNodeComposite").inputs[0]
    tree = bpy.data.node_groups.new(scene.name, "CompositorNodeTree")
    tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
    if bpy.app.version < (5, 3):
        scene.compositing_node_group = tree
    else:
        scene.compositor_effects.new(tree.name).node_group = tree
    return tree.nodes.new("NodeGroupOutput").inputs[0]


def set_compositor_denoise_device(render: bpy.types.RenderSettings, *, use_gpu: bool) -> None:
    """Before Blender 4.5, the Denoise node always uses the CPU."""
    if hasattr(render, "compositor_denoise_device"):
        render.compositor_denoise_device = "GPU" if use_gpu else "CPU"


def configure_denoise_node(node: bpy.types.Node) -> None:
    """Its guides have no noise. On light without textures, the larger models are slower but no better."""
    if bpy.app.version >= (5, 0):
        node.inputs["Prefilter"].default_value, node.inputs["Quality"].default_value = "None", "Fast"
        return
    node.prefilter = "NONE"
    if bpy.app.version >= (4, 4):
        node.quality = "FAST"


def pack_pixels(image: bpy.types.Image) -> None:
    """Pack the pixels of `image` as a file whose bytes, and so whose checksum, stay constant."""
    image.pack()
    if bpy.app.version < (5, 0):  # The size of a packed EXR can extend past its buffer, into other memory.
        data = image.packed_file.data
        image.pack(data=data, data_len=len(data))


def list_compositor_trees(scene: bpy.types.Scene) -> list[bpy.types.NodeTree]:
    if bpy.app.version < (5, 0):
        trees = [scene.use_nodes and scene.node_tree]
    elif bpy.app.version < (5, 3):
        trees = [scene.compositing_node_group]
    else:
        trees = [effect.node_group for effect in scene.compositor_effects]
    return list(filter(None, trees))
