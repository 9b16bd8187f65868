"""Render temporary cameras in a scratch copy of a scene, independent of the user's output settings."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Literal

import bpy

from ...shaders.lightmap.baked_surface import BYPASS_PROPERTY
from ..blender.cleanup import CleanupStack
from ..blender.color_management import convert_to_rec709
from ..blender.compat import EEVEE_ENGINE, escape_output_path, set_exr_format
from ..blender.handlers import suspend_handlers
from ..blender.preconditions import require_cycles
from ..core.arrays import Pixels
from ..errors import CubelightError
from ..jobs import BlenderTask, Job, Step
from ..scene.neutral_settings import apply_neutral_settings
from ..scene.timeline import (
    create_scratch_scene,
    find_scene_driver_targets,
    remove_settings_animation,
    set_frame,
)
from ..scene.view_overrides import override_view_settings
from ..scene.visibility import iterate_rendered_layers
from .device_selection import Device
from .devices import activate_device
from .highlights import restore_highlights
from .importance_map import limit_map_resolution
from .passes import discard_render_result, read_render_passes

RENDER_ENGINES = {
    "cycles": "CYCLES",
    "eevee": EEVEE_ENGINE,
    "workbench": "BLENDER_WORKBENCH",
}


RenderKind = Literal["cubemap", "mirror", "bake"]

#: Called for each new `RenderScene`. A feature adds its hook with `register_list_entry`.
RENDER_SETUP_HOOKS: list[Callable[["RenderScene", RenderKind], None]] = []


def can_denoise() -> bool:
    import _cycles

    return bool(_cycles.with_openimagedenoise)


class RenderScene:
    """A scratch scene that shares the user's objects, and that `cleanup` removes on exit.

    `scene` and `view_layer` may be modified directly. Modify shared data only through `cleanup`.
    """

    def __init__(
        self,
        cleanup: CleanupStack,
        scene: bpy.types.Scene,
        view_layer: bpy.types.ViewLayer,
        kind: RenderKind,
        *,
        is_baked: bool = False,
    ) -> None:
        """It renders the Lit view, whichever the user sees. For `is_baked`, call `use_baked_view` first."""
        require_cycles()
        self.cleanup, self._source_scene = cleanup, scene
        discard_render_result(cleanup)
        self.scene = create_scratch_scene(cleanup, scene)
        cleanup.enter_context(suspend_handlers())
        # With persistent data, the render engine would outlive its scene and crash Blender later.
        cleanup.callback(setattr, self.scene.render, "use_persistent_data", False)
        self.scene.name = "Stage"  # A window shows it during a bake, and a longer name breaks 4.3's top bar.
        remove_settings_animation(cleanup, self.scene)
        self._driver_targets, self._has_frame_override = find_scene_driver_targets(scene), False
        self.scene.timeline_markers.clear()
        self.scene.sequence_editor_clear()
        self.view_layer = self.scene.view_layers[view_layer.name]
        self.view_layer.samples = 0
        self.view_layer.use_pass_vector = False  # It changes the combined pass too.
        apply_neutral_settings(self.scene, view_layer.name)
        self.is_baked, self.scene[BYPASS_PROPERTY] = is_baked, float(not is_baked)
        override_view_settings(cleanup, is_view_shown=is_baked)
        if is_baked:
            self.scene.cycles.diffuse_bounces, self.scene.cycles.use_adaptive_sampling = 0, False
        #: Set by `set_renderer`, for Cycles.
        self.device: Device | None = None
        self._kind = kind
        self._output_directory = cleanup.create_temp_directory()
        self._view_count = 0
        for setup_hook in RENDER_SETUP_HOOKS:
            setup_hook(self, kind)

    @property
    def context(self) -> dict[str, object]:
        """The override for `BlenderTask.context`. An operator evaluates it in viewport mode."""
        return {"scene": self.scene, "view_layer": self.view_layer}

    @property
    def world(self) -> bpy.types.World | None:
        return self.view_layer.world_override or self.scene.world

    def set_renderer(self, renderer: str, samples: int, *, denoise: bool) -> None:
        """Select `renderer`, a key of `RENDER_ENGINES`. Cycles uses the device of the running job."""
        if renderer == "cycles":
            self.scene.cycles.property_unset("denoiser")  # Open Image Denoise, which every device can use.
            self.device = activate_device(self.cleanup, self.scene)
            limit_map_resolution(self.cleanup, self.world)
        self.scene.render.engine = RENDER_ENGINES[renderer]
        self.scene.cycles.samples = self.scene.eevee.taa_render_samples = samples
        self.scene.cycles.use_denoising = self.view_layer.cycles.use_denoising = denoise and can_denoise()
        antialiasing_levels = (1, 5, 8, 11, 16, 32)
        nearest = min(antialiasing_levels, key=lambda level: abs(level - samples))
        self.scene.display.render_aa = "OFF" if nearest == 1 else str(nearest)

    def hide_objects(self, objects: Collection[bpy.types.Object]) -> None:
        """Exclude `objects` without modifying them, by linking all others to temporary collections."""
        if not objects:
            return
        objects_by_flags: dict[tuple[bool, bool], dict[bpy.types.Object, None]] = defaultdict(dict)
        for layer in iterate_rendered_layers(self.view_layer.layer_collection):
            members = (obj for obj in layer.collection.objects if obj not in objects)
            objects_by_flags[layer.holdout, layer.indirect_only].update(dict.fromkeys(members))
        root = self.scene.collection
        for root_members in (root.objects, root.children):
            for member in list(root_members):
                root_members.unlink(member)
        for (holdout, indirect_only), visible_objects in objects_by_flags.items():
            collection = self.cleanup.register_temporary(
                bpy.data.collections.new("Cubelight visible objects")
            )
            for obj in visible_objects:
                collection.objects.link(obj)
            root.children.link(collection)
            layer = self.view_layer.layer_collection.children[collection.name]
            layer.holdout, layer.indirect_only = holdout, indirect_only

    def set_frame(self, frame: int) -> bpy.types.Depsgraph:
        """Evaluate the scratch scene at `frame`. The frame of the user's scene does not change."""
        self._has_frame_override = True
        self._retarget_drivers()
        set_frame(self.scene, self._source_scene, frame)
        return self.view_layer.depsgraph

    def _retarget_drivers(self) -> None:
        """Point drivers at the scratch scene. Repeated for each render, as all scenes share them."""
        for target in self._driver_targets if self._has_frame_override else ():
            self.cleanup.override_attributes(target, id=self.scene)

    def evaluate_depsgraph(self) -> bpy.types.Depsgraph:
        """Evaluate the scratch scene in viewport mode, and return its depsgraph."""
        # Unlike `view_layer.update`, this does not write animated values back to the user's data.
        self.scene.frame_set(self.scene.frame_current, subframe=self.scene.frame_subframe)
        return self.view_layer.depsgraph

    def add_cameras(self, count: int) -> list[bpy.types.Object]:
        """Create `count` cameras that `render_cameras` can render together as one multiview render."""
        # Blender finds each view's camera by name: a common stem, then the view's suffix.
        stem = f"{self._output_directory.name}-{self._view_count}"
        self._view_count += count
        cameras = []
        for index in range(count):
            name = f"{stem}{_format_view_suffix(index)}"
            camera_data = self.cleanup.register_temporary(bpy.data.cameras.new(name))
            cameras.append(self.cleanup.register_temporary(bpy.data.objects.new(name, camera_data)))
            self.scene.collection.objects.link(cameras[-1])
        return cameras

    def render_cameras(
        self, cameras: Sequence[bpy.types.Object], width: int, height: int, label: str
    ) -> Job[list[Pixels]]:
        """Return a premultiplied image per camera: linear Rec.709, or in the working space for a bake."""
        self._retarget_drivers()
        render = self.scene.render
        render.resolution_x, render.resolution_y = width, height
        render.filepath = escape_output_path(str(self._output_directory / "view"))
        is_denoised = render.engine == "CYCLES" and self.scene.cycles.use_denoising
        set_exr_format(render.image_settings, is_multilayer=is_denoised)  # For the noisy image.
        suffixes = [camera.name[-len(_format_view_suffix(0)) :] for camera in cameras]
        for view in render.views:
            view.use = False
        for suffix in suffixes:
            view = render.views.get(suffix) or render.views.new(suffix)
            view.camera_suffix, view.use = suffix, True
        render.use_multiview = len(cameras) > 1
        self.scene.camera = cameras[0]
        # A still always uses the context scene's frame, so any other is rendered as a one-frame animation.
        frame = self.scene.frame_current
        is_still = frame == bpy.context.scene.frame_current
        self.scene.frame_start = self.scene.frame_end = max(frame, 0)
        if not is_still and frame < 0:
            raise CubelightError("Blender cannot render a range that starts before frame 0")
        arguments = {"scene": self.scene.name, "write_still": is_still, "animation": not is_still}
        yield Step(label, 0.0, BlenderTask("RENDER", arguments), task_fraction=1.0, view_count=len(cameras))
        self.scene.frame_current = frame
        file_suffixes = suffixes if render.use_multiview else [""]
        files = (
            next(self._output_directory.glob(f"view*{file_suffix}.exr")) for file_suffix in file_suffixes
        )
        return [self._read_view(file, is_denoised=is_denoised) for file in files]

    def _read_view(self, file: Path, *, is_denoised: bool) -> Pixels:
        pixels, *noisy = read_render_passes(file, ("Combined", "Noisy Image") if is_denoised else ("",))
        file.unlink()
        if noisy:
            restore_highlights(pixels, *noisy)
        return pixels if self._kind == "bake" else convert_to_rec709(pixels)


def _format_view_suffix(index: int) -> str:
    return f"_{index:03}"
