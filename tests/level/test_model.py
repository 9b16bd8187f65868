"""The model of a level, as Blender's glTF importer and Khronos' validator read it."""

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from cubelight.addon import jobs
from cubelight.addon.blend import set_blend
from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.blender.compat import create_compositor_output
from cubelight.addon.level.animation import sample_motion
from cubelight.addon.level.culling import list_culling_warnings
from cubelight.addon.level.hierarchy import gather_hierarchy
from cubelight.addon.level.limitations import list_limitations
from cubelight.addon.level.model import write_level_model
from cubelight.addon.level.nodes import describe_nodes
from cubelight.addon.lightmap.metadata import BakeMetadata, load_metadata
from cubelight.addon.scene.file_io import load_empty_scene
from cubelight.shaders.graph.builder import (
    add_group_node,
    add_node,
    combine_xyz,
    create_group,
    get_or_create_node_tree,
    lerp,
    set_input,
)
from cubelight.shaders.graph.roles import Role
from support.gltf import list_validation_issues
from support.levels import add_collection_instance, move_to_collection
from support.lightmaps import run_bake
from support.scenes import (
    add_camera,
    add_light,
    add_primitive,
    create_diffuse_material,
    render_image,
    set_world,
)
from support.snapshot import create_snapshot

FRAMES = (1, 3, 4)


def write_model(path):
    """Write the open scene without a bake. Return the model and the scene's limitations."""
    scene, view_layer, before = bpy.context.scene, bpy.context.view_layer, create_snapshot()
    with CleanupStack() as cleanup:
        hierarchy = gather_hierarchy(cleanup, scene, view_layer, BakeMetadata("full", 0, False, [], []))
        limitations = list_limitations(scene, hierarchy)
        motion = jobs.run(sample_motion(scene, view_layer, hierarchy))
        model = jobs.run(write_level_model(cleanup, scene, hierarchy, motion, path, 16))
    assert create_snapshot() == before
    return model, limitations


def import_model(path):
    load_empty_scene()
    bpy.ops.import_scene.gltf(filepath=str(path), bone_heuristic="TEMPERANCE")


def add_empty(name, parent=None, **attributes):
    bpy.context.scene.collection.objects.link(empty := bpy.data.objects.new(name, None))
    for key, value in {"parent": parent, **attributes}.items():
        setattr(empty, key, value)
    return empty


def add_box(name, parent=None, **attributes):
    box = add_primitive("cube", scale=(0.1, 0.2, 0.3))
    for key, value in {"name": name, "parent": parent, **attributes}.items():
        setattr(box, key, value)
    return box


def insert_keyframes(owner, path, last_value):
    owner.keyframe_insert(path, frame=1)
    setattr(owner, path, last_value)
    owner.keyframe_insert(path, frame=4)


def read_world_vertices(frame):
    bpy.context.scene.frame_set(frame)
    instances = bpy.context.evaluated_depsgraph_get().object_instances
    return np.array(
        [
            instance.matrix_world @ vertex.co
            for instance in instances
            if instance.object.type == "MESH"
            for vertex in instance.object.data.vertices
        ]
    )


def add_rig():
    bpy.ops.object.armature_add(location=(0, 3, 0), rotation=(0.2, 0, 0.4))
    rig = bpy.context.object
    bpy.ops.object.mode_set(mode="EDIT")
    tip = rig.data.edit_bones.new("Skin")  # The name of an object too.
    tip.head, tip.tail, tip.parent = (0, 0, 1), (0, 1, 2), rig.data.edit_bones[0]
    bpy.ops.object.mode_set(mode="OBJECT")
    skin = add_box("Skin", rig, location=(0, 0, 1), rotation_euler=(0, 1, 0))
    for name, indices in (("Bone", [0, 1, 2]), ("Skin", [2, 3, 4, 5])):  # Two vertices have no weight.
        skin.vertex_groups.new(name=name).add(indices, 1, "REPLACE")
    skin.modifiers.new("Armature", "ARMATURE").object = rig
    insert_keyframes(rig.pose.bones["Skin"], "rotation_quaternion", (0.8, 0.6, 0, 0))
    insert_keyframes(rig, "location", (1, 3, 0))
    add_box("Sword", rig, parent_type="BONE", parent_bone="Skin", location=(1, 0, 0))
    rig.hide_viewport = True


