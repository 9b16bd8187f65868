"""In-memory cache of the viewport's geometry, density statistics and last report."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import bpy

from ...blender.debounce import DebouncedValue
from ...geometry.mesh import Geometry
from ...jobs import PAUSE, Job, run
from ...scene.evaluation import is_object_render_equivalent
from ...scene.traversal import SceneGeometry, read_geometry, scan_instances
from ...uv.allocation import Allocation, scan_allocation
from ...uv.settings import CheckSettings
from ..density import DensityStats, measure_density
from ..findings import CheckReport
from .hidden_objects import HiddenObjects


class ViewportCache:
    def __init__(self) -> None:
        self.is_overlay_enabled = False
        self.clear_all()

    def clear_all(self, *_: object) -> None:
        """Invalidate everything, as after loading a file."""
        self._report: tuple[int, CheckReport] | None = None
        self._edited_uids: set[int] = set()
        self.clear_meshes()

    def clear_meshes(self, *_: object) -> None:
        """Invalidate references to Blender data, which undo reallocates."""
        self._scene_geometry: tuple[int, SceneGeometry] | None = None
        self._density_stats: tuple[SceneGeometry, CheckSettings, dict[str, DensityStats]] | None = None
        self._allocation: tuple[SceneGeometry, CheckSettings, Allocation] | None = None
        #: Keyed by object `session_uid`, then by evaluated mesh pointer and UV channel.
        self._meshes: dict[int, dict[tuple[int, int], Geometry | None]] = {}
        self._hidden_objects = HiddenObjects()
        self.is_report_stale = True

    def on_update(self, scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
        if depsgraph.mode != "VIEWPORT" or not (self._meshes or self._scene_geometry or self._report):
            return
        self._scene_geometry = None
        for update in depsgraph.updates:
            is_edit = update.is_updated_geometry or update.is_updated_transform or update.is_updated_shading
            if is_edit and isinstance(update.id, bpy.types.Object):
                self._edited_uids.add(update.id.original.session_uid)
                self._hidden_objects.invalidate(update.id.original.session_uid)
            if update.is_updated_geometry:
                self._meshes.pop(update.id.original.session_uid, None)
            self.is_report_stale |= is_edit

    def get_scene_geometry(self, depsgraph: bpy.types.Depsgraph) -> SceneGeometry:
        return run(self._scan_scene_geometry(depsgraph))

    def _scan_scene_geometry(self, depsgraph: bpy.types.Depsgraph) -> Job[SceneGeometry]:
        """Return the geometry of `depsgraph`, rereading only the meshes that changed."""
        if self._scene_geometry and self._scene_geometry[0] == depsgraph.as_pointer():
            return self._scene_geometry[1]
        used_meshes: dict[int, dict[tuple[int, int], Geometry | None]] = defaultdict(dict)

        def read_cached_geometry(evaluated: bpy.types.Object, channel: int) -> Geometry | None:
            uid, key = evaluated.original.session_uid, (evaluated.data.as_pointer(), channel)
            cached_meshes = self._meshes.get(uid, {})
            used_meshes[uid][key] = (
                cached_meshes[key] if key in cached_meshes else read_geometry(evaluated, channel)
            )
            return used_meshes[uid][key]

        scene_geometry = yield from scan_instances(depsgraph, read_cached_geometry)
        self._scene_geometry, self._meshes = (depsgraph.as_pointer(), scene_geometry), used_meshes
        return scene_geometry

    def refresh_hidden_objects(self) -> None:
        """Read the objects that render but that the viewport hides. Not callable while drawing."""
        was_report_stale, edited_uids = self.is_report_stale, set(self._edited_uids)
        if self._hidden_objects.refresh(bpy.context.scene, bpy.context.view_layer):
            self._allocation = self._density_stats = None
            self.is_report_stale, self._edited_uids = was_report_stale, edited_uids
            redraw_viewports()

    def get_allocation(self, depsgraph: bpy.types.Depsgraph, settings: CheckSettings) -> Allocation:
        return run(self.scan_allocation(depsgraph, settings))

    def scan_allocation(self, depsgraph: bpy.types.Depsgraph, settings: CheckSettings) -> Job[Allocation]:
        """Return the allocation for the instance groups that render, including hidden ones."""
        _HIDDEN_OBJECTS_REFRESH.get_value()
        scene_geometry = yield from self._scan_scene_geometry(depsgraph)
        if (
            not self._allocation
            or self._allocation[0] is not scene_geometry
            or self._allocation[1] != settings
        ):
            yield PAUSE
            groups = scene_geometry.instance_groups  # Creates them.
            yield PAUSE
            groups = self._hidden_objects.collect_rendered_groups(groups, depsgraph.view_layer)
            yield PAUSE
            allocation = yield from scan_allocation(scene_geometry.replace_groups(groups), settings)
            self._allocation = scene_geometry, settings, allocation
        return self._allocation[2]

    def store_report(
        self, scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, report: CheckReport
    ) -> None:
        view_layer.update()  # Flush the changes of a fix, so that they do not count as later edits.
        self._report, self._edited_uids, self._density_stats = (scene.session_uid, report), set(), None
        self.is_report_stale = False
        self._hidden_objects.invalidate()

    def find_report(self, scene: bpy.types.Scene) -> CheckReport | None:
        return self._report[1] if self._report and self._report[0] == scene.session_uid else None

    def get_density_stats(
        self, depsgraph: bpy.types.Depsgraph, settings: CheckSettings
    ) -> dict[str, DensityStats]:
        """Return the current statistics, keyed by owner name.

        Objects that the viewport evaluates differently from a render use the last report's values.
        """
        scene_geometry, allocation = (
            self.get_scene_geometry(depsgraph),
            self.get_allocation(depsgraph, settings),
        )
        if (
            self._density_stats
            and self._density_stats[0] is scene_geometry
            and self._density_stats[1] == settings
        ):
            return self._density_stats[2]
        rows = _merge_by_owner(measure_density(allocation, settings.layer_count).create_stats().values())
        if report := self.find_report(depsgraph.scene.original):
            report_rows = _merge_by_owner(report.objects)
            for obj in depsgraph.scene.original.objects:
                is_report_valid = (
                    obj.name in report_rows
                    and obj.session_uid not in self._edited_uids
                    and not obj.hide_render
                )
                if is_report_valid and (obj.name not in rows or not is_object_render_equivalent(obj)):
                    rows[obj.name] = report_rows[obj.name]
        self._density_stats = scene_geometry, settings, rows
        return rows


def redraw_viewports() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if area.type == "VIEW_3D":
                area.tag_redraw()


def _merge_by_owner(rows: Iterable[DensityStats]) -> dict[str, DensityStats]:
    """Key `rows` by owner. An instancer of several meshes gets its largest row, with the total memory."""
    merged: dict[str, DensityStats] = {}
    for row in rows:
        if other := merged.get(row.owner):
            largest = max(row, other, key=lambda candidate: (candidate.static, candidate.area))
            row = replace(largest, memory_bytes=row.memory_bytes + other.memory_bytes)
        merged[row.owner] = row
    return merged


def _refresh_hidden_objects() -> Job[None]:
    VIEWPORT_CACHE.refresh_hidden_objects()
    yield PAUSE


VIEWPORT_CACHE = ViewportCache()
_HIDDEN_OBJECTS_REFRESH = DebouncedValue(_refresh_hidden_objects)
