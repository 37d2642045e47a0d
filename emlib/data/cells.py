"""The intervals for which the recorded values of one column stand."""

import numpy as np

from emlib.core.protocols import Array

COMMON = 0.1  # of the rows on one value, as in a normal whose deviation is 4 steps
HEAP = 4.0  # standard errors by which a heaped value outnumbers its neighbours
FEWEST_HEAPS = 3  # with fewer, each could be a group
OFF_GRID = 0.05  # of a step: what writing a grid in decimals may shift a value by

Heaps = tuple[int, float, float]  # their period, the first and the last, all in steps


class Cells:
    """The cells of a column's distinct values (m,), in order, given the rows on each.

    The two end cells are open, since values beyond them may have been clipped. Where
    some rows were rounded further than others, as ages are to fives or tens, all count
    as rounded so far.

    Attributes
    ----------
    step : float
        The spacing of the grid. With no grid it is 0, and a cell reaches half way to
        the neighbouring values.
    coarse : bool
        Whether a density says little about the probability of what was recorded.
    """

    def __init__(self, values: Array, counts: Array | None = None) -> None:
        counts = np.ones(len(values)) if counts is None else counts
        self.values, self.coarse = values, _has_common_value(counts)
        self.step = step = _step(values, counts)
        self._heaps = _heaping(values / step, counts) if step and self.coarse else []

    def around(self, y: Array) -> tuple[Array, Array, Array]:
        """Return each value's lower and upper limit (n,), and its nominal width."""
        values, step, missing = self.values, self.step, np.isnan(y)
        low, high = y - step / 2, y + step / 2
        for period, first, last in self._heaps:
            nearest = (np.round(y / step) + period // 2) // period * period
            heaped = (first <= nearest) & (nearest <= last)
            low = np.where(heaped, (nearest - period // 2 - 0.5) * step, low)
            high = np.where(heaped, low + period * step, high)
        if not step:
            edges = np.pad(values, 1, "reflect", reflect_type="odd")
            edges = (edges[1:] + edges[:-1]) / 2
            at = edges[1:-1].searchsorted(y)
            low, high = edges[at], edges[at + 1]
        return (
            np.where(missing | (low < values[0]), -np.inf, low),
            np.where(missing | (high > values[-1]), np.inf, high),
            np.where(missing, 1, high - low),
        )


def _is_whole(x: Array) -> Array:
    return np.asarray(abs(x - x.round()) < OFF_GRID)


def _step(values: Array, counts: Array) -> float:
    """Return the spacing of the grid on which the values lie, or 0.

    Whole numbers may have a few fractions among them, and on any grid one value may be
    off it, as is a mean that stands in for missing values.
    """
    whole = values % 1 == 0
    if whole.mean() > 0.5 and 1 in np.diff(values[whole]):
        units = np.unique(np.floor(values), return_inverse=True)[1]
        if (np.bincount(units, np.where(whole, counts, -2 * counts)) > -HEAP).all():
            return 1.0
    closest = np.diff(values).argmin()
    strays = [[], [closest], [closest + 1]] if len(values) > 3 else [[]]
    for gaps in (np.diff(np.delete(values, stray)) for stray in strays):
        if _is_whole(gaps / gaps.min()).all():
            return float(gaps.min())
    return 0.0


def _heaping(steps: Array, counts: Array) -> list[Heaps]:
    """Return any heaps on multiples of 5, 10, 50... steps, the finest first."""
    kept = _is_whole(steps)
    rows, found = dict(zip(steps[kept].round(), counts[kept])), []
    for unit in (10**j for j in range(len(str(round(np.ptp(steps)))))):
        fives = _heaps(rows, unit, 5 * unit)
        found += fives + _heaps(rows, 5 * unit if fives else unit, 10 * unit)
    return found


def _heaps(rows: dict[float, float], unit: int, period: int) -> list[Heaps]:
    """Return the range, if any, in which multiples of a period outnumber a unit's.

    Groups that happen to be centred on them do not count. Their rows thin out with the
    distance from the centre, and a heap stands on a level.
    """
    at = np.array([x for x in rows if x % period == 0])
    near = np.array([[rows.get(x + i * unit, 0) for x in at] for i in range(-2, 3)])
    on, beside = near[2], np.maximum(near[1], near[3])
    if (heaped := on - beside > HEAP / 2 * np.sqrt(on + beside)).sum() < FEWEST_HEAPS:
        return []
    first, last = at[heaped][0] - period, at[heaped][-1] + period
    halfway = (x for x in rows if first < x < last and abs(x / period % 1 - 0.5) < 0.25)
    beside, beyond = near[[1, 3]].sum() / 2, near[[0, 4]].sum() / 2
    level = beyond > beside / 2 or beside - beyond < np.sqrt(beside + beyond + 1)
    occupied = sum(rows[x] for x in halfway) >= HEAP
    return [(period, first, last)] if level and occupied else []


def _has_common_value(counts: Array) -> bool:
    """Say whether some value is common, heaped or clipped, given the rows on each."""
    padded = np.concatenate([[0], counts, [0]])
    beside = np.maximum(padded[:-2], padded[2:])
    heaped = counts - beside > HEAP * np.sqrt(counts + beside)
    clipped = (counts >= HEAP * beside)[[0, -1]]
    common = counts.max() - 1 >= max(COMMON * counts.sum(), HEAP)
    return bool(heaped.any() or clipped.any() or common)
