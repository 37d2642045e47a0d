"""The laws of EM that can be tested on one step, from one point."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from emlib.analysis.bounds import F, posterior
from emlib.core.additive import add_up
from emlib.core.evaluation import allows, evaluate, penalised_q, vector
from emlib.core.extras import Reads, has
from emlib.core.precision import ROUNDING
from emlib.core.protocols import Array, Iterate, Model
from emlib.core.stopping import rounding
from emlib.data import Weighted
from emlib.data.table import row_weights
from emlib.methods.differences import (
    BEND,
    FIRST_STEP,
    Differences,
    Function,
    derivative,
    of_vector,
    q_near,
    random_signs,
)

E_STEP_HINT = ": the statistics are not those of the posterior, or ℓ is wrong"
LEAST_RISE = 1e-10  # of Q, over a step: a thousandth of the bend, far above rounding
SIMILAR = 1e-4  # the relative difference that rounding in statistics or gradients makes


class Untestable(Exception):
    """The law cannot be tested at this point."""


class OnCopies:
    """A model whose steps see copies, so that working in place breaks just one law."""

    def __init__(self, original: Model[Any, Any]) -> None:
        self.original = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self.original, name)

    def e_step(self, params: Any, data: Any) -> tuple[Any, float]:
        return self.original.e_step(deepcopy(params), deepcopy(data))

    def m_step(self, statistics: Any, params: Any) -> Any:
        return self.original.m_step(deepcopy(statistics), deepcopy(params))


def _changes_inputs(step: Callable[..., Any], **inputs: Any) -> str | None:
    """Run a step on copies of its inputs, and say which of them it altered."""
    inputs = deepcopy(inputs)
    try:
        before = {name: pickle.dumps(value) for name, value in inputs.items()}
    except (pickle.PicklingError, AttributeError, TypeError):
        raise Untestable("they cannot be pickled for comparison") from None
    try:
        step(*inputs.values())
    except ValueError:
        raise Untestable("the step fails") from None
    for name, value in inputs.items():
        if pickle.dumps(value) != before[name]:
            return f"It changed the {name} in place: work on a copy."
    return None


def _steepest(f: Function, x: Array, steps: Array, size: float) -> int | None:
    """Return the entry of x (p,) along which f most surely has a gradient, or None.

    ``size`` is that of Q, which each of the steps (p,) bends by about ``BEND`` of it.
    """
    coarseness = np.sum(np.spacing(abs(x[steps > 0])) / steps[steps > 0])
    least = (abs(size) + 1) * (LEAST_RISE + 10 * BEND * coarseness)
    # As a rule there is none, which a random move of all the entries at once shows.
    move = steps * random_signs(len(x))
    if abs(derivative(lambda t: f(x + t * move), np.zeros(1), np.ones(1))) < least / 2:
        return None
    gradient = derivative(f, x, steps)
    real = abs(gradient) * steps > least
    # The errors of a finite difference change with the step. A true gradient does not.
    for shrink in (0.4, 0.15):
        if real.any():
            real &= np.isclose(derivative(f, x, shrink * steps), gradient, 0.1, 0)
    return (
        int(np.where(real, abs(gradient) * steps, 0).argmax()) if real.any() else None
    )


class Point:
    """One EM step from an iterate. Each law returns None, or what is wrong."""

    def __init__(self, model: OnCopies, data: Any, now: Iterate[Any, Any]) -> None:
        self.model, self.data, self.now = model, data, now
        self.params, self.statistics = now.params, now.statistics
        self.slack = rounding(now.objective)

    def at(self, params: Any, data: Any) -> "Point":
        return Point(self.model, data, evaluate(self.model, params, data, 0))

    def step(self) -> Any:
        return self.model.m_step(self.statistics, self.params)

    def objective(self, params: Any) -> float:
        return evaluate(self.model, params, self.data, 0).objective

    def _q(self, params: Any) -> float:
        return penalised_q(self.model, params, self.statistics)

    def _q_near(self, params: Any) -> Differences:
        near = q_near(self.model, params, self.statistics)
        if not np.isfinite(near.value):
            # The last probability is one less the rest, which shrinking them restores.
            values = [self._q(params), near.f(near.x * (1 - ROUNDING))]
            if allows(self.model, params) and np.isfinite(values).all():
                raise Untestable("the vector rounds a tiny probability away")
            raise ValueError("Q is not finite there")
        if not near.steps.any():
            raise Untestable("every parameter lies at the edge of its range")
        return near

    @cached_property
    def near(self) -> Differences:
        return self._q_near(self.params)

    def _objective_at(self, x: Array) -> Any:
        return of_vector(self.model, self.params, self.objective)(x)

    def _excess(self, x: Array) -> Any:
        """Return ℓ - Q at a vector (p,). It is least at this point's own."""
        return self._objective_at(x) - self.near.f(x)

    def ascent(self) -> str | None:
        old, new = self.now.objective, self.objective(self.step())
        if new >= old - self.slack:
            return None
        return f"It went from {_from_to(old, new)}."

    def e_step_pure(self) -> str | None:
        step = self.model.original.e_step
        return _changes_inputs(step, parameters=self.params, data=self.data)

    def gradient(self) -> str | None:
        if not np.isfinite(value := self._q(self.params)):
            return f"Q is {value} at the parameters that the statistics came from."
        q, x, steps = self.near.f, self.near.x, self.near.steps
        steps = np.where(steps > 0, steps, FIRST_STEP * abs(x))  # Q may ignore one
        j = _steepest(self._excess, x, steps, value)
        if j is None:
            return None
        ours, theirs = (derivative(f, x, steps)[j] for f in (q, self._objective_at))
        return (
            f"Along entry {j} of the parameter vector, Q has gradient {ours:.4g} and ℓ "
            f"has {theirs:.4g}{E_STEP_HINT}."
        )

    def bound(self) -> str | None:
        x, rng = self.near.x, np.random.default_rng(0)
        least = self._excess(x) - self.slack
        for reach in (3, 30, 300):
            move = reach * self.near.steps * rng.standard_normal(len(x))
            if self._excess(x + move) < least or self._excess(x - move) < least:
                return "At a nearby point Q has gained more than ℓ, which cannot be."
        return None

    def enumeration(self) -> str | None:
        q = posterior(self.model, self.data, self.params)
        total = F(self.model, self.data, q, self.params)
        if abs(total - self.now.log_likelihood) <= self.slack:
            return None
        return "ℓ from e_step differs from the sum over z of log_joint."

    def _matches(self, statistics: Any, log_likelihood: float) -> bool:
        """Say whether these are this point's, judging statistics by where they lead."""
        if not abs(log_likelihood - self.now.log_likelihood) <= self.slack:
            return False
        expected = self.objective(self.step())
        if not np.isfinite(expected):
            raise Untestable("the M-step fails")
        try:
            found = self.objective(self.model.m_step(statistics, self.params))
        except (ValueError, TypeError):
            return False
        gain = abs(expected - self.now.objective)  # rounding in statistics moves it
        return abs(found - expected) <= self.slack + rounding(expected) + SIMILAR * gain

    def splitting(self) -> str | None:
        blocks = self.model.split(self.data, 3)
        if len(blocks) < 2:
            raise Untestable("the data are a single block")
        statistics, log_likelihoods = zip(
            *(self.model.e_step(self.params, block) for block in blocks)
        )
        try:
            total = add_up(statistics)
        except (TypeError, ValueError) as error:
            return f"The model offers split, but {error}."
        if self._matches(total, sum(log_likelihoods)):
            return None
        return "The statistics or ℓ of three blocks do not add up to the whole's."

    def weighting(self) -> str | None:
        try:
            present = row_weights(self.data) > 0
            counts = (np.arange(len(present)) % 3 + 1) * present
            table = Weighted(self.data, counts)
            weighted = self.model.e_step(self.params, table)
        except (TypeError, ValueError, AttributeError, IndexError):
            raise Untestable("e_step does not take Weighted rows") from None
        if table.lengths is not None:
            raise Untestable("the rows are not independent")
        table = table[np.repeat(np.arange(len(table)), counts)].but(weights=None)
        plain = table.known is None and not has(self.model, Reads)
        repeated = table.rows if plain else table
        if self.at(self.params, repeated)._matches(*weighted):
            return None
        return "Weighted rows give other statistics, or another ℓ, than repeated rows."

    def m_step_pure(self) -> str | None:
        step = self.model.original.m_step
        return _changes_inputs(step, statistics=self.statistics, parameters=self.params)

    def rises(self) -> str | None:
        old = self._q(self.params)
        if not np.isfinite(old):
            raise Untestable("Q is not finite before the step")
        new = self._q(self.step())
        return None if new >= old - self.slack else f"Q went from {_from_to(old, new)}."

    def stationary(self) -> str | None:
        if not np.isfinite(self._q(self.params)):
            raise Untestable("Q is not finite before the step")
        near = self._q_near(self.step())
        j = _steepest(near.f, near.x, near.steps, near.value)
        if j is None:
            return None
        return (
            f"After the M-step, Q still has gradient {near.derivative(near.f)[j]:.4g} "
            f"along entry {j} of the parameter vector. That is right only for a "
            "generalised or constrained step."
        )

    # Not laws, but evidence on whether a breach is the fault of q.

    def q_is_rescaled(self) -> bool:
        """Say whether each partial derivative of Q is a fixed multiple of that of ℓ."""
        middle = (self.near.x + vector(self.model, self.step())) / 2
        other = self.at(self.model.from_vector(middle, self.params), self.data)
        ours, theirs = (
            a.near.derivative(a.near.f) * b.near.derivative(b._objective_at)
            for a, b in ((self, other), (other, self))
        )
        units = self.near.steps * other.near.steps
        return bool(max(abs(ours - theirs) * units) <= SIMILAR * max(abs(ours) * units))

    def averages_rows(self) -> bool:
        """Say whether ℓ is a mean over the rows: repeating them leaves it the same."""
        try:
            twice = self.model.e_step(
                self.params, np.concatenate([self.data, self.data])
            )[1]
        except (TypeError, ValueError, AttributeError, IndexError):
            return False
        return bool(abs(twice - self.now.log_likelihood) <= self.slack)


def _from_to(old: float, new: float) -> str:
    """Write two values with enough digits to tell them apart."""
    digits = 6 if f"{old:.6g}" != f"{new:.6g}" else 10
    return f"{old:.{digits}g} to {new:.{digits}g}"
