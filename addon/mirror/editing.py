"""Add and remove mirrors."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from math import pi

import bpy
import numpy as np
from numpy.typing import NDArray

from ...shaders.graph.expression_nodes import GROUP_COPY_ROLE
from ...shaders.graph.layers import get_layers
from ...shaders.graph.roles import Role, filter_by_role, set_role
from ...shaders.mirror.surface import ROLE, create_passthrough_layer
from ..blender.accessors import MirrorProperties, get_mirrors
from ..blender.handlers import suspend_handlers
from ..blender.migrations import require_supported_file
from ..errors import CubelightError
from ..materials import effects, slots
from ..scene.object_links import ObjectLinks
from . import faces, handlers, material, probe
from .plane import read_mirror_plane
from .properties import assign_values, list_mirrors, update_mirror
from .settings import PRESETS, TINT, CaptureSettings, MirrorMaterialSettings

SURFACE_TYPES = ("MESH", "CURVE", "SURFACE", "FONT")
_LIST_ROLE = Role.REFLECTION_LIST


def add_mirror(obj: bpy.types.Object, preset: str | None = None, **settings: object) -> MirrorProperties:
    """Make `obj` a mirror or, in Edit Mode, its selected faces. An existing mirror only gets `settings`."""
    return add_mirrors([obj], preset, **settings)[0]


def add_mirrors(
    objects: Sequence[bpy.types.Object], preset: str | None = None, **settings: object
) -> list[MirrorProperties]:
    """Apply `add_mirror` to all `objects`. If one is invalid, no mirror is added."""
    require_supported_file()
    values = _resolve_settings(preset, settings)
    edit_mode_objects = {obj for obj in objects if obj.type == "MESH" and obj.mode == "EDIT"}
    for obj in objects:
        if obj.type not in SURFACE_TYPES:
            raise CubelightError(f"{obj.name} has no surface to be a mirror")
        _check_editable(obj)
        slots.check_effect_visible(obj)
    with _suspend_edit_mode(), suspend_handlers(), ExitStack() as rollback:
        # The user has assigned another material to the faces of these mirrors.
        replaced = [
            entry for obj in objects for entry in get_mirrors(obj) if not material.get_mirror_slots(entry)
        ]
        remove_mirrors([mirror for mirror in replaced if not _is_from_library(mirror)])
        added: list[MirrorProperties] = []
        rollback.callback(remove_mirrors, added)
        factory = _LayerFactory(values)
        mirrors = {
            obj: _get_or_add_mirror(
                obj,
                faces.get_selected_face_mask(obj.data) if obj in edit_mode_objects else None,
                factory,
                added,
            )
            for obj in dict.fromkeys(objects)
        }
        effects.add_effect_to_slots(factory.pending_slots)
        links = ObjectLinks()
        for mirror in added:
            probe.link_probe(mirror.probe, links, bpy.context.scene)
        depsgraph = bpy.context.evaluated_depsgraph_get()
        for mirror in added:
            probe.fit_probe(mirror.probe, read_mirror_plane(mirror, depsgraph), depsgraph)
        effects.refresh_materials(
            entry for mirror in added for entry in material.get_mirror_materials(mirror)
        )
        for mirror in set(mirrors.values()).difference(added):
            update_mirror(mirror, values)
        added.clear()
        probe.enable_ray_tracing(bpy.context.scene)
    return [mirrors[obj] for obj in objects]


def add_plane_object(
    collection: bpy.types.Collection, location: Sequence[float], *, upright: bool
) -> bpy.types.Object:
    """Add a 2 m square at `location`. If `upright`, it faces −Y; otherwise +Z."""
    half_size = 1 / bpy.context.scene.unit_settings.scale_length
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], np.float32)
    mesh = bpy.data.meshes.new("Mirror")
    mesh.from_pydata([(x, y, 0) for x, y in (corners * 2 - 1) * half_size], [], [(0, 1, 2, 3)])
    mesh.uv_layers.new().uv.foreach_set("vector", corners.ravel())
    plane = bpy.data.objects.new("Mirror", mesh)
    plane.location, plane.rotation_euler.x = location, pi / 2 * upright
    collection.objects.link(plane)
    return plane


def apply_preset(mirror: MirrorProperties, preset: str) -> None:
    update_mirror(mirror, _resolve_settings(preset, {}))


def remove_mirror(mirror: MirrorProperties) -> None:
    """Restore the original materials, and remove the datablocks that `mirror` added."""
    remove_mirrors([mirror])


def remove_mirrors(mirrors: Sequence[MirrorProperties]) -> None:
    """Remove all `mirrors`. If one is not removable, none is removed."""
    if not mirrors:
        return
    require_supported_file()
    for mirror in mirrors:
        _check_editable(mirror.id_data)
        if _is_from_library(mirror):
            raise CubelightError(
                f"The mirror of {mirror.id_data.name} comes from a linked file: remove it there, "
                "or set its Strength to 0"
            )
    with _suspend_edit_mode(), suspend_handlers():
        for mirror in mirrors:
            if mirror.layer:
                material.make_layer_single_user(mirror)
        datablocks = [entry for mirror in mirrors for entry in (mirror.layer, mirror.picture, mirror.listed)]
        probes = [
            mirror.probe for mirror in mirrors if mirror.probe and mirror.probe.parent == mirror.id_data
        ]
        targets = [
            (mirror.id_data, index) for mirror in mirrors for index in material.get_mirror_slots(mirror)
        ]
        targets += [  # The user has deleted the layer node of these.
            (obj, index)
            for obj in {mirror.id_data for mirror in mirrors}
            for index in slots.get_overridden_slots(obj, ROLE)
            if not get_layers(obj.material_slots[index].material.node_tree, ROLE)
        ]
        # In descending order, as removing a slot or a mirror shifts the following indices.
        targets.sort(key=lambda target: -target[1])
        origins = [
            slots.acquire_material_override(obj, index, ROLE).pop(faces.ORIGIN_KEY, None)
            for obj, index in targets
        ]
        entries = [(list(get_mirrors(entry.id_data)).index(entry), entry.id_data) for entry in mirrors]
        effects.remove_effect_from_slots(ROLE, targets)
        for (obj, index), origin in zip(targets, origins, strict=True):
            if origin is not None:
                faces.merge_slot(obj, index, origin)
        for index, obj in sorted(entries, key=lambda entry: -entry[0]):
            get_mirrors(obj).remove(index)
            if not (get_mirrors(obj) or obj.override_library):
                obj.property_unset("cubelight_mirrors")
        probe.remove_probes(probes)
        handlers.remove_unused_datablocks(
            [*filter_by_role(bpy.data.node_groups, GROUP_COPY_ROLE), *datablocks]
        )
        for scene in bpy.data.scenes:
            if not scene.library and not list_mirrors(scene):
                probe.restore_scene(scene)


def add_to_reflection_list(mirror: MirrorProperties, objects: Sequence[bpy.types.Object]) -> None:
    """Link `objects` to the collection `mirror.listed`, which is created if absent."""
    if not mirror.listed:
        mirror.listed = set_role(
            bpy.data.collections.new(f"{mirror.id_data.name} Reflection List"), _LIST_ROLE
        )
    for obj in set(objects) - set(mirror.listed.objects):
        mirror.listed.objects.link(obj)


def remove_from_reflection_list(mirror: MirrorProperties, objects: Sequence[bpy.types.Object]) -> None:
    for obj in set(objects) & set(mirror.listed.objects if mirror.listed else ()):
        if len(obj.users_collection) == 1:
            raise CubelightError(
                f"Cannot remove {obj.name} from {mirror.listed.name}: it is in no other collection"
            )
        mirror.listed.objects.unlink(obj)


def set_active_mirror(mirror: MirrorProperties) -> None:
    """Activate the first material slot of `mirror`, which determines its object's active mirror."""
    if len(get_mirrors(mirror.id_data)) > 1:
        mirror.id_data.active_material_index = min(material.get_mirror_slots(mirror), default=0)


