"""Edits of objects, made through Blender's own operators."""

import bpy
import bmesh

from cubelight.addon.scene.file_io import load_empty_scene, save_scene


def select_objects(*objects):
    """Select only `objects`, and make the first active."""
    bpy.context.view_layer.update()
    for obj in bpy.context.view_layer.objects:
        obj.select_set(obj in objects)
    bpy.context.view_layer.objects.active = objects[0]


def join_objects(target, *parts):
    select_objects(target, *parts)
    bpy.ops.object.join()


def separate_faces(obj, face_indices):
    """Return the new object."""
    select_objects(obj)
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="DESELECT")
    for face in bmesh.from_edit_mesh(obj.data).faces:
        if face.index in face_indices:
            face.select_set(True)
    bpy.ops.mesh.separate(type="SELECTED")
    bpy.ops.object.mode_set(mode="OBJECT")
    return next(part for part in bpy.context.selected_objects if part != obj)


def create_override(name, directory, *, is_hierarchy=False):
    """Save the open file as a library, and return an editable override of object `name` in a new file."""
    collection = bpy.data.collections.new("Kit")
    bpy.context.scene.collection.children.link(collection)
    bpy.context.scene.collection.objects.unlink(bpy.data.objects[name])
    collection.objects.link(bpy.data.objects[name])
    bpy.context.view_layer.update()
    save_scene(directory / "library.blend")
    scene = load_empty_scene()
    with bpy.data.libraries.load(str(directory / "library.blend"), link=True) as (_, linked):
        linked.collections, linked.objects = ["Kit"] * is_hierarchy, [name]
    if is_hierarchy:
        scene.collection.children.link(collection := linked.collections[0])
        bpy.context.view_layer.update()
        collection.override_hierarchy_create(scene, bpy.context.view_layer, do_fully_editable=True)
        if collection in scene.collection.children[:]:
            scene.collection.children.unlink(collection)
    else:
        scene.collection.objects.link(linked.objects[0])
        linked.objects[0].override_create(remap_local_usages=True)
    bpy.context.view_layer.update()
    return scene.objects[name]