def test_imported_vertices_match_the_scene_on_every_frame(scene, tmp_path):
    meters_per_unit = 0.5
    scene.frame_end, scene.unit_settings.scale_length = 4, meters_per_unit
    root = add_empty("Root", scale=(1, 2, 3), rotation_euler=(0.3, 0, 0))
    add_box("Sheared", root, rotation_euler=(0, 0.5, 0.7), location=(1, 0, 0))
    add_box(
        "Compensated",
        root,
        location=(2, 0, 0),
        rotation_euler=(1, 1, 0),
        matrix_parent_inverse=Matrix.Rotation(1, 4, "Y"),
    )
    insert_keyframes(pivot := add_empty("Pivot", location=(0, -2, 0)), "rotation_euler", (0, 1, 4))
    insert_keyframes(add_box("Door", pivot, location=(1, 0, 0), scale=(1, -1, 1)), "location", (2, 0, 1))
    add_box("Held", add_camera((4, 4, 4)), location=(0, 0, -1))
    prefab, fan = bpy.data.collections.new("Prefab"), add_box("Fan", location=(0, 0, 2))
    insert_keyframes(fan, "rotation_euler", (0, 0, 2))
    scene.collection.objects.unlink(fan)
    prefab.objects.link(fan)
    insert_keyframes(
        add_empty("Cart", instance_type="COLLECTION", instance_collection=prefab), "location", (5, 0, 0)
    )
    add_rig()
    expected = [read_world_vertices(frame) * meters_per_unit for frame in FRAMES]
    scene.frame_set(2)
    model, limitations = write_model(path := tmp_path / "level.glb")
    nodes = describe_nodes(model)
    parents = {node.name: node.parent is not None and nodes[node.parent].name for node in nodes}
    assert len(parents) == len(nodes)
    assert (
        parents.items()
        >= {"Sheared": "Root", "Door": "Pivot", "Cart / Fan": "Cart", "Sword": "Skin #2"}.items()
    )
    assert limitations == []
    import_model(path)
    for frame, points in zip(FRAMES, expected, strict=True):
        distances = np.linalg.norm(points[:, None] - read_world_vertices(frame - 1), axis=2)
        assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 1e-3, frame
    assert list_validation_issues(path) == []


def test_model_keeps_empties_properties_collision_and_lods(scene, tmp_path):
    add_empty("Spawn", location=(1, 2, 3))["team"] = "red"
    scene.collection.children.link(hidden := bpy.data.collections.new("Collision"))
    for name in ("UCX_Rock", "Floor-colonly", "Sketch"):
        scene.collection.objects.unlink(box := add_box(name, location=(0, 0, 7)))
        hidden.objects.link(box)
    hidden.hide_render = hidden.hide_viewport = True
    add_box("Rock_LOD0"), add_box("Rock_LOD1"), add_box("Blocker", visible_camera=False)
    model, _ = write_model(path := tmp_path / "level.glb")
    nodes = {node.name: node for node in describe_nodes(model)}
    assert "Sketch" not in nodes
    assert [nodes[name].collision_shape for name in ("UCX_Rock", "Floor-colonly")] == ["CONVEX", "TRIANGLES"]
    assert nodes["UCX_Rock"].bounds.maximum == pytest.approx((0.1, 7.3, 0.2))
    assert (nodes["Rock_LOD1"].lod.group, nodes["Rock_LOD0"].lod.distance) == ("Rock", 0)
    assert (nodes["Blocker"].is_visible, nodes["Blocker"].casts_shadow) == (False, True)
    import_model(path)
    assert (bpy.data.objects["Spawn"].location[:], bpy.data.objects["Spawn"]["team"]) == ((1, 2, 3), "red")


def test_limitations_name_what_the_model_lacks(scene, tmp_path):
    add_box("Flag").modifiers.new("Wave", "WAVE")
    insert_keyframes(add_light("POINT", 5).data, "energy", 9)
    bpy.ops.object.volume_add()
    create_compositor_output(scene).id_data.nodes.new("CompositorNodeGlare")
    _, limitations = write_model(tmp_path / "level.glb")
    assert [text.rpartition(": ")[2] for text in limitations] == ["Volume", "Flag", "Point", "Scene"]


def test_limitations_name_the_shading_that_the_model_lacks(scene, tmp_path):
    def create_skin(tree):
        return add_node(tree, "BsdfPrincipled", {"Subsurface Weight": 1.0})[0]

    def create_glass(tree):
        return add_node(tree, "BsdfPrincipled", {"Transmission Weight": create_noise(tree)[0]})[0]

    def create_coat(tree):
        return add_node(tree, "BsdfPrincipled", {"Coat Weight": create_gradient_image(tree)[0]})[0]

    for create_shader in (create_skin, create_glass, create_coat):
        add_shader_plane(create_shader, (0, 0, 0))
    add_box("Holdout", is_holdout=True)
    add_light("POINT", -5)
    names = [text.rpartition(": ")[2] for text in write_model(tmp_path / "level.glb")[1]]
    assert names == ["create_skin", "create_glass", "Holdout", "Point"]


