"""Copy the sky group for a full copy of a scene, which duplicates the world but not its node groups."""

import bpy

from ...shaders.graph.layers import get_layers
from ...shaders.graph.roles import Role
from ...shaders.skybox import SKY_ROLE
from . import chrome, chrome_groups, skybox
from .lookups import get_source_node


def make_sky_single_user(scene: bpy.types.Scene) -> None:
    if not (sky := skybox.find_sky_group(scene)) or scene.world.library:
        return
    others = [
        other
        for other in bpy.data.scenes
        if other.world != scene.world and skybox.find_sky_group(other) == sky
    ]
    if not others:
        return
    sky_copy = sky.copy()
    _replace_sky_group(scene.world.node_tree, skybox.ROLE, sky_copy)
    shared_objects = {obj for other in others for obj in other.objects}
    cube = skybox.find_cube_object(scene)
    for obj in (obj for obj in scene.objects if obj not in shared_objects and not obj.library):
        if obj == cube:
            if obj.data.users > 1:
                obj.data = obj.data.copy()
            obj.data.materials[0] = obj.data.materials[0].copy()
            _replace_sky_group(obj.data.materials[0].node_tree, Role.SKY_CUBE, sky_copy)
        elif (group := chrome_groups.find_object_group(obj)) and get_source_node(group).node_tree == sky:
            chrome.assign_group(obj, chrome_groups.get_or_create_source_group(sky_copy))


def _replace_sky_group(tree: bpy.types.NodeTree, role: Role, sky: bpy.types.NodeTree) -> None:
    for group_node in get_layers(tree, role):
        group_node.node_tree = group_node.node_tree.copy()
        get_layers(group_node.node_tree, SKY_ROLE)[0].node_tree = sky
