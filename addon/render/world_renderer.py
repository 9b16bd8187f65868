"""Render a world alone, in an empty scene, which has no fog."""

from math import pi

import bpy
import bmesh
from mathutils import Vector

from ...shaders.graph.builder import add_node, get_or_create_node_tree
from ..blender.cleanup import CleanupStack
from ..core.arrays import Pixels
from ..jobs import Job
from .render_scene import RenderKind, RenderScene


class WorldRenderer:
    """Valid until `cleanup` is closed. Without `is_camera_ray`, it shows the world as it lights a scene."""

    def __init__(
        self,
        cleanup: CleanupStack,
        world: bpy.types.World,
        frame: int,
        kind: RenderKind,
        *,
        is_camera_ray: bool,
    ) -> None:
        empty_scene = cleanup.register_temporary(bpy.data.scenes.new("Cubelight sky"))
        empty_scene.world, empty_scene.frame_current = world, frame
        self._render_scene = render_scene = RenderScene(
            cleanup, empty_scene, empty_scene.view_layers[0], kind
        )
        cleanup.override_attributes(world.cycles, sampling_method="NONE")  # No surface needs its light.
        render_scene.set_renderer("cycles", 1, denoise=False)
        cycles = render_scene.scene.cycles
        cycles.use_adaptive_sampling, cycles.sample_clamp_indirect = False, 0
        (self.camera,) = render_scene.add_cameras(1)
        if not is_camera_ray:
            render_scene.scene.collection.objects.link(_create_clear_enclosure(cleanup))

    def render_panorama(self, width: int, samples: int) -> Job[Pixels]:
        """Return an equirectangular image whose center is +X."""
        self.camera.data.type, self.camera.data.panorama_type = "PANO", "EQUIRECTANGULAR"
        self.camera.rotation_euler = (pi / 2, 0, -pi / 2)
        return self._render_image(width, width // 2, samples)

    def render_view(self, direction: Vector, field_of_view: float, size: int, samples: int) -> Job[Pixels]:
        """Return a square perspective image around `direction`. `camera` keeps its rotation."""
        self.camera.data.type, self.camera.data.angle = "PERSP", field_of_view
        self.camera.rotation_euler = direction.to_track_quat("-Z", "Y").to_euler()
        return self._render_image(size, size, samples)

    def _render_image(self, width: int, height: int, samples: int) -> Job[Pixels]:
        cycles = self._render_scene.scene.cycles
        # One sample is at the pixel's center. Only a box keeps the energy of a thin feature, as the horizon.
        cycles.pixel_filter_type = "GAUSSIAN" if samples == 1 else "BOX"
        cycles.samples, cycles.filter_width = samples, 0.01
        (pixels,) = yield from self._render_scene.render_cameras(
            [self.camera], width, height, "Rendering the sky"
        )
        return pixels


def _create_clear_enclosure(cleanup: CleanupStack) -> bpy.types.Object:
    """Return a cube that does not bend rays, beyond which they are no longer camera rays."""
    name, builder = "Cubelight enclosure", bmesh.new()
    bmesh.ops.create_cube(builder, size=2)
    builder.to_mesh(mesh := cleanup.register_temporary(bpy.data.meshes.new(name)))
    builder.free()
    mesh.materials.append(material := cleanup.register_temporary(bpy.data.materials.new(name)))
    tree = get_or_create_node_tree(material)
    tree.nodes.clear()
    glass = add_node(tree, "BsdfRefraction", {"Color": 1.0, "Roughness": 0.0, "IOR": 1.0})
    add_node(tree, "OutputMaterial", {"Surface": glass[0]})
    return cleanup.register_temporary(bpy.data.objects.new(name, mesh))
