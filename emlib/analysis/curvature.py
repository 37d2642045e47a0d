"""The curvature of a function at its maximum, however unequal it is by direction.

Differences along coordinates lose the flat directions in the rounding of the steep
ones. So directions are made conjugate, as in Gram-Schmidt, and any that come out much
flatter than they went in are measured again, with steps of their own.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from emlib.core.precision import LAST_DIGITS
from emlib.core.protocols import Array
from emlib.core.stopping import rounding
from emlib.methods.differences import WIDEST, Differences, random_signs

RATIO = 3.0  # of one trial step to the next: their errors differ about tenfold
LEAST_BEND = 1e-9  # over a shorter move, even a curved ridge looks like a maximum
NEGLIGIBLE = 1e-5  # a relative error in a curvature that is not worth another trial
TOLERABLE = 1e-2  # one that still leaves a standard error two digits
LEAST_KEPT = 0.03  # a direction that keeps less of its bend is measured again
MOST_ROUNDS = 8  # of that; a direction that goes on flattening is flat
N_CHECKS = 3  # random directions, since in one the errors might cancel


class Axes(NamedTuple):
    """Directions (m, p) of curvature 1, and lengths (m,) over which f is quadratic.

    If they are conjugate, minus the Hessian has the inverse directionsᵀ directions.
    """

    directions: Array
    lengths: Array

    @property
    def moves(self) -> Array:
        """The moves (m, p) of those lengths, whose bends are the lengths squared."""
        return self.lengths[:, None] * self.directions

    def blend(self, weights: Array) -> "Axes":
        """Return k combinations of conjugate axes, in the proportions (k, m)."""
        weights = weights / np.linalg.norm(weights, axis=1, keepdims=True)
        lengths = 1 / np.linalg.norm(weights / self.lengths, axis=1)
        return Axes(weights @ self.directions, lengths)


def conjugate(near: Differences, moves: Array) -> tuple[Axes, Array]:
    """Turn moves (m, p) into conjugate axes of f, and moves along which it is flat."""
    flat = moves[:0]
    for _ in range(MOST_ROUNDS):
        scales, bends, errors = measure(near, moves)
        curved = errors < TOLERABLE
        flat, lengths = np.vstack([flat, moves[~curved]]), np.sqrt(bends[curved])
        axes = Axes(moves[curved] * (scales[curved] / lengths)[:, None], lengths)
        if not curved.any():
            return axes, flat
        noise = max(NEGLIGIBLE, errors[curved].max())
        # Cholesky's method is Gram-Schmidt. It stops at pivots that may be mere noise.
        cosines = _cosines(near, axes, noise)
        root, pivots, rank, _ = lapack.dpstrf(cosines, RATIO * noise, lower=True)
        root[rank:, rank:] = np.eye(len(root) - rank)
        turned = solve_triangular(root, axes.directions[pivots - 1], lower=True)
        places = pivots.argsort()
        kept = (places < rank) & (root[places, places] ** 2 > LEAST_KEPT)
        axes = Axes(turned[places], lengths)
        moves = axes.moves
        if kept.all():
            break
    return Axes(axes.directions[kept], lengths[kept]), np.vstack([flat, moves[~kept]])


def _cosines(near: Differences, axes: Axes, noise: float) -> Array:
    """Return minus the Hessian (m, m) of f along axes that need not be conjugate.

    As a rule it is made of blocks, such as the parameters of one component. So entries
    are measured outwards from the diagonal for as long as they are not 0, and beyond
    that only until the matrix explains the bends of random blends.
    """
    moves, lengths, m = axes.moves, axes.lengths, len(axes.lengths)
    weights = random_signs(N_CHECKS, m)
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    blends = axes.blend(weights)
    found = near.bends(blends.moves) / blends.lengths**2
    cosines, unknown = np.eye(m), ~np.tri(m, dtype=bool)
    for lag in range(1, m):
        if abs(np.vecdot(weights @ cosines, weights) - found).max() < noise:
            break
        wanted = np.eye(m, k=lag, dtype=bool)
        while (wanted := wanted & unknown).any():
            i, j = wanted.nonzero()
            saved = lengths[i] ** 2 + lengths[j] ** 2 - near.bends(moves[i] - moves[j])
            cosines[i, j] = cosines[j, i] = saved / (2 * lengths[i] * lengths[j])
            unknown[i, j], coupled = False, wanted & (abs(cosines) > noise)
            wanted = np.roll(coupled, 1, axis=1) | np.roll(coupled, -1, axis=0)
    return np.nan_to_num(cosines)


def measure(near: Differences, moves: Array) -> Array:
    """Find multiples of moves (m, p) over which f is nearly quadratic.

    Return (3, m): the multiples, their bends, and the relative errors of those. All are
    NaN for a move along which f does not measurably curve downwards.
    """
    least, aim = LEAST_BEND + LAST_DIGITS * abs(near.value), rounding(near.value)
    # As a rule, a bend just clear of rounding will do.
    scales = np.sqrt(aim / np.fmax(near.bends(moves), least))
    bends, longer = (near.bends(k * scales[:, None] * moves) for k in (1, RATIO))
    errors = abs(longer / RATIO**2 / np.fmax(bends, least) - 1) / RATIO**2
    found = np.array([scales, bends, errors])
    for i in np.flatnonzero(~((errors < NEGLIGIBLE) & (bends > least))):
        found[:, i] = _most_exact(near, moves[i : i + 1], least)
    return found


def _most_exact(near: Differences, move: Array, least: float) -> Array:
    """Do ``measure`` for one move (1, p), from the length that bends f by its size."""
    size, scale, trials = abs(near.value) + 1, 1.0, []
    while scale < WIDEST and abs(near.bends(scale * move)) < size:
        scale *= RATIO**2
    while scale > 1 / WIDEST and not abs(bend := near.bends(scale * move)[0]) < least:
        trials.append((scale, bend))
        scale /= RATIO
    scales, bends = np.reshape(trials, (-1, 2)).T
    changes = abs(bends[:-1] / bends[1:] / RATIO**2 - 1)
    # Two trials can agree by luck, so each is compared with both its neighbours. The
    # longer one has RATIO ** 2 times its error of truncation.
    errors = np.maximum(changes[:-1] / RATIO**2, changes[1:])
    found = np.array([scales[1:-1], bends[1:-1], errors])
    found = found[:, (errors < TOLERABLE) & (found[1] > 0)]
    # A long move may be exact by itself, but it is not when added to another.
    costs = found[2] + found[1] / size
    return found[:, costs.argmin()] if costs.size else np.full(3, np.nan)
