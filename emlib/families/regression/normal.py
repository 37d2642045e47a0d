"""Linear regression with normal errors."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from emlib.core.errors import CollapseError
from emlib.core.precision import EMPTY, ROUNDING, SETTLED
from emlib.core.protocols import Array, Fixed, Rng, altered, unchecked
from emlib.data.cells import Cells
from emlib.data.summary import TableSummary
from emlib.families.regression.base import BaseRegression, Design
from emlib.families.regression.lines import Lines
from emlib.families.regression.squares import (
    FAR_AT_START,
    Squares,
    least_squares,
    with_responses,
)
from emlib.families.truncated import truncated


@dataclass(frozen=True, eq=False)
class Regression(BaseRegression):
    """A response that is a line in the predictors, plus normal error.

    The data are a tuple (X, y) of predictors (n, p) or (n,) and a response (n,), or one
    table. An intercept is added, and a predictor that holds text becomes an indicator
    for each level but the first. A NaN response is missing at random. The components
    are ``Lines`` with variances.

    Parameters
    ----------
    floor : float, optional
        The least variance. ``emlib.fit`` sets a tiny one in the response's units.
    response : name of a column, optional
        By default the last.
    predictors : names of columns, optional
        By default all the others.
    shared : names of predictors
        Those whose slope is the same in every component.

    Examples
    --------
    >>> import pandas as pd
    >>> from emlib import datasets, run_em
    >>> from emlib.families import Lines, Regression
    >>> from emlib.models import Mixture, MixtureParams
    >>> table = pd.read_csv(datasets.path("co2_gnp"))
    >>> start = MixtureParams([0.25, 0.75], Lines([8, 1], [-1, 1], [4, 1]))
    >>> trace = run_em(Mixture(Regression()), (table["gnp"], table["co2"]), start)
    >>> print(f"{trace.log_likelihood:.5f}", trace.params.components.slopes.T.round(2))
    -66.93977 [[-0.02  0.68]]
    """

    floor: float | None = None
    blocks = ("variances", "coefficients")
    dispersion = "variances"
    blockwise = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.floor is not None and not (
            isinstance(self.floor, Real) and float(self.floor) > 0
        ):
            raise ValueError(
                "the floor of a Regression is its least variance, and must be a "
                f"positive number, not {self.floor!r}"
            )

    def mean(self, components: Lines, y: ArrayLike) -> Array:
        """Return each row's expected response (n, K) in each component."""
        return self._linear(components, y)

    def log_density(self, components: Lines, y: ArrayLike) -> Array:
        """Return the log-density (n, K) of each response, given its predictors."""
        design = self._design(components, y)
        variances = self._extra(components)[:, None]
        heights = design.y - components.origins[:, -1:]
        residuals = heights - components.above_origins(design.X)
        table = -0.5 * (residuals**2 / variances + np.log(2 * np.pi * variances))
        return self._for_all_rows(table, design, y)

    def statistics(self, components: Lines, y: ArrayLike, resp: Array) -> Squares:
        """Return the sums of squares and products under resp (n, K)."""
        design = self._design(components, y)
        return Squares.of(design.X, design.y, resp[design.seen].T)

    def maximise(
        self, statistics: Squares, components: Lines, fixed: Fixed = ()
    ) -> Lines:
        """Return each component's weighted least squares, and its mean square.

        Shared slopes depend on the variances, so the two are then fitted by turns.
        """
        lines, counts = components, statistics.counts
        tied = self._shared(components).any()
        for _ in range(self.inner_steps if tied else 1):
            old = self._extra(lines)
            if "coefficients" not in fixed:
                weights = np.sqrt(old.min() / old)[:, None, None] if tied else 1
                lines = self._fit(
                    Squares(statistics.points, statistics.roots * weights), lines
                )
            if "variances" not in fixed:
                squares = np.sum(statistics.residuals(lines) ** 2, axis=1)
                variances = np.divide(
                    squares, counts, out=old.copy(), where=counts > EMPTY
                )
                lines = self._bounded(lines, variances, statistics)
            if tied and abs(self._extra(lines) / old - 1).max() < SETTLED:
                break
        return lines

    def _bounded(self, lines: Lines, variances: Array, statistics: Squares) -> Lines:
        if self.floor is not None:
            return lines.but(variances=np.maximum(variances, self.floor))
        noise = (10 * ROUNDING) ** 2 * np.sum(statistics.roots[:, :, -1] ** 2, axis=1)
        lost = variances * statistics.counts <= noise + EMPTY * variances
        lost &= (statistics.counts > EMPTY) | (variances == 0)
        if lost.any():
            raise CollapseError(
                f"the rows of component {lost.argmax()} lie exactly on a line; "
                "use fewer components or a floor"
            )
        return lines.but(variances=variances)

    def q(self, components: Lines, statistics: Squares) -> float:
        """Return the components' share of Q."""
        variances = self._extra(components)
        squares = np.sum(statistics.residuals(components) ** 2, axis=1) / variances
        return -0.5 * float(
            squares.sum() + statistics.counts @ np.log(2 * np.pi * variances)
        )

    def allows(self, components: Lines) -> bool:
        """Say whether every variance obeys the floor."""
        return bool(self._extra(components).min() >= (self.floor or 0))

    def adapted(self, summary: TableSummary) -> Self:
        """Return the family with a floor in the response's units, unless it has one."""
        family = super().adapted(summary)
        response = with_responses(summary.sample)[:, -1]
        if not np.ptp(response):
            raise ValueError("the response is constant")
        # A line can be far more precise than the spread of the responses suggests.
        floor = float(100 * ROUNDING * np.ptp(response)) ** 2
        return altered(family, floor=floor) if self.floor is None else family

    def covariance_roots(self, components: Lines) -> Array:
        """Return the standard deviation (K, 1) about each line."""
        return np.sqrt(self._extra(components))[:, None]

    def rounded(self, cells: dict[int, Cells]) -> "Regression":
        """Return the family of responses that are known only to lie in cells."""
        return unchecked(_RoundedRegression, **vars(self), cells=cells[0])

    def start(self, y: Array, resp: Array) -> Lines:
        """Return least squares under resp (n, K), with softened variances."""
        design, K = self._design(None, y), resp.shape[1]
        sums = Squares.of(design.X, design.y, resp[design.seen].T)
        lines = self._fit(sums, _pooled(design.X, design.y)[[0] * K], FAR_AT_START)
        squares, counts = np.sum(sums.residuals(lines) ** 2, axis=1), sums.counts
        # Every component gains one imaginary row with the average square.
        size = self.components_per_run or K
        one = size / max(len(y), size * counts.mean())
        variances = (squares + one * squares.mean()) / (counts + one * counts.mean())
        return self._bounded(lines, variances, sums)

    def redraw(self, components: Lines, z: Array, y: Array, rng: Rng) -> Array:
        """Draw new responses at the predictors of y, row i from component z[i]."""
        means = self.mean(components, y)[np.arange(len(y)), z]
        deviations = np.sqrt(self._extra(components)[z])
        drawn = means + deviations * rng.standard_normal(len(y))
        return np.column_stack([y[:, :-1], np.where(np.isnan(y[:, -1]), np.nan, drawn)])


