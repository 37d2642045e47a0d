"""Mixtures with weights on predictors, groups of rows, or a component for noise.

``Mixture`` returns one of these when it is given such an option.
"""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from emlib.core.additive import split_rows
from emlib.core.precision import EMPTY, INNER_STEPS, TINY
from emlib.core.probability import expected_log, log
from emlib.core.protocols import Array, Rng, altered
from emlib.data.blocks import is_prepared, prepared
from emlib.data.named import as_frame, as_names, chosen
from emlib.data.sequences import firsts, split_sequences
from emlib.data.summary import TableSummary
from emlib.data.table import Table
from emlib.families.base import with_defaults
from emlib.families.product import families_of
from emlib.models.gate import (
    SEPARATION,
    Outcomes,
    check_given,
    constant_gate,
    fit_gate,
    given_columns,
    log_probabilities,
    names_of,
    separates,
    with_free,
)
from emlib.models.latent import by_run, if_family_has
from emlib.models.mixture import Mixture, MixtureParams, MixtureStatistics, log_labels


@dataclass(frozen=True, eq=False)
class ComposedStatistics(MixtureStatistics):
    """Those of a mixture, the gate's ``Outcomes``, and the noise's share of Q."""

    outcomes: Any = 0.0
    noise: float = 0.0


class ComposedMixture(Mixture):
    """A ``Mixture`` with ``weights_on``, ``groups`` or ``noise``.

    With groups, a table's rows are sorted by group. Each row then has the log joint of
    its whole group, and counts in ℓ and in the weights as its share of that group.
    """

    inner_steps = INNER_STEPS  # of Newton's method for the gate
    _box: Array | None = None  # the lower and upper limits (2, d) of the noise

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.noise not in (True, False):
            raise ValueError(f"noise must be True or False, not {self.noise!r}")
        if self._gated and ("weights" in self.fixed or self.concentration != 1):
            raise ValueError(
                "weights that depend on predictors cannot be fixed, or have a prior"
            )
        densities = all(with_defaults(f).can_collapse for f in families_of(self.family))
        if self.noise and not densities:
            raise ValueError(
                "noise is a density on a box, so every family must be a density too"
            )

    @property
    def _gated(self) -> bool:
        return bool(as_names(self.weights_on))

    @property
    def n_classes(self) -> int:
        """The number of components, the noise included."""
        return self.size + self.noise

    # Reading

    def read(self, data: Any) -> Table:
        """Return the data as a table, with the rows of each group together."""
        table = self._family.read(data) if not is_prepared(data) else data
        if self.groups is None or table.lengths is not None:
            return cast(Table, table)
        if isinstance(data, Table) and data.layout is not None:
            # Rows that have been picked out of a table stand alone.
            return table.but(lengths=np.ones(len(table), int))
        codes = pd.factorize(chosen(as_frame(data), [self.groups]).iloc[:, 0])[0]
        if (codes < 0).any():
            raise ValueError(
                f"column {self.groups!r} has no group in row {codes.argmin()}"
            )
        order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
        table = table[order].but(lengths=sizes, order=order, at_random=True)
        self._check_groups(table, sizes)
        return table

    def _check_groups(self, table: Table, sizes: Array) -> None:
        """Raise ValueError if the rows of a group differ in predictors or labels."""
        X, starts = given_columns(table), firsts(sizes)
        for _, j in np.argwhere(X - X[starts].repeat(sizes, axis=0))[:1]:
            raise ValueError(
                f"column {table.quoted(j)} varies within a group, so it cannot predict "
                "the component of a whole group"
            )
        if (known := table.known) is not None:
            highest = np.maximum.reduceat(known, starts).repeat(sizes)
            for row in np.flatnonzero(table.as_given((known >= 0) & (known < highest))):
                raise ValueError(f"row {row} and another of its group differ in label")

    _in_memory = read

    def _fitted_box(self) -> Array:
        if self._box is None:
            raise ValueError(
                "the box of the noise is that of the whole table: use a fit's model"
            )
        return self._box

    def _box_of(self, table: Table) -> Array:
        if self._box is not None:
            return self._box
        y = _responses(table)[table.counts > 0]
        box = np.array([np.nanmin(y, axis=0), np.nanmax(y, axis=0)])
        for j in np.flatnonzero(box[0] == box[1]):
            name = table.quoted(np.arange(len(table.columns))[table.responses][j])
            raise ValueError(
                f"column {name} is constant, so the noise has no box: drop it"
            )
        return box

    def adapted(self, summary: TableSummary) -> Self:
        """Return the model with its family adapted, and the box of any noise."""
        table = summary.table
        if self.groups is not None and table.kind == "sampling":
            raise ValueError(
                "sampling weights are for independent rows, not for groups"
            )
        if self._gated:
            check_given(table)
            responses = np.array(table.columns)[table.responses]
            for name in as_names(self.weights_on):
                if str(name) in responses:
                    raise ValueError(
                        f"column {name!r} is fitted by a family, so it cannot also "
                        "predict the weights"
                    )
        box = self._box_of(table) if self.noise else None
        return altered(super().adapted(summary), _box=box)

    def _shares(self, table: Table) -> Array:
        """Return how much (n,) each row counts in ℓ and in the weights."""
        if table.lengths is None:
            return table.counts
        totals = np.add.reduceat(table.counts, firsts(table.lengths))
        return table.counts / np.maximum(totals, TINY).repeat(table.lengths)

    # The E-step

    def _log_noise(self, table: Table) -> Array:
        seen = ~np.isnan(_responses(table))
        return -(seen @ np.log(np.diff(self._box_of(table), axis=0)[0]))

    def log_weights(self, params: MixtureParams, data: Any) -> Array:
        """Return each row's log-probability (n, K) of each component, a priori."""
        table, weights = self.read(data), params.weights
        if params.gate is None:
            return np.broadcast_to(log(weights), (len(table), *weights.shape))
        return log_probabilities(params.gate, given_columns(table))

    def log_joint(self, params: MixtureParams, data: Any) -> Array:
        """Return log p(yᵢ, zᵢ = k) (n, K); with groups, yᵢ is the row's whole group."""
        table, (*runs, K) = self.read(data), params.weights.shape
        log_density = self._on(table).log_density(params.components, table.rows)
        if log_density.shape[1] != np.prod(runs) * (K - self.noise):
            raise ValueError(
                "the start must be MixtureParams(weights, components, noise=True)"
            )
        joint = by_run(log_density, (*runs, K - self.noise)).T
        if self.noise:
            noise = np.broadcast_to(self._log_noise(table), joint[:1].shape)
            joint = np.concatenate([joint, noise])
        if table.lengths is not None:
            joint = np.where(table.counts > 0, joint, 0) * table.counts
        if table.known is not None:
            joint = joint + log_labels(params, table.known).T
        if table.lengths is not None:
            by_group = np.add.reduceat(joint, firsts(table.lengths), axis=-1)
            joint = by_group.repeat(table.lengths, axis=-1)
        return joint.T + self.log_weights(params, table)

    def row_weights(self, data: Any) -> Array:
        """Return how much (n,) each row of ``log_joint`` counts in ℓ."""
        return self._shares(self.read(data))

    def posterior(self, params: MixtureParams, data: Any) -> Array:
        """Return the responsibilities (n, K), in the order in which the rows came."""
        resp = super().posterior(params, table := self.read(data))
        return resp if table is data else table.as_given(resp)

    def statistics(
        self, params: MixtureParams, data: Any, q: Array
    ) -> ComposedStatistics:
        """Return the statistics expected under responsibilities q (n, K)."""
        table = self.read(data)
        resp, counted = (q.T * table.counts).T, (q.T * self._shares(table)).T
        own = resp[..., : q.shape[-1] - self.noise].reshape(len(q), -1)
        return ComposedStatistics(
            counted.sum(axis=0),
            self._on(table).statistics(params.components, table.rows, own),
            0.0 if table.known is None else counted[table.known >= 0].sum(axis=0),
            Outcomes(given_columns(table), counted) if self._gated else 0.0,
            self._log_noise(table) @ resp[..., -1] if self.noise else 0.0,
        )

    def e_step(
        self, params: MixtureParams, data: Any
    ) -> tuple[MixtureStatistics, float]:
        """Return the expected statistics and ℓ."""
        table = self.read(data)
        return super().e_step(self.completed(params, table), prepared(table))

    # The M-step, and the parameters

    def m_step(self, statistics: Any, params: MixtureParams) -> MixtureParams:
        """Return the parameters that maximise Q plus the log prior."""
        new = super().m_step(statistics, params)
        if not self._gated:
            return new
        gate = self._gate(params, statistics.outcomes.X)
        if "weights" not in self.fixed:  # as they are in the other steps of ECM
            gate = fit_gate(statistics.outcomes, gate, self.inner_steps)
        return altered(new, gate=gate)

    def _gate(self, params: MixtureParams, X: Array) -> Array:
        if params.gate is None:
            return constant_gate(params.weights, X.shape[1])
        return params.gate

    @if_family_has("q")
    def q(self, params: MixtureParams, statistics: Any) -> float:
        """Return Q(params | θ'), given the statistics at θ'."""
        value = super().q(params, statistics) + statistics.noise
        if params.gate is None:
            return value
        of_weights = expected_log(statistics.counts, params.weights)
        return value - of_weights + statistics.outcomes.q(params.gate)

    def _free_weights(self, params: MixtureParams) -> Array:
        if not self._gated:
            return super()._free_weights(params)
        if params.gate is None:
            raise ValueError(
                "with weights_on, give the parameters a gate: see MixtureParams"
            )
        return params.gate[1:].ravel()

    def _with_weights(self, like: MixtureParams, vector: Array) -> MixtureParams:
        if like.gate is None:
            return super()._with_weights(like, vector)
        return altered(like, gate=with_free(like.gate, vector))

    def named(self, params: MixtureParams, data: Any) -> dict[str, float]:
        """Return the weights or the gate, then the family's parameters, under names."""
        named = super().named(params, table := self.read(data))
        if params.gate is None:
            return named
        rest = {k: v for k, v in named.items() if not k.startswith("weight[")}
        return names_of(params.gate, table.columns) | rest

    def completed(self, params: MixtureParams, table: Table) -> MixtureParams:
        """Return a start with a gate, on which the predictors have no effect yet."""
        if self._gated:
            params = altered(params, gate=self._gate(params, given_columns(table)))
        return super().completed(params, table)

    def reordered(self, params: MixtureParams, order: Array) -> MixtureParams:
        """Return the same fit, with its components in another order (K,)."""
        new = super().reordered(params, order)
        if params.gate is None:
            return new
        gate = params.gate[np.r_[order[: self.size], self.size : self.n_classes]]
        return altered(new, gate=gate - gate[0])

    def separated(self, params: MixtureParams, table: Table) -> tuple[str, ...]:
        """Return a sentence if the predictors tell the components apart perfectly."""
        if params.gate is None:
            return ()
        counts = np.exp(self.log_weights(params, table)) * self._shares(table)[:, None]
        outcomes = Outcomes(given_columns(table), counts)
        return (SEPARATION,) if separates(outcomes, params.gate) else ()

    def has_empty_component(self, statistics: Any) -> bool:
        """Say whether a component holds no rows; the noise need hold none."""
        counts = statistics.counts
        return bool(counts[: len(counts) - self.noise].min() <= EMPTY * counts.sum())

    # Drawing

    def split(self, data: Any, n_blocks: int) -> list[Any]:
        """Cut the rows into blocks, with no group divided."""
        table = self.read(data)
        if self.noise:
            self._fitted_box()  # or each block would have its own
        split = split_rows if table.lengths is None else split_sequences
        return split(table, n_blocks)

    @if_family_has("around")
    def random_start(self, data: Any, rng: Rng) -> MixtureParams:
        """Return equal weights, and broad components around random rows."""
        table, K = self.read(data), self.n_classes
        components = self._random_components(self.size, table, rng)
        start = MixtureParams(np.full(K, 1 / K), components, noise=self.noise)
        return self.completed(start, table)

    def _draw(
        self, params: MixtureParams, table: Table, rng: Rng
    ) -> tuple[Array, Array]:
        edges = np.exp(self.log_weights(params, table)).cumsum(axis=1)[:, :-1]
        z = (edges < rng.random((len(table), 1))).sum(axis=1)
        if table.lengths is not None:
            z = z[firsts(table.lengths)].repeat(table.lengths)
        K, family = len(params.components), self._on(table)
        rows = family.redraw(params.components, np.minimum(z, K - 1), table.rows, rng)
        rows = np.array(rows, float)
        if self.noise:
            y, (low, high) = _responses(table.but(rows=rows)), self._box_of(table)
            replaced = (z == K)[:, None] & ~np.isnan(y)
            y = np.where(replaced, rng.uniform(low, high, y.shape), y)
            rows.reshape(len(rows), -1)[:, table.responses] = y
        return rows, z

    @if_family_has("sample")
    def sample(
        self, params: MixtureParams, n: int, seed: Any = None
    ) -> tuple[Any, Array]:
        """Draw n rows, each from a group of its own, and their components (n,)."""
        if self._gated:
            raise ValueError("the weights depend on predictors: draw with simulate")
        rng, K = np.random.default_rng(seed), len(params.components)
        z = rng.choice(len(params.weights), size=n, p=params.weights)
        rows = self._family.sample(params.components, np.minimum(z, K - 1), rng)
        if self.noise:
            low, high = self._fitted_box()
            rows[z == K] = rng.uniform(low, high, rows[z == K].shape)
        return rows, z


def _responses(table: Table) -> Array:
    """Return the columns (n, d) that the families are of."""
    return np.asarray(table.matrix[:, table.responses])


Mixture._composed = ComposedMixture