def _resolve_settings(preset: str | None, settings: dict[str, object]) -> dict[str, object]:
    if preset is not None and preset not in PRESETS:
        raise CubelightError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    specs = MirrorMaterialSettings.get_specs() | CaptureSettings.get_specs() | {"tint": TINT}
    for name, value in settings.items():
        if name in specs:
            specs[name].check(name, value)
        elif name not in ("distortion_image", "listed"):
            raise CubelightError(f"A mirror has no setting {name!r}")
    values = asdict(PRESETS[preset]) | {"tint": TINT.default} if preset else {}
    values.pop("mode", None)
    return values | settings


@contextmanager
def _suspend_edit_mode() -> Iterator[None]:
    with ExitStack() as stack:
        if bpy.context.mode.startswith("EDIT"):
            bpy.ops.object.mode_set(mode="OBJECT")
            stack.callback(bpy.ops.object.mode_set, mode="EDIT")
        yield


def _check_editable(obj: bpy.types.Object) -> None:
    slots.check_overridable(obj)
    if not handlers.is_editable(obj):
        raise CubelightError(f"{obj.name} is a library override that is not editable: make it editable first")


def _is_from_library(mirror: MirrorProperties) -> bool:
    """Blender cannot remove a collection item that an override inherits."""
    obj = mirror.id_data
    inherited = get_mirrors(obj.override_library.reference) if obj.override_library else ()
    return list(get_mirrors(obj)).index(mirror) < len(inherited)