class _RoundedRegression(Regression):
    """The same lines, scored by the probability of a response's cell over its width."""

    cells: Cells

    def _given_cells(self, lines: Lines, design: Design) -> tuple[Array, Array, Array]:
        """Return each cell's log-density, and the mean and variance in it, (K, m)."""
        low, high, width = self.cells.around(design.y)
        centre, scale = lines.at(design.X), self.covariance_roots(lines)
        log_p, mean, variance = truncated(
            (low - centre) / scale, (high - centre) / scale
        )
        return log_p - np.log(width), centre + mean * scale, variance * scale**2

    def log_density(self, components: Lines, y: ArrayLike) -> Array:
        design = self._design(components, y)
        return self._for_all_rows(self._given_cells(components, design)[0], design, y)

    def statistics(self, components: Lines, y: ArrayLike, resp: Array) -> Squares:
        design = self._design(components, y)
        _, means, variances = self._given_cells(components, design)
        sums = Squares.of(design.X, means, weights := resp[design.seen].T)
        unseen = np.sqrt(np.vecdot(weights, variances))
        sums.roots[:, -1, -1] = np.hypot(sums.roots[:, -1, -1], unseen)
        return sums


def _pooled(X: Array, y: Array) -> Lines:
    """Return one line through all the rows."""
    flat = Lines([0], np.zeros((1, X.shape[1])))
    sums = Squares.of(X, y, np.ones((1, len(y))))
    return least_squares(sums, flat, np.zeros(X.shape[1], bool), 1, FAR_AT_START)
