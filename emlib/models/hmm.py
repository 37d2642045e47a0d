"""A hidden Markov model over any family."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from emlib.core.additive import Additive
from emlib.core.precision import EMPTY, FAINT, ROUNDING
from emlib.core.probability import (
    HALF_COUNT,
    Probability,
    distribution,
    frozen,
    log,
    proportions_of,
    sum_by_run,
    weighted_logs,
    with_last,
)
from emlib.core.protocols import Array, Rng, unchecked
from emlib.data import Table
from emlib.data.blocks import prepared
from emlib.data.named import as_names
from emlib.data.sequences import (
    firsts,
    is_grid,
    lengths_of,
    pick,
    read_sequences,
    split_sequences,
)
from emlib.models.latent import (
    LatentComponents,
    Posterior,
    as_components,
    by_run,
    if_family_has,
)
from emlib.models.recursions import draw_states, forward_backward, viterbi

STICKINESS = 0.7  # how much of a random start's chain just stays put


@dataclass(frozen=True, eq=False, init=False)
class HMMParams:
    """The first state's distribution (K,), transitions (K, K), and K components.

    ``transition[j, k]`` is the probability that state k follows state j. Under
    ``transitions_on`` it is an average over the steps, and ``gate[j, k]`` holds
    the intercept and slopes of the log odds of that move against one to state 0.
    """

    initial: Array
    transition: Array
    components: Any
    gate: Array | None = field(default=None, repr=False)

    def __init__(
        self,
        initial: ArrayLike,
        transition: ArrayLike,
        components: Any,
        *,
        gate: ArrayLike | None = None,
    ) -> None:
        initial = distribution(initial, "initial")
        transition = distribution(transition, "each row of transition", ndim=2)
        K = len(initial)
        if (shape := transition.shape) != (K, K):
            raise ValueError(f"transition must have shape {(K, K)}, not {shape}")
        components = as_components(components, K)
        vars(self).update(initial=initial, transition=transition, components=components)
        vars(self).update(gate=None if gate is None else frozen(gate))


@dataclass(frozen=True, eq=False)
class HMMStatistics(Additive):
    """Expected first states (K,) and transitions (K, K), and the family's own."""

    first: Array
    transitions: Array
    components: Any

    @property
    def counts(self) -> Array:
        """The expected steps (K,) in each state."""
        return self.first + self.transitions.sum(axis=-2)


