"""Compute the RGB value of an expression of `analysis`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .analysis import Expression, Operation, SocketReference


def evaluate_expression(
    term: Expression, evaluate_output: Callable[[SocketReference], np.ndarray]
) -> np.ndarray:
    """Return (..., 3) values. `evaluate_output` gives those of every node output that is not a constant."""
    if isinstance(term, float | tuple):
        return np.full(3, term, np.float32)
    if isinstance(term, Operation):
        first, second, *factor = map(
            partial(evaluate_expression, evaluate_output=evaluate_output), term.operands
        )
        if term.name == "mix":
            return first + (second - first) * factor[0]
        return first * second if term.name == "multiply" else first + second
    if term is None:
        return np.ones(3, np.float32)
    socket = term.socket
    if socket.is_output and socket.node.type == "LIGHT_FALLOFF":
        socket = socket.node.inputs["Strength"]
    elif socket.is_output and socket.node.type not in ("VALUE", "RGB"):
        return np.ones(3, np.float32) if socket.node.type == "BLACKBODY" else evaluate_output(term)
    return np.resize(np.float32(socket.default_value), 3)


def evaluate_constant(term: Expression, *, texture_value: float) -> np.ndarray:
    """Return the RGB value of `term`. A Blackbody node is white, and any other texture `texture_value`."""
    return evaluate_expression(term, lambda _: np.full(3, texture_value, float)).astype(float)
