"""Find the parts of meshes with emission textures that emit, and toward which side."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import bpy
import numpy as np

from ...blender.cleanup import CleanupStack
from ...core.arrays import Floats, Indices, Mask, sort_indices
from ...geometry.mesh import compute_signed_areas
from ...jobs import Job, Step
from ...scene.ray_casting import RayCaster, gather_occluders
from ...scene.traversal import SceneGeometry
from ..bake_scene import select_lod
from ..sheet_detection import inflate_triangles
from .patches import Patches, create_whole_patches, join_patches, subdivide_emissive_triangles
from .reading import EmissiveMesh, read_emissive_meshes
from .sides import find_hidden_backs
from .textures import EmissionSampler

_LABEL = "Analyzing emission textures"
#: Triangles cut the pixels of a smaller image, so it needs as many points as one of this size.
_MIN_PIXEL_COUNT = 512**2


@dataclass(frozen=True)
class TexturedEmitter:
    mesh: EmissiveMesh
    #: They cover the whole mesh. Those of other slots than its `textured_slots` are black.
    patches: Patches
    #: (patches,): whether light that is emitted from the back reaches no surface.
    has_hidden_back: Mask

    def interpolate_corners(self, corner_values: Floats) -> Floats:
        """Return (patches, 3, components) for the mesh's (corners, components) `corner_values`."""
        corners = self.mesh.geometry.triangle_corners.take(self.patches.triangles, axis=0)
        return self.patches.weights @ corner_values.take(corners, axis=0)

    def compute_positions(self) -> Floats:
        """Return (patches, 3, 3) in object space."""
        geometry = self.mesh.geometry
        return self.interpolate_corners(geometry.positions.take(geometry.corner_vertices, axis=0))


def find_textured_emitters(
    scene: bpy.types.Scene, view_layer: bpy.types.ViewLayer, scene_geometry: SceneGeometry
) -> Job[list[TexturedEmitter]]:
    """Return the static meshes whose emission `EmissionSampler` can evaluate."""
    materials = {
        material for material in scene_geometry.list_materials() if EmissionSampler(material).is_supported
    }
    meshes = read_emissive_meshes(scene, view_layer, scene_geometry, materials) if materials else []
    parts: dict[EmissiveMesh, list[Patches]] = {}
    users = defaultdict(list)
    for mesh in meshes:
        parts[mesh] = [
            create_whole_patches(np.flatnonzero(~np.isin(mesh.triangle_slots, mesh.textured_slots)))
        ]
        for slot in mesh.textured_slots:
            users[mesh.instance_groups[0].materials[slot]].append(
                (mesh, np.flatnonzero(mesh.triangle_slots == slot))
            )
    for index, (material, selections) in enumerate(users.items()):
        yield Step(_LABEL, 0.7 * index / len(users))
        for (mesh, _), patches in zip(selections, _create_patches(material, selections), strict=True):
            parts[mesh].append(patches)
    emitters = []
    for mesh, mesh_parts in parts.items():
        patches = join_patches(*mesh_parts)
        emitters.append(TexturedEmitter(mesh, patches, np.zeros(len(patches.triangles), bool)))
    if lit_emitters := [emitter for emitter in emitters if emitter.patches.rms_radiances.any()]:
        yield Step(_LABEL, 0.7)
        _mark_hidden_backs(lit_emitters, scene_geometry)
    return emitters


def _create_patches(
    material: bpy.types.Material, selections: Sequence[tuple[EmissiveMesh, Indices]]
) -> list[Patches]:
    """Subdivide the selected triangles of all meshes together, so that they share one budget."""
    sampler = EmissionSampler(material)
    uvs = {
        name: np.concatenate([mesh.get_triangle_uvs(name, triangles) for mesh, triangles in selections])
        for name in sampler.uv_names
    }

    def sample_radiance(rows: Indices, weights: Floats) -> Floats:
        return sampler.sample_radiance(
            lambda name: np.einsum("nc,nck->nk", weights, uvs[name].take(rows, axis=0))
        )

    positions = [
        mesh.geometry.positions[mesh.geometry.triangle_vertices[triangles]] for mesh, triangles in selections
    ]
    uv_areas = np.max([np.abs(compute_signed_areas(corners)) for corners in uvs.values()], axis=0)
    patches = subdivide_emissive_triangles(
        np.concatenate(positions),
        uv_areas * float(max(sampler.pixel_count, _MIN_PIXEL_COUNT)),
        sample_radiance,
    )
    order = sort_indices(patches.triangles)
    bounds = np.searchsorted(patches.triangles.take(order), np.cumsum(list(map(len, positions)))[:-1])
    patches = patches._replace(
        triangles=np.concatenate([triangles for _, triangles in selections])[patches.triangles]
    )
    return list(map(patches.select_rows, np.split(order, bounds)))


def _mark_hidden_backs(emitters: Sequence[TexturedEmitter], scene_geometry: SceneGeometry) -> None:
    lit_masks = [emitter.patches.rms_radiances > 0 for emitter in emitters]
    meshes = [
        (
            emitter.compute_positions()[is_lit],
            np.concatenate([group.matrices for group in emitter.mesh.instance_groups]),
        )
        for emitter, is_lit in zip(emitters, lit_masks, strict=True)
    ]
    with CleanupStack() as cleanup:
        caster = RayCaster(
            cleanup, inflate_triangles(gather_occluders(select_lod(cleanup, scene_geometry, 0)))
        )
        hidden_masks = find_hidden_backs(meshes, caster, scene_geometry.meters_per_unit)
    for emitter, is_lit, is_hidden in zip(emitters, lit_masks, hidden_masks, strict=True):
        emitter.has_hidden_back[is_lit] = is_hidden
