"""The fingerprint follows what a render shows where the viewport shows something else."""

from contextlib import suppress
from itertools import pairwise

import bpy
import pytest
from PIL import Image

from cubelight.addon.blender.cleanup import CleanupStack
from cubelight.addon.errors import CubelightError
from cubelight.addon.jobs import run
from cubelight.addon.render.frame_range import check_frame_range, scan_frames
from cubelight.addon.scene.dependencies import collect_dependencies, list_missing_file_warnings
from cubelight.addon.scene.fingerprint import compute_fingerprint, find_changed_labels
from cubelight.addon.scene.motion import is_scene_time_dependent
from cubelight.addon.scene.object_hash import ObjectHasher
from cubelight.addon.scene.timeline import fill_simulation_caches
from support.levels import add_collection_instance, add_scatter, move_to_collection
from support.scenes import add_light, add_primitive, create_diffuse_material


@pytest.fixture
def cube(scene):
    add_light("SUN", 1)
    return add_primitive("cube", create_diffuse_material(0.5))


def get_fingerprint():
    return compute_fingerprint(bpy.context.evaluated_depsgraph_get())


def find_changed_frames():
    scene, view_layer = bpy.context.scene, bpy.context.view_layer
    fingerprints = run(scan_frames(scene, view_layer, range(1, 5), compute_fingerprint))
    return [frame for frame in (2, 3, 4) if fingerprints[frame - 1] != fingerprints[frame - 2]]


def list_type_names(struct_type):
    return struct_type.bl_rna.properties["type"].enum_items.keys()


def link_color(obj, node_type, **values):
    tree = obj.active_material.node_tree
    node = tree.nodes.new(node_type)
    for name, value in values.items():
        setattr(node, name, value)
    tree.links.new(node.outputs[0], tree.nodes["Diffuse BSDF"].inputs["Color"])
    return node


def insert_keys(owner, path, set_value):
    """Animate from frame 1 to frame 2, then hold."""
    for frame in (1, 2):
        set_value(float(frame))
        owner.keyframe_insert(path, frame=frame)


def add_render_only_transform(obj):
    tree = bpy.data.node_groups.new("Nodes", "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    obj.modifiers.new("Nodes", "NODES").node_group = tree
    source, output = tree.nodes.new("NodeGroupInput").outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0]
    switch, transform = tree.nodes.new("GeometryNodeSwitch"), tree.nodes.new("GeometryNodeTransform")
    switch.input_type = "GEOMETRY"
    tree.links.new(tree.nodes.new("GeometryNodeIsViewport").outputs[0], switch.inputs[0])
    tree.links.new(source, switch.inputs["True"])
    tree.links.new(source, transform.inputs[0])
    tree.links.new(transform.outputs[0], switch.inputs["False"])
    tree.links.new(switch.outputs[0], output)
    return transform


def add_render_only_modifier(obj, modifier_type):
    modifier = obj.modifiers.new("Modifier", modifier_type)
    modifier.show_viewport = False
    return modifier


def save_images(directory, color_by_name):
    for name, color in color_by_name.items():
        Image.new("RGB", (2, 2), color).save(directory / name)
    return bpy.data.images.load(str(directory / next(iter(color_by_name))))


def animate_disabled_light(cube):
    light = bpy.data.lights[0]
    insert_keys(light, "energy", lambda value: setattr(light, "energy", value))
    bpy.data.objects["Sun"].hide_viewport = True


def animate_parent_of_disabled_object(cube):
    cube.parent = parent = add_collection_instance("Parent", None)
    insert_keys(parent, "location", lambda value: setattr(parent, "location", (value, 0, 0)))
    cube.hide_viewport = parent.hide_viewport = True


def animate_mesh_property(cube):
    link_color(cube, "ShaderNodeAttribute", attribute_type="OBJECT", attribute_name="tint")
    insert_keys(cube.data, '["tint"]', lambda value: cube.data.__setitem__("tint", value))


def drive_disabled_light(cube):
    bpy.data.lights[0].driver_add("energy").driver.expression = "frame"
    bpy.data.objects["Sun"].hide_viewport = True


def read_frame_attribute(cube):
    link_color(cube, "ShaderNodeAttribute", attribute_type="VIEW_LAYER", attribute_name="frame_current")


def read_time_behind_is_viewport(cube):
    transform = add_render_only_transform(cube)
    tree = transform.id_data
    tree.links.new(tree.nodes.new("GeometryNodeInputSceneTime").outputs[0], transform.inputs["Scale"])


def add_render_only_wave(cube):
    add_render_only_modifier(cube, "WAVE")


def add_static_render_only_content(cube):
    add_render_only_transform(cube)
    add_render_only_modifier(cube, "SUBSURF")
    add_collection_instance("Kit", move_to_collection(cube)).hide_viewport = True


