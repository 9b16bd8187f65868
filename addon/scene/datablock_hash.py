"""Hash everything that determines how a datablock renders, following its references.

A datablock that the viewport's depsgraph evaluates is read from there. Any other is read from its
original, with its animation sampled at the frame.
"""

from collections.abc import Callable, Collection, Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import bpy
from bpy.types import ID, bpy_prop_collection, bpy_struct
from idprop.types import IDPropertyGroup

from ...shaders.graph.animation import get_action_users, get_animated_paths, get_fcurve_collections
from ...shaders.graph.roles import Role, get_role
from ...shaders.graph.tree_digest import compute_user_digest
from ..core.hashing import hash_file_cached, hash_json
from .dependencies import resolve_path
from .geometry_hash import hash_attribute, hash_column
from .image_hash import hash_image_content, hash_image_frame, hash_packed_file
from .motion import is_time_driver, is_time_image, is_time_node
from .node_graph import traverse_nodes
from .rna import get_struct_layout
from .view_overrides import get_user_values

#: Custom property of an image or node group that is computed from the scene. Excludes it from digests.
DERIVED_KEY = "cubelight_derived"
#: The roles of the layers that draw the Baked and Lighting Only views, which no digest includes.
VIEW_ROLES = (Role.LIGHTMAP, Role.LIGHTING_VIEW)

#: Enough for the points of a curve mapping in a modifier, and for the attributes of a drawing.
_MAX_STRUCT_DEPTH = 6
_MIN_BULK_LENGTH = 16
#: A pointer to one of these refers to a sibling, which is hashed with its own collection.
_SIBLING_TYPES = (
    bpy.types.Node,
    bpy.types.NodeSocket,
    bpy.types.ShapeKey,
    bpy.types.Bone,
    bpy.types.PoseBone,
)

#: By role: a function that returns JSON values to hash in place of a group's nodes, or None for the nodes.
GROUP_READERS: dict[str, Callable[[bpy.types.NodeTree, "DatablockHasher"], object]] = {}


@dataclass(frozen=True)
class ShaderHash:
    """The digest of a node tree or of its owner, and what its Attribute nodes read from objects."""

    digest: str | None = None
    attribute_names: frozenset[str] = frozenset()


