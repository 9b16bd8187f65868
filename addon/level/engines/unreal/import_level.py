"""Import the level that Cubelight exported to this directory into the open Unreal project.

In the Unreal Editor, choose Tools > Execute Python Script, and select this file. It creates the map and the
assets of `unreal.json` under /Game/Cubelight/. Running it again updates them, and keeps everything else.

Its API names are checked against Unreal 5.6, but it has not been run in Unreal.
"""

from __future__ import annotations

import json
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import unreal

#: Marks our assets, as metadata, and our actors.
OWNER_TAG = "Cubelight"
#: The content folder of each list of assets in the plan.
ASSET_FOLDERS = {
    "textures": "Textures",
    "materials": "Materials",
    "material_instances": "Materials",
    "meshes": "Meshes",
}
#: While this is on, Unreal 5.5 and later import FBX files with Interchange, which ignores our options.
INTERCHANGE_VARIABLE = "Interchange.FeatureFlags.Import.FBX"

Entry = Mapping[str, Any]


class LevelImportError(RuntimeError):
    pass


class LevelImporter:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.plan = json.loads((directory / "unreal.json").read_text(encoding="utf-8"))
        self.root = f"/Game/Cubelight/{self.plan['name']}"
        self.asset_paths = {
            entry["name"]: f"{self.root}/{folder}/{entry['name']}"
            for key, folder in ASSET_FOLDERS.items()
            for entry in self.plan[key]
        }
        if sequence := self.plan["sequence"]:
            self.asset_paths[sequence["name"]] = f"{self.root}/Sequences/{sequence['name']}"
        self.actors: list[unreal.Actor] = []
        self.asset_subsystem = unreal.get_editor_subsystem(unreal.EditorAssetSubsystem)
        self.actor_subsystem = unreal.get_editor_subsystem(unreal.EditorActorSubsystem)
        self.level_subsystem = unreal.get_editor_subsystem(unreal.LevelEditorSubsystem)
        self.editor_subsystem = unreal.get_editor_subsystem(unreal.UnrealEditorSubsystem)

    def import_level(self) -> None:
        self.check_files_and_ownership()
        self.open_map()
        steps = {
            "Importing textures": self.import_textures,
            "Building materials": self.build_materials,
            "Importing meshes": self.import_meshes,
            "Placing actors": self.place_actors,
            "Adding the animation": self.add_sequence,
            "Saving": self.save_level,
        }
        with unreal.ScopedSlowTask(len(steps), "Cubelight") as task:
            task.make_dialog()
            for label, step in steps.items():
                task.enter_progress_frame(1, label)
                step()
        unreal.log(f"Cubelight: placed {len(self.actors)} actors in {self.root}")
        is_project_ready = self.check_project_settings()
        if is_project_ready and self.plan["unreal_bake"] and ask_user("Build the lighting now?"):
            self.level_subsystem.build_light_maps(unreal.LightingBuildQuality.QUALITY_PREVIEW, True)

    def check_files_and_ownership(self) -> None:
        """Stop before any change if a file is missing, or if one of the user's assets is in the way."""
        for file in (self.plan["model_file"], *(texture["file"] for texture in self.plan["textures"])):
            check_condition(
                (self.directory / file).is_file(), f"{self.directory / file} is missing: export again"
            )
        foreign_paths = [
            path
            for path in self.asset_paths.values()
            if self.asset_subsystem.does_asset_exist(path)
            and not self.asset_subsystem.get_metadata_tag(self.asset_subsystem.load_asset(path), OWNER_TAG)
        ]
        check_condition(
            not foreign_paths, f"Move or rename these assets, which are not Cubelight's: {foreign_paths}"
        )

    def open_map(self) -> None:
        # Opening a map from a script discards the changes to the current one.
        if unreal.EditorLoadingAndSavingUtils.get_dirty_map_packages():
            unreal.EditorLoadingAndSavingUtils.save_dirty_packages_with_dialog(True, False)
        check_condition(
            not unreal.EditorLoadingAndSavingUtils.get_dirty_map_packages(), "Save the open level first"
        )
        path = f"{self.root}/{self.plan['name']}"
        if self.asset_subsystem.does_asset_exist(path):
            check_condition(self.level_subsystem.load_level(path), f"Cannot open {path}")
        else:
            check_condition(self.level_subsystem.new_level(path), f"Cannot create {path}")

    def import_textures(self) -> None:
        for entry in self.plan["textures"]:
            self.import_file(entry["file"], self.asset_paths[entry["name"]], unreal.TextureFactory(), None)
            self.set_properties(self.claim_asset(entry["name"]), entry["properties"])

    def build_materials(self) -> None:
        library = unreal.MaterialEditingLibrary
        for entry in self.plan["materials"]:
            self.build_material(entry)
        for entry in self.plan["material_instances"]:
            factory = unreal.MaterialInstanceConstantFactoryNew()
            instance = self.ensure_asset(entry["name"], unreal.MaterialInstanceConstant, factory)
            library.clear_all_material_instance_parameters(instance)
            library.set_material_instance_parent(instance, self.load_asset(entry["parent"]))
            for name, value in entry["parameters"].items():
                if not isinstance(value, dict):
                    library.set_material_instance_scalar_parameter_value(instance, name, value)
                elif "asset" in value:
                    library.set_material_instance_texture_parameter_value(
                        instance, name, self.decode_value(value)
                    )
                else:
                    library.set_material_instance_vector_parameter_value(
                        instance, name, self.decode_value(value)
                    )
            library.update_material_instance(instance)

    def build_material(self, entry: Entry) -> None:
        library = unreal.MaterialEditingLibrary
        material = self.ensure_asset(entry["name"], unreal.Material, unreal.MaterialFactoryNew())
        for _ in range(library.get_num_material_expressions(material)):  # One call can leave some.
            library.delete_all_material_expressions(material)
        self.set_properties(material, entry["properties"])
        expressions = []
        for node in entry["expressions"]:
            expression = library.create_material_expression(material, getattr(unreal, node["class"]))
            self.set_properties(expression, node["properties"])
            expressions.append(expression)
            for name, (source, output) in node["inputs"].items():
                is_connected = library.connect_material_expressions(
                    expressions[source], output, expression, name
                )
                check_condition(is_connected, f"Cannot connect {name} of {node['class']} in {entry['name']}")
        for name, (source, output) in entry["outputs"].items():
            target = getattr(unreal.MaterialProperty, name)
            is_connected = library.connect_material_property(expressions[source], output, target)
            check_condition(is_connected, f"Cannot connect {name} in {entry['name']}")
        library.layout_material_expressions(material)
        library.recompile_material(material)

    def import_meshes(self) -> None:
        entries = self.plan["meshes"]
        if not entries:
            return
        # Unreal gives a single mesh the destination's name, and appends the node's name to it for several.
        path = f"{self.root}/Meshes/{entries[0]['name'] if len(entries) == 1 else 'SM'}"
        with self.disable_interchange():
            self.import_file(self.plan["model_file"], path, unreal.FbxFactory(), create_fbx_options())
        for entry, mesh in [(entry, self.claim_asset(entry["name"])) for entry in entries]:
            self.configure_mesh(mesh, entry)

    def configure_mesh(self, mesh: unreal.StaticMesh, entry: Entry) -> None:
        subsystem = unreal.get_editor_subsystem(unreal.StaticMeshEditorSubsystem)
        for index in range(subsystem.get_lod_count(mesh)):
            settings = subsystem.get_lod_build_settings(mesh, index)
            # Half floats cannot address the texels of a large atlas.
            settings.set_editor_properties({"use_full_precision_u_vs": True, "generate_lightmap_u_vs": False})
            subsystem.set_lod_build_settings(mesh, index, settings)
        if len(entry["screen_sizes"]) > 1:
            subsystem.set_lod_screen_sizes(mesh, entry["screen_sizes"])
        for index, slot in enumerate(mesh.get_editor_property("static_materials")):
            if (name := str(slot.get_editor_property("imported_material_slot_name"))) in self.asset_paths:
                mesh.set_material(index, self.load_asset(name))
        flags = unreal.CollisionTraceFlag
        flag = flags.CTF_USE_DEFAULT if entry["has_simple_collision"] else flags.CTF_USE_COMPLEX_AS_SIMPLE
        mesh.get_editor_property("body_setup").set_editor_property("collision_trace_flag", flag)
        self.set_properties(mesh, entry["properties"])

    def place_actors(self) -> None:
        for actor in self.actor_subsystem.get_all_level_actors():
            if self.is_own_actor(actor):
                self.actor_subsystem.destroy_actor(actor)
            elif isinstance(actor, unreal.PostProcessVolume) and actor.get_editor_property("unbound"):
                unreal.log_warning(
                    f"Cubelight: {actor.get_actor_label()} may override exposure or enable Lumen"
                )
        for entry in self.plan["actors"]:
            self.actors.append(self.place_actor(entry))
        world_settings = self.editor_subsystem.get_editor_world().get_world_settings()
        self.set_properties(world_settings, self.plan["world_settings"])
        self.editor_subsystem.set_level_viewport_camera_info(*decode_pose(self.plan["viewport"]))

    def place_actor(self, entry: Entry) -> unreal.Actor:
        actor_class = getattr(unreal, entry["actor_class"])
        actor = self.actor_subsystem.spawn_actor_from_class(actor_class, unreal.Vector())
        self.claim_actor(actor, entry["label"], entry["folder"], entry["tags"])
        # Not while spawning: Unreal adds a default rotation to that of a light.
        location, rotation = decode_pose(entry["transform"])
        actor.set_actor_location_and_rotation(location, rotation, False, True)
        actor.set_actor_scale3d(unreal.Vector(*entry["transform"]["scale"]))
        if entry["mobility"]:
            mobility = getattr(unreal.ComponentMobility, entry["mobility"])
            actor.get_editor_property("root_component").set_editor_property("mobility", mobility)
        self.set_properties(actor, entry["properties"])
        if entry["component_class"]:
            component = actor.get_component_by_class(getattr(unreal, entry["component_class"]))
            self.set_properties(component, entry["component_properties"])
            if entry["collision_profile"]:
                component.set_collision_profile_name(entry["collision_profile"])
        if entry["parent"] is not None:
            rule = unreal.AttachmentRule.KEEP_WORLD
            actor.attach_to_actor(self.actors[entry["parent"]], "", rule, rule, rule, False)
        return actor

    def add_sequence(self) -> None:
        if not (entry := self.plan["sequence"]):
            return
        sequence = self.ensure_asset(entry["name"], unreal.LevelSequence, unreal.LevelSequenceFactoryNew())
        for binding in sequence.get_bindings():
            binding.remove()
        rate = Fraction(entry["frames_per_second"]).limit_denominator(1001)
        sequence.set_display_rate(unreal.FrameRate(rate.numerator, rate.denominator))
        sequence.set_playback_start(0)
        sequence.set_playback_end(entry["frame_count"])
        for track in entry["tracks"]:
            binding = sequence.add_possessable(self.actors[track["actor"]])
            section = binding.add_track(unreal.MovieScene3DTransformTrack).add_section()
            section.set_range(0, entry["frame_count"])
            for channel, keys in zip(section.get_all_channels(), track["channels"], strict=False):
                for frame, value in keys:
                    interpolation = unreal.MovieSceneKeyInterpolation.LINEAR
                    channel.add_key(unreal.FrameNumber(frame), value, interpolation=interpolation)
        player = self.actor_subsystem.spawn_actor_from_class(unreal.LevelSequenceActor, unreal.Vector())
        self.claim_actor(player, "Animation", "Environment", [])
        player.set_sequence(sequence)
        loop_count = {"struct": "MovieSceneSequenceLoopCount", "properties": {"value": -1}}
        settings = unreal.MovieSceneSequencePlaybackSettings()
        self.set_properties(settings, {"auto_play": True, "loop_count": loop_count})
        player.set_editor_property("playback_settings", settings)

    def save_level(self) -> None:
        assets = [self.load_asset(name) for name in self.asset_paths]
        check_condition(
            self.asset_subsystem.save_loaded_assets(assets, False), f"Cannot save the assets in {self.root}"
        )
        check_condition(self.level_subsystem.save_current_level(), f"Cannot save the map in {self.root}")

    def check_project_settings(self) -> bool:
        """Return whether the project is set up for baked lighting. If it is not, offer to set it up."""
        lines = [
            f"{name}={value}"
            for name, value in self.plan["project_settings"].items()
            if unreal.SystemLibrary.get_console_variable_float_value(name) != value
        ]
        if not lines:
            return True
        unreal.log_warning(f"Cubelight: the level needs these renderer settings: {', '.join(lines)}")
        path = Path(
            unreal.Paths.convert_relative_path_to_full(unreal.Paths.project_config_dir()), "DefaultEngine.ini"
        )
        section = "\n".join(["", "[/Script/Engine.RendererSettings]", *lines, ""])
        question = f"The level needs these settings, and then a restart:\n{section}\nAdd them to {path}?"
        if not path.read_bytes().endswith(section.encode()) and ask_user(question):
            shutil.copyfile(path, path.with_name(f"{path.name}.{time.strftime('%Y%m%d-%H%M%S')}.bak"))
            with path.open("ab") as stream:
                stream.write(section.encode())
        return False

    def import_file(
        self, file: str, path: str, factory: unreal.Factory, options: unreal.Object | None
    ) -> None:
        folder, _, name = path.rpartition("/")
        task = unreal.AssetImportTask()
        task.set_editor_properties(
            {
                "filename": str(self.directory / file),
                "destination_path": folder,
                "destination_name": name,
                "factory": factory,
                "options": options,
                "automated": True,
                "replace_existing": True,
                "replace_existing_settings": True,
            }
        )
        unreal.AssetToolsHelpers.get_asset_tools().import_asset_tasks([task])

    @contextmanager
    def disable_interchange(self) -> Iterator[None]:
        was_enabled = unreal.SystemLibrary.get_console_variable_bool_value(INTERCHANGE_VARIABLE)
        world = self.editor_subsystem.get_editor_world()
        unreal.SystemLibrary.execute_console_command(world, f"{INTERCHANGE_VARIABLE} 0")
        try:
            yield
        finally:
            unreal.SystemLibrary.execute_console_command(world, f"{INTERCHANGE_VARIABLE} {int(was_enabled)}")

    def ensure_asset(self, name: str, asset_class: type, factory: unreal.Factory) -> Any:
        """An existing asset is updated in place, so that references to it stay valid."""
        if not self.asset_subsystem.does_asset_exist(self.asset_paths[name]):
            folder = self.asset_paths[name].rpartition("/")[0]
            unreal.AssetToolsHelpers.get_asset_tools().create_asset(name, folder, asset_class, factory)
        return self.claim_asset(name)

    def claim_asset(self, name: str) -> Any:
        asset = self.load_asset(name)
        self.asset_subsystem.set_metadata_tag(asset, OWNER_TAG, self.plan["name"])
        return asset

    def load_asset(self, name: str) -> Any:
        path = self.asset_paths.get(name, name)
        asset = unreal.load_asset(path)
        check_condition(asset, f"Unreal did not create {path}: see the Output Log")
        return asset

    def claim_actor(self, actor: unreal.Actor, label: str, folder: str, tags: list[str]) -> None:
        """The tag has the actor's object name, which the user's duplicate of it does not share."""
        actor.set_actor_label(label)
        actor.set_folder_path(f"{OWNER_TAG}/{folder}")
        actor.set_editor_property("tags", [f"{OWNER_TAG}:{actor.get_name()}", *tags])

    def is_own_actor(self, actor: unreal.Actor) -> bool:
        return bool(actor.actor_has_tag(f"{OWNER_TAG}:{actor.get_name()}"))

    def set_properties(self, owner: Any, properties: Entry) -> None:
        for name, value in properties.items():
            owner.set_editor_property(name, self.decode_value(value))

    def decode_value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode_value(element) for element in value]
        if not isinstance(value, dict):
            return value
        if "enum" in value:
            return getattr(getattr(unreal, value["enum"]), value["member"])
        if "asset" in value:
            return self.load_asset(value["asset"])
        if "actor" in value:
            return self.actors[value["actor"]]
        struct = getattr(unreal, value["struct"])()
        self.set_properties(struct, value["properties"])
        return struct


