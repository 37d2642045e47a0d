"""The parametric bootstrap: refits to data that are simulated from a fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from emlib.core.errors import FAILURES
from emlib.core.evaluation import Flattens, flattens, vector
from emlib.core.extras import HasVector, NamesParameters, has, need
from emlib.core.progress import progress
from emlib.core.protocols import Seed
from emlib.fitting.checks import check_count, check_level
from emlib.fitting.describing import describe
from emlib.fitting.estimation import fit_quietly
from emlib.fitting.refitting import FAILED, simulator, state_of, tally, warn_of_refits
from emlib.fitting.results import Fit
from emlib.search.final import overlaps
from emlib.search.plan import REFIT


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The result of ``parametric_bootstrap``.

    Attributes
    ----------
    fit : Fit
    draws : DataFrame
        A row for each refit, and a named column for each parameter.
    states : Series
        How each refit ended: "converged", "not converged", "degenerate" or "failed".
        The draws of one that failed are NaN.
    """

    fit: Fit[Any]
    draws: pd.DataFrame
    states: pd.Series

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Return a frame like ``Fit.summary``, with the errors of the bootstrap.

        The se is the draws' standard deviation, and the interval holds the middle
        ``level`` of them. The bootstrap fails where the curvature of ℓ does: so a
        parameter at the edge of its range gets NaN here too, and a model that cannot
        be identified a ValueError.
        """
        check_level(level)
        fit, draws = self.fit, self.draws
        frame = pd.DataFrame({"estimate": _named(fit, fit.params), "se": draws.std()})
        frame["lower"] = draws.quantile((1 - level) / 2)
        frame["upper"] = draws.quantile((1 + level) / 2)
        if flattens(fit.model, fit.params):
            frame.loc[fit.summary()["se"].isna(), ["se", "lower", "upper"]] = np.nan
        return frame

    def __repr__(self) -> str:
        name, refits = describe(self.fit.model), tally(self.states)
        return f"Bootstrap of {name}: {refits}. See .summary() and .draws"


def parametric_bootstrap(
    fit: Fit[Any], n_samples: int = 200, seed: Seed = None
) -> Bootstrap:
    """Simulate data from a fit, refit, and return the estimates of every refit.

    It serves any model with ``simulate``, so one sequence of an HMM too. The simulated
    data have the size, missing values and predictors of the real ones. Each refit is
    one run from the estimates, and the components of a mixture or an HMM are then
    numbered to match the fit's. A warning counts any refits that are not sound.

    Parameters
    ----------
    fit : Fit
    n_samples : int
        The number of refits. A standard error needs about 200, and the ends of an
        interval nearer 1000.
    seed : int or Generator, optional

    Examples
    --------
    >>> import emlib
    >>> from emlib.families import Poisson
    >>> from emlib.models import HMM
    >>> years, counts = emlib.datasets.load_earthquakes()
    >>> fit = emlib.fit(HMM(Poisson(), 2), counts, seed=0)
    >>> summary = emlib.parametric_bootstrap(fit, 20, seed=0).summary()
    >>> print(list(summary))
    ['estimate', 'se', 'lower', 'upper']
    """
    if not isinstance(fit, Fit):
        raise TypeError(f"fit must come from emlib.fit, and not be {fit!r}")
    check_count("n_samples", n_samples, 2)
    source = simulator(fit.model, fit.data)
    names, rng = list(_named(fit, fit.params)), np.random.default_rng(seed)
    draws, states = np.full((n_samples, len(names)), np.nan), []
    with progress("bootstrap", n_samples) as advance:
        for b in range(n_samples):
            data = source.simulate(fit.params, fit.data, rng)
            try:
                refit = fit_quietly(fit.model, data, rng, fit.params, REFIT)
            except FAILURES as error:
                states.append(FAILED)
                failure = error
            else:
                states.append(state_of(refit))
                draws[b] = list(_named(refit, _aligned(refit, fit.params)).values())
            advance()
    if states.count(FAILED) > n_samples - 2:
        raise ValueError(f"too few refits succeeded; the last failure: {failure}")
    warn_of_refits(states, "The draws hold all but those that failed: see .states")
    return Bootstrap(fit, pd.DataFrame(draws, columns=names), pd.Series(states))


def _named(fit: Fit[Any], params: Any) -> dict[str, float]:
    """Return the numbers that a summary lists, under their names."""
    if has(fit.model, NamesParameters):
        return fit.model.named(params, fit.data)
    values = vector(need(fit.model, Flattens, "a bootstrap without named"), params)
    return {f"parameter[{i}]": value for i, value in enumerate(values)}


def _aligned(refit: Fit[Any], original: Any) -> Any:
    """Return a refit's parameters, numbered to claim the rows that the original's do.

    Sorting by a parameter would not do: where two components are close in it, that
    pushes their draws apart.
    """
    fit = refit._latent
    if not fit or fit.model.size == 1:
        return refit.params
    model, params, rows = fit.model, fit.params, fit.sample
    if model._family.sort_keys(params.components) is None:
        return params  # the family cannot reorder them
    before, after = (model.posterior(p, rows) for p in (original, params))
    shared = overlaps(before, after, rows.counts)
    order = linear_sum_assignment(shared, maximize=True)[1]
    if (order == np.arange(len(order))).all():
        return params
    moved = model.reordered(params, order)
    if model.fixed and flattens(model, params):
        flat = need(model, HasVector, "fixed values")
        moved = flat.from_vector(flat.to_vector(moved), params)
    # Fixed values and known labels can tie a component to its number.
    same_fit = np.allclose(model.posterior(moved, rows), after[:, order])
    return moved if same_fit else params
