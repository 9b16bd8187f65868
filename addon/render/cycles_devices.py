"""Read Cycles' devices and preferences, and override them for the duration of a render."""

import bpy

from ..blender.cleanup import CleanupStack
from ..blender.preferences import get_preferences
from .device_selection import GPU_BACKENDS, Device, DeviceRequest, Processor

#: Positions in an entry of `_cycles.available_devices`. Older versions lack the last.
_NAME, _TYPE, _IDENTIFIER, _SUPPORTS_OIDN, _MEETS_DRIVER_REQUIREMENT = 0, 1, 2, 5, 8


def read_device_request(device: str = "auto") -> DeviceRequest:
    """Return `device` with the choices in the preferences and in the context's scene."""
    preferences, scene = _get_cycles_preferences(), bpy.context.scene
    backend = preferences.get_compute_device_type().lower()
    if backend == "none":
        backend = "cpu" if preferences.is_property_set("compute_device_type") else ""
    return DeviceRequest(
        device=get_preferences().device if device == "auto" else device,
        preferred_backend=backend,
        disabled_identifiers=[entry.id for entry in preferences.devices if not entry.use],
        includes_cpu=any(entry.use and entry.type == "CPU" for entry in preferences.devices),
        scene_selects_cpu=scene.render.engine == "CYCLES"
        and scene.cycles.is_property_set("device")
        and scene.cycles.device == "CPU",
    )


def list_processors(request: DeviceRequest) -> list[Processor]:
    """Return Cycles' devices. If `request` selects the CPU, no GPU driver is loaded: a faulty one crashes."""
    import _cycles

    selects_cpu = (request.preferred_backend if request.device == "auto" else request.device) == "cpu"
    return [
        Processor(backend, entry[_NAME], entry[_IDENTIFIER], bool(entry[_SUPPORTS_OIDN]))
        for backend in ("cpu", *(() if selects_cpu else GPU_BACKENDS))
        for entry in _cycles.available_devices(backend.upper())
        if entry[_TYPE] == backend.upper()
        and (len(entry) <= _MEETS_DRIVER_REQUIREMENT or entry[_MEETS_DRIVER_REQUIREMENT])
    ]


def override_device(cleanup: CleanupStack, scene: bpy.types.Scene, device: Device) -> None:
    """Make `scene` render and denoise on `device` until `cleanup` is closed."""
    _override_property(cleanup, scene.cycles, "device", "CPU" if device.backend == "cpu" else "GPU")
    _override_property(cleanup, scene.cycles, "denoising_use_gpu", device.denoises_on_gpu)
    if device.backend != "cpu":
        _override_preferences(cleanup, device)


def _override_preferences(cleanup: CleanupStack, device: Device) -> None:
    preferences = _get_cycles_preferences()
    # Blender saves dirty preferences on exit.
    cleanup.callback(setattr, bpy.context.preferences, "is_dirty", bpy.context.preferences.is_dirty)
    _override_property(cleanup, preferences, "compute_device_type", device.backend.upper())
    cleanup.callback(_restore_entries, [entry.use for entry in preferences.devices])
    preferences.update_device_entries(
        [(member.name, member.backend.upper(), member.identifier) for member in device.processors]
    )
    identifiers = {member.identifier for member in device.processors}
    for entry in preferences.devices:
        entry.use = entry.id in identifiers


def _restore_entries(use_flags: list[bool]) -> None:
    entries = _get_cycles_preferences().devices
    while len(entries) > len(use_flags):
        entries.remove(len(entries) - 1)
    for entry, use in zip(entries, use_flags, strict=True):
        entry.use = use


def _override_property(cleanup: CleanupStack, owner: bpy.types.bpy_struct, name: str, value: object) -> None:
    """A property that was never set is unset again, because a set one counts as the user's choice."""
    if not owner.is_property_set(name):
        cleanup.callback(owner.property_unset, name)
    cleanup.override_attributes(owner, **{name: value})


def _get_cycles_preferences() -> bpy.types.AddonPreferences:
    return bpy.context.preferences.addons["cycles"].preferences
