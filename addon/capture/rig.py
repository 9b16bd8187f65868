"""Six 90° cameras in a `RenderScene`, rendered with one scene synchronization."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...shaders.graph.builder import get_or_create_node_tree, iter_nested_nodes, uses_nodes
from ..blender.cleanup import CleanupStack
from ..core.arrays import Pixels
from ..cube.cubemap import Cubemap
from ..cube.faces import FACE_AXES
from ..cube.seams import blend_views
from ..jobs import Job, scale_progress
from ..render.baked_lighting import use_baked_view
from ..render.render_scene import RenderScene, can_denoise
from ..scene.view_overrides import override_view_settings
from .settings import CaptureSettings

_MIN_RENDER_SIZE = 4
_UNIFORM_WORLD_NODES = {"OUTPUT_WORLD", "BACKGROUND", "RGB", "VALUE"}


@dataclass(frozen=True)
class Viewpoint:
    """The origin, settings and excluded objects of a capture."""

    name: str
    #: A world-space position, or an object whose origin the cameras follow.
    origin: "Vector | bpy.types.Object"
    settings: CaptureSettings = field(default_factory=CaptureSettings)
    #: Excluded from the render, with their shadows and emission.
    hidden: Collection[bpy.types.Object] = frozenset()
    #: Invisible to camera rays; they still cast shadows.
    camera_invisible: Collection[bpy.types.Object] = frozenset()

    @property
    def setup_key(self) -> object:
        """Equal for viewpoints that one `CubeRig` can render."""
        return self.settings, set(self.hidden), set(self.camera_invisible)


class CubeRig:
    """Valid until `cleanup` closes. It can render again after the scene or its frame has changed."""

    def __init__(
        self,
        cleanup: CleanupStack,
        scene: bpy.types.Scene,
        view_layer: bpy.types.ViewLayer,
        viewpoint: Viewpoint,
    ) -> None:
        self.viewpoint = viewpoint
        self._settings = settings = viewpoint.settings
        self._overscan = _get_overscan(settings, scene)
        #: About the bake that it renders from.
        self.warnings = use_baked_view(cleanup, scene, view_layer) if settings.is_baked else []
        render_scene = RenderScene(cleanup, scene, view_layer, "cubemap", is_baked=settings.is_baked)
        self.render_scene = render_scene
        render_scene.set_renderer(settings.renderer, settings.sample_count, denoise=settings.is_denoised)
        if not render_scene.scene.cycles.is_property_set("denoising_prefilter"):
            # The default prefilter denoises two guide passes first: three times the time for 10% less error.
            render_scene.scene.cycles.denoising_prefilter = "FAST"
        self._sky_rig: CubeRig | None = None
        if settings.renderer == "workbench":
            render_scene.hide_objects({*viewpoint.hidden, *viewpoint.camera_invisible})
            _disable_view_dependent_shading(render_scene.scene.display.shading)
            if scene.world:  # Workbench cannot render a world, so Cycles renders the background.
                render_scene.scene.render.film_transparent = True
                sky_settings = replace(settings, renderer="cycles", samples=4, denoise=False, lighting="live")
                sky_viewpoint = Viewpoint("sky", viewpoint.origin, sky_settings, hidden=set(scene.objects))
                self._sky_rig = CubeRig(cleanup, scene, view_layer, sky_viewpoint)
        else:
            render_scene.hide_objects(viewpoint.hidden)
            for obj in viewpoint.camera_invisible:
                cleanup.override_attributes(obj, visible_camera=False)
        self._cameras = render_scene.add_cameras(6)
        for camera, (forward, right, up) in zip(self._cameras, FACE_AXES, strict=True):
            camera.rotation_mode = "QUATERNION"
            camera.rotation_quaternion = Matrix(np.transpose([right, up, -forward])).to_quaternion()
            camera.data.sensor_width = 36
            camera.data.lens = 18 * settings.size / (settings.size + 2 * self._overscan)
        self._place_cameras(viewpoint.origin)

    def move_to(self, viewpoint: Viewpoint) -> None:
        """Render from `viewpoint` next. It must have the `setup_key` of the current one."""
        self.viewpoint = viewpoint
        self._place_cameras(viewpoint.origin)
        if self._sky_rig:
            self._sky_rig.move_to(replace(self._sky_rig.viewpoint, origin=viewpoint.origin))

    def _place_cameras(self, origin: "Vector | bpy.types.Object") -> None:
        for camera in self._cameras:
            camera.constraints.clear()
            if isinstance(origin, bpy.types.Object):
                # Unlike `matrix_world`, a constraint is valid even if the viewport hides the object.
                camera.constraints.new("COPY_LOCATION").target = origin
            else:
                camera.location = origin

    def set_frame(self, frame: int) -> bpy.types.Depsgraph:
        """Set the frame of the render scene only. With persistent data, Cycles reuses what did not change."""
        self.render_scene.scene.render.use_persistent_data = True
        if self._sky_rig:
            self._sky_rig.set_frame(frame)
        return self.render_scene.set_frame(frame)

    def get_position(self, depsgraph: bpy.types.Depsgraph) -> Vector:
        """Return the cameras' world position in `depsgraph`, which is that of the render scene."""
        return self._cameras[0].evaluated_get(depsgraph).matrix_world.translation.copy()

    def fit_clipping(self, far_distance: float) -> None:
        """Set the clip distances that are 0 in the settings to include objects up to `far_distance`."""
        is_traced = self._settings.renderer == "cycles"
        end = self._settings.clip_end or max(2 * far_distance, 2 * self._settings.clip_start, 1000.0)
        # A depth buffer needs a near plane in proportion to the scene size; ray tracing does not.
        max_start = 0.1 / self.render_scene.scene.unit_settings.scale_length
        start = 1e-4 if is_traced else min(max(far_distance * 2e-4, 1e-3), max_start)
        for camera in self._cameras:
            camera.data.clip_start = self._settings.clip_start or min(start, end / 2)
            camera.data.clip_end = end
        if self._sky_rig:
            self._sky_rig.fit_clipping(far_distance)

    def render_faces(self) -> Job[Cubemap]:
        width = self._settings.size + 2 * self._overscan
        label = f"Capturing {self.viewpoint.name}"
        with CleanupStack() as cleanup:  # Rigs with live and baked lighting can exist together.
            override_view_settings(cleanup, is_view_shown=self.render_scene.is_baked)
            if self._settings.renderer == "eevee":
                _shrink_uniform_world_probe(cleanup, self.render_scene.scene)
            faces = blend_views((yield from self._render_views(width, label)), self._overscan)
        if self._sky_rig:
            sky = yield from scale_progress(self._sky_rig.render_faces(), 0.5, 1)
            # Workbench's opaque alpha is slightly below 1, so a bright sky would show through walls.
            faces += sky.faces * np.maximum(1 - faces[..., 3:] / 0.99, 0)
        faces[..., 3] = 1
        return Cubemap(faces)

    def _render_views(self, width: int, label: str) -> Job[list[Pixels]]:
        if width >= _MIN_RENDER_SIZE:
            return (yield from self.render_scene.render_cameras(self._cameras, width, width, label))
        views = yield from self.render_scene.render_cameras(self._cameras, width * 4, width * 4, label)
        return [view.reshape(width, 4, width, 4, 4).mean(axis=(1, 3)) for view in views]


