"""Making sure that the likelihoods of several models are of the same thing."""

import math
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from emlib.core.protocols import Array
from emlib.data.blocks import over_blocks
from emlib.data.cells import Cells
from emlib.data.sequences import read_sequences
from emlib.data.summary import TableSummary
from emlib.families import Gamma, Gaussian
from emlib.families.product import Part, parts_of, request_of
from emlib.fitting.describing import describe
from emlib.fitting.results import Fit
from emlib.models import HMM, Mixture, Normal
from emlib.models.latent import LatentComponents

Summaries = dict[int, TableSummary]  # by the model's place in a list


def one_reading(models: list[Any], data: Any) -> tuple[Summaries, Array | None]:
    """Return the table of each mixture, HMM or normal, and any columns kept.

    Raise ValueError unless all are models of the same columns.
    """
    latent = {i: x for i, model in enumerate(models) if (x := _as_latent(model))}
    # A list of sequences is steps to an HMM, so it is steps to a mixture too.
    chained = any(isinstance(model, HMM) for model in latent.values())
    gaussian = all(_has_plain_gaussians(latent.get(i)) for i in range(len(models)))
    shared: dict[Any, TableSummary] = {}
    scored: dict[tuple[str, ...], str] = {}
    summaries, kept = {}, None
    for i, model in latent.items():
        key = isinstance(model, HMM), repr(request_of(model.family))
        if key not in shared:
            rows, listed = data, isinstance(data, list | np.ndarray | pd.Series)
            if chained and listed and not isinstance(model, HMM):
                rows = read_sequences(data, model._family)[:]
            table, own = model.read(rows), model._family.responses
            responses = np.array(table.columns)[table.responses][own]
            scored.setdefault(tuple(sorted(responses.tolist())), describe(models[i]))
            shared[key] = TableSummary(table)
            if gaussian:
                shared[key], kept = without_constants(shared[key])
        summaries[i] = shared[key]
    if len(scored) > 1:
        (a, first), (b, second) = list(scored.items())[:2]
        raise ValueError(
            f"the likelihoods do not compare: that of {first} is of the columns "
            f"{list(a)}, and that of {second} of {list(b)}. Rank them separately"
        )
    return summaries, kept


def _as_latent(model: Any) -> LatentComponents | None:
    if type(model) is Normal:
        return Mixture(model.family)
    return model if isinstance(model, LatentComponents) else None


def _has_plain_gaussians(model: Any) -> bool:
    """Say whether a model is of Gaussians, with no setting for each column."""
    if model is None or not isinstance(model.family, Gaussian):
        return False
    return model.family.prior is None and np.asarray(model.family.floor).ndim == 0


def without_constants(summary: TableSummary) -> tuple[TableSummary, Array | None]:
    """Return a table less any constant columns, and then the numbers of the rest.

    Such a column has no density, and some covariance structures could exploit it.
    """
    varies = summary.scales().varies
    if not varies.all() and not summary.is_whole:
        level = np.nanmax(summary.sample.matrix, axis=0)
        differ = over_blocks(summary.table, lambda b: (abs(b.rows - level) > 0).any(0))
        varies = varies | np.any(differ, axis=0)
    if varies.all() or not varies.any():
        return summary, None
    kept = np.flatnonzero(varies)
    return TableSummary(summary.table.keeping(kept)), kept


def log_cell_volumes(fits: list[Fit[Any]]) -> list[float]:
    """Return what turns each fit's ℓ into a log-probability, where others' are one."""
    parts = [
        parts_of(x.model.family, x.params.components, x.summary.sample) if x else []
        for x in (fit._latent for fit in fits)
    ]
    discrete = {
        column
        for family, _, table in chain(*parts)
        for column in table.columns[family.responses]
        if not family.can_collapse
    }
    return [
        sum(_log_cell_volume(part, discrete) for part in own) / fit.design_effect
        for fit, own in zip(fits, parts)
    ]


def _log_cell_volume(part: Part, discrete: set[str]) -> float:
    family, components, sample = part
    if not isinstance(family, Gamma) and family.covariance_roots(components) is None:
        return 0.0  # not known to be a density
    total = 0.0
    for j in (j for j in part.responses if sample.columns[j] in discrete):
        column = part.column(j)
        values = np.unique(column[seen := ~np.isnan(column)])
        step = Cells(values).step if len(values) > 1 else 0
        if not step and (values % 1).any():
            raise ValueError(
                f"a density and a probability do not compare on column "
                f"{sample.quoted(j)}, whose values lie on no grid. Rank them separately"
            )
        total += math.log(step or 1) * (sample.counts @ seen)
    return total
