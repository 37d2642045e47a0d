"""Gaussian or t rows whose values are known only to lie in cells.

This is EM for grouped data (McLachlan and Jones, 1988). Given the exact columns, the
others are taken in turn. Each adds its log-probability given those before, and the
row's distribution is then replaced by a normal one with the same mean and covariance.
That is exact for diagonal Gaussians, and close otherwise.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np

from emlib.core.additive import add_up
from emlib.core.precision import ROUNDING
from emlib.core.protocols import Array
from emlib.data.blocks import derived, pieces
from emlib.data.cells import Cells
from emlib.families.gaussian.components import LOG_2PI, Gaussians
from emlib.families.gaussian.moments import Moments
from emlib.families.gaussian.residuals import Block, Residuals
from emlib.families.tails import log_falloff
from emlib.families.truncated import truncated


class RoundedGaussian:
    """A Gaussian or t family with another E-step, given the cells of some columns.

    Its log-density is the log-probability of a row's cells less the log of their
    widths, so that it compares with a density.
    """

    def __init__(self, family: Any, cells: dict[int, Cells]) -> None:
        self.family, self.cells = family, cells

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "family"), name)

    def _blocks(self, g: Gaussians, y: Any) -> Iterator[tuple[slice, "_Conditioned"]]:
        # Only a lone piece is kept for the statistics, so let the gains be large.
        for index, rows in pieces(y, g.means.size + g.stack.size // 4):
            recorded = derived(rows, _Recorded, self.cells)
            yield index, derived(rows, _Conditioned, recorded, g, self.family)

    def log_density(self, components: Gaussians, y: Any) -> Array:
        """Return the log-densities (n, K) of what was recorded in rows y (n, d)."""
        return np.hstack([part.log_p for _, part in self._blocks(components, y)]).T

    def statistics(self, components: Gaussians, y: Any, resp: Array) -> Any:
        """Return the family's statistics, expected under resp (n, K)."""
        parts = (part.moments(resp[i].T) for i, part in self._blocks(components, y))
        return self.family.as_statistics(resp.sum(axis=0), add_up(parts))


class _Recorded:
    """Rows (n, d): their ``exact`` columns, and in turn the m others, their ``own``."""

    def __init__(self, y: Array, cells: dict[int, Cells]) -> None:
        self.y = y = y.reshape(len(y), -1)
        incomplete = np.setdiff1d(np.flatnonzero(np.isnan(y).any(axis=0)), list(cells))
        self.own = np.r_[incomplete, sorted(cells)]
        self.exact = Block(np.where(np.isin(range(y.shape[1]), self.own), np.nan, y))
        self._cells = {j: column.around(y[:, j]) for j, column in cells.items()}

    def column(
        self, j: int, centre: Array, deviation: Array, dof: Array | None
    ) -> tuple[Array, Array, Array]:
        """Return log p of a column, and its standardised mean and variance: (K, n)."""
        if j in self._cells:
            low, high, width = self._cells[j]
            low, high = (low - centre) / deviation, (high - centre) / deviation
            log_p, mean, left = truncated(low, high, dof)
            return log_p - np.log(width), mean, left
        seen = ~np.isnan(self.y[:, j])
        z = np.where(seen, self.y[:, j] - centre, 0) / deviation
        log_p = log_falloff(z**2, 1, dof) - np.log(deviation) - LOG_2PI / 2
        return seen * log_p, z, 1.0 - seen


class _Conditioned:
    """Each of K components, given what was recorded in each of n rows.

    Given the exact columns, the m others have one ``shared`` covariance. The i-th of
    them then takes removedᵢ gainᵢ gainᵢᵀ from it, which differs from row to row.

    Attributes
    ----------
    log_p : array (K, n)
    gains : array (K, m, m, n)
        How far each column's mean moves with the i-th. A diagonal type has none.
    """

    def __init__(
        self, y: Array, recorded: _Recorded, g: Gaussians, family: Any
    ) -> None:
        self.own = own = recorded.own
        self.given = given = Residuals(recorded.exact, g)
        (K, d, n), m, self.full = given.values.shape, len(own), g.stack.ndim == 3
        shared = given.hidden_covariance(np.full((K, n), 1 / n))[:, own]
        self.shared = shared[:, :, own] if self.full else shared
        self.variances, self.removed, self.moves = np.empty((3, K, m, n))
        self.gains = np.empty((K, m, m * self.full, n))
        dof, self.u = family.degrees_of_freedom(g), None
        if dof is not None:
            # A row of a t is a t again, with more degrees of freedom and a scale u.
            nu = np.reshape(dof, (-1, 1))
            dof, self.u = nu + (d - m), (nu + (d - m)) / (nu + given.distances)
        falloff = log_falloff(given.distances, d - m, None if dof is None else nu)
        self.log_p = given.log_peaks + falloff
        for i, j in enumerate(own):
            centre, variance = self._predict(i)
            deviation = np.sqrt(variance if dof is None else variance / self.u)
            log_p, z, left = recorded.column(j, centre, deviation, dof)
            self.log_p += log_p
            self.variances[:, i], self.removed[:, i] = variance, (1 - left) * variance
            self.moves[:, i] = z * deviation
            if dof is not None:
                self.u = self.u * (dof + 1 - left) / (dof + z**2)
                dof = dof + 1 - left

    def _predict(self, i: int) -> tuple[Array, Array]:
        """Return column i's mean and variance (K, n), and set its later gains."""
        g, j = self.given.gaussians, self.own[i]
        centre = g.means[:, [j]] + self.given.values[:, j]
        if not self.full:
            return centre, self.shared[:, [i]]
        later = self._covariances(i, slice(i, None))
        variance = np.maximum(later[:, 0], ROUNDING * g.variances[:, [j]])
        np.divide(later, variance[:, None], out=self.gains[:, i, i:])
        moved = np.einsum("kin,kin->kn", self.moves[:, :i], self.gains[:, :i, i])
        return centre + moved, variance

    def _covariances(self, i: int, others: slice) -> Array:
        """Return those (K, ., n) of column i with others, given the cells before it."""
        before = self.removed[:, :i] * self.gains[:, :i, i]
        lost = np.einsum("kin,kijn->kjn", before, self.gains[:, :i, others])
        return self.shared[:, i, others, None] - lost

    def moments(self, resp: Array) -> Moments:
        """Return the expected moments under responsibilities (K, n)."""
        given, own, shift = copy(self.given), self.own, self.moves
        removed = resp[:, None] * self.removed
        if self.full:  # a cell also tells of the columns before it
            for i in range(1, len(own)):
                earlier = self._covariances(i, slice(i))
                np.divide(earlier, self.variances[:, [i]], out=self.gains[:, i, :i])
            shift = np.einsum("kin,kijn->kjn", self.moves, self.gains)
        given.values = given.values.copy()
        given.values[:, own] += shift
        moments = given.moments(resp, self.u)
        if self.full:
            gains = self.gains * np.sqrt(removed)[:, :, None]
            moments.scatter[:, own[:, None], own] -= (gains @ gains.mT).sum(axis=1)
        else:
            moments.scatter[:, own] -= removed.sum(axis=2)
        return moments
