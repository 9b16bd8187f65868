"""Gather the objects and instances that become the nodes of a level, with their parents."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

import bpy
import numpy as np

from ...shaders.graph.roles import Role, get_role
from ..blender.cleanup import CleanupStack
from ..blender.compat import MAX_NAME_BYTES
from ..blender.handlers import suspend_handlers
from ..core.arrays import Floats
from ..export.datablocks import get_user_properties
from ..export.model import ModelNode
from ..lightmap.metadata import BakeMetadata
from ..lightmap.model import MeshInstance, gather_mesh_instances
from ..scene.bake_roles import classify_object
from ..scene.evaluation import read_render_depsgraph
from ..scene.motion import get_mobility, is_static
from ..scene.traversal import SceneGeometry
from ..scene.visibility import list_rendered_objects
from .description import Mobility, NodeKind

#: (instancer, object). The instancer is None for the object itself.
NodeKey: TypeAlias = tuple[bpy.types.Object | None, bpy.types.Object]
_TRANSFORM_TYPES = ("EMPTY", "ARMATURE", "CAMERA")
_UNSUPPORTED_TYPES = ("VOLUME", "CURVES", "POINTCLOUD", "GREASEPENCIL", "GPENCIL")


@dataclass(eq=False)
class SourceNode:
    #: Its `matrix` is to world space, in Blender's axes and units.
    model_node: ModelNode
    kind: NodeKind
    object: bpy.types.Object
    instancer: bpy.types.Object | None
    mobility: Mobility
    instance: MeshInstance | None = None
    parent: "SourceNode | None" = None
    #: For a skinned mesh: the node of its armature.
    armature: "SourceNode | None" = None
    #: If `parent` is an armature: the name of the bone that this node follows.
    parent_bone: str = ""


@dataclass
class SourceHierarchy:
    nodes: list[SourceNode]
    scene_geometry: SceneGeometry
    #: The rendered objects of the scene, including those that are no node.
    rendered_objects: list[bpy.types.Object]
    #: The rendered objects of a type that a model cannot hold.
    unsupported_objects: list[bpy.types.Object]
    #: By armature object: the current matrix of each bone in the armature's space, by name.
    poses: dict[bpy.types.Object, dict[str, Floats]] = field(default_factory=dict)


def gather_hierarchy(
    cleanup: CleanupStack, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, metadata: BakeMetadata
) -> SourceHierarchy:
    """Read the level at the current frame. `cleanup` removes the meshes of its nodes."""
    with suspend_handlers(), CleanupStack() as overrides:
        # Collision meshes are usually hidden.
        reveal_objects(
            overrides, scene, (obj for obj in view_layer.objects if classify_object(obj).is_collision)
        )
        skins = {obj: modifier for obj in view_layer.objects if (modifier := _find_skin_modifier(obj))}
        for modifier in skins.values():  # A skin needs the rest shape.
            overrides.override_attributes(modifier, show_viewport=False, show_render=False)
        reveal_objects(overrides, scene, (modifier.object for modifier in skins.values()))
        armatures = {obj: modifier.object for obj, modifier in skins.items()}
        return read_render_depsgraph(
            scene,
            view_layer,
            lambda depsgraph: _HierarchyReader(cleanup, depsgraph, metadata).read_hierarchy(armatures),
        )


def reveal_objects(
    cleanup: CleanupStack, scene: bpy.types.Scene, objects: Iterable[bpy.types.Object]
) -> None:
    """Make the viewport and renders evaluate `objects` until `cleanup` exits."""
    root_objects = scene.collection.objects
    linked_objects = set(root_objects)
    for obj in set(objects):
        cleanup.override_attributes(obj, hide_viewport=False, hide_render=False)
        if obj not in linked_objects:  # Its collection may be hidden.
            root_objects.link(obj)
            cleanup.callback(root_objects.unlink, obj)


class UniqueNames:
    def __init__(self, used_names: Iterable[str]) -> None:
        self._used_names, self._numbers = set(used_names), Counter[str]()

    def reserve_name(self, name: str) -> str:
        """Return `name`, numbered if it is in use or too long for a datablock."""
        stem = name.encode()[: MAX_NAME_BYTES - len(" #1000000")].decode(errors="ignore")
        while name in self._used_names or len(name.encode()) > MAX_NAME_BYTES:
            self._numbers[stem] += 1
            name = f"{stem} #{self._numbers[stem] + 1}"
        self._used_names.add(name)
        return name


def _find_skin_modifier(obj: bpy.types.Object) -> bpy.types.Modifier | None:
    if obj.type != "MESH" or not obj.modifiers or obj.hide_render:
        return None
    modifiers = [
        modifier
        for modifier in obj.modifiers
        if modifier.type == "ARMATURE" and modifier.show_render and modifier.object
    ]
    is_skin = len(modifiers) == 1 and modifiers[0].use_vertex_groups and obj.vertex_groups
    return modifiers[0] if is_skin and not is_static(obj) else None


class _HierarchyReader:
    def __init__(self, cleanup: CleanupStack, depsgraph: bpy.types.Depsgraph, metadata: BakeMetadata) -> None:
        self._depsgraph = depsgraph
        self._instances, scene_geometry = gather_mesh_instances(cleanup, depsgraph, metadata)
        objects = [obj for obj in list_rendered_objects(depsgraph) if get_role(obj) != Role.BAKE_PROXY]
        self._hierarchy = SourceHierarchy([], scene_geometry, objects, [])
        self._nodes_by_key: dict[NodeKey, list[SourceNode]] = {}
        self._names = UniqueNames(
            [instance.node.name for instance in self._instances]
            + [transform.back.name for transform in metadata.transforms if transform.back]
        )

    def read_hierarchy(self, armatures: dict[bpy.types.Object, bpy.types.Object]) -> SourceHierarchy:
        """`armatures` has the armature of each skinned object."""
        for instance in self._instances:
            group = instance.instance_group
            # A curve or text is an instance of itself.
            is_own_mesh = group.instancer == group.object and instance.node.name == group.object.name
            kind: NodeKind = "COLLISION" if group.bake_role.is_collision else "MESH"
            instancer, mobility = (
                None if is_own_mesh else group.instancer,
                get_mobility(group.object, group.static),
            )
            self._add_node(SourceNode(instance.node, kind, group.object, instancer, mobility, instance))
        self._add_other_instances()
        camera = self._depsgraph.scene.camera
        for obj in [*self._hierarchy.rendered_objects, *([camera.original] if camera else [])]:
            if obj.type in _TRANSFORM_TYPES and not get_role(obj):
                self._get_or_create_node(obj)
        for obj, armature in armatures.items():
            for node in self._nodes_by_key.get((None, obj), ()):
                node.armature, node.mobility = self._get_or_create_node(armature), "MOVABLE"
                node.armature.model_node.data = armature.data
                self._hierarchy.poses[armature] = read_pose(armature.evaluated_get(self._depsgraph))
        for node in self._hierarchy.nodes:  # Missing ancestors are appended during the loop.
            node.parent = self._find_parent(node)
            if node.parent and node.parent.object == node.object.parent and node.object.parent_type == "BONE":
                node.parent_bone = node.object.parent_bone
        for node in self._hierarchy.nodes:
            while node.mobility != "MOVABLE" and node.parent and node.parent.mobility == "MOVABLE":
                node.parent, node.parent_bone = node.parent.parent, ""
        return self._hierarchy

    def _add_other_instances(self) -> None:
        """Add the lights, and the empties of instanced collections."""
        is_light_static = {
            (light, matrix.tobytes()): static
            for light, static, matrix in self._hierarchy.scene_geometry.lights
        }
        for instance in self._depsgraph.object_instances:
            if (object_type := instance.object.type) == "MESH":
                continue
            obj, instancer = (
                instance.object.original,
                instance.parent.original if instance.is_instance else None,
            )
            matrix = np.array(instance.matrix_world, np.float32)
            if get_role(obj) or get_role(instancer):
                continue
            if object_type in _UNSUPPORTED_TYPES:
                self._hierarchy.unsupported_objects.append(obj)
            elif object_type == "LIGHT" and (key := (obj, matrix.tobytes())) in is_light_static:
                self._create_node(obj, instancer, matrix, "LIGHT", static=is_light_static[key])
            elif object_type == "EMPTY" and instancer:
                self._create_node(
                    obj, instancer, matrix, "EMPTY", static=is_static(obj) and is_static(instancer)
                )

    def _find_parent(self, node: SourceNode) -> SourceNode | None:
        parent = node.object.parent
        if not node.instancer:
            return self._get_or_create_node(parent) if parent else None
        siblings = self._nodes_by_key.get((node.instancer, parent), ())
        return siblings[0] if len(siblings) == 1 else self._get_or_create_node(node.instancer)

    def _get_or_create_node(self, obj: bpy.types.Object) -> SourceNode:
        if nodes := self._nodes_by_key.get((None, obj)):
            return nodes[0]
        matrix = np.array(obj.evaluated_get(self._depsgraph).matrix_world)
        kind: NodeKind = "CAMERA" if obj.type == "CAMERA" else "EMPTY"
        return self._create_node(obj, None, matrix, kind, static=is_static(obj))

    def _create_node(
        self,
        obj: bpy.types.Object,
        instancer: bpy.types.Object | None,
        matrix: Floats,
        kind: NodeKind,
        *,
        static: bool,
    ) -> SourceNode:
        name = self._names.reserve_name(f"{instancer.name} / {obj.name}" if instancer else obj.name)
        model_node = ModelNode(name, obj.data if kind == "CAMERA" else None, matrix, get_user_properties(obj))
        return self._add_node(SourceNode(model_node, kind, obj, instancer, get_mobility(obj, static)))

    def _add_node(self, node: SourceNode) -> SourceNode:
        self._hierarchy.nodes.append(node)
        self._nodes_by_key.setdefault((node.instancer, node.object), []).append(node)
        return node


def read_pose(armature: bpy.types.Object) -> dict[str, Floats]:
    """Return the matrix of each bone of the evaluated `armature`, in its space, by name."""
    bones = armature.pose.bones
    matrices = np.empty((len(bones), 4, 4), np.float32)
    bones.foreach_get("matrix", matrices.ravel())
    return dict(zip(bones.keys(), matrices.swapaxes(1, 2), strict=True))
