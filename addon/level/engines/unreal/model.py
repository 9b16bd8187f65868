"""Read the geometry, images and animation of the level's GLB as arrays."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ....export.glb import GltfDocument, read_accessor, read_buffer_view, read_glb
from ...description import Level
from .space import Doubles, to_array

#: Unreal's limit.
_MAX_UV_SETS = 8


@dataclass(frozen=True)
class Geometry:
    """A triangle mesh in glTF's conventions. All arrays but the last two have a row for each vertex."""

    positions: Doubles
    normals: Doubles
    #: (vertices, sets, 2)
    uvs: Doubles
    colors: Doubles | None
    triangles: NDArray[np.int64]
    #: For each triangle.
    primitive_indices: NDArray[np.int64]

    def apply_matrix(self, matrix: Doubles) -> Self:
        linear = matrix[:3, :3]
        return replace(
            self,
            positions=self.positions @ linear.T + matrix[:3, 3],
            normals=self.normals @ np.linalg.pinv(linear),
            triangles=self.triangles[:, ::-1] if np.linalg.det(linear) < 0 else self.triangles,
        )


class Model:
    def __init__(self, directory: Path, level: Level) -> None:
        self.document, self._binary = read_glb(directory / level.model_file)
        self.nodes: list[GltfDocument] = self.document.get("nodes", [])
        self._level = level

    def get_primitives(self, node_index: int) -> list[GltfDocument]:
        mesh_index = self.nodes[node_index].get("mesh")
        return [] if mesh_index is None else self.document["meshes"][mesh_index]["primitives"]

    def read_buffer_view(self, index: int) -> memoryview:
        return read_buffer_view(self.document, self._binary, index)

    def read_accessor(self, index: int) -> Doubles:
        values = read_accessor(self.document, self._binary, index)
        is_normalized = self.document["accessors"][index].get("normalized")
        return values.astype(float) / (np.iinfo(values.dtype).max if is_normalized else 1)

    def read_geometry(self, node_index: int) -> Geometry:
        """Return the node's primitives as one mesh, in its local space and in the pose of the level."""
        primitives = self.get_primitives(node_index)
        attributes = [primitive["attributes"] for primitive in primitives]
        counts = [self.document["accessors"][members["POSITION"]]["count"] for members in attributes]
        starts = np.cumsum([0, *counts])

        def read_attribute(name: str, default: tuple[float, ...]) -> Doubles:
            values = np.tile(np.array(default, float), (starts[-1], 1))
            for members, start, end in zip(attributes, starts, starts[1:], strict=False):
                if name in members:
                    block = self.read_accessor(members[name])
                    values[start:end, : block.shape[1]] = block
            return values

        names = {name for members in attributes for name in members}
        uv_set_count = min(max(sum(name.startswith("TEXCOORD_") for name in names), 1), _MAX_UV_SETS)
        triangles = [
            self.read_accessor(primitive["indices"]).astype(np.int64).reshape(-1, 3) + start
            for primitive, start in zip(primitives, starts, strict=False)
        ]
        geometry = Geometry(
            read_attribute("POSITION", (0, 0, 0)),
            read_attribute("NORMAL", (0, 0, 0)),
            np.stack([read_attribute(f"TEXCOORD_{index}", (0, 0)) for index in range(uv_set_count)], axis=1),
            read_attribute("COLOR_0", (1, 1, 1, 1)) if "COLOR_0" in names else None,
            np.concatenate(triangles),
            np.repeat(np.arange(len(triangles)), list(map(len, triangles))),
        )
        if "skin" not in self.nodes[node_index]:
            return geometry
        joints = read_attribute("JOINTS_0", (0, 0, 0, 0)).astype(int)
        weights = read_attribute("WEIGHTS_0", (1, 0, 0, 0))
        matrices = np.einsum("vj,vjrc->vrc", weights, self._compute_joint_matrices(node_index)[joints])
        return replace(
            geometry,
            positions=np.einsum("vrc,vc->vr", matrices[:, :3, :3], geometry.positions) + matrices[:, :3, 3],
            normals=np.einsum("vrc,vc->vr", matrices[:, :3, :3], geometry.normals),
        )

    def _compute_joint_matrices(self, node_index: int) -> Doubles:
        skin = self.document["skins"][self.nodes[node_index]["skin"]]
        inverse_binds = self.read_accessor(skin["inverseBindMatrices"]).reshape(-1, 4, 4).swapaxes(1, 2)
        poses = np.array([to_array(self._level.nodes[joint].matrix) for joint in skin["joints"]])
        return np.linalg.pinv(to_array(self._level.nodes[node_index].matrix)) @ poses @ inverse_binds
