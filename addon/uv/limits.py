"""Triangle limits, past which a check or a bake is refused before it exhausts memory."""

from ..errors import CubelightError
from ..scene.traversal import SceneGeometry

MAX_MESH_TRIANGLES = 4_000_000
MAX_BAKE_TRIANGLES = 10_000_000
_LIMIT_HINT = "mark it Cast Only or Movable, or simplify it"


def check_mesh_sizes(scene_geometry: SceneGeometry) -> None:
    for instance_group in scene_geometry.instance_groups:
        if (
            instance_group.receives_lightmap
            and (count := len(instance_group.geometry.triangle_faces)) > MAX_MESH_TRIANGLES
        ):
            raise CubelightError(
                f"{instance_group.name} has {count:,} triangles, and a lightmapped mesh may have "
                f"{MAX_MESH_TRIANGLES:,}: split it, {_LIMIT_HINT}"
            )


def check_bake_size(scene_geometry: SceneGeometry) -> None:
    """Raise CubelightError past `MAX_BAKE_TRIANGLES`. Instances are baked separately, so each one counts."""
    counts = {
        instance_group: len(instance_group.geometry.triangle_faces) * len(instance_group.matrices)
        for instance_group in scene_geometry.instance_groups
        if instance_group.receives_lightmap and instance_group.geometry.uvs is not None
    }
    if (total := sum(counts.values())) > MAX_BAKE_TRIANGLES:
        largest_group = max(counts, key=counts.__getitem__)
        raise CubelightError(
            f"The lightmapped instances have {total:,} triangles, and a bake may have "
            f"{MAX_BAKE_TRIANGLES:,}. {largest_group.name} has {counts[largest_group]:,}: {_LIMIT_HINT}"
        )
