"""Light volumes: box-shaped empties, each of which gets a probe grid of its own."""

from collections.abc import Sequence

import bpy
import numpy as np

from ...shaders.graph.roles import Role, get_role, set_role
from ..blender.accessors import get_light_volume_properties, get_volume_properties
from ..core.hashing import hash_json
from ..errors import CubelightError
from ..geometry.mesh import transform_bounds
from ..scene.fingerprint import Fingerprint
from ..scene.visibility import iterate_rendered_layers
from .grid import GridLayout
from .settings import MAX_AXIS_COUNT, MAX_IMAGE_SIZE, MAX_PROBE_COUNT, ProbeSettings, VolumeSettings
from .storage import BAND_COUNT

#: The rows of each band of the stored image that the level's grid leaves.
_MAX_ROW_COUNT = MAX_IMAGE_SIZE // BAND_COUNT - MAX_AXIS_COUNT


def add_light_volume(
    collection: bpy.types.Collection,
    location: Sequence[float] = (0, 0, 0),
    size: Sequence[float] = (4, 4, 4),
    settings: VolumeSettings | None = None,
) -> bpy.types.Object:
    """`location` is the center of the box and `size` its edge lengths, both in Blender units."""
    volume = set_role(bpy.data.objects.new("Light Volume", None), Role.LIGHT_VOLUME)
    volume.empty_display_type, volume.empty_display_size = "CUBE", 0.5
    volume.location, volume.scale = location, size
    volume.lock_rotation = (True, True, True)  # Grids are axis-aligned.
    get_volume_properties(volume).spacing = (settings or VolumeSettings()).spacing
    collection.objects.link(volume)
    return volume


def is_light_volume(obj: bpy.types.Object | None) -> bool:
    return get_role(obj) == Role.LIGHT_VOLUME


def list_light_volumes(view_layer: bpy.types.ViewLayer) -> list[bpy.types.Object]:
    """Return the volumes that are enabled for rendering, by name."""
    volumes = {
        obj
        for layer in iterate_rendered_layers(view_layer.layer_collection)
        for obj in layer.collection.objects
        if obj.type == "EMPTY" and is_light_volume(obj) and not obj.hide_render
    }
    return sorted(volumes, key=lambda volume: volume.name_full)


def compute_volume_layout(volume: bpy.types.Object, scene: bpy.types.Scene) -> GridLayout:
    """Return the grid of `volume`. That of a rotated one fills its axis-aligned bounds."""
    units = scene.unit_settings
    spacing = get_volume_properties(volume).spacing / (1.0 if units.system == "NONE" else units.scale_length)
    corners = np.outer((-1, 1), np.full(3, volume.empty_display_size))
    minimum, maximum = transform_bounds(corners, np.array([volume.matrix_world]))[0]
    x_count, y_count, z_count = (max(round(cells), 2) for cells in ((maximum - minimum) / spacing).tolist())
    return GridLayout(volume.name, minimum, maximum, (x_count, y_count, z_count))


def collect_volume_layouts(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> list[GridLayout]:
    """Return the grids of the volumes from coarse to fine. Raise CubelightError if one exceeds a limit."""
    view_layer.update()
    layouts = [compute_volume_layout(volume, scene) for volume in list_light_volumes(view_layer)]
    for layout in layouts:
        if not layout.spacing.all():
            raise CubelightError(f"The light volume {layout.name} has a size of 0: scale it, or delete it")
        if layout.probe_count > MAX_PROBE_COUNT or max(layout.counts) > MAX_AXIS_COUNT:
            raise CubelightError(
                f"The light volume {layout.name} has {'×'.join(map(str, layout.counts))} probes, and the "
                f"limit is {MAX_PROBE_COUNT:,}, with {MAX_AXIS_COUNT} along an axis: raise its spacing"
            )
    if (row_count := sum(layout.counts[1] for layout in layouts)) > _MAX_ROW_COUNT:
        raise CubelightError(
            f"The light volumes have {row_count} probes along Y in total, and the limit is "
            f"{_MAX_ROW_COUNT}: raise their spacing, or use fewer volumes"
        )
    return sorted(layouts, key=lambda layout: -layout.spacing.prod())


def compute_volume_fingerprint(scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer) -> Fingerprint:
    """Return what the probes depend on besides the lighting. It is empty for the default settings."""
    settings = ProbeSettings.from_properties(get_light_volume_properties(scene))
    fingerprint = {} if settings == ProbeSettings() else {"Probe settings": hash_json(settings.to_json())}
    for volume in list_light_volumes(view_layer) if settings.light_volumes else ():
        fingerprint[f"Light volume {volume.name}"] = hash_json(compute_volume_layout(volume, scene).to_json())
    return fingerprint
