"""Write the hierarchy and the sampled animation of a glTF document's nodes. Importable without Blender."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..core.arrays import Floats
from .glb import GltfDocument
from .gltf_buffer import add_accessor

_IDENTITY_VALUES = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}
_TOLERANCE = 1e-6
#: Relative to the largest element of a matrix.
_SHEAR_TOLERANCE = 1e-4


def decompose_matrices(matrices: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the translations, 3×3 rotations and scales that are closest to (..., 4, 4) `matrices`."""
    linear = matrices[..., :3, :3]
    unmirrored = linear.copy()
    unmirrored[..., 0] *= np.where(np.linalg.det(linear) < 0, -1, 1)[..., None]
    left, _, right = np.linalg.svd(unmirrored)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]  # Negative only for a zero scale.
    rotations = left @ right
    return matrices[..., :3, 3], rotations, (rotations * linear).sum(axis=-2)


def compute_quaternions(rotations: Floats) -> Floats:
    """Return (count, 4) as x, y, z, w for (count, 3, 3) `rotations`, each in its predecessor's hemisphere."""
    trace = np.trace(rotations, axis1=1, axis2=2)[:, None, None]
    products = np.empty((len(rotations), 4, 4))  # 4 q qᵀ
    products[:, :3, :3] = rotations + rotations.swapaxes(1, 2) + (1 - trace) * np.eye(3)
    products[:, 3, :3] = products[:, :3, 3] = (rotations - rotations.swapaxes(1, 2))[:, (2, 0, 1), (1, 2, 0)]
    products[:, 3:, 3:] = 1 + trace
    quaternions = products[np.arange(len(products)), products.diagonal(axis1=1, axis2=2).argmax(axis=1)]
    quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
    is_flipped = (quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0
    quaternions[1:] *= np.where(is_flipped, -1, 1).cumprod()[:, None]
    return quaternions


def remove_shear(matrices: Floats, parents: Sequence[int | None]) -> tuple[Floats, dict[int, Floats]]:
    """Return the world matrices closest to `matrices` that have no shear relative to `parents`.

    Also return, by index, each local matrix that the node's content needs to make up the difference.
    """
    parent_indices = np.array([-1 if parent is None else parent for parent in parents], int)
    worlds = np.concatenate([matrices, np.eye(4)[None]])  # The last is the parent of the roots.
    rows = np.flatnonzero(parent_indices < 0)
    while len(rows):
        parent_worlds = worlds[parent_indices[rows]]
        local = np.linalg.pinv(parent_worlds) @ matrices[rows]
        _, rotations, scales = decompose_matrices(local)
        local[:, :3, :3] = rotations * scales[:, None]
        worlds[rows] = parent_worlds @ local
        rows = np.flatnonzero(np.isin(parent_indices, rows))
    errors, sizes = (
        np.abs(values[:, :3, :3]).max(axis=(1, 2)) for values in (worlds[:-1] - matrices, matrices)
    )
    sheared = np.flatnonzero(errors > _SHEAR_TOLERANCE * sizes).tolist()
    return worlds[:-1], {index: np.linalg.pinv(worlds[index]) @ matrices[index] for index in sheared}


def set_hierarchy(document: GltfDocument, matrices: Floats, parents: Sequence[int | None]) -> None:
    """Give each node its parent, and the local transform for its world matrix in `matrices`."""
    nodes, roots = document["nodes"], list[int]()
    for node in nodes:
        for key in ("children", "matrix", *_IDENTITY_VALUES):
            node.pop(key, None)
    for index, parent in enumerate(parents):
        (roots if parent is None else nodes[parent].setdefault("children", [])).append(index)
    document["scenes"][0]["nodes"] = roots
    parent_matrices = np.concatenate([matrices, np.eye(4)[None]])[
        [-1 if parent is None else parent for parent in parents]
    ]
    for key, values in _compute_channels(np.linalg.pinv(parent_matrices) @ matrices).items():
        for index in np.flatnonzero(np.abs(values - _IDENTITY_VALUES[key]).max(axis=1) > _TOLERANCE).tolist():
            nodes[index][key] = values[index].tolist()


def add_animation(
    document: GltfDocument, binary: bytearray, name: str, times: Floats, tracks: Mapping[int, Floats]
) -> bool:
    """Add a clip from `tracks`: by node index, a local matrix for each of `times`. False if none changes."""
    outputs = [
        (index, key, values)
        for index, matrices in tracks.items()
        for key, values in _compute_channels(matrices).items()
        if _differs_from_node(values, document["nodes"][index].get(key, _IDENTITY_VALUES[key]))
    ]
    if not outputs:
        return False
    time_accessor = add_accessor(document, binary, times[:, None], has_limits=True)
    samplers = [
        {"input": time_accessor, "output": add_accessor(document, binary, values)} for _, _, values in outputs
    ]
    channels = [
        {"sampler": sampler, "target": {"node": index, "path": key}}
        for sampler, (index, key, _) in enumerate(outputs)
    ]
    document["animations"] = [{"name": name, "samplers": samplers, "channels": channels}]
    return True


def _differs_from_node(values: Floats, node_value: Sequence[float]) -> bool:
    signs = (1, -1) if len(node_value) == 4 else (1,)  # A quaternion equals its negation.
    return not any(np.allclose(values * sign, node_value, rtol=1e-5, atol=1e-5) for sign in signs)


def _compute_channels(matrices: Floats) -> dict[str, Floats]:
    translations, rotations, scales = decompose_matrices(matrices)
    return {"translation": translations, "rotation": compute_quaternions(rotations), "scale": scales}
