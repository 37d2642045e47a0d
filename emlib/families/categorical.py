"""Answers to several items, independent within a component: latent classes."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from emlib.core.precision import EMPTY
from emlib.core.probability import (
    HALF_COUNT,
    Probability,
    draw_indices,
    remainder,
    sum_by_run,
    weighted_logs,
)
from emlib.core.protocols import Array, Fixed, Rng, altered
from emlib.data.blocks import derived
from emlib.data.columns import as_text
from emlib.data.named import FEW_LEVELS
from emlib.data.summary import TableSummary
from emlib.data.table import Table, read
from emlib.families.base import BaseFamily
from emlib.families.levels import Categoricals, indicators


@dataclass(frozen=True, eq=False)
class Categorical(BaseFamily):
    """Rows (n,) or (n, d) of any labels, with NaN or None for a skipped answer.

    The components are ``Categoricals``. The levels of each item are those in the data.

    Examples
    --------
    >>> from emlib import run_restarts
    >>> from emlib.families import Categorical
    >>> from emlib.models import Mixture
    >>> answers = [["yes", 1], ["no", 2], ["yes", None], ["yes", 2]]
    >>> fit = run_restarts(Mixture(Categorical(), 1), answers, 1, seed=0).best
    >>> print(fit.params.components.probabilities[0])
    [[0.25 0.75]]
    """

    # The whole table's levels, since a start may see only a sample of its rows.
    _even: Categoricals | None = field(default=None, repr=False)
    blocks = ("probabilities",)
    can_collapse = False
    blockwise = True

    def read(self, data: Any) -> Table:
        """Return the labels as numbers if they all are, and otherwise as text."""
        table = read(data, text=True)
        if table.weights is None or table.weights.all():
            return table
        # A label that only rows of weight 0 have is no level, and so is missing.
        columns = table.rows.reshape(len(table), -1).T
        occurs = np.transpose([np.isin(c, c[table.weights > 0]) for c in columns])
        blank = "" if table.rows.dtype.kind == "U" else np.nan
        rows = np.where(occurs.reshape(table.rows.shape), table.rows, blank)
        return table.but(rows=rows)

    def log_density(self, components: Categoricals, y: ArrayLike) -> Array:
        """Return the log-probability (n, K) of each row's answers in each component."""
        if not isinstance(components, Categoricals):
            raise ValueError(
                "the components must be Categoricals(levels, probabilities)"
            )
        answers = derived(y, indicators, components.levels, components.items)
        p = components.table
        table = np.log(np.where(p > 0, p, 1)) @ answers
        if np.count_nonzero(p) < p.size:  # 0 log 0 is 0, which a product cannot do
            table[(p == 0) @ answers > 0] = -np.inf
        return np.asarray(table).T

    def statistics(self, components: Categoricals, y: ArrayLike, resp: Array) -> Array:
        """Return the expected count (K, ΣL) of each answer, item after item."""
        answers = derived(y, indicators, components.levels, components.items)
        return np.asarray(answers @ resp).T

    def maximise(
        self, statistics: Array, components: Categoricals, fixed: Fixed = ()
    ) -> Categoricals:
        """Return each component's share of each answer, among those who gave one."""
        if "probabilities" in fixed:
            return components
        totals, table = components.totals(statistics), components.table.copy()
        np.divide(statistics, totals, out=table, where=totals > EMPTY)
        return components.but(table)

    def smoothed(self, components: Categoricals, statistics: Array) -> Categoricals:
        """Return the components, with no answer expected less than half a time."""
        least = HALF_COUNT / (1 + components.totals(statistics))
        table = np.maximum(components.table, least)
        return components.but(table / components.totals(table))

    def q(self, components: Categoricals, statistics: Array) -> Any:
        """Return the components' share of Q."""
        tables = components.table.reshape(-1, *statistics.shape)
        return sum_by_run(weighted_logs(statistics, tables), statistics.size)

    def to_vector(self, components: Categoricals, fixed: Fixed = ()) -> Array:
        """Return (p,): each component's probabilities, but for each item's last."""
        free = components.table[:, ~components.last].ravel()
        return free[:0] if "probabilities" in fixed else free

    def from_vector(
        self, vector: Array, like: Categoricals, fixed: Fixed = ()
    ) -> Categoricals:
        """Invert ``to_vector``."""
        if "probabilities" in fixed:
            return like
        last, K = like.last, len(like) * len(np.atleast_2d(vector))
        table = np.zeros((K, len(last)))
        table[:, ~last] = vector.reshape(K, -1)
        table[:, last] = remainder(like.totals(table)[:, last])
        if not table.min() >= 0:
            raise ValueError("probabilities must not be negative or NaN")
        return like.but(table)

    def named(
        self, components: Categoricals, columns: list[str], fixed: Fixed = ()
    ) -> dict[str, float]:
        """Return every probability, under names like "probability[0, smokes=yes]"."""
        items = list(zip(columns, components.levels, components.probabilities))
        return {
            f"probability[{k}, {column}={level}]": Probability(share)
            for k in range(0 if "probabilities" in fixed else len(components))
            for column, levels, p in items
            for level, share in zip(as_text(levels), p[k])
        }

    def named_values(self, components: Categoricals, n_runs: int) -> Array:
        """Return the values (S, m) of ``named``, for S runs side by side."""
        return components.table.reshape(n_runs, -1)

    def adapted(self, summary: TableSummary) -> Self:
        """Return the family with the table's levels; refuse a column of ids."""
        even = Categoricals.even(summary.table)
        for j, levels in enumerate(even.levels):
            if len(levels) > max(FEW_LEVELS, summary.n_rows / 2):
                raise ValueError(
                    f"column {summary.table.quoted(j)} has {len(levels)} labels in "
                    f"{summary.n_rows:.0f} rows, like ids: drop or bin it"
                )
        return altered(self, _even=even)

    def _softened(self, y: Array, rows: Array, resp: Array) -> Categoricals:
        """Fit rows, with one more row that is spread over all the levels of y."""
        even = (self._even or Categoricals.even(Table(y)))[[0] * resp.shape[1]]
        return self.maximise(self.statistics(even, rows, resp) + even.table, even)

    def start(self, y: Array, resp: Array) -> Categoricals:
        """Return the shares of answers under resp (n, K), softened so none is 0."""
        return self._softened(y, y, resp)

    def around(self, rows: Array, y: Array) -> Categoricals:
        """Return components that each lean to the answers in one of K rows of y."""
        return self._softened(y, rows, np.eye(len(rows)))

    def sort_keys(self, components: Categoricals) -> Array:
        """Return keys (K, ΣL) that put first the component with the lowest answers."""
        return -components.table

    def sample(self, components: Categoricals, z: Array, rng: Rng) -> Array:
        """Draw rows (n, d), row i from component z[i]."""
        codes = np.empty((len(components.levels), len(z)), dtype=int)
        for column, table in zip(codes, components.probabilities):
            for k, p in enumerate(table):
                column[z == k] = draw_indices(p, int(np.sum(z == k)), rng)
        text = any(levels.dtype.kind == "U" for levels in components.levels)
        labels = map(as_text, components.levels) if text else components.levels
        return np.column_stack([levels[i] for levels, i in zip(labels, codes)])
