"""The observed information at a maximum, as conjugate axes of ℓ.

The Hessian of ℓ would take p² E-steps. But Q costs next to nothing, and along its axes
the observed information is the identity less the derivative of the EM map (Meng and
Rubin, 1991), which takes p or 2p. Only if ℓ disagrees is it measured itself.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np
from scipy.linalg import lstsq

from emlib.analysis.curvature import (
    N_CHECKS,
    NEGLIGIBLE,
    RATIO,
    TOLERABLE,
    Axes,
    conjugate,
    measure,
)
from emlib.analysis.edges import Freedom
from emlib.analysis.functions import Functions
from emlib.core.evaluation import evaluate, vector
from emlib.core.extras import CountsParameters, HasQ, HasUnits, has
from emlib.core.precision import INNER_STEPS
from emlib.core.protocols import Array, Iterate
from emlib.core.run import run_em
from emlib.core.stopping import rounding
from emlib.data.blocks import LEAST_BLOCK
from emlib.data.table import Table
from emlib.methods.differences import Differences, Function, of_vector, random_signs
from emlib.methods.squarem import SQUAREM

NEAR = 0.25  # the most that ℓ may gain from the parameters given: 0.7 standard errors
ARRIVED = 0.01  # the squared distance, in standard errors, that may then be left
PUSH = 0.3  # in standard errors: well beyond that, yet where ℓ is still quadratic
ONE_SIDED = 0.1  # of a move that suits a second difference: it suits a forward one
EXACT = 5e-4  # an error in the information that is not worth p more E-steps
FAINT_RESPONSE = 1e-3  # to a push, as a share of it: too small to affect an error

NOT_A_MAXIMUM = "these parameters are not a maximum: run EM further first"
FLAT = "the model is not identifiable: at this maximum, ℓ is flat in some direction"
SADDLE = (
    "these parameters are not a maximum: the observed information is not positive "
    "definite, and EM reaches a higher ℓ from a start nearby"
)
HIDDEN = (
    "rounding hides the curvature of the log-likelihood, so there are no standard "
    "errors: rescale the data, or drop columns that others fix"
)


class Maximum:
    """The maximum x (p,) just above some parameters, and the functions f near it."""

    def __init__(
        self, model: Any, data: Any, params: Any, tick: Callable[[], object]
    ) -> None:
        limit = evaluate(model, params, data, 0).objective + NEAR
        params = _run(model, data, params, limit, NOT_A_MAXIMUM)
        self.model, self.x = model, vector(model, params)
        # As the vector has them, which may round a last probability to 0.
        params = model.from_vector(self.x, params)
        self.f = f = Functions(model, data, params, tick)
        self.observed = Differences(f.lift(f.objective), self.x)
        # Entries of the vector beyond the free parameters can have no effect.
        counted = has(model, CountsParameters) and model.n_parameters(params)
        self.n_spare = len(self.x) - counted if counted else 0

    def axes(self) -> tuple[Axes, Array]:
        """Return conjugate axes of ℓ, and moves (k, p) of the entries not at an edge.

        Raise ValueError unless ℓ curves downwards in every such direction.
        """
        if not has(self.model, HasQ):
            free = self._freedom(self.f.objective)
            return self._checked(free, *self._conjugate(self.observed, free))
        # Q is steeper than ℓ, and so may miss an edge. But then the axes are not exact.
        free = self._freedom(self.f.q)
        axes, flat, exact = self._by_supplemented_em(free)
        if exact and self._is_identified(free, flat):
            return axes, free.moves
        held, free = free.held, self._freedom(self.f.objective)
        if (held != free.held).any():
            axes, flat, _ = self._by_supplemented_em(free)
        moves = np.vstack([axes.moves, flat])  # nearly conjugate, which saves E-steps
        return self._checked(free, *conjugate(self.observed, moves))

    def _checked(self, free: Freedom, axes: Axes, flat: Array) -> tuple[Axes, Array]:
        """Return axes that were measured on ℓ itself, or raise ValueError."""
        if not self._is_identified(free, flat):
            self._refuse(free)
        if fault := self._fault(axes, TOLERABLE):
            raise ValueError(fault)
        return axes, free.moves

    def _freedom(self, function: Callable[[Any], Any]) -> Freedom:
        free = Freedom(self.f.bounded(function), self.f.lift(function), self.x)
        if free.slack > NEAR + rounding(free.value):  # every entry would seem held
            raise ValueError(HIDDEN)
        return free

    def _is_identified(self, free: Freedom, flat: Array) -> bool:
        """Say whether all that has no effect is spare, or due to an empty component."""
        explained = free.held.sum() <= self.n_spare or free.has_edge()
        return explained and len(flat) <= self.n_spare

    def _by_supplemented_em(self, free: Freedom) -> tuple[Axes, Array, bool]:
        """Return axes, any moves (k, p) along which Q is flat, and whether ℓ agrees.

        It may not, through rounding, a partial M-step, a wrong q or a ridge.
        """
        f = self.f
        axes, flat = self._conjugate(Differences(f.lift(f.q), self.x), free)
        if not len(axes.lengths):
            return axes, flat, True
        # An M-step with an inner iteration is inexact, and ℓ of a small table is cheap.
        large = isinstance(f.data, Table) and len(f.data) > LEAST_BLOCK
        limit = EXACT if large or f.width > 1 else NEGLIGIBLE
        # Central differences cost twice as much, so forward ones have the first try.
        for sides, tolerance in ([ONE_SIDED], EXACT / 5), ([1, -1], EXACT):
            information = self._information(axes, sides)
            shares, turns = np.linalg.eigh((information + information.T) / 2)
            turns = turns.T / np.sqrt(shares.clip(NEGLIGIBLE))[:, None]
            found = Axes(turns @ axes.directions, axes.blend(turns).lengths)
            asymmetry = abs(turns @ (information - information.T) @ turns.T).max()
            if asymmetry < limit and not self._fault(found, tolerance):
                return found, flat, True
        return found, flat, False

    def _information(self, axes: Axes, sides: Sequence[float]) -> Array:
        """Return the identity less the derivative (m, m) of the EM map, on m axes."""
        f, x = self.f, self.x
        pushes, responses = (
            np.sum([k * _rises(f.lift(g), x, k * axes.moves) for k in sides], axis=0)
            for g in (f.coordinates, lambda params: f.coordinates(f.step(params)))
        )
        scale = np.where(pushes.any(axis=0), abs(pushes).max(axis=0), np.inf)[:, None]
        rates = lstsq(pushes.T / scale, responses.T / scale, lapack_driver="gelsy")[0]
        return np.eye(len(rates)) - rates * axes.lengths[:, None] / axes.lengths

    def _conjugate(self, near: Differences, free: Freedom) -> tuple[Axes, Array]:
        """Do ``conjugate`` for the free moves, and for any slides along a constraint.

        A covariance on its floor in an oblique direction has no entry that can move
        alone, yet it is far from fixed, which adds to the uncertainty of the rest.
        """
        axes, flat = conjugate(near, free.moves)
        n = min(free.held.sum(), len(axes.lengths))
        if n and has(self.model, HasUnits) and len(self._slides(axes, free.held, 1)):
            slides = self._slides(axes, free.held, n)
            axes = conjugate(near, np.vstack([axes.moves, slides]))[0]
        return axes, flat

    def _slides(self, axes: Axes, held: Array, n: int) -> Array:
        """Return the moves (k, p) that held entries make in EM steps after n pushes."""
        f, model, units = self.f, self.model, self.model.units(self.f.params)
        step = of_vector(model, f.params, lambda params: vector(model, f.step(params)))
        pushes = PUSH * axes.blend(random_signs(n, len(axes.lengths))).directions
        once = _rises(step, self.x, pushes)  # a second step shows what this sets moving
        responses = np.vstack([once, _rises(step, self.x, once)]) * held / units
        _, sizes, turns = np.linalg.svd(responses, full_matrices=False)
        least = FAINT_RESPONSE * np.linalg.norm(pushes / units, axis=1).mean()
        return np.asarray(least * turns[sizes > least] * held * units)

    def _fault(self, axes: Axes, tolerance: float) -> str | None:
        """Say what is wrong, unless ℓ is level and bends as the axes imply."""
        if not (m := len(axes.lengths)):
            return None
        # After supplemented EM the first axis is the flattest, where errors count most.
        directions, lengths = axes.blend(np.r_[np.eye(1, m), random_signs(N_CHECKS, m)])
        for attempt in range(2):
            moves = lengths[:, None] * directions
            ahead, behind = self.observed.changes(moves)
            wrong = ~(abs((ahead + behind) / lengths**2 + 1) < tolerance)
            if not wrong.any():
                distance = m * np.max(((ahead - behind) / (2 * lengths))[1:] ** 2)
                level = distance <= ARRIVED + rounding(self.observed.value)
                return None if level else NOT_A_MAXIMUM
            if not attempt:  # the lengths may be at fault
                lengths[wrong] *= measure(self.observed, moves[wrong])[0]
        return HIDDEN

    def _refuse(self, free: Freedom) -> NoReturn:
        """Say why ℓ does not curve downwards in every free direction.

        After a small push, EM leaves a saddle, but comes back to the level of a ridge.
        """

        def shortened(moves: Array) -> Array:
            while (long := ~(abs(free.bends(moves)) < PUSH**2)).any():
                moves = moves / np.where(long, RATIO, 1)[:, None]
            return moves

        if m := len(free.moves):
            (push,) = shortened(random_signs(1, m) @ shortened(free.moves))
            for side in (free.x + push, free.x - push):
                start = self.model.from_vector(side, self.f.params)
                _run(self.model, self.f.data, start, free.value + ARRIVED, SADDLE)
        raise ValueError(FLAT)


def _rises(f: Function, x: Array, moves: Array) -> Array:
    """Return f(x + move) - f(x), as (m, k) for moves (m, p); 0 out of range."""
    values = f(x + np.vstack([0 * x, moves]))
    return np.nan_to_num(values[1:] - values[0])


def _run(model: Any, data: Any, start: Any, limit: float, message: str) -> Any:
    """Return where a run ends, or raise ValueError(message) if ℓ passes a limit."""

    def watch(iterate: Iterate[Any, Any]) -> None:
        if iterate.objective > limit + rounding(limit):
            raise ValueError(message)

    options: Any = {"max_iter": INNER_STEPS, "on_fall": "stop", "keep_iterates": False}
    trace = run_em(model, data, start, method=SQUAREM(), callback=watch, **options)
    return trace.params