def _get_overscan(settings: CaptureSettings, scene: bpy.types.Scene) -> int:
    """Return the overscan in pixels past each face edge, for effects that read neighboring pixels."""
    if settings.renderer == "eevee" and _has_screen_space_tracing(scene):
        return max(2, settings.size // 8)
    if settings.renderer != "cycles" or (settings.is_denoised and can_denoise()):
        return min(max(2, settings.size // 8), 4) if settings.size < 512 else 8
    return 0


def _shrink_uniform_world_probe(cleanup: CleanupStack, scene: bpy.types.Scene) -> None:
    """EEVEE renders and filters the world's light probe for each view.

    Any other world needs its resolution at every face size: a coarser probe can miss a sun.
    """
    nodes = scene.world.node_tree.nodes if scene.world and uses_nodes(scene.world) else ()
    if all(node.type in _UNIFORM_WORLD_NODES for node in nodes):
        world = cleanup.register_temporary(scene.world.copy() if scene.world else _create_black_world())
        world.probe_resolution = "128"
        cleanup.override_attributes(scene, world=world)


def _create_black_world() -> bpy.types.World:
    world = bpy.data.worlds.new("Cubelight world")
    get_or_create_node_tree(world).nodes.clear()
    return world


def _has_screen_space_tracing(scene: bpy.types.Scene) -> bool:
    """Return whether EEVEE may read distant pixels of a view."""
    nodes = (node for material in bpy.data.materials for node in iter_nested_nodes(material.node_tree))
    return scene.eevee.use_raytracing or any(node.type == "AMBIENT_OCCLUSION" for node in nodes)


def _disable_view_dependent_shading(shading: bpy.types.View3DShading) -> None:
    """Disable view-dependent shading (camera-space lights, cavity, outlines), which would cause seams."""
    if shading.light == "MATCAP":
        shading.light = "STUDIO"
    shading.use_world_space_lighting = True
    shading.show_cavity = shading.show_object_outline = shading.show_specular_highlight = False
