"""Make Cycles sample the parts of an emission texture by their radiance, during a bake.

Cycles estimates every texture as 1, so black triangles get nearly all light samples. A temporary mesh of
equal shape has copies of the material that differ only in how they are sampled, so the light is unchanged.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial

import bpy
import numpy as np

from ....shaders.lightmap.bake_materials import set_emission_estimate
from ...blender.cleanup import CleanupStack
from ...blender.compat import set_vertex_normals
from ...core.arrays import find_unique_rows
from ...geometry.mesh import normalize_vectors
from ...scene.ray_casting import fill_triangle_mesh
from .analysis import TexturedEmitter

#: Estimates are powers of this base, which bounds the number of materials.
_ESTIMATE_BASE = 4.0
#: A patch with less than this fraction of its mesh's peak radiance is only found by the rays that hit it.
_MIN_SAMPLED_FRACTION = 1 / 256

MaterialFactory = Callable[[bpy.types.Material, float, bool], bpy.types.Material]


def replace_emitter_meshes(cleanup: CleanupStack, emitters: Sequence[TexturedEmitter]) -> None:
    """Objects have the temporary meshes until `cleanup` is closed."""
    get_material = cache(partial(_create_material, cleanup))
    for emitter in emitters:
        if not (objects := emitter.mesh.replaceable_objects):
            continue
        # The slots of an object may have materials of its own, so the temporary ones come after them.
        mesh = _create_mesh(cleanup, emitter, max(len(obj.material_slots) for obj in objects), get_material)
        for obj in objects:
            for modifier in obj.modifiers:
                cleanup.override_attributes(modifier, show_render=False, show_viewport=False)
            cleanup.override_attributes(obj, data=mesh)


def _create_mesh(
    cleanup: CleanupStack, emitter: TexturedEmitter, first_slot: int, get_material: MaterialFactory
) -> bpy.types.Mesh:
    group, attributes = emitter.mesh.instance_groups[0], emitter.mesh.attributes
    mesh = cleanup.register_temporary(bpy.data.meshes.new("Cubelight emitter"))
    fill_triangle_mesh(mesh, emitter.compute_positions())
    for name, uvs in attributes.uvs.items():
        mesh.attributes.new(name, "FLOAT2", "CORNER").data.foreach_set(
            "vector", emitter.interpolate_corners(uvs).ravel()
        )
    for name, colors in attributes.colors.items():
        attribute = mesh.attributes.new(name, "FLOAT_COLOR", "CORNER")
        attribute.data.foreach_set("color", emitter.interpolate_corners(colors).ravel())
    if attributes.default_uv_name:
        mesh.uv_layers[attributes.default_uv_name].active_render = True
    mesh.color_attributes.default_color_name = attributes.default_color_name
    assert group.geometry.corner_normals is not None
    set_vertex_normals(mesh, normalize_vectors(emitter.interpolate_corners(group.geometry.corner_normals)))

    radiances = emitter.patches.rms_radiances
    is_sampled = radiances > _MIN_SAMPLED_FRACTION * radiances.max()
    exponents = np.round(np.log(np.where(is_sampled, radiances, 1)) / np.log(_ESTIMATE_BASE))
    keys = np.column_stack(
        [
            emitter.mesh.triangle_slots.take(emitter.patches.triangles),
            is_sampled * _ESTIMATE_BASE**exponents,
            is_sampled & emitter.has_hidden_back,
        ]
    ).astype(np.float32)
    rows, indices = find_unique_rows(keys)
    for _ in range(first_slot):
        mesh.materials.append(None)
    for slot, estimate, has_hidden_back in keys[rows].tolist():
        material = group.materials[int(slot)]
        is_textured = slot in emitter.mesh.textured_slots
        mesh.materials.append(
            get_material(material, estimate, bool(has_hidden_back)) if is_textured else material
        )
    mesh.polygons.foreach_set("material_index", (first_slot + indices).astype(np.int32))
    mesh.update()
    return mesh


def _create_material(
    cleanup: CleanupStack, source: bpy.types.Material, estimate: float, has_hidden_back: bool
) -> bpy.types.Material:
    """Return a copy of `source` that is sampled as if its radiance were `estimate`."""
    material = cleanup.register_temporary(source.copy())
    if not estimate:
        material.cycles.emission_sampling = "NONE"
    else:
        set_emission_estimate(material, estimate)
        if material.cycles.emission_sampling == "AUTO":
            material.cycles.emission_sampling = "FRONT" if has_hidden_back else "FRONT_BACK"
    return material
