"""`--sky`: a panorama or cubemap as the world of a scene that has no light of its own."""

from pathlib import Path

import bpy

from ...shaders.graph.arrange import arrange_nodes
from ...shaders.graph.builder import add_node, get_or_create_node_tree
from ..blender.images import create_packed_image, load_color_image
from ..texture.limits import MAX_SIZE
from .decoding import CONTAINER_EXTENSIONS
from .reading import MAX_SCENE_FACE_SIZE, read_cubemap


def set_sky(scene: bpy.types.Scene, path: Path) -> None:
    scene.world = create_sky_world(path)


def create_sky_world(path: Path) -> bpy.types.World:
    """Reference the file where Blender can use it as it is. Otherwise pack a converted panorama."""
    sky = read_cubemap(path, max_size=MAX_SCENE_FACE_SIZE)
    can_reference = (
        0 < sky.native_panorama_width <= 4 * MAX_SIZE and path.suffix.lower() not in CONTAINER_EXTENSIONS
    )
    image = (can_reference and load_color_image(path)) or create_packed_image(
        path.name, sky.compute_panorama()
    )
    world = bpy.data.worlds.new(path.stem)
    tree = get_or_create_node_tree(world)
    tree.nodes.clear()
    color = add_node(tree, "TexEnvironment", image=image)["Color"]
    add_node(tree, "OutputWorld", {"Surface": add_node(tree, "Background", {"Color": color})[0]})
    arrange_nodes(tree)
    return world
