"""Choose the device of a job: the best ranked one that renders a test image correctly."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import bpy

from ..blender.cleanup import CleanupStack
from ..blender.compat import escape_output_path
from ..blender.handlers import suspend_handlers
from ..blender.preconditions import require_cycles
from ..blender.preferences import get_preferences
from ..core.preferences import DEVICE_SPEC
from ..errors import CubelightError
from ..jobs import BlenderTask, Job, Result, report_blocking_work
from ..scene.neutral_settings import apply_neutral_settings
from .cycles_devices import list_processors, override_device, read_device_request
from .device_selection import Device, DeviceRequest, rank_devices
from .passes import discard_render_result, read_render_passes

T = TypeVar("T")

_TEST_IMAGE_SIZE = 16
#: Blender's default surface has an albedo of 0.8, and the test lights it with an irradiance of pi.
_TEST_RADIANCE_RANGE = (0.6, 1.0)


@dataclass
class DeviceScope:
    """The request of a job, and what its renders have used."""

    #: None until the first render, if the job names no device.
    request: DeviceRequest | None = None
    device: Device | None = None
    #: The devices that failed the test, each with its message.
    failed_devices: dict[Device, str] = field(default_factory=dict)


#: The scopes of the jobs that are executing a step, the innermost last.
_scopes: list[DeviceScope] = []
#: The requests of the renders that override Cycles' preferences, which hide the user's own meanwhile.
_active_requests: list[DeviceRequest] = []
#: The devices that have passed the test in this process.
_verified_devices: set[Device] = set()


def run_on_device(job: Job[T], device: str | DeviceRequest = "auto") -> Job[T]:
    """Run `job` with its Cycles renders on `device`, and name the device in its result.

    An absent device is refused before the first step.
    """
    with closing(job):
        scope = DeviceScope(_check_request(device))
        while True:
            with _enter_scope(scope):  # For each step, because another job may run between two.
                try:
                    step = next(job)
                except StopIteration as stop_iteration:
                    result = stop_iteration.value
                    break
            yield step
    if isinstance(result, Result) and scope.device:
        result.device = scope.device.label
        result.summary += f". Device: {result.device}"
        result.warnings += scope.failed_devices.values()
    return result


def use_device(device: str | DeviceRequest) -> AbstractContextManager[None]:
    """Return a context in which renders use `device`, for code that blocks. A job needs `run_on_device`."""
    return _enter_scope(DeviceScope(_check_request(device)))


def get_device_request() -> DeviceRequest:
    """Return the request of the running job. A child process passes it to `run_on_device` or `use_device`."""
    if _scopes and _scopes[-1].request:
        return _scopes[-1].request
    return _active_requests[-1] if _active_requests else read_device_request()


def activate_device(cleanup: CleanupStack, scene: bpy.types.Scene) -> Device:
    """Make Cycles render `scene` on the running job's device until `cleanup` is closed."""
    scope = _scopes[-1] if _scopes else DeviceScope()
    scope.request = request = get_device_request()
    device = _find_working_device(request, scope, uses_osl=scene.cycles.shading_system)
    scope.device = scope.device or device
    override_device(cleanup, scene, device)
    _active_requests.append(request)
    cleanup.callback(_active_requests.remove, request)
    return device


def verify_device(device: Device) -> None:
    """Raise CubelightError unless `device` renders and denoises a sunlit triangle correctly."""
    with CleanupStack() as cleanup:
        discard_render_result(cleanup)
        cleanup.enter_context(suspend_handlers())
        scene = _create_test_scene(cleanup)
        path = cleanup.create_temp_directory() / "test.exr"
        scene.render.filepath = escape_output_path(str(path))
        scene.cycles.use_denoising = device.denoises_on_gpu
        override_device(cleanup, scene, device)
        BlenderTask("RENDER", {"scene": scene.name, "write_still": True}).invoke_operator("EXEC_DEFAULT")
        if not path.is_file():
            raise CubelightError("it rendered no test image")
        radiance = read_render_passes(path, ("",))[0][..., :3].mean()
    minimum, maximum = _TEST_RADIANCE_RANGE
    if not minimum < radiance < maximum:
        raise CubelightError(f"its test image has a radiance of {radiance:.2g} instead of 0.8")


def _check_request(device: str | DeviceRequest) -> DeviceRequest | None:
    """Return the request for `device`, or None for `auto`, which depends on a scene that may not be open."""
    if isinstance(device, str):
        DEVICE_SPEC.check("device", device)
        if device == get_preferences().device == "auto":
            return None
    require_cycles()
    request = read_device_request(device) if isinstance(device, str) else device
    rank_devices(request, list_processors(request))
    return request


@contextmanager
def _enter_scope(scope: DeviceScope) -> Iterator[None]:
    _scopes.append(scope)
    try:
        yield
    finally:
        _scopes.pop()


def _find_working_device(request: DeviceRequest, scope: DeviceScope, *, uses_osl: bool) -> Device:
    for device in rank_devices(request, list_processors(request), uses_osl=uses_osl):
        if device.backend == "cpu" or device in _verified_devices:
            return device
        if device in scope.failed_devices:
            continue
        report_blocking_work(f"Starting {device.label}. Its first use compiles kernels, which takes minutes")
        try:
            verify_device(device)
        except CubelightError as error:
            scope.failed_devices[device] = f"Device {device.label} does not work: {error}"
        else:
            _verified_devices.add(device)
            return device
    raise CubelightError(scope.failed_devices[device])


def _create_test_scene(cleanup: CleanupStack) -> bpy.types.Scene:
    name = "Cubelight device test"
    scene = cleanup.register_temporary(bpy.data.scenes.new(name))
    apply_neutral_settings(scene, scene.view_layers[0].name)
    scene.render.engine = "CYCLES"
    scene.render.resolution_x = scene.render.resolution_y = _TEST_IMAGE_SIZE
    scene.cycles.samples = 1
    mesh, sun = bpy.data.meshes.new(name), bpy.data.lights.new(name, "SUN")
    mesh.from_pydata([(-9, -9, -1), (9, -9, -1), (0, 9, -1)], [], [(0, 1, 2)])
    sun.energy = math.pi
    for data in (mesh, sun, bpy.data.cameras.new(name)):
        obj = cleanup.register_temporary(bpy.data.objects.new(name, cleanup.register_temporary(data)))
        scene.collection.objects.link(obj)
    scene.camera = obj
    return scene
