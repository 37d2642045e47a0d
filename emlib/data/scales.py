"""The scale of each column of a table, and which of them are coarse."""

import numpy as np
from scipy.linalg import qr

from emlib.core.precision import ROUNDING, TINY
from emlib.core.protocols import Array
from emlib.data.cells import Cells
from emlib.data.table import Table

FLOOR = 1e-8  # of a column's squared scale: below a real variance, above rounding


class Scales:
    """Measurements of a table's sample, each in the units of its own column.

    Attributes
    ----------
    scale : array (d,)
        The spread within a group, which distant groups and outliers do not inflate.
    floor : array (d,)
        A least variance that only a collapse reaches.
    varies : array (d,)
        Whether the column has more than one value.
    rounding : array (d,)
        The variance h² / 12 of rounding to steps of h, or 0 if no value repeats.
    cells : dict
        The ``Cells`` of each column that is coarse or heaped, under its number. There
        a density says little about the probability of what was recorded. Any grid may
        be coarse for a response that is ``conditional`` on predictors.
    """

    def __init__(
        self, sample: Table, copies: Array, whole: bool, conditional: bool
    ) -> None:
        self._complete = sample.rows[~np.isnan(sample.rows).any(axis=1)]
        self.scale, self.rounding, span = np.zeros((3, len(sample.columns)))
        self.cells: dict[int, Cells] = {}
        self._free: dict[bytes, Array] = {}
        for j, column in enumerate(sample.rows.T.astype(float)):
            seen = ~np.isnan(column)
            values, index = np.unique(column[seen], return_inverse=True)
            if not len(values):
                where = "" if whole else " in the rows looked at"
                raise ValueError(f"column {sample.quoted(j)} has no values{where}")
            self.scale[j], span[j] = local_scale(values), np.ptp(values)
            counts = np.bincount(index, copies[seen])
            if span[j] and counts.max() > 1:
                cells = Cells(values, counts)
                self.rounding[j] = np.diff(values).min() ** 2 / 12
                if cells.coarse or (conditional and cells.step):
                    self.cells[j] = cells
        self.varies, self.floor = span > 0, FLOOR * self.scale**2
        if self.floor.min() < TINY / FLOOR:
            name = sample.quoted(int(self.floor.argmin()))
            raise ValueError(f"the values of column {name} are too small to square")
        # Where columns are sums of others, rounding in the wide directions would
        # swamp a floor that is very far below them.
        safe = ROUNDING * span**2
        if (risky := safe > self.floor).any():
            self.floor = np.where(risky & self._dependent(), safe, self.floor)

    def free_columns(self, floor: Array) -> Array:
        """Say which columns (d,) are left when one is dropped for each linear relation.

        Along such a relation, the whole table has less than twice the floor's variance.
        """
        if (key := floor.tobytes()) not in self._free:
            rows, free = self._complete, self.varies.copy()
            if len(rows) > len(floor):  # or else they are too few to show a relation
                white = (rows - rows.mean(axis=0)) / np.sqrt(floor * len(rows))
                _, spread, axes = np.linalg.svd(np.linalg.qr(white, mode="r"))
                if len(flat := axes[spread**2 < 2]):
                    free[qr(flat, mode="r", pivoting=True)[1][: len(flat)]] = False
            self._free[key] = free
        return self._free[key]

    def _dependent(self) -> Array:
        """Say which columns (d,) take part in an exact linear relation."""
        # Directions between rows, so that far-apart groups do not look like a line.
        steps = np.diff(self._complete, axis=0) / self.scale
        steps /= np.maximum(np.linalg.norm(steps, axis=1, keepdims=True), TINY)
        steps /= np.maximum(np.linalg.norm(steps, axis=0), TINY)
        values, axes = np.linalg.eigh(steps.T @ steps)
        return (axes[:, values < 100 * ROUNDING] ** 2).sum(axis=1) > ROUNDING


def local_scale(values: Array) -> float:
    """Return the spread within a group, given a column's distinct values in order.

    Unlike the standard deviation, it does not grow when groups move apart.
    """
    if len(values) == 1:
        return abs(values[0]) or 1.0
    # The shortest tenth of a normal sample is about a quarter of σ long.
    m = min(max(len(values) // 10, 3), len(values) - 1)
    return 4 * np.min(values[m:] - values[:-m])
