"""The mirror effect: its layer group, and the settings of the materials that use it."""

import json
from collections.abc import Iterator, Sequence

import bpy

from ...shaders.graph.analysis import Expression, read_surface, read_value
from ...shaders.graph.builder import add_node
from ...shaders.graph.expression_nodes import LayerExpressions
from ...shaders.graph.layers import get_layers
from ...shaders.graph.node_batch import edit_node_trees
from ...shaders.graph.roles import get_role
from ...shaders.mirror.surface import ROLE, build_layer_nodes, create_passthrough_layer
from ..blender.accessors import MirrorProperties, get_mirrors
from ..blender.cleanup import CleanupStack
from ..materials import effects, slots
from ..materials.overrides import Setting
from .plane import uses_layer
from .settings import CaptureSettings, MirrorMaterialSettings

#: On a layer group: a copy of the settings, as JSON, and the reflection list. Join deletes the object that
#: holds the settings, and keeps the group.
_SETTINGS_KEY, _LIST_KEY = "cubelight_settings", "cubelight_list"
_THICKNESS_NODE_NAME = "Mirror Thickness"


def get_mirror_slots(mirror: MirrorProperties) -> list[int]:
    return [
        index
        for index, slot in enumerate(mirror.id_data.material_slots)
        if uses_layer(slot.material, mirror.layer)
    ]


def get_mirror_materials(mirror: MirrorProperties) -> list[bpy.types.Material]:
    return [mirror.id_data.material_slots[index].material for index in get_mirror_slots(mirror)]


def get_layer_nodes(mirror: MirrorProperties) -> list[bpy.types.Node]:
    return [
        layer for material in get_mirror_materials(mirror) for layer in get_layers(material.node_tree, ROLE)
    ]


def refresh_mirror(mirror: MirrorProperties) -> None:
    """Rebuild the mirror's layer group from its settings."""
    make_layer_single_user(mirror)
    build_layer(mirror)
    effects.refresh_materials(get_mirror_materials(mirror))


def build_layer(mirror: MirrorProperties) -> None:
    build_layer_nodes(mirror.layer, mirror, mirror.picture if mirror.mode == "captured" else None)
    store_settings(mirror)


def make_layer_single_user(mirror: MirrorProperties) -> None:
    """Give a duplicate or a library override its own layer group, materials and reflection list."""
    if not _is_layer_shared(mirror):
        return
    obj, indices = mirror.id_data, get_mirror_slots(mirror)
    mirror.layer = mirror.layer.copy()
    mirror.layer.name = f"{obj.name} Mirror"
    materials = [effects.add_effect(obj, index, mirror.layer) for index in indices]
    if get_role(mirror.listed):
        mirror.listed = mirror.listed.copy()
    effects.refresh_materials(materials)


def store_settings(mirror: MirrorProperties) -> None:
    names = (*MirrorMaterialSettings.get_specs(), *CaptureSettings.get_specs())
    values = {name: getattr(mirror, name) for name in names} | {"tint": mirror.tint[:]}
    mirror.layer[_SETTINGS_KEY] = json.dumps(values)
    if mirror.listed:
        mirror.layer[_LIST_KEY] = mirror.listed
    else:
        mirror.layer.pop(_LIST_KEY, None)


def load_settings(layer: bpy.types.NodeTree) -> dict[str, object]:
    """Return the settings of the mirror that `layer` was built for."""
    values = json.loads(layer.get(_SETTINGS_KEY, "{}")) | {"listed": layer.get(_LIST_KEY)}
    for group_node in layer.nodes:
        if group_node.type == "TEX_IMAGE":
            values["distortion_image"] = group_node.image
        elif group_node.type == "GROUP" and "Applies" in group_node.outputs:
            values["picture"] = group_node.node_tree
    return values


def create_temporary_layer(
    cleanup: CleanupStack, mirror: MirrorProperties, projection_group: bpy.types.NodeTree | None
) -> bpy.types.NodeTree:
    """Return a temporary layer with the settings of `mirror`; a live one if `projection_group` is None."""
    layer = cleanup.register_temporary(create_passthrough_layer("Cubelight temporary"))
    build_layer_nodes(layer, mirror, projection_group)
    return layer