class DatablockHasher:
    """Hashes each datablock once, for one state of `depsgraph`. `ObjectHasher` adds objects."""

    def __init__(self, depsgraph: bpy.types.Depsgraph, bypassed_roles: Collection[Role] = ()) -> None:
        self.depsgraph = depsgraph
        self.frame: float = depsgraph.scene.frame_current_final
        #: The digest of each material that was reached, by name.
        self.material_digests: dict[str, set[str]] = {}
        #: The names that Attribute nodes read from instancers.
        self.instancer_attribute_names: set[str] = set()
        #: The labels of datablocks with contents that Python cannot read.
        self.unverifiable_labels: set[str] = set()
        self._bypassed_roles = {*VIEW_ROLES, Role.VIEW_CULLING, Role.VIEW_SKY, *bypassed_roles}
        self._digests: dict[Hashable, str | None] = {}
        self._shaders: dict[tuple[bpy.types.ID, bool], ShaderHash] = {}
        self._materials: dict[tuple[bpy.types.Material, bool], tuple[str | None, frozenset[str]]] = {}

    def hash_once(self, key: Hashable, read: Callable[[], object]) -> str | None:
        """Return the digest of `read()`, cached under `key`. A reference cycle ends in None."""
        if key not in self._digests:
            self._digests[key] = None
            self._digests[key] = hash_json(read())
        return self._digests[key]

    def read_struct(self, struct: bpy.types.bpy_struct, depth: int = 0) -> list[object]:
        """Return the render properties of `struct` as JSON values."""
        layout = get_struct_layout(struct)
        scalars = struct
        if isinstance(struct, ID) and (user_values := get_user_values(struct.original)):
            scalars = SimpleNamespace(**{name: getattr(struct, name) for name in layout.names} | user_values)
        values = [layout.get_scalars(scalars)]
        for name in layout.vector_names:
            values.append(getattr(struct, name)[:])
        for name in layout.compound_names:
            values.append(self.read_value(getattr(struct, name), depth + 1))
        for name in layout.renderer_group_names:
            values.append(self._read_renderer_group(struct, name))
        for name in layout.file_path_names:  # By content, so that moving a project changes nothing.
            path = getattr(struct, name)
            values.append(hash_file_cached(resolve_path(path, struct.id_data)) if path else None)
        return values

    def read_value(self, value: object, depth: int = 0) -> object:
        """Return the value of an RNA or custom property as JSON."""
        if value is None or isinstance(value, (int, float, str)):
            return value
        if isinstance(value, bpy_struct):
            if isinstance(value, ID):
                return self.hash_reference(value)
            if isinstance(value, _SIBLING_TYPES):
                return value.name
            if isinstance(value, bpy.types.PackedFile):
                return hash_packed_file(value, value.id_data)
            return self.read_struct(value, depth) if depth <= _MAX_STRUCT_DEPTH else None
        if isinstance(value, bpy_prop_collection):
            return self._read_collection(value, depth) if depth <= _MAX_STRUCT_DEPTH else None
        if isinstance(value, set):
            return sorted(value)
        if isinstance(value, IDPropertyGroup):
            return {key: self.read_value(member) for key, member in value.items()}
        elements = value[:]  # type: ignore[index]
        if not elements or isinstance(elements[0], (int, float)):
            return list(elements)
        return [self.read_value(element, depth) for element in elements]

    def hash_reference(self, datablock: bpy.types.ID) -> object:
        """Return a digest of a datablock that a property points to."""
        original = datablock.original
        if isinstance(original, bpy.types.Material):
            return self.register_material(original, is_evaluated=True)[0]
        if isinstance(original, bpy.types.NodeTree):
            return self.hash_shader(original).digest
        if isinstance(original, bpy.types.Image):
            return self.hash_once(original, lambda: self._read_image(original))
        if isinstance(original, bpy.types.Text):
            return self.hash_once(original, original.as_string)
        if isinstance(original, bpy.types.Scene):
            return None
        return self.hash_once(original, lambda: self.read_datablock(original))

    def get_current_copy(self, original: bpy.types.ID) -> bpy.types.ID:
        """Return the evaluated copy of an animated datablock, and the original of any other.

        Some render-only properties trigger no evaluation, so the evaluated copy can be outdated.
        """
        owners = original, getattr(original, "node_tree", None)
        is_animated = any(getattr(owner, "animation_data", None) for owner in owners)
        return original.evaluated_get(self.depsgraph) if is_animated else original

    def read_datablock(self, original: bpy.types.ID, *, is_evaluated: bool = True) -> list[object]:
        """Return the properties of a datablock. Without `is_evaluated`, its animation is added."""
        datablock = self.get_current_copy(original)
        values = self.read_struct(datablock)
        values.append(None if is_evaluated and datablock.is_evaluated else self.read_animation(original))
        if getattr(datablock, "is_sequence", False):
            values.append(self.frame)
        if isinstance(datablock, bpy.types.Texture):
            values.append(self._read_image_frame(datablock))
        return values

    def register_material(
        self, material: bpy.types.Material | None, *, is_evaluated: bool
    ) -> tuple[str | None, frozenset[str]]:
        """Add `material` to `material_digests`. Return its name and the object attributes that it reads."""
        if (key := (material, is_evaluated)) not in self._materials:
            self._materials[key] = None, frozenset()
            if source := material and self._find_source_material(material.original):
                shader = self.hash_shader(source, is_evaluated=is_evaluated and source == material.original)
                self.material_digests.setdefault(source.name_full, set()).add(shader.digest or "")
                self._materials[key] = source.name_full, shader.attribute_names
        return self._materials[key]

    def hash_shader(self, owner: bpy.types.ID | None, *, is_evaluated: bool = True) -> ShaderHash:
        """Hash a material, world, light or node group."""
        if owner is None or owner.get(DERIVED_KEY) or get_role(owner) in self._bypassed_roles:
            return ShaderHash()
        if (key := (owner.original, is_evaluated)) not in self._shaders:
            self._shaders[key] = ShaderHash()
            self._shaders[key] = self._compute_shader_hash(*key)
        return self._shaders[key]

    def read_animation(self, datablock: bpy.types.ID | None) -> object:
        """Return what the keyframes and drivers of `datablock` set at the frame, without evaluating it."""
        if not (animation := getattr(datablock, "animation_data", None)):
            return None
        has_strips = any(track.strips for track in animation.nla_tracks)
        curves = [
            curve
            for action_user in get_action_users(animation)
            for curve_list in get_fcurve_collections(action_user)
            for curve in curve_list
        ]
        return [
            (animation.action_influence, animation.action_blend_type, animation.use_nla),
            [
                (curve.data_path, curve.array_index, curve.mute, curve.evaluate(self.frame))
                for curve in curves
            ],
            # Strips sample their actions at other times.
            has_strips
            and [self.frame, self.read_value(animation.nla_tracks), list(map(self.read_struct, curves))],
            [[self.read_struct(curve), self._read_driver(curve.driver)] for curve in animation.drivers],
        ]

    def read_attribute(self, original: bpy.types.ID | bpy.types.ViewLayer | None, name: str) -> object:
        """Return the numbers that an Attribute node finds: a custom property, or else an RNA path."""
        if original is None:
            return None
        depsgraph = self.depsgraph
        evaluated = (
            original.evaluated_get(depsgraph) if isinstance(original, ID) else depsgraph.view_layer_eval
        )
        value = (evaluated if has_animated_path(original.id_data, f'["{name}"]') else original).get(name)
        if value is None:
            with suppress(ValueError):
                value = evaluated.path_resolve(name)
        is_numeric = not isinstance(value, (str, bpy_struct, bpy_prop_collection))
        return self.read_value(value) if is_numeric else None

    def _read_renderer_group(self, datablock: bpy.types.ID, group_name: str) -> list[object]:
        """Return the settings that differ from their defaults. Reading an absent group would create it."""
        original = datablock.original
        if not original.is_property_set(group_name, ghost=False):
            return []
        group = getattr(datablock if has_animated_path(original, f"{group_name}.") else original, group_name)
        user_values = get_user_values(original)
        values = {
            name: user_values.get(f"{group_name}.{name}", getattr(group, name))
            for name in get_struct_layout(group).names
            if group.is_property_set(name)
        }
        return [
            (name, self.read_value(value))
            for name, value in values.items()
            if value != group.bl_rna.properties[name].default
        ]

    def _compute_shader_hash(self, original: bpy.types.ID, is_evaluated: bool) -> ShaderHash:
        read_group = GROUP_READERS.get(get_role(original) or "")
        if read_group and (settings := read_group(original, self)):
            return ShaderHash(hash_json(settings))
        owner = self.get_current_copy(original)
        is_evaluated = is_evaluated and original.evaluated_get(self.depsgraph).is_evaluated
        is_group = isinstance(owner, bpy.types.NodeTree)
        tree = owner if is_group else owner.node_tree
        values = [] if is_group else self.read_datablock(original, is_evaluated=is_evaluated)
        attribute_names: set[str] = set()
        values.append(None if is_evaluated else self.read_animation(tree))
        for node, connections in traverse_nodes(tree, self._bypassed_roles) if tree else ():
            values.append((connections, self._read_node(node)))
            if group := getattr(node, "node_tree", None):
                nested = self.hash_shader(group, is_evaluated=is_evaluated)
                values.append(nested.digest)
                attribute_names |= nested.attribute_names
            elif node.type == "ATTRIBUTE" and node.attribute_type in ("OBJECT", "INSTANCER"):
                attribute_names.add(node.attribute_name)
                if node.attribute_type == "INSTANCER":
                    self.instancer_attribute_names.add(node.attribute_name)
        return ShaderHash(hash_json(values), frozenset(attribute_names))

    def _read_node(self, node: bpy.types.Node) -> list[object]:
        values = [
            node.bl_idname,
            node.mute,
            self.read_struct(node),
            list(map(self._read_socket, node.inputs)),
        ]
        if node.type in ("VALUE", "RGB", "NORMAL"):  # These store their value in the output.
            values.append(self._read_socket(node.outputs[0]))
        elif node.type in ("TEX_IMAGE", "TEX_ENVIRONMENT"):
            values.append(self._read_image_frame(node))
        elif node.type == "ATTRIBUTE" and node.attribute_type == "VIEW_LAYER":
            scene = self.depsgraph.scene
            owners = (self.depsgraph.view_layer, scene, scene.world)
            values += [self.read_attribute(owner, node.attribute_name) for owner in owners]
        elif is_time_node(node) and node.id_data.type == "SHADER":
            values += [self.frame, self.depsgraph.scene.render.fps / self.depsgraph.scene.render.fps_base]
        return values

    def _read_socket(self, socket: bpy.types.NodeSocket) -> object:
        value = getattr(socket, "default_value", None)
        if isinstance(value, str) and socket.bl_idname == "NodeSocketStringFilePath":
            return hash_file_cached(resolve_path(value, socket.id_data))
        return self.read_value(value)

    def _read_collection(self, elements: bpy.types.bpy_prop_collection, depth: int) -> list[object]:
        first = elements[0] if len(elements) >= _MIN_BULK_LENGTH else None  # A texture slot can be None.
        if first and (columns := get_struct_layout(first).columns):
            return [hash_column(elements, *column) for column in columns]
        return [self._read_element(element, depth) for element in elements]

    def _read_element(self, element: bpy.types.bpy_struct | None, depth: int) -> object:
        if isinstance(element, bpy.types.Attribute):
            return hash_attribute(element)
        if isinstance(element, _SIBLING_TYPES):
            return self.read_struct(element, depth)
        return self.read_value(element, depth)

    def _read_image(self, image: bpy.types.Image) -> object:
        if image.get(DERIVED_KEY):
            return None
        if image.is_dirty and len(image.tiles) > 1:  # Python reads the pixels of the first tile only.
            self.unverifiable_labels.add(f"Image {image.name_full}")
        return self.read_struct(image), hash_image_content(image)

    def _read_image_frame(self, user: bpy.types.Node | bpy.types.Texture) -> object:
        image = getattr(user, "image", None)
        if not image or not is_time_image(image) or image.get(DERIVED_KEY):
            return None
        return hash_image_frame(image.original, user.image_user, int(self.frame))

    def _read_driver(self, driver: bpy.types.Driver) -> list[object]:
        # An expression that is not simple can call any function.
        is_opaque = driver.type == "SCRIPTED" and not driver.is_simple_expression
        values: list[object] = [self.frame if is_opaque or is_time_driver(driver) else None]
        for variable in driver.variables:
            for target in variable.targets:
                source = target.id and target.id.original
                if variable.type == "CONTEXT_PROP" or isinstance(source, bpy.types.Scene):
                    values.append(self.read_attribute(self.depsgraph.scene, target.data_path))
                elif source and variable.type == "SINGLE_PROP":
                    values.append(self.read_attribute(source, target.data_path))
                    values.append(self.hash_once((source, "animation"), partial(self.read_animation, source)))
                elif source:
                    values.append(self.hash_reference(source))
        return values

    def _find_source_material(self, material: bpy.types.Material) -> bpy.types.Material | None:
        """Return the material that a private copy replaced, if only bypassed layers need that copy."""
        slot_override = material.get("cubelight_slot")
        if not slot_override or not self._bypassed_roles.issuperset(slot_override["roles"].keys()):
            return material
        is_edited = slot_override.get("as_copied") not in (None, compute_user_digest(material))
        return material if is_edited else slot_override.get("original")


def has_animated_path(datablock: bpy.types.ID, text: str) -> bool:
    """Return whether `text` is in an animated path of `datablock`.

    Read other custom and add-on properties from the original: setting one in Python triggers no evaluation.
    """
    return bool(getattr(datablock, "animation_data", None)) and any(
        text in path for path in get_animated_paths(datablock)
    )
