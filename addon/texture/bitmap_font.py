"""A 5×5 pixel font for labels in generated images. Blender draws no text without a window."""

import numpy as np
from numpy.typing import NDArray

_GLYPH_PITCH = 6
#: The characters of each block, and their glyphs side by side.
_BLOCKS = {
    "ABDEHLMNOPRSTUV": """
.###. ####. ####. ##### #...# #.... #...# #...# .###. ####. ####. .#### ##### #...# #...#
#...# #...# #...# #.... #...# #.... ##.## ##..# #...# #...# #...# #.... ..#.. #...# #...#
##### ####. #...# ####. ##### #.... #.#.# #.#.# #...# ####. ####. .###. ..#.. #...# #...#
#...# #...# #...# #.... #...# #.... #...# #..## #...# #.... #..#. ....# ..#.. #...# .#.#.
#...# ####. ####. ##### #...# ##### #...# #...# .###. #.... #...# ####. ..#.. .###. ..#..
""",
    "WXYZ+-./ ": """
#...# #...# #...# ##### ..#.. ..... ..... ....# .....
#...# .#.#. .#.#. ...#. ..#.. ..... ..... ...#. .....
#.#.# ..#.. ..#.. ..#.. ##### ##### ..... ..#.. .....
##.## .#.#. ..#.. .#... ..#.. ..... ..... .#... .....
#...# #...# ..#.. ##### ..#.. ..... ..#.. #.... .....
""",
    "0123456789": """
.###. ..#.. ####. ####. #..#. ##### .###. ##### .###. .###.
#..## .##.. ....# ....# #..#. #.... #.... ....# #...# #...#
#.#.# ..#.. .###. .###. ##### ####. ####. ...#. .###. .####
##..# ..#.. #.... ....# ...#. ....# #...# ..#.. #...# ....#
.###. .###. ##### ####. ...#. ####. .###. ..#.. .###. .###.
""",
}
_CHARACTERS = "".join(_BLOCKS)
_GLYPHS = np.hstack(
    [np.array([list(row + " ") for row in block.strip().splitlines()]) == "#" for block in _BLOCKS.values()]
).reshape(-1, len(_CHARACTERS), _GLYPH_PITCH)


def rasterize_text(text: str, scale: int = 1) -> NDArray[np.bool_]:
    """Return the mask of one line of `text`, top row first, with `scale` pixels for each font pixel."""
    mask = _GLYPHS[:, [_CHARACTERS.index(character) for character in text]].reshape(len(_GLYPHS), -1)[:, :-1]
    return mask.repeat(scale, axis=0).repeat(scale, axis=1)
