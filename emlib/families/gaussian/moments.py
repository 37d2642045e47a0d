"""Gaussian statistics in a form that survives large offsets."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emlib.core.precision import TINY
from emlib.core.protocols import Array
from emlib.families.gaussian.covariance import diagonals, outer, times


@dataclass(frozen=True, eq=False)
class Moments:
    """Counts (K,), means (K, d), and scatter about those means.

    The scatter has shape (K, d, d), or (K, d) for the diagonal types. Raw sums of
    squares would cancel when the data lie far from 0; these merge without loss, by
    ``+``, and scale by ``*``.
    """

    counts: Array
    means: Array
    scatter: Array

    @cached_property
    def roots(self) -> Array:
        """Each R with Rᵀ R equal to the scatter, and shaped like it."""
        sizes = np.sqrt(abs(diagonals(self.scatter)))
        if self.scatter.ndim == 2:
            return sizes
        values, axes = np.linalg.eigh(self.scatter / (outer(sizes, False) + TINY))
        return np.asarray(np.sqrt(values.clip(0))[..., None] * axes.mT * sizes[:, None])

    def scatter_about(self, points: Array) -> Array:
        """Return each component's scatter about its row of points (K, d)."""
        shift = outer(self.means - points, self.scatter.ndim == 2)
        return self.scatter + times(self.counts, shift)

    def __add__(self, other: "Moments") -> "Moments":
        counts = self.counts + other.counts
        share = other.counts / np.maximum(counts, TINY)
        step = other.means - self.means
        between = times(self.counts * share, outer(step, self.scatter.ndim == 2))
        # Step from the heavier side: the mean of next to no rows can lie anywhere.
        share = share[:, None]
        means = np.where(
            share < 0.5, self.means + share * step, other.means - (1 - share) * step
        )
        return Moments(counts, means, self.scatter + other.scatter + between)

    def __mul__(self, factor: float) -> "Moments":
        return Moments(self.counts * factor, self.means, self.scatter * factor)
