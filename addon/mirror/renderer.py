"""Render reflection passes in one `RenderScene`, with persistent data between passes."""

import bpy

from ...shaders.mirror.surface import create_passthrough_layer
from ..blender.accessors import MirrorProperties
from ..blender.cleanup import CleanupStack
from ..blender.images import create_packed_image
from ..blender.preconditions import require_cycles
from ..core.arrays import Pixels
from ..jobs import Job, scale_progress
from ..render.render_scene import RenderKind, RenderScene
from . import cameras, material, projection
from .clipping import Clipper, InstanceBounds
from .passes import ReflectionPass, get_renderer_name
from .properties import get_mirror_name, list_mirrors
from .solids import SolidMarker

#: Narrower than the default, as the final render filters the image again.
_FILTER_WIDTH = 1.0
_MAX_BAKED_SAMPLES = 8


def use_live_reflections(render_scene: RenderScene, render_kind: RenderKind) -> None:
    """Render captured mirrors as live ones in other kinds of render: an image is valid for one camera."""
    if render_kind != "mirror":
        for mirror in list_mirrors(render_scene.scene):
            if mirror.mode == "captured" and mirror.picture:
                _override_node_group(
                    render_scene.cleanup,
                    material.get_layer_nodes(mirror),
                    material.create_temporary_layer(render_scene.cleanup, mirror, None),
                )


class ReflectionRenderer:
    """Previous captures need no hiding: each applies only to the camera position that it was rendered for."""

    def __init__(
        self,
        cleanup: CleanupStack,
        scene: bpy.types.Scene,
        view_layer: bpy.types.ViewLayer,
        *,
        use_fade: bool,
        is_baked: bool,
    ) -> None:
        renderer = get_renderer_name(scene)
        require_cycles()
        self._samples = scene.cycles.samples if renderer == "cycles" else scene.eevee.taa_render_samples
        denoise = scene.cycles.use_denoising and view_layer.cycles.use_denoising
        if is_baked:
            self._samples, denoise = min(self._samples, _MAX_BAKED_SAMPLES), False
        self._render_scene = render_scene = RenderScene(
            cleanup, scene, view_layer, "mirror", is_baked=is_baked
        )
        render_scene.set_renderer(
            renderer, self._samples, denoise=denoise
        )  # Once only: it frees the persistent data.
        render_scene.scene.render.use_persistent_data = True
        render_scene.scene.render.filter_size = min(scene.render.filter_size, _FILTER_WIDTH)
        render_scene.scene.cycles.filter_width = min(scene.cycles.filter_width, _FILTER_WIDTH)
        (self._camera,) = render_scene.add_cameras(1)
        self._solid_marker = SolidMarker(view_layer) if renderer == "cycles" else None
        self._clipper = Clipper(render_scene, use_fade=use_fade)
        # Cycles caches images by address, so the previous pass's images must outlive the next allocation.
        self._previous_image_cleanup = cleanup.enter_context(CleanupStack())
        self._passthrough_layer = cleanup.register_temporary(create_passthrough_layer("Cubelight temporary"))
        for mirror in list_mirrors(scene):
            if mirror.probe and renderer == "eevee":
                cleanup.override_attributes(mirror.probe, hide_render=True)

    def set_frame(self, frame: int) -> bpy.types.Depsgraph:
        """Set the render scene to `frame`, and return its depsgraph."""
        return self._render_scene.set_frame(frame)

    def render_pass(
        self,
        reflection_pass: ReflectionPass,
        bounds: InstanceBounds,
        samples: int,
        *,
        is_nested: bool = False,
    ) -> Job[Pixels]:
        """Return the reflection in the orientation of the incident view, with premultiplied alpha."""
        render_scene, pass_count = self._render_scene, len(reflection_pass.nested_passes) + 1
        with CleanupStack() as image_cleanup, CleanupStack() as cleanup:
            layer_overrides: dict[MirrorProperties, bpy.types.NodeTree] = dict.fromkeys(
                reflection_pass.depth_limited_mirrors, self._passthrough_layer
            )
            for index, nested_pass in enumerate(reflection_pass.nested_passes):
                pixels = yield from scale_progress(
                    self.render_pass(nested_pass, bounds, samples, is_nested=True),
                    index / pass_count,
                    (index + 1) / pass_count,
                )
                group = cleanup.register_temporary(
                    projection.create_animated_projection(
                        "Cubelight temporary", 0, [projection.compute_placement(nested_pass)]
                    )
                )
                image = image_cleanup.register_temporary(create_packed_image("Cubelight temporary", pixels))
                for texture in projection.get_texture_nodes(group):
                    texture.image = image
                layer_overrides[nested_pass.mirror] = material.create_temporary_layer(
                    cleanup, nested_pass.mirror, group
                )
            if self._solid_marker and not is_nested:
                self._solid_marker.mark_solids(cleanup, reflection_pass, bounds)
            self._clipper.prepare_pass(reflection_pass, bounds)
            for mirror, layer in layer_overrides.items():
                _override_node_group(cleanup, material.get_layer_nodes(mirror), layer)
            render_scene.scene.cycles.samples = render_scene.scene.eevee.taa_render_samples = (
                samples or self._samples
            )
            cameras.configure_camera(self._camera, render_scene.scene.render, reflection_pass.reflected_view)
            job = render_scene.render_cameras(
                [self._camera], *reflection_pass.reflected_view.size, get_mirror_name(reflection_pass.mirror)
            )
            (pixels,) = yield from scale_progress(job, 1 - 1 / pass_count, 1)
            self._previous_image_cleanup.close()
            self._previous_image_cleanup.push(image_cleanup.pop_all())
        return pixels[:, ::-1] if reflection_pass.reflected_view.is_mirrored else pixels


def _override_node_group(
    cleanup: CleanupStack, nodes: list[bpy.types.Node], layer: bpy.types.NodeTree
) -> None:
    for node in nodes:
        cleanup.override_attributes(node, node_tree=layer)
