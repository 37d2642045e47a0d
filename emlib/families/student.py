"""Student's t: a Gaussian whose covariance is divided, row by row, by a latent u."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from emlib.core.additive import Additive, add_up
from emlib.core.probability import Positive
from emlib.core.protocols import Array, Fixed, Rng
from emlib.data.blocks import derived
from emlib.families import tails
from emlib.families.gaussian.components import Gaussians
from emlib.families.gaussian.family import Gaussian, expected_log_density
from emlib.families.gaussian.moments import Moments
from emlib.families.gaussian.names import named

USUAL_DOF = 4.0  # the default, and where an estimate starts


@dataclass(frozen=True, eq=False, init=False)
class Students(Gaussians):
    """The components of ``StudentT(dof="estimate")``: ``Gaussians``, and a ``dof``.

    While several runs lie side by side, ``dof`` has an entry for each component.

    Examples
    --------
    >>> from emlib.families import Students
    >>> Students([55, 80], [25, 25], dof=7)[::-1].dof
    7.0
    """

    dof: float = USUAL_DOF

    def __init__(
        self,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        dof: float = USUAL_DOF,
    ) -> None:
        super().__init__(means, covariances, covariance_type)
        vars(self).update(dof=_checked_dof(dof))

    @classmethod
    def of(cls, g: Gaussians, dof: ArrayLike) -> Self:
        """Return the same locations and scale matrices, with one ν or with (K,)."""
        new, each = cls.__new__(cls), np.ravel(dof)
        vars(new).update(vars(g), dof=each if np.ptp(each) else float(each[0]))
        return new

    def __getitem__(self, index: Any) -> Self:
        return self.of(super().__getitem__(index), np.full(len(self), self.dof)[index])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the components of several runs as one list."""
        each = [np.full(len(g), getattr(g, "dof", USUAL_DOF)) for g in parts]
        return cls.of(super().concatenate(parts), np.concatenate(each))


def _checked_dof(dof: Any) -> float:
    if not (isinstance(dof, Real) and 0 < float(dof) < np.inf):
        raise ValueError(
            f'dof must be positive and finite, or in StudentT "estimate", not {dof!r}'
        )
    return float(dof)


@dataclass(frozen=True, eq=False)
class ScaledMoments(Additive):
    """What the M-step of Student's t needs, with u the expected scale of a row."""

    counts: Array  # (K,): Σ γ
    moments: Moments  # weighted by γ u
    by_size: Array  # (K, d + 1): Σ γ over the rows that have 0, 1, ..., d values
    unevenness: Array  # (K,): Σ γ (u - 1 - log u), which is 0 if every u is 1
    constant: float  # the terms of Q in log u, which are free of parameters


