"""Hide from a reflected camera what is behind the mirror plane or excluded by the reflection list.

Only camera rays are affected, so hidden objects still emit light and cast shadows.
"""

from dataclasses import dataclass

import bpy
import numpy as np

from ...shaders.graph.analysis import is_animated, read_surface
from ...shaders.graph.builder import add_group_node, iter_nested_nodes, uses_nodes
from ...shaders.graph.expression_nodes import GROUP_COPY_ROLE, remove_helpers, set_layer_inputs
from ...shaders.graph.layers import get_active_outputs
from ...shaders.graph.roles import filter_by_role
from ...shaders.mirror import clip as mirror_clip
from ..materials import slots
from ..materials.default_material import (
    add_slot,
    create_default_material,
    remove_added_slots,
    replace_with_flat_shader,
)
from ..render.render_scene import RenderScene
from ..scene.traversal import list_slot_materials
from ..scene.visibility import list_rendered_objects
from .passes import ReflectionPass
from .view import Array

_GEOMETRY_TYPES = {"MESH", "CURVE", "SURFACE", "FONT", "META", "CURVES", "POINTCLOUD", "VOLUME"}
#: Each clipped surface along a ray consumes one transparent bounce.
_EXTRA_TRANSPARENT_BOUNCES = 128


@dataclass(frozen=True)
class InstanceBounds:
    """The bounding boxes and materials of all instances at one frame."""

    #: For each instance: its object, and its instancer (the object itself if it is not instanced).
    object_pairs: list[tuple[bpy.types.Object, bpy.types.Object]]
    materials: list[list[bpy.types.Material | None]]
    #: (instances, 8, 4): homogeneous world-space corners of the bounding boxes.
    boxes: Array
    rendered_objects: list[bpy.types.Object]
    #: Objects whose render geometry may differ from their geometry in `depsgraph`.
    unbounded_objects: set[bpy.types.Object]
    #: Originals keep the animated values of the user's frame, so read those from here.
    depsgraph: bpy.types.Depsgraph


def read_instance_bounds(depsgraph: bpy.types.Depsgraph) -> InstanceBounds:
    object_pairs, materials, matrices, boxes, evaluated = [], [], [], [], set()
    shape_cache = {}
    for instance in depsgraph.object_instances:
        obj = instance.object
        instancer = (instance.parent if instance.is_instance else obj).original
        evaluated.add(instancer)
        if obj.type in _GEOMETRY_TYPES and not instancer.evaluated_get(depsgraph).hide_render:
            key = obj.original, obj.data.as_pointer()
            if key not in shape_cache:
                shape_cache[key] = (
                    list_slot_materials(obj) or [None],
                    np.array([(*corner, 1) for corner in obj.bound_box]),
                )
            object_pairs.append((obj.original, instancer))
            materials.append(shape_cache[key][0])
            boxes.append(shape_cache[key][1])
            matrices.append(np.array(instance.matrix_world).T)
    rendered = list_rendered_objects(depsgraph)
    unbounded_objects = {
        obj
        for obj in rendered
        if (obj.type in _GEOMETRY_TYPES or obj.instance_collection)
        and (
            obj not in evaluated
            or any(modifier.show_render != modifier.show_viewport for modifier in obj.modifiers)
        )
    }
    corners = np.reshape(boxes, (-1, 8, 4)) @ np.reshape(matrices, (-1, 4, 4))
    return InstanceBounds(object_pairs, materials, corners, rendered, unbounded_objects, depsgraph)


def is_opaque(material: bpy.types.Material) -> bool:
    """Return True only if no node of `material` can let a shadow ray pass."""
    for node in iter_nested_nodes(material.node_tree):
        alpha = node.inputs.get("Alpha") if node.type == "BSDF_PRINCIPLED" else None
        if (
            node.type in ("BSDF_TRANSPARENT", "BSDF_RAY_PORTAL", "SCRIPT")
            or (alpha and (alpha.is_linked or alpha.default_value < 1 or is_animated(alpha)))
            or (node.type == "OUTPUT_MATERIAL" and node.inputs["Volume"].is_linked)
        ):
            return False
    return True


