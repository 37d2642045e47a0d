"""Rounded values: fits are compared by the probability of the recorded cells.

A density can be made as high as one likes on a grid, but a probability cannot pass 1.
"""

from typing import Any

import numpy as np

from emlib.core.precision import TYPED
from emlib.core.protocols import altered
from emlib.core.run import run_em
from emlib.data.blocks import prepared
from emlib.data.summary import TableSummary
from emlib.families.base import with_defaults
from emlib.families.product import families_of
from emlib.methods.squarem import SQUAREM
from emlib.models.latent import LatentComponents
from emlib.search.degeneracy import diagnose
from emlib.search.plan import SEARCH_STEPS

RANKING_TOL = 0.05  # in ℓ, of a run that only ranks a fit: far less than BIC can tell
CELL_STEPS = 50  # the most, of the refit to cells


def with_rounding_floor(
    model: LatentComponents, given: LatentComponents, summary: TableSummary
) -> LatentComponents:
    """Return a model with the variance of each column's rounding as a floor.

    Below it, EM sheds a component's rows until one value is left. A floor that the
    user has ``given`` stays as it is.
    """
    users = iter(families_of(given.family))

    def raised(family: Any, part: TableSummary) -> Any:
        if getattr(next(users), "floor", 0) is not None:
            return family
        floor = np.maximum(family.floor, part.scales(family.responses).rounding)
        return family if np.all(floor == family.floor) else altered(family, floor=floor)

    return model.map_families(raised, summary)


def rests_on_floor(model: LatentComponents, params: Any) -> bool:
    """Say whether some variance is at the model's floor."""

    def raised(family: Any, _: None) -> Any:
        floor = getattr(family, "floor", None)
        return family if floor is None else altered(family, floor=floor * (1 + TYPED))

    return not model.map_families(raised).allows(params)


def on_cells(model: LatentComponents, summary: TableSummary) -> LatentComponents | None:
    """Return the model of the recorded cells, if it has one and a column is coarse."""

    def rounded(family: Any, part: TableSummary) -> Any:
        if not hasattr(family, "rounded"):
            return family
        if not (scales := part.scales(with_defaults(family).responses)).cells:
            return family
        if hasattr(family, "floor"):
            # A cell's probability has a limit, so its column needs only a low floor.
            own = scales.floor if family.floor is None else family.floor
            coarse = np.isin(range(len(scales.floor)), list(scales.cells))
            family = altered(
                family, floor=np.where(coarse, scales.floor, own), ridge=0.0
            )
        return family.rounded(scales.cells)

    searched = model.with_attributes(inner_steps=SEARCH_STEPS)
    new = searched.map_families(rounded, summary)
    return None if new is searched else new


def recorded_score(
    model: LatentComponents, params: Any, summary: TableSummary
) -> float | None:
    """Return the cells' objective at its nearby maximum, less any penalty.

    Rounding and clipping bias the density's estimates. Without the refit, a spare
    component could win by making up for that. With no coarse column, return None.
    """
    if (rounded := on_cells(model, summary)) is None:
        return None
    sample = summary.sample if summary.table.lengths is None else summary.table
    table = prepared(sample) if summary.is_whole else summary.table
    with np.errstate(all="ignore"):
        trace = run_em(
            rounded,
            table,
            params,
            method=SQUAREM(),
            stop="log_likelihood",
            tol=RANKING_TOL * summary.design_effect,
            max_iter=CELL_STEPS,
            on_fall="stop",
            keep_iterates=False,
        )
        resp = rounded.posterior(trace.params, sample)
        return (
            trace.objective
            - diagnose(model, trace.params, summary, sample, resp).collapse_penalty
        )