@dataclass(frozen=True, eq=False)
class StudentT(Gaussian):
    """Heavy-tailed rows (n, d) or (n,), with NaN for a missing value.

    The components are ``Gaussians``, read as locations and scale matrices. The other
    arguments are those of ``Gaussian``.

    Parameters
    ----------
    dof : float or "estimate"
        The degrees of freedom ν. An estimate is one value for all components, between
        0.25 and 1000, and the components are then ``Students``, which hold it. Plain
        ``Gaussians`` start it at 4.

    Examples
    --------
    >>> import numpy as np
    >>> from emlib import run_em
    >>> from emlib.families import Gaussians, StudentT
    >>> from emlib.models import Mixture, MixtureParams
    >>> y = np.random.default_rng(0).standard_t(3, size=2000)
    >>> start = MixtureParams([1], Gaussians([0], [1]))
    >>> fit = run_em(Mixture(StudentT(dof="estimate")), y, start).params
    >>> round(fit.components.dof)
    3
    """

    dof: float | Literal["estimate"] = USUAL_DOF

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._estimates():
            _checked_dof(self.dof)

    @property
    def blocks(self) -> tuple[str, ...]:  # type: ignore[override]
        """The groups of parameters that a model's ``fixed`` may name."""
        return (*Gaussian.blocks, "dof") if self._estimates() else Gaussian.blocks

    def _estimates(self, fixed: Fixed = ()) -> bool:
        return self.dof == "estimate" and "dof" not in fixed

    def degrees_of_freedom(self, components: Gaussians) -> float:
        """Return ν: the family's own, or the estimate that the components hold."""
        if self.dof == "estimate":
            return getattr(components, "dof", USUAL_DOF)
        return self.dof

    def _with_dof(self, components: Gaussians, dof: ArrayLike) -> Gaussians:
        return Students.of(components, dof) if self._estimates() else components

    def _nu(self, components: Gaussians) -> Array:
        return np.reshape(self.degrees_of_freedom(components), (-1, 1))

    def log_density(self, components: Gaussians, y: Any) -> Array:
        """Return the log-densities (n, K) of the values that rows y (n, d) have."""
        table, nu = np.empty((len(components), len(y))), self._nu(components)
        ratios = tails.log_peak_ratio(nu, np.arange(components.means.shape[1] + 1))
        for index, rows in self._blocks(components, y):
            falloff = np.log1p(rows.distances / nu) * ((nu + rows.n_seen) / 2)
            table[:, index] = rows.log_peaks + ratios[:, rows.n_seen] - falloff
        return table.T

    def scales(self, components: Gaussians, y: Any) -> Array:
        """Return E[u | y, z = k], shape (n, K): near 0 for an outlier."""
        blocks, nu = self._blocks(components, y), self._nu(components)
        return np.hstack([(nu + r.n_seen) / (nu + r.distances) for _, r in blocks]).T

    def statistics(self, components: Gaussians, y: Any, resp: Array) -> Any:
        """Return the ``ScaledMoments`` expected under resp (n, K)."""
        blocks, nu = self._blocks(components, y), self._nu(components)
        return add_up(self._statistics(rows, resp[i].T, nu) for i, rows in blocks)

    def _statistics(self, rows: Any, resp: Array, nu: Array) -> ScaledMoments:
        d, m, spread = rows.gaussians.means.shape[1], rows.n_seen, nu + rows.distances
        by_size = resp @ (m[:, None] == np.arange(d + 1.0))
        # Neither of these goes through u, which rounds to 1 when ν is large.
        excess, log_u = (m - rows.distances) / spread, np.log1p(rows.distances / nu)
        log_u = np.log1p(m / nu) - log_u
        power = m / 2 if self._estimates() else d / 2 - 1
        constant = np.vecdot(resp, power * log_u).sum()
        moments = rows.moments(resp, (nu + m) / spread)
        unevenness = np.vecdot(resp, excess - log_u)
        return ScaledMoments(
            by_size.sum(axis=1), moments, by_size, unevenness, constant
        )

    def maximise(
        self, statistics: Any, components: Gaussians, fixed: Fixed = ()
    ) -> Gaussians:
        """Return locations weighted by γu, their scatter divided by Σγ, and any ν."""
        s = statistics
        dof = np.full(len(components), self.degrees_of_freedom(components))
        if self._estimates(fixed) and s.by_size[:, 1:].any():
            S, K = self._by_run(dof).shape
            by_size = s.by_size.reshape(S, K, -1).sum(axis=1)
            unevenness = s.unevenness.reshape(S, K).sum(axis=1)
            dof = tails.best_dof(dof[::K], by_size, unevenness).repeat(K)
        return self._with_dof(
            self._maximise(s.moments, s.counts, components, fixed), dof
        )

    def q(self, components: Gaussians, statistics: Any) -> Any:
        """Return the components' share of Q, in which u is latent as well as z.

        If ν is estimated, it is the tighter bound of ``tails.dof_terms``.
        """
        s, dof = statistics, self.degrees_of_freedom(components)
        terms = tails.dof_terms if self._estimates() else tails.gamma_terms
        rest = s.constant + terms(dof, s.by_size.sum(axis=0), s.unevenness.sum())
        return expected_log_density(components, s.moments, s.counts) + float(rest)

    def bounded(
        self, means: ArrayLike, covariances: ArrayLike, dof: float = USUAL_DOF
    ) -> Gaussians:
        """Do ``Gaussian.bounded``; an estimated ν takes ``dof``, within its range."""
        within = min(max(_checked_dof(dof), tails.FEWEST_DOF), tails.MOST_DOF)
        return self._with_dof(super().bounded(means, covariances), within)

    def allows(self, components: Gaussians) -> bool:
        """Say whether the floor is obeyed, and an estimated ν is within its range."""
        dof = self.degrees_of_freedom(components)
        within = tails.FEWEST_DOF <= dof <= tails.MOST_DOF
        return super().allows(components) and (within or not self._estimates())

    def start(self, y: Array, resp: Array) -> Gaussians:
        """Return components fitted to rows y (n, d) under resp (n, K), softened.

        Each row counts by its u under one robust fit to all, so wild rows hardly do.
        """
        robust = resp * derived(y, _robust_weights)
        return self._with_dof(super().start(y, robust), USUAL_DOF)

    def as_statistics(self, counts: Array, moments: Moments) -> ScaledMoments:
        """Return statistics that keep ν as it is, given Σγ (K,) and the moments."""
        return ScaledMoments(counts, moments, counts[:, None], 0 * counts, 0)

    def n_parameters(self, components: Gaussians, fixed: Fixed = ()) -> int:
        """Return the number of free parameters."""
        return super().n_parameters(components, fixed) + self._estimates(fixed)

    def named(
        self, components: Gaussians, columns: list[str], fixed: Fixed = ()
    ) -> dict[str, float]:
        """Return the locations and scale matrices under names, and "dof"."""
        words = "mean", "squared_scale", "cross_scale"
        values = named(components, columns, fixed, words=words)
        if self._estimates(fixed):
            values["dof"] = Positive(self.degrees_of_freedom(components))
        return values

    def to_vector(self, components: Gaussians, fixed: Fixed = ()) -> Array:
        """Return the vector (p,) of ``Gaussian``, and then any estimated ν."""
        own = [self.degrees_of_freedom(components)] * self._estimates(fixed)
        return np.append(super().to_vector(components, fixed), own)

    def from_vector(
        self, vector: Array, like: Gaussians, fixed: Fixed = ()
    ) -> Gaussians:
        """Invert ``to_vector``."""
        dof = self.degrees_of_freedom(like)
        if self._estimates(fixed):
            vector, dof = vector[:-1], vector[-1]
            if not tails.FEWEST_DOF <= dof <= tails.MOST_DOF:
                raise ValueError(f"dof is {dof:g}, outside the range of an estimate")
        return self._with_dof(super().from_vector(vector, like, fixed), dof)

    def units(self, components: Gaussians, fixed: Fixed = ()) -> Array:
        """Return the size (p,) of each entry of the vector."""
        own = [self.degrees_of_freedom(components)] * self._estimates(fixed)
        return np.append(super().units(components, fixed), own)

    def _noise_like(self, one: Gaussians, rows: Array, rng: Rng) -> Array:
        n_seen = (~np.isnan(rows)).sum(axis=1, keepdims=True)
        shape = (self.degrees_of_freedom(one) + n_seen) / 2
        u = rng.gamma(shape, self.scales(one, rows) / shape)
        return super()._noise_like(one, rows, rng) / np.sqrt(u)

    def sample(self, components: Gaussians, z: Array, rng: Rng) -> Array:
        """Draw rows (n, d), one from component z[i] for each entry of z (n,)."""
        nu = self.degrees_of_freedom(components)
        u = rng.gamma(nu / 2, 2 / nu, size=(len(z), 1))
        return components.means[z] + self._noise(components, z, rng) / np.sqrt(u)


def _robust_weights(y: Array) -> Array:
    """Return u (n, 1) for one t at the medians, as wide as the distances from them."""
    rows = y.reshape(len(y), -1)
    distances = np.nan_to_num(abs(rows - np.nanmedian(rows, axis=0)))
    widths = [
        np.median(column[column > 0]) if column.any() else 1 for column in distances.T
    ]
    size = USUAL_DOF + np.sum((distances / widths) ** 2, axis=1, keepdims=True)
    return np.minimum(np.median(size) / size, 1)
