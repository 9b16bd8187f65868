"""Layouts of six faces in one image."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Pixels
from .face_matching import FaceMapping


@dataclass(frozen=True)
class CubeLayout:
    label: str
    #: One string per row, with the face index of each cell: 0 is +X.
    rows: tuple[str, ...]
    #: The counterclockwise quarter turns from each cell to its face.
    turns: tuple[int, ...] = (0, 0, 0, 0, 0, 0)

    @property
    def cells(self) -> list[int]:
        """The row-major cell index of each face."""
        return ["".join(self.rows).index(str(face)) for face in range(6)]

    def is_valid_size(self, width: int, height: int) -> bool:
        """Return whether an image of this size has square cells, within one pixel of rounding."""
        cell_width, cell_height = width / len(self.rows[0]), height / len(self.rows)
        return min(cell_width, cell_height) >= 1 and abs(cell_width - cell_height) <= min(
            cell_width / 100, 0.9
        )

    def extract_cells(self, image: Pixels) -> list[Pixels]:
        """Return views of the six face cells of `image`."""
        (height, width), row_count, column_count = image.shape[:2], len(self.rows), len(self.rows[0])
        size = min(width // column_count, height // row_count)
        corners = [
            (cell // column_count * height // row_count, cell % column_count * width // column_count)
            for cell in self.cells
        ]
        return [image[top : top + size, left : left + size] for top, left in corners]

    def compose_image(self, faces: Sequence[Pixels]) -> Pixels:
        size = len(faces[0])
        image = np.zeros((len(self.rows) * size, len(self.rows[0]) * size, 4), np.float32)
        for cell, face, turn in zip(self.extract_cells(image), faces, self.turns, strict=True):
            cell[:] = np.rot90(face, -turn)
        return image

    def get_face_mapping(self, cells: Sequence[int]) -> FaceMapping:
        """Return this layout as a mapping of the images that were extracted from `cells`."""
        return FaceMapping(self.label, tuple(map(cells.index, self.cells)), self.turns)


#: Among layouts with the same aspect ratio, the most common is first.
CUBE_LAYOUTS = {
    "strip": CubeLayout("6×1 strip", ("012345",)),
    "column": CubeLayout("1×6 column", tuple("012345")),
    "cross": CubeLayout("4×3 cross", (".2..", "1405", ".3..")),
    "tee": CubeLayout("4×3 tee", ("2...", "4051", "3...")),
    "vcross": CubeLayout("3×4 cross with -Z turned", (".2.", "140", ".3.", ".5."), (0, 0, 0, 0, 0, 2)),
    "vcross-upright": CubeLayout("3×4 cross with -Z upright", (".2.", "140", ".3.", ".5.")),
    "3x2": CubeLayout("3×2 sheet", ("012", "345")),
    "2x3": CubeLayout("2×3 sheet", ("01", "23", "45")),
}
