"""The contents of `unreal.json`: the assets and actors that `import_level.py` creates.

Field names are its keys. Property names and values are those of Unreal's Python API.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ....core.formatting import format_name_groups
from ...description import Mobility
from .space import Transform

#: A JSON scalar, a list, or the result of one of the functions below.
Value: TypeAlias = object
Properties: TypeAlias = Mapping[str, Value]


def encode_enum(enum: str, member: str) -> Value:
    return {"enum": enum, "member": member}


def encode_struct(struct: str, **properties: Value) -> Value:
    return {"struct": struct, "properties": properties}


def encode_color(color: Sequence[float]) -> Value:
    return encode_struct("LinearColor", **dict(zip("rgba", map(float, (*color, 1.0)), strict=False)))


def encode_asset(name: str) -> Value:
    """`name` is an asset of the plan, or the path of one of the engine's."""
    return {"asset": name}


def encode_actor(index: int) -> Value:
    return {"actor": index}


@dataclass(frozen=True)
class TextureAsset:
    name: str
    file: str
    properties: Properties


@dataclass(frozen=True)
class MaterialAsset:
    name: str
    properties: Properties
    #: Each has a `class`, `properties`, and `inputs`: by input name, (expression index, output name).
    expressions: Sequence[Mapping[str, object]]
    #: By member of `MaterialProperty`.
    outputs: Mapping[str, tuple[int, str]]


@dataclass(frozen=True)
class MaterialInstanceAsset:
    name: str
    parent: str
    parameters: Properties


@dataclass(frozen=True)
class MeshAsset:
    name: str
    properties: Properties
    #: False if its triangles are its collision.
    has_simple_collision: bool
    #: One for each LOD.
    screen_sizes: list[float]


@dataclass(frozen=True)
class Actor:
    actor_class: str
    label: str
    #: In the Outliner.
    folder: str
    transform: Transform = field(default_factory=Transform)
    properties: Properties = field(default_factory=dict)
    component_class: str | None = None
    component_properties: Properties = field(default_factory=dict)
    mobility: Mobility | None = None
    parent: int | None = None
    tags: Sequence[str] = ()
    collision_profile: str | None = None


@dataclass(frozen=True)
class Track:
    actor: int
    #: Location, rotation and scale relative to the parent: nine lists of (frame, value).
    channels: list[list[tuple[int, float]]]


@dataclass(frozen=True)
class LevelSequence:
    name: str
    frames_per_second: float
    frame_count: int
    tracks: list[Track]


@dataclass
class Plan:
    name: str
    model_file: str
    #: Whether Unreal bakes the lighting, instead of showing the level's atlases.
    unreal_bake: bool
    textures: list[TextureAsset] = field(default_factory=list)
    materials: list[MaterialAsset] = field(default_factory=list)
    material_instances: list[MaterialInstanceAsset] = field(default_factory=list)
    meshes: list[MeshAsset] = field(default_factory=list)
    actors: list[Actor] = field(default_factory=list)
    sequence: LevelSequence | None = None
    viewport: Transform = field(default_factory=Transform)
    world_settings: dict[str, Value] = field(default_factory=dict)
    #: The console variables that the project's renderer settings must have.
    project_settings: dict[str, int] = field(default_factory=dict)


class Limitations:
    """Collects what Unreal cannot show, with the names of the objects or materials that it affects."""

    def __init__(self) -> None:
        self._names: defaultdict[str, dict[str, None]] = defaultdict(dict)

    def add_entry(self, description: str, name: str) -> None:
        self._names[description][name] = None

    def format_messages(self) -> list[str]:
        return format_name_groups(self._names)
