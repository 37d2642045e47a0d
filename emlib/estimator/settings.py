"""The estimator's arguments: checking them, and the start that they describe."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from emlib.core.probability import distribution
from emlib.core.protocols import Array
from emlib.families import Gaussian, Gaussians
from emlib.families.gaussian.structures import structure_named
from emlib.fitting.checks import check_count
from emlib.methods import SQUAREM
from emlib.models import MixtureParams
from emlib.models.latent import check_fixed
from emlib.search.partitions import KINDS, nearest, standardise
from emlib.search.plan import Plan
from emlib.search.search import Search

GIVEN_BY = {
    "weights": "weights_init",
    "means": "means_init",
    "covariances": "precisions_init",
}


def check_settings(gm: Any, d: int) -> None:
    """Raise ValueError for an impossible argument, or too large a model."""
    check_count("n_components", gm.n_components)
    check_count("max_iter", gm.max_iter, least=0)
    check_count("verbose_interval", gm.verbose_interval)
    if not _is_auto(gm.n_init):
        check_count('n_init, unless "auto",', gm.n_init)
    for name, value in [("tol", gm.tol), ("reg_covar", gm.reg_covar)]:
        number = isinstance(value, Real) and 0 <= float(value) < np.inf
        if not (number or _is_auto(value)):
            raise ValueError(f'{name} must be "auto" or a number from 0, not {value!r}')
    if gm.init_params not in (kinds := ("auto", *KINDS)):
        raise ValueError(f"init_params must be one of {kinds}, not {gm.init_params!r}")
    check_fixed(gm.fixed, tuple(GIVEN_BY))
    structure_named(gm.covariance_type).check_room(gm.n_components, d)


def _is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def plan_of(gm: Any) -> Plan:
    """Return the plan of the search that the arguments describe."""
    plan = Plan(
        kind=gm.init_params,
        guarded=gm.reg_covar == "auto",
        tol=None if isinstance(gm.tol, str) else gm.tol,
        max_iter=gm.max_iter,
        accelerate=SQUAREM if gm.accelerate else None,
        verbose=bool(gm.verbose),
        every=gm.verbose_interval,
    )
    if not gm.n_init == gm.init_params == "auto":
        plan = replace(plan, moves=0)
    return plan if isinstance(gm.n_init, str) else plan.with_starts(gm.n_init)


class Given:
    """The parts of the start that the user gave, each an array or None."""

    def __init__(self, gm: Any, family: Gaussian, d: int) -> None:
        K, kind = gm.n_components, structure_named(gm.covariance_type)
        for block in gm.fixed:
            if getattr(gm, GIVEN_BY[block]) is None:
                raise ValueError(f"to fix the {block}, give them as {GIVEN_BY[block]}")
        self.family, self.fixed = family, gm.fixed
        self.weights = _array(gm, "weights_init", (K,))
        if self.weights is not None:
            self.weights = distribution(self.weights, "weights_init")
        self.means = _array(gm, "means_init", (K, d))
        self.covariances = precisions = _array(gm, "precisions_init", kind.shape(K, d))
        if precisions is not None:
            factor = kind.checked_factor(precisions, "precisions_init")
            self.covariances = kind.square(factor)
        parts = [x is not None for x in (self.weights, self.means, self.covariances)]
        self.all, self.any = all(parts), any(parts)

    def start(self, search: Search) -> MixtureParams | None:
        """Return the one start that the given parts imply, if they imply one."""
        if self.all:
            return self.complete(None)
        if self.means is None:
            return None
        sample, means = search.sample, self.means
        x, centre, unit = standardise(np.asarray(sample.rows), sample.counts)
        centres = (means - centre) / unit
        if self.family.structure.spherical:  # one unit for all columns
            x, centres = np.nan_to_num(np.asarray(sample.rows) - centre), means - centre
        labels = nearest(x.T, centres)
        for k in range(len(means)):  # equal means share their rows as nested shells
            twins = np.flatnonzero((means == means[k]).all(axis=1))
            if len(twins) > 1:
                rows = np.flatnonzero(np.isin(labels, twins))
                rows = rows[np.sum((x[rows] - centres[k]) ** 2, axis=1).argsort()]
                labels[rows] = twins[np.arange(len(rows)) * len(twins) // len(rows)]
        return search.start_from(np.eye(len(means))[labels])

    def complete(self, rest: Any) -> MixtureParams:
        """Return a start with the given parts, and the others from ``rest``."""
        weights = rest.weights if self.weights is None else self.weights
        means = rest.components.means if self.means is None else self.means
        own = self.covariances
        own = rest.components.covariances if own is None else own
        if "covariances" in self.fixed:  # even if they lie below the floor
            gaussians = Gaussians(means, own, self.family.covariance_type)
            return MixtureParams(weights, gaussians)
        return MixtureParams(weights, self.family.bounded(means, own))


def _array(gm: Any, name: str, shape: tuple[int, ...]) -> Array | None:
    if getattr(gm, name) is None:
        return None
    values = np.array(getattr(gm, name), dtype=float)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite")
    return values
