"""The glTF model, and the node paths that Godot's importer gives it."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....core.arrays import Floats
from ....export.glb import GltfDocument, read_accessor, read_buffer_view, read_glb, write_glb
from ...description import Matrix

#: The node that instances the model.
MODEL_NODE = "Model"
_SKELETON_NODE, PLAYER_NODE = "Skeleton3D", "AnimationPlayer"
#: Godot replaces the punctuation in a node's name.
_INVALID_CHARACTERS = re.compile(r'[.:@/"%\x00-\x1f]')


def to_matrix(matrix: Matrix) -> Floats:
    return np.array(matrix, np.float64).reshape(4, 4).T


def to_node_name(name: str) -> str:
    return _INVALID_CHARACTERS.sub("_", name) or "Node"


def to_animation_name(name: str) -> str:
    return re.sub(r"[,\[]", "_", to_node_name(name))


class Model:
    """Renames the nodes of the file at `path` so that Godot keeps their names, and `paths` is exact."""

    def __init__(self, path: Path) -> None:
        self.document, self._binary = read_glb(path)
        self._nodes: list[GltfDocument] = self.document.get("nodes", [])
        self._joints = {joint for skin in self.document.get("skins", []) for joint in skin["joints"]}
        scene = self.document["scenes"][self.document.get("scene", 0)]
        scene["name"] = MODEL_NODE
        # The importer draws the names of meshes and of its own nodes from the same set.
        mesh_names = (f"{MODEL_NODE}_{mesh.get('name', '')}" for mesh in self.document.get("meshes", []))
        self._name_counts = dict.fromkeys(map(to_node_name, [_SKELETON_NODE, PLAYER_NODE, *mesh_names]), 1)
        self._rename_nodes()
        for animation in self.document.get("animations", []):
            animation["name"] = to_animation_name(animation["name"])
        #: By node index: the node's path, and that of its MeshInstance3D, which differs if it is skinned.
        self.paths: dict[int, str] = {}
        self.mesh_paths: dict[int, str] = {}
        self._find_paths(scene.get("nodes", []))
        write_glb(path, self.document, self._binary)

    def create_unique_name(self, name: str) -> str:
        candidate = stem = to_node_name(name)
        while candidate in self._name_counts:
            self._name_counts[stem] += 1
            candidate = f"{stem}_{self._name_counts[stem]}"
        self._name_counts[candidate] = 1
        return candidate

    def get_primitives(self, node_index: int) -> list[GltfDocument]:
        primitives: list[GltfDocument] = self.document["meshes"][self._nodes[node_index]["mesh"]][
            "primitives"
        ]
        return primitives

    def read_corners(self, node_index: int, attribute: str) -> Floats:
        """Return (triangles, 3, components) of a vertex `attribute`, for all primitives of a node's mesh."""
        corners = np.concatenate(
            [
                self._read_accessor(primitive["attributes"][attribute])[
                    self._read_accessor(primitive["indices"])
                ]
                for primitive in self.get_primitives(node_index)
            ]
        )
        return corners.reshape(-1, 3, corners.shape[-1])

    def read_buffer_view(self, index: int) -> memoryview:
        return read_buffer_view(self.document, self._binary, index)

    def _read_accessor(self, index: int) -> NDArray[Any]:
        return read_accessor(self.document, self._binary, index)

    def _rename_nodes(self) -> None:
        """Valid names come first, so that they never change. Bones keep theirs, for retargeting."""
        nodes = [node for index, node in enumerate(self._nodes) if index not in self._joints]
        for node in sorted(nodes, key=lambda node: to_node_name(node["name"]) != node["name"]):
            node["name"] = self.create_unique_name(node["name"])

    def _find_paths(self, roots: list[int]) -> None:
        skeleton_paths: dict[int, str] = {}
        pending = [(root, MODEL_NODE, False) for root in roots]
        while pending:
            index, parent_path, is_parent_joint = pending.pop()
            node = self._nodes[index]
            if index in self._joints:
                # Bones are not nodes. One that has other children gets a BoneAttachment3D of its name.
                parent_path = skeleton_paths[index] = (
                    parent_path.rpartition("/")[0] if is_parent_joint else f"{parent_path}/{_SKELETON_NODE}"
                )
            self.paths[index] = f"{parent_path}/{to_node_name(node['name'])}"
            pending += [
                (child, self.paths[index], index in self._joints) for child in node.get("children", [])
            ]
        for index, path in self.paths.items():
            if "skin" in (node := self._nodes[index]):
                path = f"{skeleton_paths[self.document['skins'][node['skin']]['joints'][0]]}/{node['name']}"
            self.mesh_paths[index] = path
