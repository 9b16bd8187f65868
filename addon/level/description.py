"""The engine-neutral description of a level. Field names are the keys of docs/level-format.md.

Everything is in glTF's axes, where Blender's (x, y, z) is (x, z, −y), in meters, radians and linear Rec.709.
A file is a path relative to `level.json`, with forward slashes. Importable without Blender.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self, TypeAlias

from ...shaders.blend_states import BlendFactor, BlendOperator
from ..core.serialization import write_json
from ..errors import CubelightError
from .json_mapping import decode_dataclass, encode_dataclass, read_json
from .settings import DESCRIPTION_FILE

SCHEMA = 1

Vector2: TypeAlias = tuple[float, float]
Vector3: TypeAlias = tuple[float, float, float]
Color: TypeAlias = tuple[float, float, float]
#: 16 numbers, column by column as in glTF, to world space.
Matrix: TypeAlias = tuple[float, ...]
Mobility: TypeAlias = Literal["STATIC", "STATIONARY", "MOVABLE"]
NodeKind: TypeAlias = Literal["MESH", "COLLISION", "EMPTY", "LIGHT", "CAMERA"]
CollisionShape: TypeAlias = Literal["CONVEX", "BOX", "SPHERE", "CAPSULE", "TRIANGLES"]


@dataclass(frozen=True)
class Bounds:
    minimum: Vector3
    maximum: Vector3


@dataclass(frozen=True)
class Box:
    center: Vector3
    #: Full extents.
    size: Vector3
    #: Counterclockwise about +Y.
    rotation: float = 0.0


@dataclass(frozen=True)
class LightmapCell:
    """Atlas UV = TEXCOORD_1 × `scale` + `offset`, with v down in both."""

    atlas: int
    scale: Vector2
    offset: Vector2
    #: The cell's size in texels.
    resolution: int


@dataclass(frozen=True)
class Lod:
    group: str
    level: int
    #: The suggested camera distance from which this level replaces the previous one. 0 for level 0.
    distance: float


@dataclass(frozen=True)
class Node:
    """`Level.nodes[i]` describes node i of the model."""

    name: str
    kind: NodeKind
    parent: int | None
    matrix: Matrix
    mobility: Mobility = "STATIC"
    #: For each primitive of the mesh: an index into `Level.materials`.
    materials: list[int] = field(default_factory=list)
    #: Of the mesh, in world space.
    bounds: Bounds | None = None
    #: A mesh without one is lit by the light volumes.
    lightmap: LightmapCell | None = None
    #: The node whose back faces this one has. It is also the parent.
    back_of: int | None = None
    lod: Lod | None = None
    collision_shape: CollisionShape | None = None
    #: The index of the reflection probe that suits the mesh best.
    probe: int | None = None
    is_fogged: bool = True
    #: False for a mesh that the camera does not see, although it may cast shadows.
    is_visible: bool = True
    casts_shadow: bool = True


@dataclass(frozen=True)
class Panorama:
    """An equirectangular half-float EXR: u = 0.5 + atan2(z, x) ÷ 2π, and the top row is +Y."""

    file: str
    width: int
    height: int
    #: Radiance = texel × `strength`.
    strength: float = 1.0


@dataclass(frozen=True)
class Chrome:
    source: Literal["SKY", "PROBE", "IMAGE"]
    panorama: Panorama
    #: For PROBE: whether Blender captures it again as the scene changes.
    is_dynamic: bool
    amount: float
    #: Both have their alpha multiplied in.
    ambient_color: Color
    reflection_color: Color
    keep_material: bool
    roughness: float
    fresnel: float
    #: None without box projection.
    box: Box | None
    #: The position from which `panorama` was captured.
    origin: Vector3


@dataclass(frozen=True)
class Blend:
    """Result = source × `source_factor` (`operator`) destination × `destination_factor`, in linear light."""

    #: The name of the preset with this state, such as ADDITIVE.
    preset: str | None
    source_factor: BlendFactor
    destination_factor: BlendFactor
    operator: BlendOperator
    #: Alpha becomes 0 below this value, and 1 otherwise. None if it is not masked.
    clip: float | None
    #: Whether the source is base color + emission, without lighting.
    is_unlit: bool
    #: Whether it modifies the background without occluding it.
    is_filter: bool
    blend_factor: Color
    second_color: Color
    second_alpha: float
    #: The result is lerp(destination, result, `opacity`).
    opacity: float = 1.0


@dataclass(frozen=True)
class Phong:
    """The lit material. Each color has its intensity multiplied in."""

    ambient_color: Color
    light_color: Color
    specular_color: Color
    specular_power: float
    is_point: bool
    #: The position of a point light, or the direction to a sun.
    light_vector: Vector3
    #: 0 for no attenuation.
    radius: float
    #: The node of the light, if it is exported.
    light_node: int | None


@dataclass(frozen=True)
class Material:
    """`Level.materials[i]` adds effects to material i of the model. They apply in the order of the fields."""

    name: str
    phong: Phong | None = None
    chrome: Chrome | None = None
    #: An index into `Level.mirrors`.
    mirror: int | None = None
    blend: Blend | None = None
    is_fogged: bool = True


@dataclass(frozen=True)
class Atlas:
    #: A half-float RGB EXR of irradiance ÷ π.
    file: str
    width: int
    height: int
    #: A half-float RGBA EXR of d, for the factor max(0, d.a + dot(d.rgb, normal)).
    direction_file: str | None = None


@dataclass(frozen=True)
class LightVolume:
    """Probes at the cell centers of `bounds`. Files are little-endian float32 [z][y][x][9][3] of radiance."""

    bounds: Bounds
    counts: tuple[int, int, int]
    #: Sky, emission and all bounces.
    indirect_file: str
    #: The direct light of the lights whose `is_baked` is true.
    direct_file: str


@dataclass(frozen=True)
class Light:
    name: str
    type: Literal["SUN", "POINT", "SPOT", "AREA"]
    mobility: Mobility
    #: Whether its direct light is in the atlases and in `LightVolume.direct_file`.
    is_baked: bool
    node: int
    #: Without scale. The light points along its −Z.
    matrix: Matrix
    #: The largest component is 1.
    color: Color
    #: SUN: irradiance. Otherwise irradiance at 1 m on the axis.
    intensity: float
    casts_shadow: bool = True
    #: POINT, SPOT: the radius. SUN: the angular radius.
    radius: float = 0.0
    #: The distance at which the light is cut off, if any.
    range: float | None = None
    #: SPOT: the half angles between which it fades out. AREA: `outer_angle` is half of the spread.
    inner_angle: float = 0.0
    outer_angle: float = 0.0
    #: AREA: the extents along its X and Y.
    size: Vector2 = (0.0, 0.0)
    is_ellipse: bool = False


@dataclass(frozen=True)
class Sky:
    #: What the camera sees, with rotation and tint applied, and without fog.
    background: Panorama
    #: What lights the level and shows in reflections. It often equals `background`.
    lighting: Panorama
    #: If the whole background has one radiance: that color.
    color: Color | None = None
    #: A skybox that is fixed in place: a cube that shows `background` in the direction from its center.
    cube: Box | None = None


@dataclass(frozen=True)
class ReflectionProbe:
    name: str
    position: Vector3
    panorama: Panorama
    #: The walls around it: its influence, and the geometry for box projection.
    box: Box
    #: Whether walls bound every side of `box`.
    is_interior: bool


@dataclass(frozen=True)
class Fog:
    kind: Literal["DISTANCE", "EXPONENTIAL", "EXPONENTIAL_SQUARED", "HEIGHT"]
    color: Color
    start: float
    range: float
    density: float
    height: float
    height_falloff: float
    max_opacity: float
    cutoff_distance: float
    second_density: float
    second_height_falloff: float
    second_height_offset: float
    directional_color: Color
    directional_exponent: float
    directional_start: float
    #: The direction to the sun, or zeros.
    to_sun: Vector3
    affects_sky: bool
    horizon: float


@dataclass(frozen=True)
class FogVolume:
    name: str
    #: A MESH volume is described by its bounding box.
    shape: Literal["BOX", "SPHERE", "MESH"]
    #: From the cube or sphere that spans −1 to 1.
    matrix: Matrix
    color: Color
    #: Extinction per meter.
    density: float
    lit: float
    anisotropy: float
    #: The density halves `height_falloff` times per meter above y = `base_height`.
    base_height: float
    height_falloff: float
    softness: float
    noise: float
    noise_size: float
    #: In meters per second.
    drift: Vector3


@dataclass(frozen=True)
class Mirror:
    name: str
    node: int
    #: Of the bounding rectangle, in world space. `size` is along `tangent`, then along normal × tangent.
    center: Vector3
    normal: Vector3
    tangent: Vector3
    size: Vector2
    strength: float
    tint: Color
    blend: Literal["MIX", "ADD", "MULTIPLY", "SCREEN"]
    blur: float
    fresnel: float
    ior: float
    refraction: float
    distortion: float
    distortion_source: Literal["SURFACE", "TEXTURE", "BUMP_MAP", "NORMAL_MAP", "RIPPLES"]
    #: Repeats across TEXCOORD_0, or ripples per meter.
    distortion_scale: float
    #: A PNG, for BUMP_MAP and NORMAL_MAP.
    distortion_file: str | None
    #: How often the ripples renew in a second.
    ripple_speed: float
    #: The mesh nodes that it does not reflect.
    excluded_nodes: list[int] = field(default_factory=list)
    reflects_sky: bool = True
    #: The distance from the plane at which reflections have faded out. 0 for no fading.
    fade: float = 0.0


@dataclass(frozen=True)
class Camera:
    name: str
    #: None if the scene has no camera, and this one was generated.
    node: int | None
    #: Without scale. The camera looks along its −Z, and its +Y is up.
    matrix: Matrix
    projection: Literal["PERSPECTIVE", "ORTHOGRAPHIC"]
    #: Width ÷ height of Blender's frame.
    aspect_ratio: float
    vertical_fov: float
    orthographic_height: float
    #: Whether the horizontal extent stays constant when the aspect ratio changes. Otherwise the vertical.
    keeps_width: bool
    #: The lens shift to the right and up, as fractions of the frame's width and height.
    shift: Vector2
    near: float
    far: float


@dataclass(frozen=True)
class Display:
    """The scene's whole display transform, from linear light to sRGB-encoded values, as a 3D LUT.

    Each channel's coordinate is log2(1 + value ÷ `lut_toe`) ÷ `lut_stops`, from the first to the last texel.
    """

    #: A half-float EXR of `lut_size`² × `lut_size` texels: column = blue × size + red, row = green, top down.
    lut_file: str
    lut_size: int
    lut_toe: float
    lut_stops: float
    #: Blender's settings, for an engine that cannot use the LUT, which already includes them.
    view_transform: str
    look: str
    exposure: float
    gamma: float
    has_curves: bool


@dataclass(frozen=True)
class Animation:
    """The model's one clip, which is the scene's frame range."""

    name: str
    duration: float
    #: The time of the exported frame, at which nodes have their `matrix`.
    current_time: float
    frames_per_second: float


@dataclass(frozen=True)
class Level:
    name: str
    model_file: str
    #: Of the visible meshes.
    bounds: Bounds
    nodes: list[Node]
    materials: list[Material]
    camera: Camera
    display: Display
    sky: Sky
    atlases: list[Atlas] = field(default_factory=list)
    #: Coarsest first.
    light_volumes: list[LightVolume] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    probes: list[ReflectionProbe] = field(default_factory=list)
    fog: Fog | None = None
    fog_volumes: list[FogVolume] = field(default_factory=list)
    mirrors: list[Mirror] = field(default_factory=list)
    animation: Animation | None = None
    #: The exported frame ÷ the frame rate, of which ripples and fog noise are functions.
    time: float = 0.0

    def to_json(self) -> dict[str, object]:
        return {"schema": SCHEMA, **encode_dataclass(self)}

    @classmethod
    def from_json(cls, values: object) -> Self:
        schema = values.get("schema") if isinstance(values, dict) else None
        if schema != SCHEMA:
            raise CubelightError(f"The level's schema is {schema!r}, and this Cubelight reads {SCHEMA}")
        return decode_dataclass(cls, values, "level")


def write_level(level: Level, directory: Path) -> None:
    write_json(level.to_json(), directory / DESCRIPTION_FILE, indent=None)


def read_level(directory: Path) -> Level:
    return Level.from_json(read_json(directory / DESCRIPTION_FILE))