@dataclass(frozen=True, eq=False)
class HMM(LatentComponents):
    """A mixture whose component follows a Markov chain; its EM is Baum-Welch.

    The parameters are ``HMMParams``. The data are one sequence: an array or a frame
    (T,) or (T, d), or a list of T values. Or they are independent sequences of any
    lengths: a list of arrays or frames, or an array (N, T, d). Plain lists of one
    length within a list could be either, and are refused.

    Parameters
    ----------
    family : Family, or dict
        A dict gives a family to each column, or tuple of columns: see ``Product``.
    n_states : int, optional
        The number K. It is needed only to draw starts; otherwise the start tells.
    fixed : tuple of str
        Parameters that keep their starting values: "initial", "transition", or the
        family's.
    transitions_on : names of columns
        Predictors of the move that follows each step, by multinomial logistic
        regression for each state.

    Examples
    --------
    >>> from emlib import datasets, run_em
    >>> from emlib.families import Poisson
    >>> from emlib.models import HMM, HMMParams
    >>> years, counts = datasets.load_earthquakes()
    >>> start = HMMParams([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [10, 30])
    >>> print(f"{run_em(HMM(Poisson()), counts, start).log_likelihood:.4f}")
    -341.8787
    """

    family: Any
    n_states: int | None = None
    fixed: tuple[str, ...] = ()
    transitions_on: Any = field(default=(), kw_only=True)
    _OPTIONS = ("transitions_on",)

    def __post_init__(self) -> None:
        self._check(("initial", "transition"), as_names(self.transitions_on))

    @property
    def size(self) -> int:
        """The number of states; ValueError if it was not given."""
        return self._checked_size(self.n_states)

    def read(self, data: Any) -> Table:
        """Return the steps of all the sequences, end to end, with their lengths."""
        return read_sequences(data, self._family)

    def _prepare(self, data: Any) -> Table:
        return prepared(self.read(data))

    def _read_one(self, sequence: Any) -> Table:
        """Read data that are meant as one sequence, so that nested lists are rows."""
        return self.read(self._family.read(sequence) if is_grid(sequence) else sequence)

    def _problem(
        self, params: HMMParams, table: Table
    ) -> tuple[Array, Array, Array, Array]:
        """Return the arguments that the recursions take."""
        if not isinstance(params, HMMParams):
            raise TypeError(
                "the parameters must be HMMParams(initial, transition, components)"
            )
        log_density = self._on(table).log_density(params.components, table.rows)
        log_density = by_run(log_density, params.initial.shape)
        return (
            params.initial,
            self._transitions(params, table),
            log_density,
            lengths_of(table),
        )

    def forward_backward(
        self, params: HMMParams, sequence: Any
    ) -> tuple[Array, Array, float]:
        """Return a sequence's posterior (T, K), expected transitions (K, K) and ℓ."""
        return forward_backward(*self._problem(params, self._read_one(sequence)))

    def viterbi(self, params: HMMParams, sequence: Any) -> tuple[Array, float]:
        """Return a sequence's likeliest path (T,) and its log p(y, path)."""
        return viterbi(*self._problem(params, self._read_one(sequence)))

    def posterior(self, params: HMMParams, data: Any) -> Array:
        """Return each state's probability (n, K) at all steps, laid end to end."""
        return self.forward_backward(params, self.read(data))[0]

    def log_joint_of_rows(self, params: HMMParams, data: Table) -> Array:
        """Return log p(yᵢ, zᵢ = k) (n, K), for a step whose neighbours are unseen."""
        shares = _shares(params, lengths_of(data).mean())
        return log(shares) + self._on(data).log_density(params.components, data.rows)

    def expect(self, params: HMMParams, data: Table) -> tuple[Posterior, Any]:
        """Return the posterior (n, K) with the expected transitions (K, K), and ℓ."""
        problem = self._problem(params, data)
        resp, moves, log_likelihood = forward_backward(*problem)
        if not self._family.can_collapse and (dead := resp.max(axis=0) < FAINT).any():
            *nearly, total = _revived(dead, *problem)
            if np.allclose(total, log_likelihood, ROUNDING, 0):
                resp, moves = nearly
        return (resp, moves.swapaxes(0, -2)), log_likelihood

    def collect(
        self, params: HMMParams, data: Table, posterior: Posterior
    ) -> HMMStatistics:
        """Return the statistics under what ``expect`` returned."""
        resp, moves = posterior
        own = self._on(data).statistics(
            params.components, data.rows, resp.reshape(len(resp), -1)
        )
        return HMMStatistics(
            resp[firsts(lengths_of(data))].sum(axis=0), moves.swapaxes(0, -2), own
        )

    def e_step(self, params: HMMParams, data: Any) -> tuple[HMMStatistics, float]:
        """Return the expected statistics and ℓ, summed over the sequences."""
        table = self._prepare(data)
        posterior, log_likelihood = self.expect(params, table)
        return self.collect(params, table, posterior), float(log_likelihood)

    def m_step(self, statistics: HMMStatistics, params: HMMParams) -> HMMParams:
        """Return the maximiser of Q plus the log prior."""
        initial, transition = params.initial, params.transition.copy()
        if "initial" not in self.fixed:
            initial = proportions_of(statistics.first)
        if "transition" not in self.fixed:
            moves = statistics.transitions
            leaving = moves.sum(axis=-1, keepdims=True)
            np.divide(moves, leaving, out=transition, where=leaving > EMPTY)
        own = self.family.maximise(statistics.components, params.components, self.fixed)
        own = as_components(own, initial.size)
        return unchecked(
            HMMParams, initial=initial, transition=transition, components=own
        )

    @if_family_has("q")
    def q(self, params: HMMParams, statistics: HMMStatistics) -> Any:
        """Return Q(params | θ'), given the statistics at θ'."""
        K = len(statistics.first)
        first = sum_by_run(weighted_logs(statistics.first, params.initial), K)
        moves = weighted_logs(statistics.transitions, params.transition)
        own = self._family.q(params.components, statistics.components)
        return first + sum_by_run(moves, K * K) + own

    def log_prior(self, params: HMMParams) -> float:
        """Return the family's log prior, up to a constant."""
        return self._family.log_prior(params.components)

    def _chain(self, params: HMMParams) -> tuple[Array, Array]:
        """Return the chain's K + 1 distributions (K + 1, K), and which are free."""
        names = ["initial"] + ["transition"] * len(params.initial)
        free = np.array([name not in self.fixed for name in names])
        return np.vstack([params.initial, params.transition]), free

    def to_vector(self, params: HMMParams) -> Array:
        """Return (p,), the chain's rows less their last entry, then the family's."""
        chain, free = self._chain(params)
        own = self._family.to_vector(params.components, self.fixed)
        return np.concatenate([chain[free, :-1].ravel(), own])

    def from_vector(self, vector: Array, like: HMMParams) -> HMMParams:
        """Return the parameters of a vector (p,), with any fixed ones from like.

        With some families a stack (S, p) gives S runs, whose ``q`` is then (S,).
        """
        chain, free = self._chain(like)
        old, family, runs = chain[free, :-1], self._family, vector.shape[:-1]
        ours, theirs = np.split(vector, [old.size], axis=-1)
        chain = np.tile(chain, (*runs, 1, 1))
        chain[..., free, :] = with_last(ours.reshape(*runs, *old.shape))
        chain = distribution(chain, "initial and each row of transition", chain.ndim)
        initial, transition = chain[..., 0, :], chain[..., 1:, :]
        own = family.from_vector(theirs, like.components, self.fixed)
        own = as_components(own, initial.size)
        return unchecked(
            HMMParams, initial=initial, transition=transition, components=own
        )

    @if_family_has("units")
    def units(self, params: HMMParams) -> Array:
        """Return the size (p,) of each entry of the vector."""
        chain, free = self._chain(params)
        own = self._family.units(params.components, self.fixed)
        return np.concatenate([np.ones(chain[free, :-1].size), own])

    def n_parameters(self, params: HMMParams) -> int:
        """Return the number of free parameters."""
        chain, free = self._chain(params)
        own = self._family.n_parameters(params.components, self.fixed)
        return chain[free, :-1].size + own

    def named(self, params: HMMParams, data: Any) -> dict[str, float]:
        """Return the chain's free probabilities, then the family's, under names."""
        K = len(params.initial)
        names = [[f"initial[{k}]" for k in range(K)]]
        names += [[f"transition[{j}, {k}]" for k in range(K)] for j in range(K)]
        chain, free = self._chain(params)
        free &= K > 1
        probabilities = map(Probability, chain[free].ravel())
        ours = dict(zip(np.array(names)[free].ravel().tolist(), probabilities))
        table = self.read(data)
        return {
            **ours,
            **self._on(table).named(params.components, table.columns, self.fixed),
        }

    def named_values(self, params: HMMParams) -> Array:
        """Return the values (..., m) of ``named``, with nothing fixed."""
        moves = params.transition.reshape(*params.initial.shape[:-1], -1)
        chain = np.concatenate([params.initial, moves], axis=-1)
        return self._after(chain, params.components)

    def split(self, data: Any, n_blocks: int) -> list[Table]:
        """Share out whole sequences, since the steps of one are not independent."""
        return split_sequences(self.read(data), n_blocks)

    def resample(self, data: Any, rng: Rng) -> Table:
        """Draw as many whole sequences from the data, with replacement."""
        table = self.read(data)
        if (n := len(lengths_of(table))) < 2:
            raise ValueError(
                "resampling needs several independent sequences; "
                "for one, use the parametric bootstrap"
            )
        return pick(table, rng.integers(n, size=n))

    @if_family_has("around")
    def random_start(self, data: Any, rng: Rng) -> HMMParams:
        """Return a chain that tends to stay put, and components around random rows."""
        K = self.size
        components = self._random_components(K, table := self.read(data), rng)
        return self.completed(
            HMMParams(np.full(K, 1 / K), _sticky(K), components), table
        )

    def start_from(self, table: Table, resp: Array) -> HMMParams:
        """Return the start that responsibilities (n, K) describe."""
        K, begins = resp.shape[-1], firsts(lengths_of(table))
        after = np.moveaxis(resp[1:], 0, -2)
        before = np.moveaxis(resp[:-1], 0, -1).copy()
        before[..., begins[1:] - 1] = 0  # no move leads from one sequence into the next
        # EM cannot leave a probability of 0, so each distribution gains one count.
        first, moves = resp[begins].sum(axis=0) + 1, before @ after + 1 / K
        if "initial" in self.fixed:
            first[...] = 1
        if "transition" in self.fixed:
            moves[...] = _sticky(K)
        own = self._on(table).start(table.rows, resp.reshape(len(resp), -1))
        chain = {"initial": proportions_of(first), "transition": proportions_of(moves)}
        start = unchecked(HMMParams, **chain, components=as_components(own, first.size))
        return self.completed(start, table)

    def smoothed(self, params: HMMParams, statistics: HMMStatistics) -> HMMParams:
        """Return parameters for new sequences, in which any move may occur."""
        chain, free = self._chain(params)
        seen = np.vstack([statistics.first, statistics.transitions]).sum(
            axis=1, keepdims=True
        )
        chain[free] = proportions_of(np.maximum(chain, HALF_COUNT / (1 + seen)))[free]
        own = self._family.smoothed(params.components, statistics.components)
        return HMMParams(chain[0], chain[1:], own)

    def reordered(self, params: HMMParams, order: Array) -> HMMParams:
        """Return the same fit, with its states in another order (K,)."""
        transition = params.transition[np.ix_(order, order)]
        return HMMParams(params.initial[order], transition, params.components[order])

    def _transitions(self, params: HMMParams, table: Table) -> Array:
        """Return the transitions (K, K), or (n, K, K) if they differ by step."""
        return params.transition

    @if_family_has("sample")
    def sample(
        self, params: HMMParams, n: int, seed: Any = None
    ) -> tuple[Array, Array]:
        """Draw one sequence of n steps, and its states (n,)."""
        rng = np.random.default_rng(seed)
        z = draw_states(params.initial, params.transition, np.array([n]), rng)
        return self._family.sample(params.components, z, rng), z

    def simulate(self, params: HMMParams, data: Any, rng: Rng) -> Table:
        """Draw data like these: sequences as long, with the same values missing."""
        table = self.read(data)
        z = draw_states(
            params.initial, self._transitions(params, table), lengths_of(table), rng
        )
        return table.but(
            rows=self._on(table).redraw(params.components, z, table.rows, rng)
        )


def _revived(
    dead: Array, initial: Array, transition: Array, log_density: Array, lengths: Array
) -> tuple[Array, Array, float]:
    """Do forward-backward, with the densities of far states (K,) scaled up.

    A state's M-step depends only on the ratios of its posteriors. So it moves as it
    would in exact arithmetic, where they do not underflow, and can come back.
    """
    nearest = (log_density - log_density.max(axis=-1, keepdims=True)).max(axis=0)
    lift = np.where(dead & np.isfinite(nearest), np.log(FAINT) / 2 - nearest, 0)
    return forward_backward(initial, transition, log_density + lift.clip(0), lengths)


def _sticky(K: int) -> Array:
    return STICKINESS * np.eye(K) + (1 - STICKINESS) / K


def _shares(params: HMMParams, length: float) -> Array:
    """Return each state's expected share (K,) of a sequence of about this length."""
    shares, leap = params.initial, params.transition
    for _ in range(round(np.log2(length))):  # each round doubles the steps covered
        shares, leap = (shares + shares @ leap) / 2, leap @ leap
    return shares