class _LayerFactory:
    """Builds one layer group and copies it, as Blender scans all node trees for each node that is added."""

    def __init__(self, values: dict[str, object]) -> None:
        #: The slots of the new mirrors, which get their layer nodes in one batch.
        self.pending_slots: list[tuple[bpy.types.Object, int, bpy.types.NodeTree]] = []
        self._values = values
        self._template: bpy.types.NodeTree | None = None

    def initialize_mirror(self, mirror: MirrorProperties) -> None:
        assign_values(mirror, self._values)
        name = f"{mirror.id_data.name} Mirror"
        if self._template:
            mirror.layer = self._template.copy()
            mirror.layer.name = name
        else:
            mirror.layer = self._template = create_passthrough_layer(name)
            material.build_layer(mirror)


def _get_or_add_mirror(
    obj: bpy.types.Object,
    face_mask: NDArray[np.bool_] | None,
    factory: _LayerFactory,
    added: list[MirrorProperties],
) -> MirrorProperties:
    """Return the mirror of `face_mask`, or of all faces if it is None. Append a new one to `added`."""
    if face_mask is None:
        slot_indices = set(slots.get_slot_indices(obj))
    elif not face_mask.any():
        raise CubelightError(f"Select the faces of {obj.name} that are to be a mirror")
    elif not slots.is_editable(obj.data):
        raise CubelightError(f"The mesh of {obj.name} is linked from another file: make it local first")
    else:
        slot_indices = set(
            slots.read_face_slot_indices(obj.data, len(obj.material_slots))[face_mask].tolist()
        )
    for existing in get_mirrors(obj):
        if mirror_indices := slot_indices & set(material.get_mirror_slots(existing)):
            if mirror_indices != slot_indices:
                raise CubelightError(
                    f"Part of {obj.name} is a mirror already: remove that, or select other faces"
                )
            handlers.make_single_user(existing)
            return existing
    added.append(mirror := get_mirrors(obj).add())
    factory.initialize_mirror(mirror)
    mirror.probe = probe.create_probe(obj)
    origins = dict.fromkeys(slot_indices) if face_mask is None else faces.split_slots(obj, face_mask)
    for index, origin in origins.items():
        private_material = slots.acquire_material_override(obj, index, ROLE)
        factory.pending_slots.append((obj, index, mirror.layer))
        if origin is not None:
            private_material[faces.ORIGIN_KEY] = origin
    probe.attach_to_vertices(mirror.probe, list(origins))
    return mirror