class Clipper:
    """Applies clipping lazily, as each change costs render time. `render_scene` reverts it on cleanup."""

    def __init__(self, render_scene: RenderScene, *, use_fade: bool) -> None:
        self._render_scene, self._cleanup = render_scene, render_scene.cleanup
        self._is_cycles = render_scene.scene.render.engine == "CYCLES"
        self._use_fade = use_fade
        self._groups = {
            "Surface": self._cleanup.register_temporary(
                mirror_clip.create_clip_group("Surface", use_fade=use_fade)
            ),
            "Volume": self._cleanup.register_temporary(
                mirror_clip.create_clip_group("Volume", use_fade=use_fade)
            ),
        }
        self._clipped: set[bpy.types.ID] = set()
        copies = set(filter_by_role(bpy.data.node_groups, GROUP_COPY_ROLE))
        self._cleanup.callback(
            lambda: slots.remove_unused_datablocks(
                set(filter_by_role(bpy.data.node_groups, GROUP_COPY_ROLE)) - copies
            )
        )
        self._default_material: bpy.types.Material | None = None
        self._filled_meshes: list[bpy.types.ID] = []
        self._camera_visibility: dict[bpy.types.Object, bool] = {}
        if render_scene.scene.world and render_scene.scene.world.node_tree:
            self._insert_clip_nodes(render_scene.scene.world, "Volume")
        render_scene.scene.cycles.transparent_max_bounces += _EXTRA_TRANSPARENT_BOUNCES

    def prepare_pass(self, reflection_pass: ReflectionPass, bounds: InstanceBounds) -> None:
        scene, mirror_plane, settings = (
            self._render_scene.scene,
            reflection_pass.mirror_plane,
            reflection_pass.settings,
        )
        # The bias clips the mirror itself and all coplanar geometry.
        clip_bias = 2 * mirror_plane.thickness + 1e-5 * reflection_pass.camera_distance
        scene[mirror_clip.NORMAL] = mirror_plane.normal.tolist()
        scene[mirror_clip.OFFSET] = float(clip_bias - mirror_plane.plane[3])
        scene[mirror_clip.FADE_RATE] = 1 / settings.fade if settings.fade else 0.0
        scene.update_tag()
        scene.render.film_transparent = (
            settings.reflect == "only" or not settings.reflect_sky or settings.fade > 0
        )

        distances = bounds.boxes @ mirror_plane.plane
        in_view = reflection_pass.reflected_view.find_visible_boxes(bounds.boxes)
        is_in_front, is_behind = (
            distances.max(axis=1) > clip_bias,
            distances.min(axis=1) < -mirror_plane.thickness,
        )
        front_objects = bounds.unbounded_objects | {
            obj for index in np.flatnonzero(is_in_front) for obj in bounds.object_pairs[index]
        }
        back_objects = {obj for pair in bounds.object_pairs for obj in pair} - front_objects
        visible_objects = self._set_camera_visibility(reflection_pass, bounds, back_objects)
        for index in np.flatnonzero(in_view):
            obj, instancer = bounds.object_pairs[index]
            if instancer in visible_objects and (
                is_behind[index] or settings.fade or instancer == reflection_pass.mirror.id_data
            ):
                self._clip_object(obj, bounds.materials[index])
        if bounds.unbounded_objects & visible_objects:
            for obj in bpy.data.objects:
                if obj.type in _GEOMETRY_TYPES:
                    slot_materials = [slot.material for slot in obj.material_slots]
                    self._clip_object(obj, slot_materials or [None])

    def _set_camera_visibility(
        self, reflection_pass: ReflectionPass, bounds: InstanceBounds, back_objects: set[bpy.types.Object]
    ) -> set[bpy.types.Object]:
        """Set `visible_camera` to each object's visibility to reflected rays. Return the visible objects."""
        visible_objects = set()
        for obj in bounds.rendered_objects:
            if obj.type not in _GEOMETRY_TYPES and obj.type != "LIGHT" and not obj.is_instancer:
                continue
            is_visible = reflection_pass.is_reflected(obj) and obj not in back_objects
            evaluated = obj.evaluated_get(bounds.depsgraph)
            is_visible &= evaluated.visible_glossy if self._is_cycles else not evaluated.hide_probe_plane
            if obj.type == "LIGHT":
                is_in_front = (
                    obj.data.type == "SUN"
                    or reflection_pass.mirror_plane.plane @ (*evaluated.matrix_world.translation, 1) > 0
                )
                is_visible &= bool(self._is_cycles and is_in_front and not reflection_pass.settings.fade)
            if self._camera_visibility.get(obj) != is_visible:
                self._camera_visibility[obj] = is_visible
                self._cleanup.override_attributes(
                    obj, visible_camera=is_visible, is_holdout=False, is_shadow_catcher=False
                )
            if is_visible:
                visible_objects.add(obj)
        return visible_objects

    def _clip_object(self, obj: bpy.types.Object, materials: list[bpy.types.Material | None]) -> None:
        for material in materials:
            if (material := material or self._fill_empty_slots(obj)) and material not in self._clipped:
                self._clipped.add(material)
                material = self._ensure_nodes(material)
                if self._is_cycles and is_opaque(material):
                    # Otherwise the clip node would make Cycles evaluate the shader for each shadow ray.
                    self._cleanup.override_attributes(material, use_transparent_shadow=False)
                self._insert_clip_nodes(material, "Surface", "Volume")

    def _ensure_nodes(self, material: bpy.types.Material) -> bpy.types.Material:
        """Return `material` or, if `use_nodes` is off (before Blender 5), a temporary node equivalent."""
        if uses_nodes(material):
            return material
        node_material = self._cleanup.register_temporary(material.copy())
        replace_with_flat_shader(node_material)
        self._clipped.add(node_material)
        material.user_remap(node_material)
        self._cleanup.callback(node_material.user_remap, material)
        return node_material

    def _fill_empty_slots(self, obj: bpy.types.Object) -> bpy.types.Material | None:
        """Temporarily assign the default material to the empty slots of `obj`, and return it."""
        if obj.type == "VOLUME" or not slots.supports_materials(obj):
            return None
        if not self._default_material:
            self._default_material = self._cleanup.register_temporary(
                create_default_material("Cubelight Default")
            )
            self._cleanup.callback(remove_added_slots, self._filled_meshes)
        if not obj.material_slots:
            add_slot(obj.data)
            self._filled_meshes.append(obj.data)
        for slot in obj.material_slots:
            if not slot.material:
                self._cleanup.override_attributes(slot, material=self._default_material)
        return self._default_material

    def _insert_clip_nodes(self, owner: bpy.types.Material | bpy.types.World, *sockets: str) -> None:
        tree, layer_inputs = owner.node_tree, []
        self._cleanup.callback(setattr, tree.nodes, "active", tree.nodes.active)
        for target in (output.inputs[name] for output in get_active_outputs(tree) for name in sockets):
            if not target.is_linked:
                continue
            source, clip = target.links[0].from_socket, add_group_node(tree, self._groups[target.name]).node
            self._cleanup.callback(tree.links.new, source, target)
            self._cleanup.callback(tree.nodes.remove, clip)
            if self._use_fade and target.name == "Surface":
                surface = read_surface(target)
                emission = None if self._is_cycles else surface.emission
                layer_inputs.append((clip, {"Transparency": surface.transparency, "Glow": emission}))
            tree.links.new(source, clip.inputs[0])
            tree.links.new(clip.outputs[0], target)
        if layer_inputs:
            self._cleanup.callback(remove_helpers, tree, mirror_clip.ROLE)
            set_layer_inputs(owner, mirror_clip.ROLE, layer_inputs)
