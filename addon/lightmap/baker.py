"""Path-trace the texels of an atlas with Cycles.

Blender synchronizes the whole scene for each object that it bakes, so one white proxy mesh, just above the
surfaces of an atlas, receives their light. No ray hits the proxy: the real objects cast and bounce the light.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import bpy
import numpy as np

from ...shaders.graph.roles import Role, set_role
from ...shaders.lightmap.bake_materials import build_receiver, tilt_receiver
from ..blender.cleanup import CleanupStack
from ..blender.color_management import compute_luminance
from ..blender.compat import set_sample_range, set_vertex_normals
from ..blender.images import get_pixels
from ..core.arrays import Floats, Mask, put_rows
from ..geometry.mesh import normalize_vectors
from ..jobs import BlenderTask, Job, Step, scale_progress
from ..render.render_scene import RenderScene
from ..scene.lights import has_negative_emission, has_volume, is_emissive
from ..scene.motion import is_stationary
from ..scene.ray_casting import fill_triangle_mesh
from ..scene.timeline import list_dependent_driver_targets
from ..scene.traversal import SceneGeometry
from ..uv.allocation import measure_level_size
from .bake_scene import (
    RAY_INVISIBLE,
    hide_objects,
    limit_sun_importance,
    prepare_bake_scene,
)
from .coverage import ReceiverMesh
from .direction import POLE, TILT_AXES, TILT_COSINE, TILT_SINE
from .emitters.analysis import TexturedEmitter
from .emitters.meshes import replace_emitter_meshes
from .lamp_sources import Lamps, describe_lamps
from .light_linking import exclude_receiver
from .settings import BakeSettings
from .sky_sun import MAX_HARD_SUN_ANGLE, extract_sky_sun

_PASS_FILTERS = {"full": {"DIRECT", "INDIRECT"}, "indirect": {"INDIRECT"}, "ao": set()}
#: A long bake is split into passes, for progress and Ctrl-C. Each synchronizes the scene again, so a pass
#: traces at least this many paths, and more for each triangle of the level.
_PATHS_PER_PASS, _PATHS_PER_TRIANGLE = 4_000_000, 100
#: A sun is sampled as if it were at most this many times as bright as the other lights.
_MAX_SUN_IMPORTANCE = 1
#: The samples that measure those lights.
_PILOT_SAMPLE_COUNT = 20_000
#: Large enough that the light tree, in 32-bit floats, never selects another light where a sun can shine.
_SUN_GAIN = 2.0**40


class CyclesBaker:
    """Cycles in a scratch scene that holds only static objects. Valid until `cleanup` is closed."""

    def __init__(
        self,
        cleanup: CleanupStack,
        scene: bpy.types.Scene,
        view_layer: bpy.types.ViewLayer,
        scene_geometry: SceneGeometry,
        settings: BakeSettings,
        emitters: Sequence[TexturedEmitter],
    ) -> None:
        self.render_scene = render_scene = RenderScene(cleanup, scene, view_layer, "bake")
        self._mode = settings.mode
        triangle_count = measure_level_size(scene_geometry.instance_groups).triangle_count
        self._paths_per_pass = _PATHS_PER_PASS + _PATHS_PER_TRIANGLE * triangle_count
        lights = {light for light, is_static, _ in scene_geometry.lights if is_static}
        self._suns = {light for light in lights if light.data.type == "SUN"}
        self._stationary_lights = set(filter(is_stationary, lights))
        materials = scene_geometry.list_materials()
        # Each pass is clamped to 0, so a negative light must share a pass with the light that it darkens.
        light_sources = [*(light.data for light in lights), *materials]
        self._can_split_passes = settings.mode == "full" and not any(
            map(has_negative_emission, light_sources)
        )
        #: The suns whose direct light is traced by itself.
        self.hard_suns = {
            sun
            for sun in self._suns - self._stationary_lights
            if self._can_split_passes and sun.data.angle <= MAX_HARD_SUN_ANGLE and _can_amplify_sun(sun)
        }
        axes = [matrix[:3, 2] for light, _, matrix in scene_geometry.lights if light in self.hard_suns]
        #: (instances, 3): unit vectors toward `hard_suns`.
        self.hard_sun_directions = normalize_vectors(np.reshape(axes, (-1, 3)))
        self._scene_geometry, self._baked_lights = scene_geometry, lights - self._stationary_lights
        self._has_local_lights = lights != self._suns or any(map(is_emissive, materials))
        render_scene.set_renderer("cycles", settings.samples, denoise=False)
        self._emitters = emitters
        prepare_bake_scene(cleanup, render_scene, scene, scene_geometry, settings)
        replace_emitter_meshes(cleanup, emitters)

    @cached_property
    def lamps(self) -> Lamps | None:
        """The sources whose direct light is traced and can be estimated."""
        return (
            describe_lamps(self._scene_geometry, self._baked_lights, self._emitters)
            if self._can_split_passes
            else None
        )

    def add_sky_sun(self) -> Job[None]:
        """From now on, trace the sun of the world as a lamp, if it has one."""
        if self._can_split_passes and (sun := (yield from extract_sky_sun(self.render_scene))):
            self._suns.add(sun)
            self.hard_suns.add(sun)
            direction = sun.rotation_euler.to_matrix().col[2]
            self.hard_sun_directions = np.vstack([self.hard_sun_directions, direction])

    def balance_light_sampling(self, cleanup: CleanupStack, proxy: BakeProxy, label: str) -> Job[None]:
        """Keep the suns from taking all light samples from the other lights, until `cleanup` is closed."""
        if self._mode == "ao" or not (self._suns and self._has_local_lights):
            return
        with CleanupStack() as pilot_cleanup:
            pilot_cleanup.override_attributes(self.render_scene.scene.cycles, max_bounces=0)
            hide_objects(pilot_cleanup, self._suns)
            random_values = np.random.default_rng(0).random(proxy.sample_count)
            proxy.skip_samples(pilot_cleanup, random_values * proxy.sample_count > _PILOT_SAMPLE_COUNT)
            yield Step(label, 0.0, self._create_task(proxy, {"DIRECT"}, range(1), 1))
        direct = proxy.read_radiance().max(axis=1)
        if direct.any():
            local_radiance = float(np.quantile(direct[direct > 0], 0.9))
            for sun in self._suns:
                limit_sun_importance(cleanup, sun, _MAX_SUN_IMPORTANCE * local_radiance)

    def exclude_stationary_lights(self, cleanup: CleanupStack, receiver: bpy.types.Object) -> None:
        """`receiver` gets only the bounces of stationary lights, until `cleanup` is closed."""
        exclude_receiver(cleanup, receiver, self._stationary_lights)

    def trace_hard_suns(self, proxy: BakeProxy, path_count: int) -> Job[Floats]:
        """Return (samples, 3): the direct light of `hard_suns`.

        They are amplified until all other light is negligible, as not every emitter can be switched off.
        """
        if not self.hard_suns:
            return np.zeros((proxy.sample_count, 3), np.float32)
        with CleanupStack() as cleanup:
            cleanup.override_attributes(self.render_scene.scene.cycles, max_bounces=0)
            # The world is slow to load and to sample, and its light negligible. Its volume shades the suns.
            if (world := self.render_scene.world) and has_volume(world):
                cleanup.override_attributes(world.cycles, sampling_method="NONE")
            else:
                cleanup.override_attributes(self.render_scene.scene, world=None)
                cleanup.override_attributes(self.render_scene.view_layer, world_override=None)
            for sun in self.hard_suns:
                light = cleanup.register_temporary(sun.data.copy())
                light.energy *= _SUN_GAIN
                cleanup.override_attributes(sun, data=light)
            return (yield from self.trace_samples(proxy, path_count, "Tracing sunlight")) / _SUN_GAIN

    def trace_samples(
        self, proxy: BakeProxy, path_count: int, label: str, subset: slice = slice(None)
    ) -> Job[Floats]:
        """Return (samples, 3): the mean radiance of each of the proxy's over `subset` of `path_count`."""
        paths = range(path_count)[subset]
        pass_count = min(len(paths), -(-proxy.sample_count * len(paths) // self._paths_per_pass))
        total = np.zeros((proxy.sample_count, 3), np.float32)
        for index in range(pass_count):
            batch = paths[len(paths) * index // pass_count : len(paths) * (index + 1) // pass_count]
            task = self._create_task(proxy, _PASS_FILTERS[self._mode], batch, path_count)
            yield Step(label, index / pass_count, task)
            total += proxy.read_radiance() * np.float32(len(batch) / len(paths))
        return total

    def trace_tilted_normals(self, proxy: BakeProxy, path_count: int, label: str) -> Job[Floats]:
        """Return (samples, tilts): the luminance for each of `TILT_AXES`. The proxy stays tilted."""
        luminances = []
        for index, axis in enumerate(TILT_AXES):
            tilt_receiver(
                proxy.object.active_material, POLE.tolist(), (axis * TILT_SINE).tolist(), TILT_COSINE
            )
            tracing = self.trace_samples(proxy, path_count, label)
            start, end = index / len(TILT_AXES), (index + 1) / len(TILT_AXES)
            luminances.append(compute_luminance((yield from scale_progress(tracing, start, end))))
        return np.stack(luminances, axis=1)

    def _create_task(
        self, proxy: BakeProxy, pass_filter: set[str], paths: range, path_count: int
    ) -> BlenderTask:
        set_sample_range(self.render_scene.scene.cycles, paths, path_count)
        arguments = {
            "type": "AO" if self._mode == "ao" else "DIFFUSE",
            "pass_filter": pass_filter,
            "margin": 0,
            "use_clear": True,
            "target": "IMAGE_TEXTURES",
            "save_mode": "INTERNAL",
            "use_selected_to_active": False,
        }
        context = {"object": proxy.object, "active_object": proxy.object, "selected_objects": [proxy.object]}
        return BlenderTask("OBJECT_BAKE", arguments, self.render_scene.context | context)


class BakeProxy:
    """The object that receives the light of one atlas or of all probes. Valid until `cleanup` is closed."""

    def __init__(self, cleanup: CleanupStack, render_scene: RenderScene, receiver: ReceiverMesh) -> None:
        width, height, self._texels = receiver.width, receiver.height, receiver.texels
        self.sample_count = len(self._texels)
        name = "Cubelight bake proxy"
        self._target, self._mask = (
            cleanup.register_temporary(
                bpy.data.images.new(name, width, height, alpha=True, float_buffer=is_float, is_data=True)
            )
            for is_float in (True, False)
        )
        self._mask.generated_color = (1, 1, 1, 1)
        material = cleanup.register_temporary(bpy.data.materials.new(name))
        build_receiver(material, self._target, self._mask)
        mesh = cleanup.register_temporary(bpy.data.meshes.new(name))
        _fill_proxy_mesh(mesh, receiver.positions, receiver.normals, receiver.uvs / (width, height))
        mesh.materials.append(material)
        self.object = cleanup.register_temporary(set_role(bpy.data.objects.new(name, mesh), Role.BAKE_PROXY))
        for flag, value in RAY_INVISIBLE.items():
            setattr(self.object, flag, value)
        # Cycles merges a mesh with one user into the level's BVH, where it slows every ray. With two it is
        # an instance, which a ray skips as a whole.
        for obj in (self.object, cleanup.register_temporary(self.object.copy())):
            render_scene.scene.collection.objects.link(obj)
            obj.hide_set(True, view_layer=render_scene.view_layer)

    def read_radiance(self) -> Floats:
        radiance = get_pixels(self._target)[::-1].reshape(-1, 4).take(self._texels, axis=0)
        np.fmax(radiance, 0, out=radiance)  # This also removes NaN.
        radiance[radiance == np.inf] = 0
        return radiance[:, :3]

    def skip_samples(self, cleanup: CleanupStack, is_skipped: Mask) -> None:
        """Until `cleanup` is closed, passes leave these samples black, and trace no paths for them."""
        self._write_mask(is_skipped)
        cleanup.callback(self._write_mask, np.zeros_like(is_skipped))

    def _write_mask(self, is_skipped: Mask) -> None:
        width, height = self._mask.size
        pixels = np.ones((width * height, 4), np.float32)
        put_rows(pixels, self._texels[is_skipped], np.array([[0, 0, 0, 1]]))
        self._mask.pixels.foreach_set(pixels.ravel())


def _can_amplify_sun(sun: bpy.types.Object) -> bool:
    """Animation would reset the amplified `energy`, and a driver that reads it would amplify other light."""
    return not sun.data.animation_data and not any(
        target.id == sun and target.data_path == "data.energy"
        for target in list_dependent_driver_targets(sun)
    )


def _fill_proxy_mesh(mesh: bpy.types.Mesh, positions: Floats, normals: Floats | None, uvs: Floats) -> None:
    fill_triangle_mesh(mesh, positions)
    attributes = mesh.attributes
    uv_attribute = attributes[mesh.uv_layers.new(do_init=False).name]
    uv_attribute.data.foreach_set("vector", uvs.astype(np.float32).ravel())
    if normals is not None:
        set_vertex_normals(mesh, normals.astype(np.float32))
    mesh.update()
