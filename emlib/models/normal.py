"""One multivariate normal, with values missing at random."""

from typing import Any

import numpy as np

from emlib.core.additive import split_rows
from emlib.core.errors import CollapseError
from emlib.core.protocols import Array, Rng
from emlib.data import Table
from emlib.data.summary import TableSummary
from emlib.data.table import read
from emlib.families import Gaussian, Gaussians, Moments
from emlib.families.gaussian.names import named
from emlib.models.mixture import Mixture, MixtureParams


def _read(data: Any) -> Table:
    table = read(data)
    if table.known is not None:
        raise ValueError("only a mixture takes known labels")
    return table


class Normal:
    """Rows (n, d) with NaN where missing, perhaps ``Weighted``, from a single normal.

    The parameters are ``Gaussians`` with one component: means (1, d) and covariances
    (1, d, d). The arithmetic is that of the Gaussian mixture.

    Examples
    --------
    >>> from emlib import datasets, run_em
    >>> from emlib.models import Normal
    >>> air, model = datasets.load_airquality(), Normal()
    >>> print(run_em(model, air, model.start(air)).params.means.round(2))
    [[ 41.87 184.85   9.96  77.88]]
    """

    family = Gaussian()
    split = staticmethod(split_rows)

    def row_weights(self, data: Any) -> Array:
        """Return the number of times (n,) that each row counts: 0 if it is empty."""
        return TableSummary(read(data)).table.counts

    def start(self, data: Any) -> Gaussians:
        """Return each column's own mean and variance, with no correlation."""
        y = np.asarray(_read(data).rows, dtype=float)
        return self.family.around(np.full_like(y[:1], np.nan), y)

    def as_mixture(self, params: Gaussians) -> tuple[Mixture, MixtureParams]:
        """Return the same model and parameters, as a mixture of one."""
        if not isinstance(params, Gaussians):
            raise TypeError("the parameters must be Gaussians([mean], [covariance])")
        if len(params) != 1:
            raise ValueError(f"Normal takes one component, not {len(params)}")
        return Mixture(self.family, 1), MixtureParams([1.0], params)

    def e_step(self, params: Gaussians, data: Any) -> tuple[Moments, float]:
        """Return the expected moments of whole rows, and ℓ of the entries seen."""
        mixture, one = self.as_mixture(params)
        statistics, log_likelihood = mixture.e_step(one, _read(data))
        return statistics.components, log_likelihood

    def m_step(self, statistics: Moments, params: Gaussians) -> Gaussians:
        """Return the mean (1, d) and covariance (1, d, d) that maximise Q."""
        if not statistics.counts.any():
            raise ValueError("every row has weight zero")
        try:
            return self.family.maximise(statistics, params)
        except CollapseError:
            raise CollapseError(
                "the covariance collapsed: the complete rows are too few for the "
                "columns, or some columns fix another; drop columns, or use emlib.fit, "
                "which has a floor"
            ) from None

    def log_joint(self, params: Gaussians, data: Any) -> Array:
        """Return each row's log-density (n, 1), over the entries seen."""
        return self.family.log_density(params, _read(data).rows)

    def allows(self, params: Gaussians) -> bool:
        """Say whether the covariance obeys the floor, which only ``fit`` sets."""
        return self.family.allows(params)

    def q(self, params: Gaussians, statistics: Moments) -> float:
        """Return Q(params | θ'), given the statistics at θ'."""
        return self.family.q(params, statistics)

    def to_vector(self, params: Gaussians) -> Array:
        """Return (p,), the mean and then the covariance's upper triangle by rows."""
        return self.family.to_vector(params)

    def from_vector(self, vector: Array, like: Gaussians) -> Gaussians:
        """Return the parameters of a vector (p,)."""
        return self.family.from_vector(vector, like)

    def units(self, params: Gaussians) -> Array:
        """Return the size (p,) of each entry of the vector."""
        return self.family.units(params)

    def n_parameters(self, params: Gaussians) -> int:
        """Return the number of free parameters."""
        return self.family.n_parameters(params)

    def named(self, params: Gaussians, data: Any) -> dict[str, float]:
        """Return values under names like "mean[wind]" and "covariance[ozone, wind]"."""
        return named(params, read(data).columns, numbered=False)

    def simulate(self, params: Gaussians, data: Any, rng: Rng) -> Table:
        """Draw data like these: as many rows, with the same values missing."""
        mixture, one = self.as_mixture(params)
        return mixture.simulate(one, data, rng)

    def draw_missing(self, params: Gaussians, data: Any, rng: Rng) -> Array:
        """Return a copy (n, d) of the rows with each NaN drawn given the rest."""
        y = _read(data).rows
        return self.family.draw_missing(params, y, np.ones((len(y), 1)), rng)

    def impute(self, params: Gaussians, data: Any) -> Array:
        """Return a copy (n, d) of the rows with each NaN at its conditional mean."""
        return self.family.impute(params, _read(data).rows, np.ones((len(data), 1)))


class Murray:
    """Murray's (1977) example: incomplete pairs (n, 2), from a normal with mean 0.

    The parameters (3,) are the two variances and the correlation.
    """

    _normal = Normal()
    split = staticmethod(split_rows)

    def _expand(self, params: Any) -> Gaussians:
        if np.shape(params) != (3,):
            raise ValueError(f"expected two variances and a correlation, not {params}")
        a, b, rho = params
        if not (a > 0 and b > 0 and abs(rho) < 1):
            raise ValueError(
                f"variances {a}, {b} with correlation {rho} are not positive definite"
            )
        cross = rho * np.sqrt(a * b)
        return Gaussians([[0, 0]], [[[a, cross], [cross, b]]])

    def e_step(self, params: Any, data: Any) -> tuple[Moments, float]:
        """Return the expected moments of whole rows, and ℓ of the entries seen."""
        return self._normal.e_step(self._expand(params), data)

    def m_step(self, statistics: Moments, params: Any) -> Array:
        """Return the parameters (3,) that maximise Q."""
        new = self._normal.family.maximise(statistics, self._expand(params), ("means",))
        (a, cross), (_, b) = new.covariances[0]
        return np.array([a, b, cross / np.sqrt(a * b)])

    def q(self, params: Any, statistics: Moments) -> float:
        """Return Q(params | θ'), given the statistics at θ'."""
        return self._normal.q(self._expand(params), statistics)

    def to_vector(self, params: Any) -> Array:
        """Return the parameters as an array (3,)."""
        return np.array(params, dtype=float)

    def from_vector(self, vector: Array, like: Any) -> Array:
        """Return the parameters (3,), or raise ValueError if they are impossible."""
        self._expand(vector)
        return vector

    def random_start(self, data: Any, rng: Rng) -> Array:
        """Draw parameters (3,) on the scale of Murray's data."""
        return rng.uniform([0.5, 0.5, -0.9], [4, 4, 0.9])
