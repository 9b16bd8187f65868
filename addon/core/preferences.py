"""The add-on's preferences. They belong to the user's machine, and no file stores them."""

from dataclasses import dataclass

from .settings import Settings, declare_setting

DEVICE_CHOICES = {
    "auto": ("Automatic", "The device that the preferences select, or else the best one found"),
    "cpu": ("CPU", "The processor"),
    "cuda": ("CUDA", "NVIDIA GPUs"),
    "optix": ("OptiX", "NVIDIA GPUs, with hardware ray tracing"),
    "hip": ("HIP", "AMD GPUs"),
    "metal": ("Metal", "Apple GPUs"),
    "oneapi": ("oneAPI", "Intel GPUs"),
}


@dataclass(frozen=True)
class Preferences(Settings):
    device: str = declare_setting(
        "auto", "Device", "The device on which Cycles renders, bakes and denoises", choices=DEVICE_CHOICES
    )
    engine: str = declare_setting(
        "threejs",
        "Engine",
        "The engine that Export Level proposes",
        choices={
            "threejs": ("three.js", "A web page"),
            "unreal": ("Unreal", "Unreal Engine 5"),
            "godot": ("Godot", "Godot 4"),
        },
    )


DEVICE_SPEC = Preferences.get_specs()["device"]
