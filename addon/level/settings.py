"""The settings of Export Level. Importable without Blender."""

from dataclasses import dataclass

from ..core.settings import Settings, declare_setting

DESCRIPTION_FILE = "level.json"
#: Each name is a package of `engines`. Files store an enum by its index, so append new engines.
ENGINE_CHOICES = {
    "threejs": ("three.js", "A web page, and a loader module for your own"),
    "unreal": ("Unreal", "An FBX, and an editor script that imports and places the level"),
    "godot": ("Godot", "A Godot 4 scene that needs no plug-in"),
    "neutral": ("Other", "Only the engine-neutral files, for Unity, Bevy or your own engine"),
}


#: The settings that only one engine reads.
_SETTING_ENGINES = {"three_url": "threejs", "unreal_bake": "unreal"}


@dataclass(frozen=True)
class ExportSettings(Settings):
    """Each is a scene property, an operator argument, an option and a project key."""

    engine: str = declare_setting("threejs", "Engine", "The engine to write for", choices=ENGINE_CHOICES)
    three_url: str = declare_setting(
        "", "three.js URL", "Base URL of the three package, for use without a CDN. Empty: the CDN's"
    )
    unreal_bake: bool = declare_setting(
        False,
        "Bake in Unreal",
        "Hand over lightmap UVs and resolutions for Unreal's own bake, instead of Cubelight's lightmaps",
    )
    texture_density: float = declare_setting(
        128.0,
        "Texture Density (px/m)",
        "Texels per meter of the textures to which procedural inputs are baked",
        minimum=1,
        maximum=1e4,
        soft_max=1024,
    )


def list_engine_settings(engine: str) -> list[str]:
    """Return the names of the settings that apply to `engine`."""
    return [name for name in ExportSettings.get_specs() if _SETTING_ENGINES.get(name, engine) == engine]
