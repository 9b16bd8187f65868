"""Node equivalents of an empty slot and of a material with nodes off, so that a layer can be added."""

from collections.abc import Iterable

import bpy

from ...shaders.graph.arrange import arrange_nodes
from ...shaders.graph.builder import add_node, get_or_create_node_tree, set_input
from ...shaders.graph.drivers import remove_nodes
from ...shaders.graph.tree_digest import compute_tree_digest
from ..blender.compat import HAS_OPTIONAL_NODES

#: The name of the material that fog assigns to empty slots.
FOG_FALLBACK_NAME = "No Material (fog)"
#: Custom property of a mesh whose only slot was created by `add_slot`.
ADDED_SLOT_KEY = "cubelight_added_slot"
#: On a material or world: the tree digest after `enable_nodes`. On a node: True if `enable_nodes` added it.
_HAD_NO_NODES_KEY = "cubelight_had_no_nodes"
#: Shader inputs, and the properties that replace them while nodes are off.
_MATERIAL_INPUTS = {"Base Color": "diffuse_color", "Metallic": "metallic", "Roughness": "roughness"}
_WORLD_INPUTS = {"Color": "color"}


def create_default_material(name: str) -> bpy.types.Material:
    """Return a new node material that renders like an empty slot."""
    material = bpy.data.materials.new(name)
    for shader in get_or_create_node_tree(material).nodes:
        _match_flat_shading(shader)
    return material


def fill_empty_slot(obj: bpy.types.Object, index: int, material: bpy.types.Material) -> None:
    """Assign `material` to slot `index`, adding that slot to an object that has none."""
    if not obj.material_slots:
        add_slot(obj.data)
    obj.material_slots[index].material = material


def add_slot(data: bpy.types.ID) -> None:
    """Give a mesh that has no slot an empty one, which renders the same."""
    data.materials.append(None)
    data[ADDED_SLOT_KEY] = True


def remove_added_slots(meshes: Iterable[bpy.types.ID]) -> None:
    """Remove the slots from `add_slot` in which no object has a material."""
    if unused := {data for data in meshes if ADDED_SLOT_KEY in data and len(data.materials) == 1}:
        unused -= {
            obj.data for obj in bpy.data.objects if obj.data in unused and obj.material_slots[0].material
        }
    for data in unused:
        data.materials.clear()
        del data[ADDED_SLOT_KEY]


def replace_with_flat_shader(material: bpy.types.Material) -> None:
    """Turn a copy of a material with nodes off into a node material that renders the same."""
    get_or_create_node_tree(material).nodes.clear()
    _add_flat_shader(material)
    arrange_nodes(material.node_tree)


def enable_nodes(owner: bpy.types.Material | bpy.types.World) -> None:
    """Enable nodes without changing the render. Existing nodes of `owner` are kept, unused."""
    if owner.node_tree:
        for new_node in _add_flat_shader(owner):
            new_node[_HAD_NO_NODES_KEY] = True
    else:
        tree = get_or_create_node_tree(owner)
        copy_flat_settings(owner, tree.get_output_node("ALL").inputs[0].links[0].from_node)
    owner[_HAD_NO_NODES_KEY] = compute_tree_digest(owner.node_tree)


def revert_enabled_nodes(owner: bpy.types.Material | bpy.types.World) -> None:
    """Undo `enable_nodes`, unless the nodes were edited since."""
    tree = owner.node_tree
    if _HAD_NO_NODES_KEY in owner and owner.pop(_HAD_NO_NODES_KEY) == compute_tree_digest(tree):
        remove_nodes(tree, [tree_node for tree_node in tree.nodes if _HAD_NO_NODES_KEY in tree_node])
        owner.use_nodes = False


def copy_flat_settings(owner: bpy.types.Material | bpy.types.World, shader: bpy.types.Node) -> None:
    """Set the inputs of `shader` to what `owner` renders with while its nodes are off."""
    for name, attribute in (
        _WORLD_INPUTS if isinstance(owner, bpy.types.World) else _MATERIAL_INPUTS
    ).items():
        set_input(shader.inputs[name], getattr(owner, attribute))
    _match_flat_shading(shader)


def _add_flat_shader(owner: bpy.types.Material | bpy.types.World) -> list[bpy.types.Node]:
    tree, is_world = get_or_create_node_tree(owner), isinstance(owner, bpy.types.World)
    shader = add_node(tree, "Background" if is_world else "BsdfPrincipled")
    output = add_node(tree, "OutputWorld" if is_world else "OutputMaterial", {0: shader[0]}).node
    output.is_active_output = True
    copy_flat_settings(owner, shader.node)
    return [shader.node, output]


def _match_flat_shading(shader: bpy.types.Node) -> None:
    """Where nodes can be off, Cycles renders a surface without them as purely diffuse."""
    if (
        HAS_OPTIONAL_NODES
        and bpy.context.scene.render.engine == "CYCLES"
        and shader.type == "BSDF_PRINCIPLED"
    ):
        shader.inputs["Specular IOR Level"].default_value = shader.inputs["Metallic"].default_value = 0
