"""Counts of events in an exposure, which keep their accuracy at any size.

A Poisson count y with mean μ has log-probability y log μ - μ - log y!. When y is large,
these terms all but cancel. The same number is ``log_peak(y) - shortfall(y, μ)``, and
nothing cancels there. Heads and tails are two such counts, given their sum.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from emlib.core.precision import EMPTY
from emlib.core.probability import expected_log, sum_by_run
from emlib.core.protocols import Array
from emlib.families.tails import stirling

LARGE = 1000  # up to this count, the usual formulas lose less than 1e-11
SERIES_LIMIT = 0.01  # below this, three terms of the series reach full precision


def log_peak(y: Array) -> Array:
    """Return the Poisson log-probability of each count y when its mean is y."""
    some = np.where(y == 0, 1, y)
    return np.where(y == 0, 0, -stirling(some) - np.log(2 * np.pi * some) / 2)


def shortfall(y: Array, mean: Array) -> Array:
    """Return y log(y / mean) - y + mean: the log-probability lost if mean is not y."""
    with np.errstate(all="ignore"):
        v = (mean - y) / (mean + y)  # log(mean / y) = 2 (v + v³/3 + v⁵/5 + ...)
        w = v * v
        near = v * (mean - y - 2 * y * w * (1 / 3 + w * (1 / 5 + w / 7)))
        # A vanishing count can outlast its own mean, which underflows first.
        far = mean - y - np.where(y > EMPTY, y * np.log(mean / y), 0)
        return np.where(abs(v) < SERIES_LIMIT, near, far)


@dataclass(frozen=True, eq=False)
class Events:
    """Expected events (K, m), their exposure (K, m), and the most that Q can be.

    They merge by ``+``, and scale by ``*``.
    """

    events: Array
    exposure: Array
    highest: float

    @property
    def rates(self) -> Array:
        """The events (K, m) in one unit of exposure, or 0 where there is none."""
        return self.events / np.where(self.exposure > 0, self.exposure, 1)

    def q(self, rates: Array) -> Any:
        """Return Q at rates (K, m), or as (S,) at those of S runs."""
        means = self.exposure * rates.reshape(-1, *self.events.shape)
        return self.highest - sum_by_run(shortfall(self.events, means), means[0].size)

    def __add__(self, other: Self) -> Self:
        sums = self.events + other.events, self.exposure + other.exposure
        rates = Events(*sums, 0).rates
        return type(self)(*sums, self.q(rates) + other.q(rates))

    def __mul__(self, factor: float) -> Self:
        return type(self)(
            self.events * factor, self.exposure * factor, self.highest * factor
        )


class Tosses(Events):
    """Events (K, 2 d) that are the heads of d columns, and then their tails."""

    @property
    def heads(self) -> Array:
        """The expected heads (K, d)."""
        return self.events[:, : self.events.shape[1] // 2]

    @property
    def tails(self) -> Array:
        """The expected tails (K, d)."""
        return self.events[:, self.events.shape[1] // 2 :]


class Counted:
    """Rows y as a family counts them: events (n, m), each in an exposure (n, m).

    A log-probability is linear in these and a constant, which make up the ``features``.
    If the counts are so large that its terms would cancel, it is instead the constant
    less the shortfall.
    """

    def __init__(self, y: Array, family: Any) -> None:
        self.events, self.exposure = family.events(y)
        self.large = max(self.events.max(), self.exposure.max()) > LARGE
        term = log_peak if self.large else _small_term
        self.constant = term(self.events).sum(axis=1)
        if family.totals is Tosses:  # less that of their sum, which appears twice
            self.constant -= term(self.exposure).sum(axis=1) / 2
        self.features = np.vstack([self.events.T, self.exposure.T, self.constant])

    def log_probability(self, rates: Array) -> Array:
        """Return the log-probability (K, n) of each row at each of rates (K, m)."""
        if self.large:
            lost = [
                shortfall(self.events, self.exposure * r).sum(axis=1) for r in rates
            ]
            return self.constant - lost
        logs = np.log(np.where(rates > 0, rates, 1))
        table = np.hstack([logs + 1, -rates, np.ones((len(rates), 1))]) @ self.features
        if not rates.all():
            table[(rates == 0) @ self.events.T > 0] = -np.inf
        return table

    def totals(self, resp: Array) -> tuple[Array, Array, float]:
        """Return the fields of the ``Events`` expected under resp (K, n)."""
        sums, m = resp @ self.features.T, self.events.shape[1]
        events, exposure = sums[:, :m], sums[:, m:-1]
        rates = Events(events, exposure, 0).rates
        if self.large:
            table = np.where(resp > EMPTY, self.log_probability(rates), 0)
            return events, exposure, float(np.sum(resp * table))
        return events, exposure, float(sums[:, -1].sum() + expected_log(events, rates))


def _small_term(y: Array) -> Array:
    """Return -y - log y! for whole counts, by looking each up."""
    counts = np.arange(y.max() + 1)
    return (-counts - gammaln(counts + 1))[y.astype(int)]
