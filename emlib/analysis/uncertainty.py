"""Standard errors from the observed information, and the table that lists them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from emlib.analysis.curvature import N_CHECKS, Axes
from emlib.analysis.functions import Functions
from emlib.analysis.maximum import Maximum
from emlib.analysis.preparing import for_many_steps
from emlib.core.evaluation import vector
from emlib.core.extras import HasLogJoint, HasVector, NamesParameters, Reads, has, need
from emlib.core.precision import LAST_DIGITS, SETTLED
from emlib.core.probability import Ranged, normalise
from emlib.core.progress import progress
from emlib.core.protocols import Array, Model, P, S
from emlib.core.trace import check_params
from emlib.data.blocks import over_blocks, prepared
from emlib.data.columns import is_dask
from emlib.data.table import Table
from emlib.methods.differences import Function, of_vector

Named = Callable[[Any], dict[str, float]]  # a model's ``named``, given the data


def standard_errors(model: Model[P, S], data: Any, params: P) -> Array:
    """Return standard errors (p,) at a maximum, from the observed information.

    They are in the order and on the scale of ``model.to_vector(params)``. A parameter
    at the edge of its range gets NaN, and the errors of the rest assume that it stays.
    Under sampling weights they are the sandwich errors of the weighted likelihood.
    The number of E-steps grows as p if the model has ``q``, and as p² if not.

    Raises
    ------
    ValueError
        If params are not at or very near a maximum, or the model is not identifiable.

    Examples
    --------
    >>> from emlib.analysis import standard_errors
    >>> from emlib.models import Linkage
    >>> print(standard_errors(Linkage(), [125, 18, 20, 34], 0.626821498).round(4))
    [0.0515]
    """
    need(model, HasVector, "a standard error")
    check_params(params)
    return _errors(model, data, params)


def summary(
    model: Model[P, S], data: Any, params: P, level: float = 0.95
) -> pd.DataFrame:
    """Return a frame with a named row for each parameter, and its uncertainty.

    The columns are estimate, se, lower and upper; the interval is the estimate plus or
    minus z standard errors, and covers with probability ``level`` in large samples.
    The rows are those of the model's ``named``, or else the entries of its vector.
    The interval of a ``Probability`` or a ``Positive`` there is cut at its range.
    Edges and errors are as for ``standard_errors``.

    Examples
    --------
    >>> from emlib.analysis import summary
    >>> from emlib.models import Linkage
    >>> print(summary(Linkage(), [125, 18, 20, 34], 0.626821498).round(3))
           estimate     se  lower  upper
    theta     0.627  0.051  0.526  0.728
    """
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    check_params(params)
    named = _naming(model, data)
    values = named(params)
    estimates = pd.Series(values, dtype=float)
    se = _errors(model, data, params, named)
    reach = ndtri((1 + level) / 2) * se
    limits = [getattr(value, "limits", Ranged.limits) for value in values.values()]
    low, high = np.reshape(limits, (-1, 2)).T
    lower, upper = np.clip([estimates - reach, estimates + reach], low, high)
    ends = {"lower": lower, "upper": upper}
    return pd.DataFrame({"estimate": estimates, "se": se, **ends})


def _naming(model: Model[P, S], data: Any) -> Named:
    """Return the function from parameters to the numbers that a summary lists."""
    flat = need(model, HasVector, "a summary")
    if not has(model, NamesParameters):
        return lambda p: {f"parameter[{i}]": v for i, v in enumerate(vector(flat, p))}
    named = model.named
    if is_dask(data):
        data = np.asarray(data[:1])  # the rest stay on the workers
    elif has(model, Reads):
        data = model.read(data)  # once, and not for every difference
    return lambda p: named(p, data)


def _errors(
    model: Model[P, S], data: Any, params: P, named: Named | None = None
) -> Array:
    """Return the errors (k,) of named values, or of the vector, by the delta method."""
    data = for_many_steps(model, data)
    with progress("standard errors") as tick:
        maximum = Maximum(model, data, params, tick)
        axes, free_moves = maximum.axes()
    f, x = _listing(maximum.f, named) if named else np.asarray, maximum.x
    values = f(x)
    if not len(axes.lengths):
        return np.full(len(values), np.nan)
    gradients = (f(x + axes.moves) - f(x - axes.moves)) / (2 * axes.lengths[:, None])
    errors = np.hypot.reduce(gradients, axis=0, initial=0.0)
    errors[~(abs(f(x + free_moves) - values) > _rounding_of(f, x)).any(axis=0)] = np.nan
    if isinstance(data, Table) and data.kind == "sampling":
        errors *= _sandwich(maximum, axes, gradients / errors)
    return np.asarray(errors)


def _listing(f: Functions, named: Named) -> Function:
    """Return the values (k,) that ``named`` lists, without their names if possible."""
    # There are fewer names than values if two columns have the same name.
    if f.width > 1 and len(named(f.params)) == len(f.coordinates(f.params)):
        return f.lift(f.coordinates)
    return of_vector(f.model, f.params, lambda params: [*named(params).values()])


def _rounding_of(f: Function, x: Array) -> Array:
    """Return how far each value (k,) of f can move through rounding in x (p,) alone."""
    shares = np.random.default_rng(0).random((N_CHECKS, len(x)))
    values = f(x * (1 - SETTLED * np.vstack([0 * x, shares])))
    sensitivity = np.fmax.reduce(abs(values - values[0])) / SETTLED
    return np.asarray(LAST_DIGITS / 4 * (abs(values[0]) + sensitivity))


def _sandwich(maximum: Maximum, axes: Axes, gradients: Array) -> Array:
    """Return √Σ (wᵢ sᵢ · g)² (k,), for the rows' scores s and gradients g (m, k)."""
    model, x, moves = maximum.model, maximum.x, axes.moves
    like, width = maximum.f.params, maximum.f.width  # all that a Dask worker is sent

    def each_row(params: Any, rows: Table) -> Array:
        if has(model, HasLogJoint):
            return rows.counts * normalise(model.log_joint(params, rows))[1].T
        singly = (rows[i : i + 1] for i in range(len(rows)))
        return np.array([model.e_step(params, row)[1] for row in singly])

    def of_block(rows: Table) -> Any:
        if not len(rows := rows[rows.counts > 0]):
            return 0.0
        rows = prepared(rows) if width > 1 else rows
        f = of_vector(model, like, partial(each_row, rows=rows), width)
        scores = (f(x + moves) - f(x - moves)).T / (2 * axes.lengths)
        return np.sum((scores @ gradients) ** 2, axis=0)

    return np.asarray(np.sqrt(sum(over_blocks(maximum.f.data, of_block, len(x)))))