@pytest.mark.parametrize(
    ("set_up", "expected_frames"),
    [
        (animate_disabled_light, [2]),
        (animate_parent_of_disabled_object, [2]),
        (animate_mesh_property, [2]),
        (drive_disabled_light, [2, 3, 4]),
        (read_frame_attribute, [2, 3, 4]),
        (read_time_behind_is_viewport, [2, 3, 4]),
        (add_render_only_wave, [2, 3, 4]),
        (add_static_render_only_content, []),
    ],
)
def test_fingerprint_changes_only_on_animated_frames(cube, scene, set_up, expected_frames):
    set_up(cube)
    assert find_changed_frames() == expected_frames
    assert is_scene_time_dependent(scene, lambda datablock: False) == bool(expected_frames)


def test_fingerprint_follows_files_of_image_sequence(cube, tmp_path):
    image = save_images(tmp_path, {"frame1.png": "red", "frame2.png": "red", "frame3.png": "blue"})
    image.source = "SEQUENCE"
    link_color(cube, "ShaderNodeTexImage", image=image).image_user.frame_duration = 4
    assert find_changed_frames() == [3, 4]
    assert tmp_path / "frame4.png" in collect_dependencies(tmp_path / "scene.blend")


def test_fingerprint_follows_each_udim_tile(cube, tmp_path):
    image = save_images(tmp_path, {"wall.1001.png": "red", "wall.1002.png": "red"})
    image.source = "TILED"
    link_color(cube, "ShaderNodeTexImage", image=image)
    previous = get_fingerprint()
    (tmp_path / "wall.1002.png").unlink()
    assert find_changed_labels(previous, get_fingerprint()) == ["Material Matte"]
    assert list_missing_file_warnings() == [f"Missing texture: {tmp_path / 'wall.1002.png'}"]
    assert tmp_path / "wall.1002.png" in collect_dependencies(tmp_path / "scene.blend")


def prepare_branch_edit(cube):
    transform = add_render_only_transform(cube)
    return lambda: setattr(transform.inputs["Scale"], "default_value", (1, 2, 3))


def prepare_group_input_edit(cube):
    transform = add_render_only_transform(cube)
    tree = transform.id_data
    socket = tree.interface.new_socket("Scale", socket_type="NodeSocketFloat")
    tree.links.new(tree.nodes["Group Input"].outputs["Scale"], transform.inputs["Scale"])
    modifier = cube.modifiers[0]
    if hasattr(modifier, "properties"):
        return lambda: setattr(getattr(modifier.properties.inputs, socket.identifier), "value", 2.0)
    return lambda: modifier.__setitem__(socket.identifier, 2.0)


def prepare_cutter_edit(cube):
    cutter = add_render_only_modifier(cube, "BOOLEAN").object = add_primitive("cube")
    cutter.hide_render = cutter.hide_viewport = True
    return lambda: setattr(cutter.data.vertices[0], "co", (0, 0, 0))


def prepare_weight_edit(cube):
    group = cube.vertex_groups.new()
    add_render_only_modifier(cube, "DISPLACE").vertex_group = group.name
    return lambda: group.add([0], 0.5, "REPLACE")


def prepare_texture_edit(cube):
    texture = add_render_only_modifier(cube, "DISPLACE").texture = bpy.data.textures.new("Clouds", "CLOUDS")
    return lambda: setattr(texture, "noise_scale", 2)


def prepare_shape_key_edit(cube):
    cube.shape_key_add()
    shape_key = cube.shape_key_add()
    cube.hide_viewport = True
    return lambda: setattr(shape_key.data[0], "co", (0, 0, 0))


def prepare_curve_edit(cube):
    curve = bpy.data.curves.new("Path", "CURVE")
    (spline := curve.splines.new("BEZIER")).bezier_points.add(20)
    add_render_only_modifier(cube, "CURVE").object = bpy.data.objects.new("Path", curve)
    return lambda: setattr(spline.bezier_points[7], "tilt", 1)


@pytest.mark.parametrize(
    "prepare_edit",
    [
        prepare_branch_edit,
        prepare_group_input_edit,
        prepare_cutter_edit,
        prepare_weight_edit,
        prepare_texture_edit,
        prepare_shape_key_edit,
        prepare_curve_edit,
    ],
)
def test_fingerprint_reports_edit_that_viewport_does_not_show(cube, prepare_edit):
    apply_edit = prepare_edit(cube)
    previous = get_fingerprint()
    assert find_changed_labels(previous, get_fingerprint()) == []
    apply_edit()
    cube.update_tag()
    assert find_changed_labels(previous, get_fingerprint()) == ["Object Cube"]


def test_fingerprint_reports_edit_in_disabled_instance(cube):
    add_collection_instance("Kit", move_to_collection(cube)).hide_viewport = True
    previous = get_fingerprint()
    cube.scale.x = 2
    assert find_changed_labels(previous, get_fingerprint()) == ["Object Kit"]


def test_unreadable_multires_level_counts_as_changed_but_not_as_animated(cube):
    modifier = cube.modifiers.new("Multires", "MULTIRES")
    bpy.ops.object.multires_subdivide(modifier=modifier.name)
    assert find_changed_labels(get_fingerprint(), get_fingerprint()) == []
    modifier.levels = 0
    assert find_changed_labels(get_fingerprint(), get_fingerprint()) == ["Multires of Cube"]
    assert find_changed_frames() == []