def create_fbx_options() -> unreal.FbxImportUI:
    """Every option that matters is set, because Unreal remembers those of the user's last import."""
    options = unreal.FbxImportUI()
    options.set_editor_properties(
        {
            "automated_import_should_detect_type": False,
            "import_mesh": True,
            "import_as_skeletal": False,
            "import_animations": False,
            "import_materials": False,
            "import_textures": False,
            "override_full_name": True,
            "mesh_type_to_import": unreal.FBXImportType.FBXIT_STATIC_MESH,
        }
    )
    options.get_editor_property("static_mesh_import_data").set_editor_properties(
        {
            "combine_meshes": False,
            "import_mesh_lods": True,
            "generate_lightmap_u_vs": False,
            "auto_generate_collision": False,
            "one_convex_hull_per_ucx": True,
            "build_nanite": False,
            "transform_vertex_to_absolute": False,
            "bake_pivot_in_vertex": False,
            "convert_scene": True,
            "convert_scene_unit": False,
            "force_front_x_axis": False,
            "import_translation": unreal.Vector(),
            "import_rotation": unreal.Rotator(),
            "import_uniform_scale": 1.0,
            "normal_import_method": unreal.FBXNormalImportMethod.FBXNIM_IMPORT_NORMALS,
            "vertex_color_import_option": unreal.VertexColorImportOption.REPLACE,
        }
    )
    return options


def decode_pose(transform: Entry) -> tuple[unreal.Vector, unreal.Rotator]:
    roll, pitch, yaw = transform["rotation"]
    return unreal.Vector(*transform["location"]), unreal.Rotator(roll=roll, pitch=pitch, yaw=yaw)


def ask_user(question: str) -> bool:
    """An unattended editor answers no."""
    answer = unreal.EditorDialog.show_message(
        "Cubelight", question, unreal.AppMsgType.YES_NO, unreal.AppReturnType.NO
    )
    return bool(answer == unreal.AppReturnType.YES)


def check_condition(condition: object, message: str) -> None:
    if not condition:
        raise LevelImportError(f"Cubelight: {message}")


if __name__ == "__main__":
    LevelImporter(Path(__file__).resolve().parent).import_level()
