"""Unreal Engine 5: an FBX, textures, and an editor script with the JSON plan that it executes."""

import shutil
from dataclasses import asdict
from pathlib import Path

from ....core.serialization import write_json
from ...description import Level
from .. import EngineWriter, WriteContext
from .actors import add_node_actors
from .environment import add_lighting_settings, add_post_process_volume, add_sky
from .fbx import write_fbx
from .fog import create_fog_volume_actors, create_height_fog_actor
from .graph import GraphLibrary
from .materials import MaterialLibrary
from .meshes import add_meshes
from .model import Model
from .names import sanitize_name
from .plan import Limitations, Plan
from .reflections import create_capture_actor, create_mirror_actor
from .textures import TextureLibrary

_SCRIPT_FILE, _PLAN_FILE, _MODEL_FILE = "import_level.py", "unreal.json", "level.fbx"
_UNTESTED_NOTICE = (
    f"{_SCRIPT_FILE} has not been run in Unreal: only its API names were checked, against version 5.6"
)


def write_unreal_level(level: Level, context: WriteContext) -> list[str]:
    directory, limitations = context.staging_directory, Limitations()
    plan = Plan(sanitize_name(level.name, "Level"), _MODEL_FILE, context.settings.unreal_bake)
    model = Model(directory, level)
    graphs, textures = GraphLibrary(plan), TextureLibrary(plan, directory, model)
    materials = MaterialLibrary(level, model, graphs, textures, limitations)
    meshes = add_meshes(plan, level, model, materials, limitations)
    write_fbx(directory / _MODEL_FILE, meshes.fbx_nodes)
    actor_indices = add_node_actors(plan, level, model, meshes.asset_names, limitations)
    add_sky(plan, level, graphs, textures)
    add_post_process_volume(plan, level.display, graphs, textures)
    add_lighting_settings(plan, level)
    plan.actors += [
        create_capture_actor(probe, textures, unreal_bake=plan.unreal_bake) for probe in level.probes
    ]
    plan.actors += [create_mirror_actor(mirror, actor_indices, limitations) for mirror in level.mirrors]
    _add_fog(plan, level, limitations)
    write_json(asdict(plan), directory / _PLAN_FILE, indent=None)
    shutil.copyfile(Path(__file__).with_name(_SCRIPT_FILE), directory / _SCRIPT_FILE)
    return [_UNTESTED_NOTICE, *limitations.format_messages()]


def _add_fog(plan: Plan, level: Level, limitations: Limitations) -> None:
    if level.fog and level.fog.kind == "HEIGHT":
        plan.actors.append(create_height_fog_actor(level.fog))
        has_live_sun = any(light.type == "SUN" and not light.is_baked for light in level.lights)
        if any(level.fog.directional_color) and any(level.fog.to_sun) and not has_live_sun:
            limitations.add_entry("Directional inscattering needs a sun that is not baked", "Height Fog")
    for volume in level.fog_volumes:
        plan.actors += create_fog_volume_actors(volume)
        limitations.add_entry("Fog volumes are spheres, without softness or noise", volume.name)


WRITER = EngineWriter(write_unreal_level, _SCRIPT_FILE)
