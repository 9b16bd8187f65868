"""Typed access to the add-on's RNA properties. A test compares these protocols with the registered groups."""

from collections.abc import Iterator
from typing import Literal, Protocol

import bpy


class PropertyGroup(Protocol):
    id_data: bpy.types.ID

    def is_property_set(self, name: str) -> bool: ...
    def property_unset(self, name: str) -> None: ...
    def path_from_id(self, name: str = "") -> str: ...


class ProbeProperties(PropertyGroup, Protocol):
    size: int
    samples: int
    renderer: Literal["cycles", "eevee", "workbench"]
    lighting: Literal["live", "baked"]
    denoise: bool
    clip_start: float
    clip_end: float
    collections: bpy.types.bpy_prop_collection
    collection_mode: Literal["HIDE", "ONLY"]
    hide_parent: bool
    image: bpy.types.Image
    seconds: float
    digest: str
    name: str


class ChromeProperties(PropertyGroup, Protocol):
    amount: float
    ambient_color: bpy.types.bpy_prop_array
    env_color: bpy.types.bpy_prop_array
    keep_material: bool
    roughness: float
    fresnel: float
    box_projection: bool
    box_center: bpy.types.bpy_prop_array
    box_size: bpy.types.bpy_prop_array
    box_rotation: float
    box_offset: bpy.types.bpy_prop_array
    name: str


class DynamicProbeProperties(PropertyGroup, Protocol):
    update: Literal["ONCE", "LIVE", "FRAMES"]
    is_owned: bool
    frame_digests: str
    name: str


class MirrorProperties(PropertyGroup, Protocol):
    reflect: Literal["all", "only", "except"]
    reflect_sky: bool
    fade: float
    bounces: int
    resolution: int
    samples: int
    lighting: Literal["live", "baked"]
    mode: Literal["live", "captured"]
    strength: float
    blend: Literal["mix", "add", "multiply", "screen"]
    blur: float
    fresnel: float
    refraction: float
    ior: float
    distortion: float
    distortion_source: Literal["surface", "texture", "bump_map", "normal_map", "ripples"]
    distortion_scale: float
    ripple_speed: float
    tint: bpy.types.bpy_prop_array
    distortion_image: bpy.types.Image
    listed: bpy.types.Collection
    layer: bpy.types.NodeTree
    probe: bpy.types.Object
    picture: bpy.types.NodeTree
    digests: str
    first_frame: int
    holds: bool
    name: str


class LightmapProperties(PropertyGroup, Protocol):
    mobility: Literal["AUTO", "STATIC", "MOVABLE", "STATIONARY"]
    resolution: int
    scale: float
    cast_only: bool
    uv_channel: int
    name: str


class ReflectionProperties(PropertyGroup, Protocol):
    bounces: int
    skybox_fixed: bool
    name: str


class CheckProperties(PropertyGroup, Protocol):
    resolution: int
    padding: int
    min_density: float
    ideal_density: float
    max_density: float
    name: str


class BakeProperties(PropertyGroup, Protocol):
    format: Literal["exr", "hdr", "png"]
    export: Literal["none", "glb", "fbx"]
    mode: Literal["full", "indirect", "ao"]
    samples: int
    denoise: bool
    density: float
    atlas_size: int
    ao_distance: float
    quality: Literal["preview", "medium", "high"]
    texel_budget: int
    directional: bool
    folder: str
    view: Literal["lit", "baked", "lighting"]
    atlases: bpy.types.Image
    direction_atlases: bpy.types.Image
    record: str
    name: str


class LightVolumeProperties(PropertyGroup, Protocol):
    light_volumes: bool
    probe_budget: int
    show_probes: bool
    image: bpy.types.Image
    name: str


class LevelProperties(PropertyGroup, Protocol):
    engine: Literal["threejs", "unreal", "godot", "neutral"]
    three_url: str
    unreal_bake: bool
    texture_density: float
    chosen_engine: str
    probe_image: bpy.types.Image
    directory: str
    name: str


class VolumeProperties(PropertyGroup, Protocol):
    spacing: float
    name: str


class MirrorCollection(Protocol):
    def __iter__(self) -> Iterator[MirrorProperties]: ...
    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> MirrorProperties: ...
    def add(self) -> MirrorProperties: ...
    def remove(self, index: int) -> None: ...
    def clear(self) -> None: ...


def get_probe_properties(obj: bpy.types.Object) -> ProbeProperties:
    return obj.cubelight_probe


def get_chrome_properties(obj: bpy.types.Object) -> ChromeProperties:
    return obj.cubelight_chrome


def get_dynamic_properties(obj: bpy.types.Object) -> DynamicProbeProperties:
    return obj.cubelight_dynamic


def get_mirrors(obj: bpy.types.Object) -> MirrorCollection:
    return obj.cubelight_mirrors


def get_lightmap_properties(obj: bpy.types.Object) -> LightmapProperties:
    return obj.cubelight_lightmap


def get_reflection_properties(scene: bpy.types.Scene) -> ReflectionProperties:
    return scene.cubelight_reflections


def get_check_properties(scene: bpy.types.Scene) -> CheckProperties:
    return scene.cubelight_check


def get_bake_properties(scene: bpy.types.Scene) -> BakeProperties:
    return scene.cubelight_lightmaps


def get_light_volume_properties(scene: bpy.types.Scene) -> LightVolumeProperties:
    return scene.cubelight_light_volumes


def get_level_properties(scene: bpy.types.Scene) -> LevelProperties:
    return scene.cubelight_level


def get_volume_properties(obj: bpy.types.Object) -> VolumeProperties:
    return obj.cubelight_light_volume
