"""``fit``: one call that finds the best fit of any model."""

import warnings
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from emlib.analysis.spelling import misspelt
from emlib.core.evaluation import flattens
from emlib.core.extras import HasRandomStart, has
from emlib.core.plain import Plain
from emlib.core.precision import ROUNDING
from emlib.core.progress import progress
from emlib.core.protocols import Model, P, Rng, altered, check_instance
from emlib.data.summary import TableSummary
from emlib.data.table import Table, read
from emlib.fitting.checks import check_count
from emlib.fitting.labels import are_labelled_by_value
from emlib.fitting.results import Fit
from emlib.methods.squarem import SQUAREM
from emlib.models.distributed import OnDask
from emlib.models.latent import LatentComponents
from emlib.models.mixture import Mixture
from emlib.models.normal import Normal
from emlib.search.final import Outcome
from emlib.search.plan import LONG, Length, Plan
from emlib.search.restarts import run_restarts
from emlib.search.search import Search

USUAL = Plan()
RESTARTS = 20  # for a model that the search cannot serve
CHAIN_BLOCKS = {"weights", "initial"}  # with no start, these are fixed at equal values


@dataclass(frozen=True, eq=False)
class Job:
    """The fitting of a mixture or an HMM to the user's data, from any given start."""

    search: Search
    source: Any
    start: Any = None
    ordered: bool = True

    def finish(self, effort: Length = LONG) -> Fit[Any]:
        """Run to the end from the start, or from the best that the search has found."""
        outcome = self.search.finish(self.start, self.ordered, effort)
        return Fit._of(outcome, self.search.summary, self.source)

    def run(self) -> Fit[Any]:
        """Search, unless there is a start, and finish."""
        if self.start is None:
            self.search.explore()
        return self.finish()


def fit(
    model: Model[P, Any],
    data: Any,
    *,
    seed: Any = None,
    start: P | None = None,
    starts: int | None = None,
    max_iter: int | None = None,
) -> Fit[P]:
    """Find the best fit of a model, and say if it is degenerate or unfinished.

    A mixture or an HMM gets the search that ``GaussianMixture`` runs. Any other model
    gets restarts from its ``random_start``, or one run from its ``start(data)``.

    Parameters
    ----------
    model : Model
        A mixture or an HMM needs its number of components, unless there is a start.
    data
        In a form that the model takes. A frame's columns name the parameters.
    seed : int or Generator, optional
    start : optional
        Parameters for a single run, in place of the search. It also gives the values
        of any that the model holds ``fixed``.
    starts : int, optional
        How many fresh starts to try, if not the usual number.
    max_iter : int, optional
        The cap on the iterations of any one run.

    Examples
    --------
    >>> import emlib
    >>> from emlib.families import Poisson
    >>> from emlib.models import HMM
    >>> years, counts = emlib.datasets.load_earthquakes()
    >>> fit = emlib.fit(HMM(Poisson(), 2), counts, seed=0)
    >>> print(f"{fit.log_likelihood:.2f}", fit.params.components.round(1))
    -341.88 [15.4 26. ]
    """
    rng, plan = np.random.default_rng(seed), plan_for(starts, max_iter)
    for slip in misspelt(model):
        warnings.warn(slip, stacklevel=2)
    with progress("fitting"):
        result = fit_quietly(model, data, rng, start, plan)
        if getattr(start, "labelled", None) is None and are_labelled_by_value(result):
            result = fit_quietly(model, data.but(at_random=True), rng, start, plan)
    result._warn()
    return result


def fit_quietly(
    model: Any, data: Any, rng: Rng, start: Any = None, plan: Plan = USUAL
) -> Fit[Any]:
    """Do ``fit``, with no warning."""
    check_instance(model, "model")
    if isinstance(model, OnDask):
        raise TypeError("fit takes a Dask array as it is: pass the model inside OnDask")
    if type(model) is Normal:
        return _as_normal(model, data, rng, start, plan)
    if not isinstance(model, LatentComponents):
        return _restarted(model, data, rng, start, plan)
    summary = TableSummary(model.read(data))
    if start is None:
        return Job(search_for(model, summary, plan, rng), data).run()
    _check_size(model := model.sized_for(start), summary)
    return Job(Search(model, summary, plan, rng), data, start, ordered=False).run()


def plan_for(starts: int | None, max_iter: int | None) -> Plan:
    """Return the default plan, but for what the user asked."""
    for name, value in [("starts", starts), ("max_iter", max_iter)]:
        if value is not None:
            check_count(name, value)
    plan = Plan(max_iter=max_iter or Plan.max_iter)
    return plan.with_starts(starts) if starts else plan


def search_for(
    model: LatentComponents, summary: TableSummary, plan: Plan, rng: Rng
) -> Search:
    """Return a search, or raise ValueError if the model asks for too much."""
    if held := set(model.fixed) - CHAIN_BLOCKS:
        raise ValueError(f"to fix the {min(held)}, give their values in a start")
    _check_size(model, summary)
    return Search(model, summary, plan, rng)


def _check_size(model: LatentComponents, summary: TableSummary) -> None:
    if model.size > max(n := len(summary.table), summary.n_rows):
        raise ValueError(f"{model.size} components are more than the {n} rows")


def _as_normal(model: Normal, data: Any, rng: Rng, start: Any, plan: Plan) -> Fit[Any]:
    """Fit one normal as a mixture of one, which has a floor and a diagnosis."""
    start = start and model.as_mixture(start)[1]
    table = read(data, lazy=True)
    if table.known is not None:
        raise ValueError("only a mixture takes known labels")
    one = Mixture(model.family, 1)
    fit = fit_quietly(one, table, rng, start, replace(plan, tol=ROUNDING))
    trace = replace(fit.trace, iterates=[params := fit.params.components])
    model = altered(model, family=cast(Mixture, fit.model).family)
    return altered(fit, model=model, params=params, trace=trace, source=data)


def _restarted(model: Any, data: Any, rng: Rng, start: Any, plan: Plan) -> Fit[Any]:
    summary = TableSummary(data) if isinstance(data, Table) else None
    table = summary.table if summary else data
    if start is not None:
        starts = [start]
    elif has(model, HasRandomStart):
        n = RESTARTS if plan.scaled else plan.starts
        starts = [model.random_start(table, rng) for _ in range(n)]
    elif own_start := getattr(model, "start", None):
        starts = [own_start(table)]
    else:
        name = type(model).__name__
        raise TypeError(f"{name} has no random_start: write one, or pass start=...")
    method = SQUAREM() if flattens(model, starts[0]) else Plain()
    cap = {} if plan.max_iter == Plan.max_iter else {"max_iter": plan.max_iter}
    best = run_restarts(
        cast(Any, model), table, starts, method=method, keep_iterates=False, **cap
    ).best
    return Fit._of(Outcome(model, best, best.params), summary, data)
