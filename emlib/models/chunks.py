"""A fast forward-backward pass, which works on all the chunks of S chains at once.

The steps are cut into C chunks of L. First each chunk's steps are multiplied out into
one K × K matrix. Those give the vectors that enter and leave each chunk, and from these
the usual recursions run in every chunk side by side. Several sequences are one chain,
which forgets its state at the first step of each.

Probabilities are rescaled, not logged, and so a state that underflows could be lost
for good. To prevent that, each initial and transition probability is raised to
``FAINT``. Any state can then be reached at any step at a bounded cost, and a density
below ``EMPTY``² of its step's highest cannot matter. The raised chain's own posterior
tells how much it owes to the raising; unless that is below rounding, the pass gives up.
"""

import math
from typing import Any

import numpy as np
from scipy.linalg.blas import dtbsv

from emlib.core.precision import EMPTY, FAINT, LAST_DIGITS
from emlib.core.protocols import Array
from emlib.data.sequences import firsts

MOST_STATES = 40  # with more, products of matrices cost more than chunks save
JOINS_A_STEP = 600  # entries that can be joined in the time of one step of Python
MOST_JOINS = 512  # chunks in one system: over more, its solution would underflow


def in_chunks(
    initial: Array, transition: Array, log_density: Array, lengths: Array
) -> tuple[Array, Array, Array]:
    """Do ``recursions.forward_backward`` for S runs; ℓ is NaN where it gives up."""
    n, S, K = log_density.shape
    L = n if K > MOST_STATES else min(n, math.isqrt(n * S * K * K // JOINS_A_STEP) + 1)
    C = math.ceil(n / L)
    # Fresh memory costs as much as the arithmetic, so two blocks serve throughout. The
    # table holds the densities, then the filter, then the posterior.
    table, spare = np.empty((2, L, S, K, C))
    steps = spare.reshape(S, K, C * L)
    steps[..., :n], steps[..., n:] = log_density.transpose(1, 2, 0), 0
    log_scale = to_densities(steps)
    table[...] = steps.reshape(S, K, C, L).transpose(3, 0, 1, 2)

    begins = firsts(lengths)
    chain = _Chain(initial, transition, begins, L)
    ends = ends_of(chain.products(table)) if C > 1 else np.full((2, S, K, 1), 1 / K)
    log_scale += chain.forward(table, ends[0], spare)
    moves = chain.backward(table, ends, spare, n)

    steps.reshape(S, K, C, L)[...] = table.transpose(1, 2, 3, 0)
    posterior = steps[..., :n].transpose(2, 0, 1)
    if min(initial.min(), transition.min()) < FAINT:
        # The expected number of times that the chain takes a way which was raised.
        first, kept = posterior[begins], transition / chain.transition
        leak = np.vecdot(first.sum(axis=0), 1 - initial / chain.initial)
        leak += np.sum(moves * (1 - kept), axis=(1, 2))
        moves *= kept
        rarest = moves.sum(axis=2).min(axis=1).clip(EMPTY, 1)
        log_scale[leak > LAST_DIGITS * rarest] = np.nan
        posterior[begins] = first * (initial / chain.initial)
    return posterior, moves, log_scale


def to_densities(table: Array) -> Array:
    """Make logs (S, K, n) shares of each step's highest; return Σ log highest, (S,)."""
    top, least = table.max(axis=1, keepdims=True), 2 * math.log(EMPTY)
    total = top.sum(axis=(1, 2))
    if (lost := ~np.isfinite(total)).any():
        table[lost], top[lost], total[lost] = 0, 0, np.nan
    table -= top
    if table.min() > least:
        np.exp(table, out=table)
    else:
        visible = table > least
        np.exp(np.maximum(table, least, out=table), out=table)
        table *= visible
    return total


class _Chain:
    """The raised chains, in chunks of L steps, with the rows where sequences begin."""

    def __init__(
        self, initial: Array, transition: Array, begins: Array, L: int
    ) -> None:
        self.initial = np.maximum(initial, FAINT)
        self.transition = np.maximum(transition, FAINT)
        self._onwards = self.transition.mT.copy()
        # For a step t, the chunks in which a sequence begins there.
        self.fresh: dict[int, Any] = {0: slice(1)}
        if len(begins) > 1:
            chunks, steps = np.divmod(begins, L)
            self.fresh = {t: chunks[steps == t] for t in set(steps.tolist())}
        # A step shrinks the total by the least transition at worst, so rescaling can
        # wait until several might have shrunk it to FAINT.
        wait = int(math.log(FAINT) / math.log(min(self.transition.min(), 0.5))) or 1
        self.rescaled = {*range(wait - 1, L, wait), *self.fresh, L - 1}

    def products(self, densities: Array) -> Array:
        """Return p(a chunk, its last state | the one before) (S, K, K, C), scaled."""
        _, S, K, C = densities.shape
        product, old = np.empty((2, S, K, K, C))
        for t, density in enumerate(densities[:, :, :, None]):
            product, old = old, product
            if t:
                np.matmul(
                    self._onwards, old.reshape(S, K, -1), product.reshape(S, K, -1)
                )
            else:
                product[...] = self._onwards[..., None]
            if (fresh := self.fresh.get(t)) is not None:
                totals = old[..., fresh].sum(axis=1, keepdims=True) if t else 1
                product[..., fresh] = self.initial[..., None, None] * totals
            product *= density
            if t in self.rescaled and (t or len(densities) == 1):
                product *= 1 / product.sum(axis=(1, 2), keepdims=True)
        return product

    def forward(self, table: Array, entering: Array, predicted: Array) -> Array:
        """Make densities (L, S, K, C) the filter; return the log (S,) of its scale."""
        old, log_scale = entering, np.zeros(len(entering))
        for t, (new, prior) in enumerate(zip(table, predicted)):
            np.matmul(self._onwards, old, prior)
            if (fresh := self.fresh.get(t)) is not None:
                totals = old[..., fresh].sum(axis=1, keepdims=True)
                prior[..., fresh] = self.initial[..., None] * totals
            new *= prior
            if t in self.rescaled:
                new /= (scale := new.sum(axis=1, keepdims=True))
                log_scale += np.log(scale).sum(axis=(1, 2))
            old = new
        return log_scale

    def backward(self, table: Array, ends: Array, predicted: Array, n: int) -> Array:
        """Make the filter (L, S, K, C) the posterior; return expected moves (S, K, K).

        It uses p(j, then k | y) = filter[j] A[j, k] posterior[k] / predicted[k],
        which needs no rescaling.
        """
        L, S, K, C = table.shape
        table[-1] *= ends[1]
        table[-1] /= table[-1].sum(axis=1, keepdims=True)
        moves, in_last = np.zeros((S, K, K)), n - L * (C - 1)
        for t in reversed(range(L)):
            before, ratio = table[t - 1] if t else ends[0], table[t] / predicted[t]
            ahead = self.transition @ ratio
            if (fresh := self.fresh.get(t)) is not None:
                ahead[..., fresh] = 1 / before[..., fresh].sum(axis=1, keepdims=True)
                ratio[..., fresh] = 0
            if t >= in_last:  # this step only fills the last chunk
                ratio[..., -1] = 0
            moves += before @ ratio.mT
            before *= ahead
        return moves * self.transition


def ends_of(products: Array) -> Array:
    """Return the vectors (2, S, K, C) that enter each chunk forwards, and backwards.

    The recursion x[c + 1] = products[c] x[c] is a banded triangular system, which BLAS
    solves. Since x shrinks, it starts large, and starts again before it underflows.
    """
    S, K, _, C = products.shape
    vectors, c = np.full((2, S, K, C), 1 / K), 0
    backwards = products.swapaxes(1, 2)[..., ::-1]
    while m := min(C - 1 - c, MOST_JOINS):
        band, x = np.zeros((2, S, m + 1, 2 * K * K)), np.zeros((2, S, m + 1, K))
        blocks = band[:, :, 1:, K - 1 : -1].reshape(2, S, m, K, -1)[..., :K]
        for own, way in zip(blocks.transpose(0, 1, 3, 4, 2), (products, backwards)):
            np.negative(way[..., c : c + m], out=own)
        x[:, :, 0] = vectors[..., c] / EMPTY**2
        band = band.reshape(-1, 2 * K).T
        x = dtbsv(2 * K - 1, band, x.ravel(), trans=1, diag=1).reshape(x.shape).mT
        totals = np.ones((1, K)) @ x
        if not totals[..., -1].min() > EMPTY:
            m = max(int(np.sum(totals.min(axis=(0, 1, 2)) > EMPTY)) - 1, 1)
        np.divide(x[..., : m + 1], totals[..., : m + 1], vectors[..., c : c + m + 1])
        c += m
    vectors[1] = vectors[1, ..., ::-1]
    return vectors
