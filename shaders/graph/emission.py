"""Emission that Cycles does not sample as a mesh light."""

from .builder import Socket, add_node

_MIX_FACTOR = 2.0**-20


def add_unsampled_emission(color: Socket, gain: Socket | float = 1.0) -> Socket:
    """Emit `color` × `gain`. Cycles selects mesh lights by constant factors only, here `_MIX_FACTOR`.

    `color` or `gain` must vary, or constant folding exposes the real brightness. The color is linked directly
    to a shader input, because the glTF exporter would export an Emission node as the material's emission.
    """
    scaled_color = add_node(color.tree, "VectorMath", {0: color / _MIX_FACTOR, 3: gain}, operation="SCALE")[0]
    return add_node(color.tree, "MixShader", {0: _MIX_FACTOR, 2: scaled_color})[0]
