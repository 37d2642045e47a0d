"""A hidden Markov model whose transitions depend on predictors.

``HMM`` returns one of these when it is given ``transitions_on``.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emlib.core.precision import INNER_STEPS
from emlib.core.protocols import Array, altered
from emlib.data.summary import TableSummary
from emlib.data.table import Table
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
from emlib.models.hmm import HMM, HMMParams, HMMStatistics
from emlib.models.latent import Posterior, if_family_has
from emlib.models.recursions import forward_backward


@dataclass(frozen=True, eq=False)
class GatedStatistics(HMMStatistics):
    """Those of an HMM, and as ``Outcomes`` the expected moves after each step."""

    outcomes: Any = None


class GatedHMM(HMM):
    """An ``HMM`` with ``transitions_on``. Its ``gate`` (K, K, 1 + q) is a parameter.

    The chain's own methods see the transitions as fixed, and the gate is added to them.
    """

    inner_steps = INNER_STEPS  # of Newton's method for the gate

    def __post_init__(self) -> None:
        super().__post_init__()
        if "transition" in self.fixed:
            raise ValueError("transitions that depend on predictors cannot be fixed")

    def adapted(self, summary: TableSummary) -> Self:
        """Return the model with its family adapted; refuse useless predictors."""
        check_given(summary.table)
        return super().adapted(summary)

    def _chain(self, params: HMMParams) -> tuple[Array, Array]:
        chain, free = super()._chain(params)
        return chain, free & (np.arange(len(free)) == 0)

    def _gate(self, params: HMMParams, q: int | None = None) -> Array:
        if params.gate is not None:
            return params.gate
        if q is None:
            raise ValueError(
                "with transitions_on, give the parameters a gate: see HMMParams"
            )
        return constant_gate(params.transition, q)

    def _transitions(self, params: HMMParams, table: Table) -> Array:
        X = given_columns(table)
        return np.exp(log_probabilities(self._gate(params, X.shape[1]), X))

    def forward_backward(
        self, params: HMMParams, sequence: Any
    ) -> tuple[Array, Array, float]:
        """Return a sequence's posterior (T, K), expected transitions (K, K) and ℓ."""
        posterior, moves, log_likelihood = super().forward_backward(params, sequence)
        return posterior, moves.sum(axis=0), log_likelihood

    def expect(self, params: HMMParams, data: Table) -> tuple[Posterior, Any]:
        """Return the posterior (n, K) with the expected moves (n K, K), and ℓ."""
        resp, moves, log_likelihood = forward_backward(*self._problem(params, data))
        moves = moves.swapaxes(1, -2).reshape(-1, *resp.shape[1:])
        return (resp, moves), log_likelihood

    def collect(
        self, params: HMMParams, data: Table, posterior: Posterior
    ) -> GatedStatistics:
        """Return the statistics under what ``expect`` returned."""
        resp = posterior[0]
        moves = posterior[1].reshape(len(resp), -1, *resp.shape[1:])
        plain = super().collect(params, data, (resp, moves.sum(axis=0)))
        outcomes = Outcomes(given_columns(data), moves.swapaxes(1, -2))
        return GatedStatistics(**vars(plain), outcomes=outcomes)

    def m_step(self, statistics: Any, params: HMMParams) -> HMMParams:
        """Return the maximiser of Q plus the log prior."""
        old = self._gate(params, statistics.outcomes.X.shape[1])
        gate = fit_gate(statistics.outcomes, old, self.inner_steps)
        return altered(super().m_step(statistics, params), gate=gate)

    @if_family_has("q")
    def q(self, params: HMMParams, statistics: Any) -> float:
        """Return Q(params | θ'), given the statistics at θ'."""
        no_moves = replace(statistics, transitions=0 * statistics.transitions)
        gate = self._gate(params, statistics.outcomes.X.shape[1])
        return super().q(params, no_moves) + statistics.outcomes.q(gate)

    def to_vector(self, params: HMMParams) -> Array:
        """Return (p,), the gate's free coefficients and then the rest."""
        return np.r_[self._gate(params)[:, 1:].ravel(), super().to_vector(params)]

    def from_vector(self, vector: Array, like: HMMParams) -> HMMParams:
        """Return the parameters of a vector (p,), with any fixed ones from like."""
        gate = with_free(self._gate(like), vector)
        return altered(super().from_vector(vector[gate[:, 1:].size :], like), gate=gate)

    @if_family_has("units")
    def units(self, params: HMMParams) -> Array:
        """Return the size (p,) of each entry of the vector."""
        return np.r_[np.ones(self._gate(params)[:, 1:].size), super().units(params)]

    def n_parameters(self, params: HMMParams) -> int:
        """Return the number of free parameters."""
        return self._gate(params)[:, 1:].size + super().n_parameters(params)

    def named(self, params: HMMParams, data: Any) -> dict[str, float]:
        """Return the gate's coefficients, then the rest, under names."""
        table = self.read(data)
        gate = names_of(self._gate(params), table.columns)
        return gate | super().named(params, table)

    def completed(self, params: HMMParams, table: Table) -> HMMParams:
        """Return a start with a gate, on which the predictors have no effect yet."""
        return altered(params, gate=self._gate(params, given_columns(table).shape[1]))

    def smoothed(self, params: HMMParams, statistics: HMMStatistics) -> HMMParams:
        """Return parameters for new sequences, which may begin in any state."""
        return altered(super().smoothed(params, statistics), gate=params.gate)

    def reordered(self, params: HMMParams, order: Array) -> HMMParams:
        """Return the same fit, with its states in another order (K,)."""
        gate = self._gate(params)[np.ix_(order, order)]
        return altered(super().reordered(params, order), gate=gate - gate[:, :1])

    def separated(self, params: HMMParams, table: Table) -> tuple[str, ...]:
        """Return a sentence if the predictors tell the next state perfectly."""
        moves = forward_backward(*self._problem(params, table))[1]
        outcomes = Outcomes(given_columns(table), moves)
        return (SEPARATION,) if separates(outcomes, self._gate(params)) else ()

    def sample(
        self, params: HMMParams, n: int, seed: Any = None
    ) -> tuple[Array, Array]:
        """Raise ValueError: a draw needs predictors, which ``simulate`` takes."""
        raise ValueError("the transitions depend on predictors: draw with simulate")


HMM._composed = GatedHMM
