"""The responses that a fit expects, or draws, in rows whose other columns are given."""

from typing import Any, cast

import numpy as np
import pandas as pd

from emlib.core.protocols import Array, Rng, altered
from emlib.data.blocks import prepared
from emlib.data.columns import is_dask
from emlib.data.named import as_frame, check_finite, chosen
from emlib.data.table import Table, is_missing
from emlib.families import Lines
from emlib.families.base import BaseFamily
from emlib.families.product import Part, parts_of
from emlib.fitting.checks import check_in_memory
from emlib.fitting.describing import describe
from emlib.models.latent import LatentComponents


class _Unseen(BaseFamily):
    """A family whose rows tell nothing, so that a posterior is the prior."""

    def log_density(self, components: Any, y: Any) -> Array:
        return np.zeros((len(y), len(components)))


def regressions(model: LatentComponents, params: Any, table: Table) -> list[Part]:
    """Return those parts of a fit that are regressions."""
    parts = parts_of(model.family, params.components, table)
    return [part for part in parts if isinstance(part.components, Lines)]


def with_response(data: Any, response: Any, fitted: Table) -> Any:
    """Return new rows with an empty column for a response, if they lack one."""
    of_sequences = isinstance(data, list) and fitted.lengths is not None
    if of_sequences and all(hasattr(x, "shape") or isinstance(x, tuple) for x in data):
        return [with_response(sequence, response, fitted) for sequence in data]
    if isinstance(data, tuple | Table) or is_dask(data):
        return data
    frame = as_frame(data).copy()
    by_position = not fitted.names or isinstance(frame.columns, pd.RangeIndex)
    if fitted.layout is None and by_position:
        if frame.shape[1] == len(fitted.columns):
            return data
        return frame.to_numpy(), np.full(len(frame), np.nan)
    if response not in frame:
        frame[response] = np.nan
    return chosen(frame, fitted.names or ()) if fitted.layout is None else frame


def expected(
    model: LatentComponents, params: Any, table: Table, by_component: bool
) -> Array:
    """Do ``Fit.predict`` on a table."""
    if len(parts := regressions(model, params, table)) != 1:
        raise ValueError(
            f"predict is for a model with one regression, and {describe(model)} has "
            f"{len(parts)}. For the component of each row, use labels or posteriors"
        )
    check_in_memory(table, "predict")
    family, components, own = cast(Any, parts[0])
    check_finite(own.keeping(np.arange(len(own.columns) - 1)))
    means = family.mean(components, own.rows)
    if not by_component:
        rows = np.array(table.rows)
        rows[:, table.responses] = np.nan
        unseen = altered(model, family=_Unseen())
        prior = unseen.posterior(params, prepared(table.but(rows=rows)))
        means = np.average(means, axis=1, weights=prior[:, : means.shape[1]])
    return table.as_given(means)


def drawn(model: Any, params: Any, table: Table, n: int, rng: Rng) -> Any:
    """Draw n rows with the columns of a table, for a model that needs no predictors."""
    parts = parts_of(model.family, params.components, table)
    if params.gate is not None or any(part.is_conditional for part in parts):
        raise ValueError(
            f"{describe(model)} draws at given predictors or trials. Leave n out to "
            "draw at those of the fit, or pass others as data"
        )
    if not hasattr(model, "sample"):
        raise model._family._lacks("sample", "sample")
    rows = model.sample(params, n, rng)[0]
    if isinstance(rows, pd.DataFrame):
        return rows
    if table.names:
        return pd.DataFrame(rows.reshape(n, -1), columns=list(table.names))
    return rows.reshape(n, *table.rows.shape[1:])


def drawn_like(model: Any, params: Any, table: Table, rng: Rng) -> Any:
    """Draw the responses of each row of a table, even those that it lacks."""
    check_in_memory(table, "sample without n")
    rows = np.array(table.rows)
    columns = rows.reshape(len(rows), -1)
    given = np.ones(columns.shape[1], bool)
    given[table.responses] = False
    # Simulation keeps a missing value missing, so each gets a placeholder.
    possible = ~is_missing(columns[:, given]).any(axis=1)
    columns[np.ix_(possible, ~given)] = 0
    like = prepared(table.but(rows=rows, weights=None, known=None))
    new = model.simulate(params, like, rng)
    responses = {
        part.table.headers[j]: part.column(j)
        for part in parts_of(model.family, params.components, new)
        for j in part.responses
    }
    frame = pd.DataFrame({name: table.as_given(x) for name, x in responses.items()})
    if table.names:
        return frame
    flat = frame.shape[1] == 1 and (table.rows.ndim == 1 or given.any())
    return frame.to_numpy()[:, 0] if flat else frame.to_numpy()
