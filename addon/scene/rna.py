"""Select the RNA properties of a struct that can affect a render.

Every property is included unless it is excluded here, so one that a later Blender adds is included too.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

import bpy

#: Patterns of property names by RNA type, including its subtypes. Each excluded property is editor state,
#: is overridden in a `RenderScene`, or is hashed by dedicated code.
_EXCLUDED_PATTERNS = {
    "": "rna_type select select_* show_expanded is_active open_* active_* *_active_index animation_data "
    "node_tree lineart use_mirror_topology",
    "Object": "data parent* use_parent_* use_camera_lock_parent track_axis up_axis material_slots location "
    "rotation_* scale dimensions delta_* lock_* matrix_* modifiers constraints vertex_groups *empty_* "
    "shader_effects image_user field collision soft_body particle_systems rigid_body* use_simulation_cache "
    "hide_viewport hide_select hide_surface_pick show_instancer_for_viewport instance_collection display "
    "display_* show_bounds show_name show_axis show_texture_space show_wire show_all_edges show_transparent "
    "pose use_shape_key_edit_mode use_mesh_mirror_* light_linking animation_visualization motion_path "
    "selection_sets face_maps",
    "CyclesObjectSettings": "use_motion_blur use_deform_motion motion_steps use_*_cull",
    "Mesh": "vertices edges loops polygons* *_normals loop_triangle* uv_layer* vertex_colors skin_vertices "
    "*attributes remesh_* use_remesh_* use_mirror_* radial_symmetry use_paint_* shape_keys auto_texspace "
    "texspace_* materials",
    "Curves": "curves points *_data normals materials *attributes use_mirror_* selection_domain *collision*",
    "PointCloud": "points materials *attributes",
    "Curve": "materials",
    "Volume": "grids display materials",
    "GreasePencil": "root_nodes ghost_* *onion*",
    "GreasePencilTreeNode": "next_node prev_node parent_group children",
    "Armature": "edit_bones collections* show_* display_type *_position",
    "Bone": "children collections color hide* display_type show_wire",
    "Pose": "animation_visualization",
    "PoseBone": "child bone color custom_shape* motion_path matrix lock_*",
    "Key": "user reference_key",
    "ShapeKey": "points lock_shape",
    "Material": "preview_* use_preview_* texture_paint_* paint_* line_*",
    "Modifier": "show_viewport show_in_editmode show_on_cage use_pin_to_last",
    "NodesModifier": "properties panels node_warnings show_*_selector show_*_panel bake_directory bakes",
    # This experimental type exists only in Blender 4.5, where reading the property is a segmentation fault.
    "GeometryNodeClosureInput": "paired_output",
    "ParticleSystem": "particles child_particles",
    "ParticleSettings": "trail_count",
    "ClothModifier": "solver_result",
    "PointCache": "point_caches filepath",
    "ImageUser": "frame_current",
    "Image": "filepath* file_format packed_file* render_slots pixels resolution display_aspect seam_margin "
    "use_view_as_render stereo_3d_format",
    "FCurve": "group color* hide lock is_valid",
    "Driver": "is_valid",
    "DriverTarget": "id",
    "NlaStrip": "action action_slot action_suitable_slots strip_time influence",
    "RenderSettings": "image_settings ffmpeg resolution_* preview_* pixel_aspect_* ppm_* fps* frame_map_* "
    "dither_* filter_size film_transparent use_freestyle threads* *motion_blur* *border* use_placeholder "
    "use_overwrite save_output *composit* *sequencer* use_file_extension use_lock_interface filepath "
    "use_render_cache *stamp* metadata_input use_single_layer *views* use_multiview engine "
    "simplify_subdivision simplify_child_particles simplify_volumes use_persistent_data line_* bake* "
    "use_bake_*",
    "CyclesRenderSettings": "device *preview* use_denoising denoiser denoising_use_gpu samples *subset* "
    "time_limit use_layer_samples film_* pixel_filter_type filter_* debug_* bake_type *_cull* "
    "rolling_shutter_* texture_limit texture_resolution ao_bounces use_auto_tile tile_size",
    "SceneEEVEE": "taa_* use_taa_* *_viewport time_limit *bokeh* motion_blur_* *overscan*",
    "SceneDisplay": "render_aa viewport_aa",
    "View3DShading": "selected_studio_light wireframe_color_type",
    "ViewLayer": "*_override samples pass_* use_pass_* eevee aovs lightgroups use_motion_blur "
    "layer_collection objects use *freestyle* depsgraph",
}
#: The only properties of add-ons that a renderer reads.
_RENDERER_GROUPS = ("cycles", "cycles_visibility")


@dataclass(frozen=True)
class StructLayout:
    """The render properties of one RNA type, grouped by how they are read."""

    names: tuple[str, ...]
    #: Returns the values that are JSON-serializable without conversion.
    get_scalars: Callable[[bpy.types.bpy_struct], object]
    vector_names: tuple[str, ...]
    #: Matrices, sets of flags, pointers and collections.
    compound_names: tuple[str, ...]
    file_path_names: tuple[str, ...]
    renderer_group_names: tuple[str, ...]
    #: The name, width and numpy type of each property, if `foreach_get` can read them all.
    columns: tuple[tuple[str, int, str], ...] | None


_layouts: dict[type, StructLayout] = {}


def get_struct_layout(struct: bpy.types.bpy_struct) -> StructLayout:
    return _layouts.get(type(struct)) or _layouts.setdefault(type(struct), _create_layout(type(struct)))


def _create_layout(struct_type: type[bpy.types.bpy_struct]) -> StructLayout:
    properties = _list_render_properties(struct_type)
    file_paths = [prop for prop in properties if prop.type == "STRING" and prop.subtype == "FILE_PATH"]
    vectors = [prop for prop in properties if _is_vector(prop)]
    compounds = [prop for prop in properties if _is_compound(prop) and prop not in vectors]
    other_names = {prop.identifier for prop in (*file_paths, *vectors, *compounds)}
    scalars = [prop.identifier for prop in properties if prop.identifier not in other_names]
    column_types = {"FLOAT": "float32", "INT": "int32", "ENUM": "int32", "BOOLEAN": "bool"}
    is_numeric = all(prop.type in column_types for prop in properties)
    return StructLayout(
        tuple(prop.identifier for prop in properties),
        attrgetter(*scalars) if scalars else lambda struct: None,
        tuple(prop.identifier for prop in vectors),
        tuple(prop.identifier for prop in compounds),
        tuple(prop.identifier for prop in file_paths),
        tuple(
            name
            for name in _RENDERER_GROUPS
            if issubclass(struct_type, bpy.types.ID) and name in struct_type.bl_rna.properties
        ),
        tuple(
            (prop.identifier, getattr(prop, "array_length", 0) or 1, column_types[prop.type])
            for prop in properties
        )
        if is_numeric
        else None,
    )


def _list_render_properties(struct_type: type[bpy.types.bpy_struct]) -> list[bpy.types.Property]:
    patterns, definition = _EXCLUDED_PATTERNS[""].split(), struct_type.bl_rna
    while definition:
        patterns += _EXCLUDED_PATTERNS.get(definition.identifier, "").split()
        if definition.identifier in ("ID", "Node", "PropertyGroup"):  # Names, users and editor layout.
            patterns += definition.properties.keys()
        definition = definition.base
    # Compiling a pattern is slow, and most are plain names.
    excluded_names = set(patterns)
    wildcard = re.compile("|".join(pattern.replace("*", ".*") for pattern in patterns if "*" in pattern))
    is_property_group = issubclass(struct_type, bpy.types.PropertyGroup)
    properties = [
        prop
        for prop in struct_type.bl_rna.properties
        if (is_property_group or not prop.is_runtime)
        and (not prop.is_readonly or prop.type in ("POINTER", "COLLECTION"))
        and not getattr(prop, "is_deprecated", False)
        and not (prop.identifier in excluded_names or wildcard.fullmatch(prop.identifier))
    ]
    return sorted(properties, key=attrgetter("identifier"))


def _is_vector(prop: bpy.types.Property) -> bool:
    return getattr(prop, "is_array", False) and not prop.array_dimensions[1]


def _is_compound(prop: bpy.types.Property) -> bool:
    return prop.type in ("POINTER", "COLLECTION") or prop.is_enum_flag or getattr(prop, "is_array", False)
