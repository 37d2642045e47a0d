"""The columns of a table that a figure shows, and the mixture as they see it."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from emlib.core.protocols import Array
from emlib.data import Table
from emlib.data.named import as_names
from emlib.data.table import read
from emlib.families import Gaussian, Gaussians

Columns = Sequence[Hashable] | str | None


def gaussians_of(params: Any) -> Any:
    """Return the components of some parameters; ValueError unless they are Gaussian."""
    if not hasattr(getattr(params, "components", None), "matrices"):
        raise ValueError("this figure needs a Gaussian mixture, fitted or as params")
    return params.components


def log_gaussians(points: Array, means: Array, matrices: Array) -> Array:
    """Return each Gaussian's log density, (n, K), at points (n, d)."""
    return Gaussian().log_density(Gaussians(means, matrices), points)


def marginal(components: Any, columns: list[int]) -> tuple[Array, Array]:
    """Return the components' means and matrices in some of their columns."""
    return components.means[:, columns], components.matrices[:, columns][:, :, columns]


class View(NamedTuple):
    """A table of the mixture's d columns, and the one or two of them that are drawn."""

    table: Table
    drawn: list[int]
    labels: list[str]
    seen: Array  # which rows (n,) occur, and have a value in each column that is drawn
    points: Array  # those values


def view_of(X: Any, params: Any, columns: Columns = None) -> View:
    """Read a mixture's data, and choose what to draw as ``plots.mixture`` describes."""
    d = gaussians_of(params).means.shape[1]
    wanted = [] if columns is None else list(as_names(columns))
    frame = nw.from_native(X, pass_through=True)
    wider = isinstance(frame, nw.DataFrame) and len(frame.columns) > d == len(wanted)
    if wider and set(wanted) <= set(frame.columns):  # they are the mixture's
        X = frame[:, [frame.columns.index(name) for name in wanted]]
    table = read(X)
    if ((shape := table.rows.shape)[1:] or (1,)) != (d,):
        raise ValueError(f"X must have shape (n, {d}) for this mixture, not {shape}")
    table = table.but(rows=np.asarray(table.matrix, dtype=float))
    drawn, labels = _choose(table, wanted)
    for j in drawn:
        if np.isinf(table.rows[:, j]).any():
            raise ValueError(f"column {table.quoted(j)} holds infinity")
    seen = ~np.isnan(table.rows[:, drawn]).any(axis=1) & (table.counts > 0)
    if not seen.any():
        names = " and ".join(f"column {table.quoted(j)}" for j in drawn)
        raise ValueError(f"no row has a value in {names}")
    return View(table, drawn, labels, seen, table.rows[seen][:, drawn])


def label_of(table: Table, j: int) -> str:
    """Return what a figure calls column j."""
    return table.columns[j] if table.names else f"column {j % len(table.columns) + 1}"


def _choose(table: Table, wanted: list[Any]) -> tuple[list[int], list[str]]:
    """Return the positions of the columns to draw, and their labels."""
    names, first = list(table.headers), [0, 1][: len(table.headers)]
    if all(name in names for name in wanted):
        drawn = [names.index(name) for name in wanted[:2]] or first
        return drawn, [label_of(table, j) for j in drawn]
    # Text that names no column is a label, which must not pass one off as another.
    in_place = all(n not in names or names.index(n) == j for j, n in enumerate(wanted))
    text = all(isinstance(name, str) for name in wanted)
    if not (in_place and text and len(wanted) >= len(first)):
        stranger = next(name for name in wanted if name not in names)
        raise ValueError(f"there is no column {stranger!r}; the columns are {names}")
    return first, wanted[: len(first)]
