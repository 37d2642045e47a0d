"""The distribution of the steps that follow a sequence, under an HMM."""

from typing import Any

import numpy as np
import pandas as pd

from emlib.core.protocols import Array
from emlib.data.columns import as_text
from emlib.data.sequences import lengths_of
from emlib.data.table import Table
from emlib.families import Categoricals
from emlib.families.product import Part, parts_of
from emlib.models import HMM

FEW_VALUES = 100  # among more, some go undrawn, and each stands for an interval
DRAWS = 200_000  # values drawn from a component, to find where its density lies


def forecast(
    model: HMM, params: Any, table: Table, steps: int, level: float
) -> pd.DataFrame:
    """Do ``Fit.forecast``, after the one sequence in a table."""
    parts = parts_of(model.family, params.components, table)
    if params.gate is not None or any(part.is_conditional for part in parts):
        raise ValueError(
            "a forecast of this model needs future predictors. Add those rows to the "
            "sequence, with missing responses, and pass it to posteriors or sample"
        )
    if (n := len(lengths_of(table))) > 1:
        raise ValueError(f"there are {n} sequences: pass the one to continue as data")
    path = [model.posterior(params, table)[-1]]
    for _ in range(steps):
        path.append(path[-1] @ params.transition)
    states, index = np.array(path[1:]), pd.RangeIndex(1, steps + 1, name="step")
    columns: dict[str, dict[str, Any]] = {}
    for part in parts:
        for j, name in enumerate(part.table.columns):
            if not isinstance(own := part.components, Categoricals):
                columns[name] = _numeric(part, j, states, level)
                continue
            for label, p in zip(as_text(own.levels[j]), own.probabilities[j].T):
                no_interval = {"lower": np.nan, "upper": np.nan}
                columns[f"{name}={label}"] = {"mean": states @ p} | no_interval
    of_states = {f"state {k}": column for k, column in enumerate(states.T)}
    frames = {name: pd.DataFrame(x | of_states, index) for name, x in columns.items()}
    if len(frames) == 1:
        return frames.popitem()[1]
    return pd.concat(frames, names=["column"])


def _numeric(part: Part, j: int, states: Array, level: float) -> dict[str, Any]:
    """Return column j's mean and quantiles (h,), given the states' shares (h, K)."""
    each = [_distribution(part, j, k) for k in range(states.shape[1])]
    means = [values @ mass for values, mass in each]
    grid = np.unique(np.concatenate([values for values, _ in each]))
    cdfs = [np.r_[0, mass.cumsum()][x.searchsorted(grid, "right")] for x, mass in each]
    tails, table = [(1 - level) / 2, (1 + level) / 2], np.array(cdfs)
    places = [(weights @ table).searchsorted(tails) for weights in states]
    lower, upper = grid.take(places, mode="clip").T
    return {"mean": states @ means, "lower": lower, "upper": upper}


def _distribution(part: Part, j: int, k: int) -> tuple[Array, Array]:
    """Return sorted values (m,) of column j, and their mass (m,) in component k.

    The values are drawn, since only the family knows their range. Each then counts by
    the density, which leaves almost no error of sampling.
    """
    if not hasattr(part.family, "sample"):
        raise part.family._lacks("a forecast", "sample")
    n, rng = DRAWS // len(part.table.columns), np.random.default_rng(0)
    rows = part.family.sample(part.components, np.full(n, k), rng)
    values = np.unique(rows.reshape(n, -1)[:, j]).astype(float)
    mass = part.densities(j, values)[:, k]
    if len(values) > FEW_VALUES:
        mass = mass * np.gradient(values)
    return values, mass / mass.sum()