def test_culling_warning_names_only_the_faces_that_leave_a_hole(scene):
    def list_warnings():
        with CleanupStack() as cleanup:
            metadata = load_metadata(scene) or BakeMetadata("full", 0, False, [], [])
            hierarchy = gather_hierarchy(cleanup, scene, bpy.context.view_layer, metadata)
            return list_culling_warnings(hierarchy, (0, 0, 1))

    (material := create_diffuse_material(0.5)).use_backface_culling = True
    add_primitive("cube", material, location=(3, 0, 1)).scale.x = -1
    add_primitive("plane", material).name = "Floor"
    add_primitive("plane", material).scale.z = -1  # Coincides with the floor, and faces down.
    assert list_warnings() == []
    add_primitive("plane", material, location=(0, 0, 2)).name = "Ceiling"
    (warning,) = list_warnings()
    assert "behind: Ceiling. Turn off Backface Culling" in warning
    add_primitive("plane", size=400, location=(0, 0, -2))  # With no sky behind it, the ceiling gets a back.
    scene.cubelight_check.resolution = 16
    run_bake(samples=1)
    assert list_warnings() == []


def create_gradient_image(tree, vector=None):
    image = bpy.data.images.new("Gradient", 16, 16)
    rows, columns = np.mgrid[:16, :16] * np.pi / 8
    image.pixels = np.dstack([np.sin(rows), np.cos(columns), rows * 0, rows * 0 + 1.25]).ravel() * 0.4 + 0.5
    image.pack()
    return add_node(tree, "TexImage", {0: vector} if vector else {}, image=image)


def add_diffuse(tree, color):
    return add_node(tree, "BsdfDiffuse", {"Color": color})[0]


def create_tiled_shader(tree):
    mapping = add_node(tree, "Mapping", {0: add_node(tree, "TexCoord")["UV"], "Scale": (2, 1, 1)})
    return add_diffuse(
        tree, add_node(tree, "Invert", {"Color": create_gradient_image(tree, mapping[0])[0]})[0]
    )


def create_noise(tree, vector=None):
    return add_node(tree, "TexNoise", {"Scale": 1.0, "Detail": 0.0} | ({0: vector} if vector else {}))


def create_world_space_shader(tree):
    noise = create_noise(tree, add_node(tree, "NewGeometry")["Position"])
    return add_node(tree, "Emission", {"Color": noise["Color"], "Strength": 3.0})[0]


def create_mixed_shader(tree):
    shaders = {1: add_diffuse(tree, (0.9, 0.1, 0.1)), 2: add_diffuse(tree, create_gradient_image(tree)[0])}
    return add_node(tree, "MixShader", {0: create_noise(tree)[0], **shaders})[0]


def create_translucent_shader(tree):
    shaders = {1: add_node(tree, "BsdfTransparent")[0], 2: add_diffuse(tree, create_gradient_image(tree)[0])}
    return add_node(tree, "MixShader", {0: create_noise(tree)[0], **shaders})[0]


def create_bump_shader(tree):
    bump = add_node(tree, "Bump", {"Height": create_noise(tree)[0], "Distance": 1.0})
    return add_node(tree, "BsdfDiffuse", {"Color": create_gradient_image(tree)[0], "Normal": bump[0]})[0]


SHADERS = [
    create_tiled_shader,
    create_world_space_shader,
    create_mixed_shader,
    create_translucent_shader,
    create_bump_shader,
]


def add_shader_plane(create_shader, location):
    tree = get_or_create_node_tree(material := bpy.data.materials.new(create_shader.__name__))
    set_input(tree.get_output_node("CYCLES").inputs[0], create_shader(tree))
    return add_primitive("plane", material, location=location)


def render_planes():
    set_world(0)
    add_light("SUN", 4, (3, 0, 3))
    add_camera((5, 1, 5), (5, 1, 0), type="ORTHO", ortho_scale=12)
    return render_image(size=(96, 32), samples=16)[..., :3]


def test_baked_textures_render_like_the_procedural_materials(scene, tmp_path):
    for index, create_shader in enumerate(SHADERS):
        instance = add_shader_plane(create_shader, (2 * index, 0, 0)).copy()
        instance.location.y = 2
        scene.collection.objects.link(instance)
    model, _ = write_model(path := tmp_path / "level.glb")
    assert {material.name for material in model.materials} == {shader.__name__ for shader in SHADERS}
    assert len(model.materials) == len(SHADERS) + 1  # Only world coordinates need one for each instance.
    expected = render_planes()
    import_model(path)
    errors = np.abs(render_planes() - expected)[:, :80].reshape(32, len(SHADERS), -1).mean(axis=(0, 2))
    assert errors == pytest.approx(np.zeros(len(SHADERS)), abs=0.02)
    assert [issue for issue in list_validation_issues(path) if not issue["severity"]] == []


