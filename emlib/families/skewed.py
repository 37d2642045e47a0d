"""Families with two positive parameters: the gamma, and the negative binomial.

Rows have shape (n,), or (n, d) with columns independent within a component, and NaN
for a missing value. The components are an array to match: (K, 2), or (K, d, 2).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, gammainc, gammaincc, gammaln, zeta

from emlib.core.precision import EMPTY, FAINT, INNER_STEPS, SETTLED, TINY, TYPED
from emlib.core.probability import HALF_COUNT, Positive, log, proportions_of
from emlib.core.protocols import Array, Fixed, Rng, unchecked
from emlib.data.blocks import derived
from emlib.data.cells import Cells
from emlib.data.summary import TableSummary, check_columns
from emlib.families.base import BaseFamily
from emlib.families.counts import whole_counts
from emlib.families.newton import MOST_SIZE, negative_binomial, size_step
from emlib.families.rows import WeightedRows

LARGE_SHAPE = 1e4  # beyond it, Stirling's series loses fewer digits than log Γ and ψ do
LEAST_SPREAD = 1e-12  # of log mean - mean log: float64 resolves no narrower component


class _TwoParameters(BaseFamily):
    """A family with two positive parameters for each column."""

    def _valid(self, y: Array) -> Array:
        """Return a column, or raise ValueError if the family cannot have some value."""
        raise NotImplementedError

    def _checked(self, components: ArrayLike) -> Array:
        """Return the parameters as (K, d, 2), or raise ValueError."""
        p = np.asarray(components, dtype=float)
        if p.ndim < 2 or p.shape[-1] != 2 or not 0 < p.min() <= p.max() < np.inf:
            raise ValueError(
                f"each component must be a positive {' and '.join(self.parameters)}"
            )
        return p.reshape(len(p), -1, 2)

    def _columns(self, y: Any) -> Array:
        return self._valid(np.asarray(y, dtype=float)).reshape(len(y), -1).T

    def adapted(self, summary: TableSummary) -> Self:
        """Return the family, or raise ValueError if a column cannot be fitted."""
        check_columns(summary.table, self._valid)
        return self

    def from_vector(self, vector: Array, like: Any, fixed: Fixed = ()) -> Array:
        """Return the components of a vector (2 K d,), shaped as like is."""
        return self._checked(vector.reshape(like.shape)).reshape(like.shape)

    def units(self, components: Array, fixed: Fixed = ()) -> Array:
        """Return the size (2 K d,) of each parameter, which is its value."""
        return components.ravel()

    def named(
        self, components: Array, columns: list[str], fixed: Fixed = ()
    ) -> dict[str, float]:
        """Return the parameters, named by column too if there are several."""
        table = self._checked(components)
        tails = [f", {column}" for column in columns] if len(columns) > 1 else [""]
        return {
            f"{self.parameters[i]}[{k}{tails[j]}]": Positive(value)
            for (k, j, i), value in np.ndenumerate(table)
        }

    def start(self, y: Array, resp: Array) -> Array:
        """Return fits under resp (n, K), with every row counting a little in each."""
        soft = resp + resp.mean(axis=1, keepdims=True) / len(y)
        return self.maximise(
            self.statistics(None, y, soft), np.ones((resp.shape[1], *y.shape[1:], 2))
        )

    def around(self, rows: Array, y: Array) -> Array:
        """Return components that each lean towards one of K rows of y."""
        differences = self._columns(y)[:, :, None] - self._columns(rows)[:, None]
        distance = np.nan_to_num(differences**2)
        distance = distance / (distance.mean(axis=(1, 2), keepdims=True) + TINY)
        return cast(Array, self.start(y, 1 / (1 + distance.sum(axis=0))))


@dataclass(frozen=True)
class Gamma(_TwoParameters):
    """Positive values. A component is a shape and a scale, with mean shape × scale.

    Examples
    --------
    >>> import emlib
    >>> from emlib.families import Gamma
    >>> from emlib.models import Mixture
    >>> minutes = emlib.datasets.load_faithful()[:, 0]
    >>> print(f"{emlib.fit(Mixture(Gamma(), 2), minutes, seed=0).log_likelihood:.3f}")
    -276.834
    """

    parameters = ("shape", "scale")
    blockwise = True

    def _valid(self, y: Array) -> Array:
        if (bad := y[(y <= 0) | (y == np.inf)]).size:
            raise ValueError(
                f"a gamma value must be positive and finite, not {bad[0]:g}"
            )
        return y

    def _features(self, y: Array) -> Array:
        """Return 1, y and log y for each column, (d, 3, n); 0 where y is missing."""
        columns = self._columns(y)
        return np.nan_to_num(
            np.stack([columns / columns, columns, np.log(columns)], axis=1)
        )

    def _natural(self, components: ArrayLike) -> Array:
        """Return the coefficients (K, d, 3) of those features in the log-density."""
        shape, scale = np.moveaxis(self._checked(components), -1, 0)
        return np.stack(
            [-gammaln(shape) - shape * np.log(scale), -1 / scale, shape - 1], axis=2
        )

    def log_density(self, components: ArrayLike, y: Any) -> Array:
        """Return the log-density (n, K) of each row under each component."""
        # In terms of y / mean, since for a large shape those coefficients would cancel.
        shape, scale = self._checked(components).T[..., None]
        columns = self._columns(y)[:, None]
        ratio = columns / (shape * scale)
        stirling = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
        exact = shape * np.log(shape) - shape - gammaln(shape)
        peak = np.where(shape < LARGE_SHAPE, exact, stirling) - np.log(columns)
        return np.nansum(peak - shape * (ratio - 1 - np.log(ratio)), axis=0).T

    def statistics(self, components: Any, y: Any, resp: Array) -> Array:
        """Return the sums (K, d, 3) of 1, y and log y under resp (n, K)."""
        return np.moveaxis(derived(y, self._features) @ resp, -1, 0)

    def q(self, components: ArrayLike, statistics: Array) -> float:
        """Return the components' share of Q."""
        return float(np.vdot(self._natural(components), statistics))

    def maximise(
        self, statistics: Array, components: Array, fixed: Fixed = ()
    ) -> Array:
        """Solve log shape - ψ(shape) = log mean - mean log, by Newton's method."""
        count, total, logs = np.moveaxis(statistics, -1, 0)
        mean, mean_log = np.array([total, logs]) / np.maximum(count, TINY)
        spread = np.maximum(np.log(np.maximum(mean, TINY)) - mean_log, LEAST_SPREAD)
        shape = 1 / (2 * spread)  # from below the root, where Newton's steps only rise
        for _ in range(INNER_STEPS):
            excess = np.log(shape) - digamma(shape) - spread
            step = (shape < LARGE_SHAPE) * excess / (shape * zeta(2, shape) - 1)
            shape = shape * (1 + step)
            if abs(step).max() < TYPED:
                break
        new = np.stack([shape, mean / shape], axis=-1)
        return np.where(
            count[..., None] > EMPTY, new, self._checked(components)
        ).reshape(components.shape)

    def sort_keys(self, components: ArrayLike) -> Array:
        """Return the logs of the means (K, d)."""
        return np.log(self._checked(components).prod(axis=2))

    def rounded(self, cells: dict[int, Cells]) -> "Gamma":
        """Return the family of rows whose values in some columns are only cells."""
        return unchecked(_RoundedGamma, cells=cells)

    def sample(self, components: Array, z: Array, rng: Rng) -> Array:
        """Draw a row from component z[i] for each entry of z (n,)."""
        return rng.gamma(components[z, ..., 0], components[z, ..., 1])


