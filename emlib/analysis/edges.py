"""Which parameters lie at the edge of their range, and how the others can still move.

A model does not declare its range, but refuses what lies outside: there the function
f, which is ℓ or Q, is NaN. A parameter is at the edge if f does not fall on the way.
"""

import numpy as np

from emlib.analysis.curvature import N_CHECKS, RATIO
from emlib.core.precision import LAST_DIGITS, ROUNDING
from emlib.core.protocols import Array
from emlib.methods.differences import Differences, Function, random_signs, rescaled

NO_CHANGE = 1e-5  # in ℓ: an edge so near is under 1/200 of a standard error away


class Freedom(Differences):
    """How a maximum x (p,) of f is free to move.

    ``unbounded`` is f without any constraint. It shows which way is inwards, and how
    much rounding alone changes f.

    Attributes
    ----------
    moves : array (m, p)
        They span all that can move both ways.
    held : array (p,) of bool
        The entries that take part in no move: they are at an edge, or have no effect.
    """

    def __init__(self, f: Function, unbounded: Function, x: Array) -> None:
        super().__init__(f, _inside(f, unbounded, x))
        digits = LAST_DIGITS * x * random_signs(N_CHECKS, len(x))
        noise = np.nan_to_num(abs(Differences(unbounded, x).bends(digits))).max()
        self.slack = NO_CHANGE + ROUNDING * abs(self.value) + RATIO * noise
        alone = rescaled(self._curving, 100 * self.first_moves, 30 * self.slack)
        free = alone.any(axis=1)
        self.moves = np.vstack([alone[free], *self._trades(np.flatnonzero(~free))])
        self.held = np.asarray(~self.moves.any(axis=0))

    def _curving(self, moves: Array) -> Array:
        """Return how far (m,) f falls on both sides or, as at a saddle, increases."""
        ahead, behind = self.changes(moves)
        return np.asarray(np.minimum(abs(ahead), abs(behind)) * (ahead * behind > 0))

    def _trades(self, stuck: Array) -> list[Array]:
        """Pair up entries that cannot increase alone, but can if another falls as much.

        These are probabilities whose last companion, which the vector leaves out, is 0.
        """
        x, unit = self.x, np.eye(len(self.x))
        large = stuck[self.f(x - x / 2 * unit[stuck]) < self.value - self.slack]
        moves, partners = [], list[int]()
        for j in sorted(large, key=lambda j: -x[j]):
            trades = x[j] / 2 * (unit[j] - unit[partners])
            if (works := self._curving(trades) > self.slack).any():
                moves.append(trades[works.argmax()])
            else:
                partners.append(j)
        return moves

    def has_edge(self) -> bool:
        """Say whether any held entry has an effect on f."""

        def change(moves: Array) -> Array:
            return np.asarray(self.f(self.x + moves) - self.value)

        steps = np.diag(abs(self.x) + 1)[self.held]
        both = np.vstack([steps, -steps])[:, None]
        return any(rescaled(change, step, 30 * self.slack).any() for step in both)


def _inside(f: Function, unbounded: Function, x: Array) -> Array:
    """Return x (p,), moved back if rounding has put it across a constraint."""
    if np.isfinite(f(x)):
        return x
    digits = np.diag(LAST_DIGITS * abs(x))
    inwards = np.sign(np.nan_to_num(unbounded(x - digits) - unbounded(x + digits)))
    for inside in x + np.outer(RATIO ** np.arange(-2, 5), inwards @ digits):
        if np.isfinite(f(inside)):
            return np.asarray(inside)
    raise ValueError("these parameters break the model's constraint")
