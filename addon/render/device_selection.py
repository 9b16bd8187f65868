"""Rank the devices on which Cycles can render. Pure functions: this module does not import bpy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..core.preferences import DEVICE_CHOICES
from ..errors import CubelightError

#: The fastest first.
GPU_BACKENDS = ("optix", "cuda", "hip", "metal", "oneapi")


@dataclass(frozen=True)
class Processor:
    """An entry of Cycles' device list. A GPU has one for each backend that supports it."""

    backend: str
    name: str
    identifier: str
    can_denoise: bool = False


@dataclass(frozen=True)
class DeviceRequest:
    """Everything that the user has chosen. Its fields are JSON values, for a child process."""

    #: A key of `DEVICE_CHOICES`, from an argument or from the add-on's preferences.
    device: str = "auto"
    #: The backend in Cycles' preferences: "cpu" if the user selected None, and "" if it was never set.
    preferred_backend: str = ""
    #: The identifiers of the GPUs that Cycles' preferences disable, and whether they enable the CPU.
    disabled_identifiers: Sequence[str] = ()
    includes_cpu: bool = False
    #: Whether a Cycles scene's Device was set to CPU, as opposed to left at that default.
    scene_selects_cpu: bool = False


@dataclass(frozen=True)
class Device:
    """The processors that share a render."""

    backend: str
    processors: tuple[Processor, ...]
    denoises_on_gpu: bool = False
    #: Why `auto` uses the CPU, if it is not for lack of a GPU.
    reason: str = ""

    @property
    def label(self) -> str:
        details = [processor.name for processor in self.processors]
        if self.backend != "cpu" and not self.denoises_on_gpu:
            details.append("denoising on the CPU")
        return f"{DEVICE_CHOICES[self.backend][0]} ({', '.join(filter(None, [*details, self.reason]))})"


def rank_devices(
    request: DeviceRequest, processors: Sequence[Processor], *, uses_osl: bool = False
) -> list[Device]:
    """Return the devices to try, in order. Raise CubelightError if `request.device` cannot be used."""
    cpu = Device("cpu", tuple(processor for processor in processors if processor.backend == "cpu"))
    backends = [backend for backend in GPU_BACKENDS if any(gpu.backend == backend for gpu in processors)]
    if request.device == "cpu":
        return [cpu]
    if request.device != "auto":
        if request.device not in backends:
            available = ", ".join([*backends, "cpu"])
            raise CubelightError(f"Device {request.device} was not found. This machine has: {available}")
        if uses_osl and request.device != "optix":
            raise CubelightError(f"Device {request.device} cannot run the scene's Open Shading Language")
        return _list_variants(request.device, request, processors)
    if reason := _get_cpu_reason(request, processors, uses_osl=uses_osl):
        return [replace(cpu, reason=reason)]
    backends.sort(key=lambda backend: backend != request.preferred_backend)
    usable_backends = backends[:1] if uses_osl else backends
    return [
        *(gpu for backend in usable_backends for gpu in _list_variants(backend, request, processors)),
        cpu,
    ]


def _get_cpu_reason(request: DeviceRequest, processors: Sequence[Processor], *, uses_osl: bool) -> str:
    preferred = {gpu.identifier for gpu in processors if gpu.backend == request.preferred_backend}
    if request.preferred_backend == "cpu" or (preferred and preferred <= set(request.disabled_identifiers)):
        return "selected in Preferences > System"
    # Until the preferences select a GPU, Blender grays out the scene's Device: it is the file author's.
    if preferred and request.scene_selects_cpu:
        return "selected in Render Properties"
    if uses_osl and not (preferred and request.preferred_backend == "optix"):
        return "for Open Shading Language"
    return ""


def _list_variants(backend: str, request: DeviceRequest, processors: Sequence[Processor]) -> list[Device]:
    """Return the device of `backend` with denoising on the GPU, if it is supported, and then without."""
    gpus = [gpu for gpu in processors if gpu.backend == backend]
    gpus = [gpu for gpu in gpus if gpu.identifier not in request.disabled_identifiers] or gpus
    includes_cpu = request.includes_cpu and backend == request.preferred_backend
    device = Device(backend, (*gpus, *(cpu for cpu in processors if includes_cpu and cpu.backend == "cpu")))
    can_denoise = any(gpu.can_denoise for gpu in gpus)
    return [replace(device, denoises_on_gpu=True), device] if can_denoise else [device]