class _RoundedGamma(Gamma):
    """The same, scored by the probability of a cell over its width."""

    cells: dict[int, Cells]

    def _exact(self, y: Any) -> Array:
        exact = self._columns(y).T.copy()
        exact[:, list(self.cells)] = np.nan
        return exact

    def _in_cells(self, components: Array, y: Any) -> Iterator[tuple[Array, Array]]:
        """Yield each column's log-density (K, n), and E of 1, y, log y (3, K, n)."""
        for j, cells in self.cells.items():
            values, index = np.unique(self._columns(y)[j], return_inverse=True)
            low, high, width = cells.around(values)
            shape, scale = self._checked(components)[:, j].T[..., None]
            # Under a shape larger by h, a cell's probability gives E y ** h in it.
            h = np.sqrt(TYPED * shape) / 10
            shapes = shape + np.array([0 * h, 1 + 0 * h, h, -h])
            a, b = low.clip(0) / scale, high / scale
            upper = gammaincc(shapes, a) - gammaincc(shapes, b)  # keeps that tail
            p = np.where(a > shape, upper, gammainc(shapes, b) - gammainc(shapes, a))
            p = p.clip(TINY, 1)
            mean = np.clip(shape * p[1] / p[0], a, b) * scale
            logs = digamma(shape) + np.log(p[2] / p[3]) / (2 * h) + np.log(scale)
            logs = np.clip(logs, log(a * scale), np.log(mean))
            expected = np.array([np.ones_like(mean), mean, logs])
            yield np.log(p[0] / width)[:, index], expected[..., index]

    def log_density(self, components: Any, y: Any) -> Array:
        of_cells = sum(table for table, _ in self._in_cells(components, y))
        return super().log_density(components, self._exact(y)) + np.transpose(of_cells)

    def statistics(self, components: Any, y: Any, resp: Array) -> Array:
        sums = super().statistics(components, self._exact(y), resp)
        for j, (_, expected) in zip(self.cells, self._in_cells(components, y)):
            sums[:, j] = np.vecdot(expected, resp.T).T
        return sums