@pytest.mark.parametrize("frames", [range(0), range(1, 9, 2), range(1, 10**11), range(-(10**7), 0)])
def test_check_frame_range_rejects_invalid_range(frames):
    with pytest.raises(CubelightError, match=r"(?i)frame"):
        check_frame_range(frames)


@pytest.mark.parametrize("use_cache", [True, False])
def test_simulation_zone_advances_in_scratch_scene(cube, scene, use_cache):
    cube.use_simulation_cache = use_cache
    transform = add_render_only_transform(cube)
    tree, geometry = transform.id_data, "Geometry"
    start, end = (tree.nodes.new(f"GeometryNodeSimulation{direction}") for direction in ("Input", "Output"))
    start.pair_with_output(end)
    transform.inputs["Translation"].default_value = (1, 0, 0)
    tree.nodes.remove(tree.nodes["Is Viewport"])
    for source, target in pairwise(
        (tree.nodes["Group Input"], start, transform, end, tree.nodes["Group Output"])
    ):
        tree.links.new(source.outputs[geometry], target.inputs[geometry])

    def read_offset(depsgraph):
        return cube.evaluated_get(depsgraph).data.vertices[0].co.x - cube.data.vertices[0].co.x

    with CleanupStack() as cleanup:
        run(fill_simulation_caches(cleanup, scene, 4))
        assert run(scan_frames(scene, bpy.context.view_layer, range(2, 5), read_offset)) == [2, 3, 4]
    assert (scene.frame_current, cube.use_simulation_cache) == (1, use_cache)


def test_fingerprint_includes_the_curve_shape_of_cycles(cube, scene):
    previous = get_fingerprint()
    scene.cycles_curves.shape = "THICK"
    assert find_changed_labels(previous, get_fingerprint()) == ["Cycles settings"]


def test_fingerprint_includes_the_frame_rate_that_an_instance_attribute_reads(cube, scene):
    link_color(cube, "ShaderNodeAttribute", attribute_type="INSTANCER", attribute_name="tint")
    tree = add_scatter(2, cube).modifiers[0].node_group
    output_link = next(node for node in tree.nodes if node.type == "GROUP_OUTPUT").inputs[0].links[0]
    source, target = output_link.from_socket, output_link.to_socket
    store = tree.nodes.new("GeometryNodeStoreNamedAttribute")
    store.domain, store.inputs["Name"].default_value = "INSTANCE", "tint"
    tree.links.new(tree.nodes.new("GeometryNodeInputSceneTime").outputs["Seconds"], store.inputs["Value"])
    tree.links.new(source, store.inputs["Geometry"])
    tree.links.new(store.outputs[0], target)
    previous = get_fingerprint()
    scene.render.fps = 12
    assert find_changed_labels(previous, get_fingerprint()) == ["Instance attributes"]


@pytest.mark.parametrize("is_viewport_disabled", [False, True])
def test_fingerprint_of_every_data_type_survives_reopening(cube, scene, tmp_path, is_viewport_disabled):
    for modifier_type in list_type_names(bpy.types.Modifier):
        scene.collection.objects.link(obj := bpy.data.objects.new(modifier_type, cube.data))
        # These are internal, slow to evaluate, or given another attribute on loading.
        if modifier_type not in ("SURFACE", "FLUID", "OCEAN", "SKIN"):
            obj.modifiers.new("Modifier", modifier_type)
    for constraint_type in list_type_names(bpy.types.Constraint):
        cube.constraints.new(constraint_type)
    for object_type in list_type_names(bpy.types.Object):
        with suppress(TypeError, RuntimeError):
            bpy.ops.object.add(type=object_type)
            if object_type in ("ARMATURE", "LATTICE"):
                add_render_only_modifier(bpy.data.objects["BEVEL"], object_type).object = bpy.context.object
    # Blender 4.4 still lists the legacy Grease Pencil type, but adds a corrupt object for it.
    bpy.data.batch_remove([obj for obj in scene.objects if obj.type != "EMPTY" and not obj.data])
    bpy.ops.object.text_add()
    for obj in scene.objects:
        obj.hide_viewport = is_viewport_disabled
    expected = get_fingerprint()
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "scene.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "scene.blend"))
    assert find_changed_labels(expected, get_fingerprint()) == []


@pytest.mark.parametrize("tree_type", ["ShaderNodeTree", "GeometryNodeTree"])
def test_hash_shader_reads_every_node_type(scene, tree_type):
    digests = []
    for node_type in (name for name in dir(bpy.types) if "Node" in name):
        tree = bpy.data.node_groups.new("Nodes", tree_type)
        with suppress(RuntimeError):
            node = tree.nodes.new(node_type)
        if tree.nodes and (outputs := [output for output in node.outputs if output.enabled]):
            tree.links.new(outputs[0], tree.nodes.new("NodeGroupOutput").inputs[0])
            digests.append(ObjectHasher(bpy.context.view_layer.depsgraph).hash_shader(tree).digest)
        bpy.data.node_groups.remove(tree)
    assert len(set(digests)) > 0.95 * len(digests) > 50