def _is_layer_shared(mirror: MirrorProperties) -> bool:
    if not slots.is_editable(mirror.layer):
        return True
    # Scan only if `users` exceeds this mirror's references; Blender 4.2 can overcount.
    if mirror.layer.users <= 1 + len(get_layer_nodes(mirror)):
        return False
    others = (other for obj in bpy.data.objects if obj != mirror.id_data for other in get_mirrors(obj))
    return any(other.layer == mirror.layer for other in others)


def _refresh_layers(materials: Sequence[bpy.types.Material]) -> None:
    effects.update_layer_inputs(ROLE, materials, _read_expressions)
    edit_node_trees(
        materials, lambda material: _set_thickness(material.node_tree, is_thin=_is_refractive(material))
    )


def _read_expressions(material: bpy.types.Material) -> LayerExpressions:
    """Return the color, alpha and normal of each layer's base shader."""
    inputs = []
    for layer in get_layers(material.node_tree, ROLE):
        base_surface = read_surface(layer.inputs[0])
        normal = next(_iter_upstream_normals(layer), None)
        inputs.append((layer, {"Color": base_surface.color, "Alpha": base_surface.alpha, "Normal": normal}))
    return inputs


def _find_lost_group(obj: bpy.types.Object) -> bpy.types.NodeTree | None:
    """Return the layer group of the mirror that has lost its only slot, or else of the only mirror."""
    mirrors = [mirror for mirror in get_mirrors(obj) if mirror.layer]
    candidates = [mirror for mirror in mirrors if not get_mirror_slots(mirror)] or mirrors
    return candidates[0].layer if len(candidates) == 1 else None


def _is_refractive(material: bpy.types.Material) -> bool:
    groups = (layer.node_tree for layer in get_layers(material.node_tree, ROLE))
    return any(group_node.type == "BSDF_REFRACTION" for group in groups for group_node in group.nodes)


def _get_material_settings(material: bpy.types.Material) -> dict[str, Setting]:
    settings: dict[str, Setting] = {"surface_render_method": "DITHERED"}  # EEVEE traces no blended surface.
    if _is_refractive(material):
        settings |= {"use_raytrace_refraction": True, "use_transparent_shadow": True}
    return settings


def _iter_upstream_normals(consumer: bpy.types.Node) -> Iterator[Expression]:
    """Yield the linked Normal inputs of the shaders upstream of `consumer`."""
    for socket in consumer.inputs:
        if socket.type == "SHADER" and socket.is_linked:
            source = socket.links[0].from_node
            if "Normal" in source.inputs and source.inputs["Normal"].is_linked:
                yield read_value(source.inputs["Normal"])
            yield from _iter_upstream_normals(source)


def _set_thickness(tree: bpy.types.NodeTree, *, is_thin: bool) -> None:
    """Set Thickness to 0 if `is_thin`; otherwise EEVEE refracts again at an estimated back face."""
    existing = tree.nodes.get(_THICKNESS_NODE_NAME)
    if existing and not (is_thin and existing.outputs[0].is_linked):
        tree.nodes.remove(existing)
    output = tree.get_output_node("EEVEE")
    if is_thin and output and not output.inputs["Thickness"].is_linked:
        zero = add_node(tree, "Value", name=_THICKNESS_NODE_NAME, label=_THICKNESS_NODE_NAME)
        zero[0].output.default_value, zero.node["cubelight_role"] = 0.0, ROLE
        tree.links.new(zero[0].output, output.inputs["Thickness"])


MIRROR_EFFECT = effects.Effect(
    ROLE,
    _refresh_layers,
    _get_material_settings,
    clean_up=lambda material: _set_thickness(material.node_tree, is_thin=False),
    needs_ray_tracing=lambda scene: any(get_mirrors(obj) for obj in scene.objects),
    find_lost_group=_find_lost_group,
)