def test_baked_textures_read_the_values_of_each_object(scene, tmp_path):
    def create_shader(tree):
        info = add_node(tree, "ObjectInfo")
        tint = add_node(tree, "Attribute", attribute_type="OBJECT", attribute_name="tint")["Color"]
        return add_diffuse(tree, lerp(info["Color"], tint, info["Random"]) * info["Object Index"])

    plane = add_shader_plane(create_shader, (0, 0, 0))
    plane.color, plane["tint"], plane.pass_index = (1, 0, 0, 1), (0.0, 1.0, 0.0), 1
    scene.collection.objects.link(instance := plane.copy())
    instance.location.y, instance.color = 2, (0, 0, 1, 1)
    write_model(path := tmp_path / "level.glb")
    expected = render_planes()
    import_model(path)
    assert np.abs(render_planes() - expected)[2:-2, 2:14].mean() < 0.02


def test_baked_textures_read_the_random_value_of_each_instance(scene, tmp_path):
    def create_shader(tree):
        group = create_group(
            "Random",
            Role.BLEND,
            {},
            lambda inputs: {"Value": add_node(inputs.node.id_data, "ObjectInfo")["Random"]},
        )
        del group["cubelight_role"]
        red, green = add_node(tree, "ObjectInfo")["Random"], add_group_node(tree, group)[0]
        return add_diffuse(tree, combine_xyz(red, 1.0 - green, 0.0))

    kit = move_to_collection(add_shader_plane(create_shader, (0, 0, 0)))
    for index in range(3):
        add_collection_instance(f"Instance {index}", kit, location=(2 * index, 0, 0))
    write_model(path := tmp_path / "level.glb")
    expected = render_planes()[24, 8:48:16]
    assert np.ptp(expected[:, 0]) > 0.1
    import_model(path)
    assert render_planes()[24, 8:48:16] == pytest.approx(expected, abs=0.03)


def test_portable_material_keeps_its_image_and_a_blend_uses_its_alpha(scene, tmp_path):
    sprite = add_shader_plane(lambda tree: add_diffuse(tree, create_gradient_image(tree)[0]), (0, 0, 0))
    set_blend(scene, [sprite], "TRANSLUCENT")
    add_primitive("plane", create_diffuse_material((0.1, 0.2, 0.3)))
    document = write_model(tmp_path / "level.glb")[0].document
    assert [image["name"] for image in document["images"]] == ["Gradient"]
    assert {material.get("alphaMode", "OPAQUE") for material in document["materials"]} == {"BLEND", "OPAQUE"}


def test_appended_meshes_have_the_data_that_blenders_exporter_writes(scene, tmp_path):
    materials = [create_diffuse_material(color) for color in (0.1, 0.5, 0.9)]
    for name in ("First", "Second"):
        mesh = add_primitive("monkey").data
        bpy.context.object.name, bpy.context.object["tags"] = name, {"sizes": [1, 2], "scene": scene}
        for material in materials:
            mesh.materials.append(material)
        mesh.polygons.foreach_set("material_index", np.arange(len(mesh.polygons)) % 2 * 2)
        mesh.polygons.foreach_set("use_smooth", np.arange(len(mesh.polygons)) > 100)
        mesh.uv_layers.new().uv.foreach_set("vector", np.random.default_rng(0).random(2 * len(mesh.loops)))
    odd_mesh = add_primitive("cube", materials[1]).data
    for material in (materials[1], None, create_diffuse_material(0.2)):
        odd_mesh.materials.append(material)
    odd_mesh.polygons.foreach_set("material_index", [0, 1, 2, 2, 9, 9])
    add_primitive("monkey", odd_mesh.materials[3])
    add_primitive("cube", materials[0]).data.color_attributes.new("Color", "BYTE_COLOR", "CORNER")
    describe_nodes(write_model(path := tmp_path / "level.glb")[0])
    import_model(path)

    def read_corners(obj):
        mesh = obj.data
        colors = [material.diffuse_color[0] for material in mesh.materials]
        return [
            (
                colors[face.material_index],
                *mesh.vertices[mesh.loops[index].vertex_index].co,
                *mesh.loops[index].normal,
                *(value for layer in mesh.uv_layers for value in layer.uv[index].vector),
            )
            for face in mesh.polygons
            for index in face.loop_indices
        ]

    first, second = (bpy.data.objects[name] for name in ("First", "Second"))
    assert np.array(read_corners(second)) == pytest.approx(np.array(read_corners(first)), abs=2e-3)
    assert second["tags"].to_dict() == {"sizes": [1, 2], "scene": {"name": "Scene", "type": "Scene"}}
    assert list_validation_issues(path) == []
