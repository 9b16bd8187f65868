"""The file of a probe grid: see docs/light-volumes.md. Importable without Blender."""

from pathlib import Path

import numpy as np

from .grid import ProbeGrid


def write_grid_file(grid: ProbeGrid, path: Path) -> dict[str, object]:
    """Write little-endian float32 (indirect then direct, z, y, x, 9, RGB). Return the entry for the index."""
    path.write_bytes(np.stack([grid.indirect, grid.direct]).swapaxes(1, 3).astype("<f4").tobytes())
    return grid.to_json() | {"file": path.name}
