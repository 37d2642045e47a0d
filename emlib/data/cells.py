"""The intervals for which the recorded values of one column stand."""

import numpy as np

from emlib.core.probability import HALF_COUNT
from emlib.core.protocols import Array

COMMON = 0.1  # of the rows on one value, as in a normal whose deviation is 4 steps
HEAP = 4.0  # standard errors by which a heaped value outnumbers its neighbours
FEWEST_HEAPS = 4  # round numbers in the range: fewer could each be a group
OFF_GRID = 0.05  # of a step: what writing a grid in decimals may shift a value by


class Cells:
    """The cells of a column's distinct values (m,), in order, given the rows on each.

    The two end cells are open, since values beyond them may have been clipped.

    Attributes
    ----------
    step : float
        The spacing of the grid on which most values lie. With no grid it is 0, and a
        cell reaches half way to the neighbouring values.
    width : float
        Of a cell: one step, unless some rows were rounded further than others, as ages
        are to fives or tens. Then all count as rounded so far.
    coarse : bool
        Whether a density says little about the probability of what was recorded.
    """

    def __init__(self, values: Array, counts: Array | None = None) -> None:
        counts = np.ones(len(values)) if counts is None else counts
        repeated = values[counts > 1]
        self.values = values
        self.step = _step(repeated if len(repeated) > len(values) / 2 + 1 else values)
        self.width, self.coarse = self.step, _has_common_value(counts)
        if self.step and self.coarse:
            self.width *= _heaping(values / self.step, counts)

    def around(self, y: Array) -> tuple[Array, Array, Array]:
        """Return each value's lower and upper limit (n,), and its nominal width."""
        values, width, missing = self.values, self.width, np.isnan(y)
        if width:
            low = y - self.step / 2
            if (steps := round(width / self.step)) > 1:
                low -= (np.round(y / self.step) + steps // 2) % steps * self.step
            high = low + width
        else:
            edges = np.pad(values, 1, "reflect", reflect_type="odd")
            edges = (edges[1:] + edges[:-1]) / 2
            at = edges[1:-1].searchsorted(y)
            low, high = edges[at], edges[at + 1]
        return (
            np.where(missing | (low < values[0]), -np.inf, low),
            np.where(missing | (high > values[-1]), np.inf, high),
            np.where(missing, 1, high - low),
        )


def _step(values: Array) -> float:
    """Return the commonest gap or else the least, if the values are on its grid.

    A few may be off the first, such as a mean that stands in for missing values.
    """
    gaps = np.diff(values)
    ranked = np.sort(gaps)
    alike = ranked.searchsorted(ranked * (1 + OFF_GRID)) - np.arange(len(gaps))
    for step, share in [(ranked[alike.argmax()], 3 / 4), (ranked[0], 1)]:
        multiples = gaps / step
        whole = (abs(multiples - multiples.round()) < OFF_GRID) & (multiples > 0.5)
        if np.count_nonzero(np.convolve(whole, [1, 1])) > share * len(values) - 0.5:
            return float(step)
    return 0.0


def _heaping(steps: Array, counts: Array) -> int:
    """Return how many steps make the round numbers that rows prefer: 1, 5, 10, 50..."""
    # The ends may be clipped, and a single common value may be a group.
    counts = np.minimum(counts[1:-1], np.sort(counts[1:-1])[:-1].max(initial=0))
    steps, width, factors = steps[1:-1].round(), 1, [5, 10]
    while True:
        excess, factor = max((_excess(steps, counts, f), f) for f in factors)
        if excess < HEAP:
            return width
        kept, width = steps % factor == 0, width * factor
        factors = [2, 10] if factor == 5 else [5, 10]
        steps, counts = steps[kept] / factor, counts[kept]


def _excess(steps: Array, counts: Array, factor: int) -> float:
    """Return by how many standard errors the multiples of a factor are heaped.

    Groups that happen to be centred on them are no such case. Their counts go on
    falling away from the centre, and a heap stands on a level.
    """
    places = (steps % factor).astype(int)
    if np.count_nonzero(places == 0) < FEWEST_HEAPS:
        return 0.0
    rows = np.bincount(places, counts, factor) + HALF_COUNT
    on, beside = rows[0], (rows[1] + rows[-1]) / 2
    beyond = (rows[2] + rows[-2]) / 2 if factor > 2 else beside
    level = (beside / beyond) ** 2 < on / beside
    return level * (on - max(beside, beyond)) / np.sqrt(on + beside / 2)


def _has_common_value(counts: Array) -> bool:
    """Say whether some value is common, heaped or clipped, given the rows on each."""
    padded = np.concatenate([[0], counts, [0]])
    beside = np.maximum(padded[:-2], padded[2:])
    heaped = counts - beside > HEAP * np.sqrt(counts + beside)
    clipped = (counts >= HEAP * beside)[[0, -1]]
    common = counts.max() - 1 >= max(COMMON * counts.sum(), HEAP)
    return bool(heaped.any() or clipped.any() or common)