@dataclass(frozen=True)
class NegativeBinomial(_TwoParameters):
    """Counts with variance mean + mean² / size. Each component is a mean and a size."""

    parameters = ("mean", "size")
    can_collapse = False
    inner_steps = INNER_STEPS  # of Newton's method for a size

    def _valid(self, y: Array) -> Array:
        return whole_counts(y)

    def log_density(self, components: ArrayLike, y: Any) -> Array:
        """Return the log-probability (n, K) of each row under each component."""
        mean, size = self._checked(components).T[..., None]
        each = map(negative_binomial, self._columns(y), mean, size)
        return np.nansum(list(each), axis=0).T

    def statistics(self, components: Any, y: Any, resp: Array) -> WeightedRows:
        """Return the rows, with their weights resp (n, K)."""
        return WeightedRows(self._columns(y).T, resp)

    def q(self, components: ArrayLike, statistics: WeightedRows) -> float:
        """Return the components' share of Q."""
        return float(
            np.sum(statistics.resp * self.log_density(components, statistics.rows))
        )

    def maximise(
        self, statistics: WeightedRows, components: Array, fixed: Fixed = ()
    ) -> Array:
        """Return each component's mean count, and its size by Newton's method."""
        new = self._checked(components).copy()
        for column, (mean, size) in zip(statistics.rows.T, new.transpose(1, 2, 0)):
            y, weights = column[seen := ~np.isnan(column)], statistics.resp[seen].T
            held = weights.sum(axis=1) > EMPTY
            weights = proportions_of(weights[held]) * len(y)
            mean[held] = np.maximum(weights @ y / max(len(y), 1), FAINT)
            own = size[held, None]
            for _ in range(self.inner_steps if held.any() else 0):
                own, hoped = size_step(y, mean[held, None], weights, own)
                if hoped < SETTLED:
                    break
            size[held] = own[:, 0]
        return new.reshape(components.shape)

    def smoothed(self, components: Array, statistics: WeightedRows) -> Array:
        """Return the components, with no mean below half a count in all their rows."""
        least = HALF_COUNT / (1 + statistics.resp.sum(axis=0))
        return np.stack(
            [np.maximum(components.T[0], least).T, components[..., 1]], axis=-1
        )

    def allows(self, components: Array) -> bool:
        """Say whether every size is below that at which the law is a Poisson's."""
        return bool(components[..., 1].max() <= MOST_SIZE)

    def sort_keys(self, components: ArrayLike) -> Array:
        """Return the square roots of the means (K, d)."""
        return np.sqrt(self._checked(components)[..., 0])

    def sample(self, components: Array, z: Array, rng: Rng) -> Array:
        """Draw a row from component z[i] for each entry of z (n,)."""
        mean, size = components[z, ..., 0], components[z, ..., 1]
        return rng.poisson(rng.gamma(size, mean / size))
