"""Finite differences in a model's flat parameter vector.

A ``Function`` takes one vector (p,), or a stack of them (m, p) for a stack of values.
It is NaN outside the range of the parameters. A *move* is a vector that is added to x.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from emlib.core.evaluation import Smooth, allows, penalised_q, vector
from emlib.core.extras import HasVector
from emlib.core.protocols import Array, P

Function = Callable[[Array], Any]

BEND = 1e-7  # of f, over a step: about the root of rounding, which balances the errors
FIRST_STEP = 1e-4  # of a parameter: a guess at the step that does so
WIDEST = 1e30  # the most by which a search may lengthen or shorten a first guess


def guarded(f: Callable[[Array], Any], width: int = 1) -> Function:
    """Make a ``Function`` of an f that raises out of range.

    It takes one vector, or a stack of up to ``width``, which is divided if it fails.
    """

    def function(x: Array) -> Any:
        if x.ndim == 1 or 1 < len(x) <= width:
            with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
                value = f(x)
                return np.where(np.isfinite(value), value, np.nan)[()]
        if x.ndim == 1:
            return np.nan
        size = width if len(x) > width else len(x) // 8
        if size > 1:
            parts = (function(x[a : a + size]) for a in range(0, len(x), size))
            return np.array(np.broadcast_arrays(*chain(*parts)))
        return np.array(np.broadcast_arrays(*map(function, x)))

    return function


def of_vector(
    model: HasVector, like: P, function: Callable[[P], Any], width: int = 1
) -> Function:
    """Turn a function of parameters into a ``Function`` of the vector."""
    return guarded(lambda x: function(model.from_vector(x, like)), width)


def random_signs(*shape: int) -> Array:
    """Return numbers of either sign, and of sizes from 1 to 2 so that none cancel."""
    draws = np.random.default_rng(0).uniform(-1, 1, shape)
    return draws + np.sign(draws)


def derivative(f: Function, x: Array, steps: Array) -> Array:
    """Differentiate f at x (p,) along a new last axis (..., p); 0 for a step of 0."""
    columns = []
    for h, move in zip(steps, np.diag(steps)):
        near, far = (f(x + k * move) - f(x - k * move) for k in (0.5, 1))
        columns.append((8 * near - far) / (6 * (h or 1)))  # Richardson: error O(h⁴)
    return np.stack(columns, axis=-1)


def rescaled(effect: Function, moves: Array, aim: float, most: float = np.inf) -> Array:
    """Return moves (m, p), each scaled to have an effect from aim / 30 to ``most``.

    The effect grows about as the square of a move. Where no scale will do, it is 0.
    """
    scales, found = np.ones(len(moves)), np.zeros(len(moves), bool)
    short, long = scales / WIDEST, scales * WIDEST  # the answer lies between them
    while len(i := np.flatnonzero(~found & (long > 3 * short))):
        size = abs(effect(scales[i, None] * moves[i]))
        small, large = size <= aim / 30, ~(size < most)  # out of range is too large
        found[i] = ~small & ~large
        short[i[small]], long[i[large]] = scales[i[small]], scales[i[large]]
        guess = scales[i] * np.where(found[i], 1, np.sqrt(aim / (size + 1e-6 * aim)))
        between = (short[i] < guess) & (guess < long[i])
        scales[i] = np.where(between, guess, np.sqrt(short[i] * long[i]))
    return (found * scales)[:, None] * moves


class Differences:
    """A scalar ``Function`` f near x (p,)."""

    def __init__(self, f: Function, x: Array) -> None:
        self.f, self.x, self.value = f, x, f(x)

    def changes(self, moves: Array) -> Array:
        """Return the changes (2, m) in f over moves (m, p), and over their reverses."""
        values = self.f(self.x + np.vstack([moves, -moves]))
        return np.reshape(values - self.value, (2, -1))

    def bends(self, moves: Array) -> Array:
        """Return 2 f(x) - f(x + move) - f(x - move), as (m,) for moves (m, p)."""
        return -self.changes(moves).sum(axis=0)

    @cached_property
    def first_moves(self) -> Array:
        """A guess (p, p) at a short move along each coordinate."""
        return np.diag(FIRST_STEP * np.where(self.x == 0, 1, abs(self.x)))

    @cached_property
    def steps(self) -> Array:
        """Steps (p,) that bend f by far more than rounding, and far less than f itself.

        A step is 0 for a coordinate at the edge of its range, or one that f ignores.
        """
        aim = BEND * (abs(self.value) + 1)
        steps = rescaled(self.bends, self.first_moves, aim, 3 * aim).diagonal()
        return 2 * ((self.x + steps / 2) - self.x)  # exact in float64, even when halved

    def derivative(self, g: Function) -> Array:
        """Return the derivative (..., p) of f, or of any g that curves no more."""
        return derivative(g, self.x, self.steps)

    def gains(self) -> Array:
        """Return what f can gain (p,) along each coordinate, signed as the way there.

        It is NaN for a step of 0.
        """
        rises = self.derivative(self.f) * self.steps
        bends = np.where(self.steps > 0, abs(self.bends(np.diag(self.steps))), np.nan)
        return rises * abs(rises) / (2 * bends)

    def hessian(self, g: Function) -> Array:
        """Return the second derivatives (p, p) of a scalar g."""
        if not (steps := self.steps).all():
            raise ValueError(
                f"entries {np.flatnonzero(steps == 0).tolist()} of the parameter "
                "vector lie at the edge of their range or have no effect, so they "
                "have no information; fix them, or use standard_errors"
            )
        bends, moves = Differences(g, self.x).bends, np.diag(steps / 2)
        cross = np.zeros(moves.shape)
        for i, a in enumerate(moves):
            cross[i, i:] = cross[i:, i] = bends(a - moves[i:]) - bends(a + moves[i:])
        return cross / np.outer(steps, steps)


def q_near(model: Smooth, params: object, statistics: object) -> Differences:
    """Return the M-step's objective near params. It is NaN beyond any constraint."""

    def q(near: object) -> float:
        return penalised_q(model, near, statistics) if allows(model, near) else np.nan

    return Differences(of_vector(model, params, q), vector(model, params))
