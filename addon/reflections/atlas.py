"""A cubemap's pixels, laid out as `shaders.cube_lookup` reads them."""

import numpy as np

from ...shaders.cube_lookup import BLURRED_SIZE, CELL_AXES, ROUGHNESSES
from ..core.arrays import Pixels
from ..cube.axes import reorient_faces
from ..cube.cubemap import Cubemap
from ..cube.faces import FACE_AXES, pad_faces
from ..cube.ggx import Prefilter
from ..cube.resize import resize_cubemap

_CELL_AXES = np.array(CELL_AXES, np.float32)
#: Four floats as one item, which numpy rotates and flips several times faster.
_TEXEL = np.dtype("V16")


def create_sharp_atlas(cube: Cubemap) -> Pixels:
    atlas = np.empty((2 * (cube.size + 2), 3 * (cube.size + 2), 4), np.float32)
    faces = reorient_faces(list(pad_faces(cube, 1).view(_TEXEL)), FACE_AXES, _CELL_AXES)
    for cell, face in zip(_split_cells(atlas.view(_TEXEL)), faces, strict=True):
        cell[...] = face
    atlas[..., 3] = 1
    # One non-finite texel would corrupt the lighting of the whole scene.
    return atlas if np.isfinite(atlas.sum()) else np.nan_to_num(atlas, posinf=0, neginf=0)


def create_blurred_atlas(cube: Cubemap) -> Pixels:
    """Return one atlas for each of `ROUGHNESSES`, stacked with the roughest on top."""
    prefilter = Prefilter(resize_cubemap(cube, min(cube.size, 2 * BLURRED_SIZE)))
    return np.concatenate(
        [
            create_sharp_atlas(prefilter.prefilter_ggx(roughness, BLURRED_SIZE))
            for roughness in ROUGHNESSES[::-1]
        ]
    )


def extract_cubemap(atlas: Pixels) -> Cubemap:
    """Return the cubemap stored in `atlas`: the inverse of `create_sharp_atlas`."""
    faces = [cell[1:-1, 1:-1] for cell in _split_cells(atlas)]
    return Cubemap(np.stack(reorient_faces(faces, _CELL_AXES, FACE_AXES)))


def _split_cells(atlas: Pixels) -> list[Pixels]:
    return [cell for row in np.vsplit(atlas, 2) for cell in np.hsplit(row, 3)]
