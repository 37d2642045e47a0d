"""The law that needs nothing but the two steps: where EM stops, ℓ is level.

A model without a flat vector does not say which moves keep its parameters valid. Moves
towards earlier iterates do, at least while they are short, so ℓ is tested along those.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from emlib.analysis.point import Point, Untestable
from emlib.core.errors import AscentError
from emlib.core.evaluation import allows, flattens, vector
from emlib.core.protocols import Array, altered
from emlib.core.run import run_em
from emlib.core.saddles import numbers
from emlib.core.trace import Trace
from emlib.methods.differences import Differences, guarded, of_vector

LEVEL = 1e-8  # a gain that a line may still offer, far above the tolerance of a run
SLOW_ROUNDING = 1e-12  # of ℓ: so far short does a slow run stop, as its gains vanish
SHORTEST = 1e-8  # as a share of the parameters; rounding skews a shorter move
TANGENT = 1e4  # no curved constraint explains a gain of this many times the shortfall


def is_stationary(start: Point) -> str | None:
    """Run from a point to its limit, and say what is wrong if ℓ is not level there."""
    model, data = start.model, start.data
    try:
        trace = run_em(model, data, start.params, tol=SLOW_ROUNDING, on_fall="ignore")
    except AscentError:
        raise Untestable("the run leaves the range of the parameters") from None
    if trace.reason == "max_iter":
        raise Untestable("the run does not converge")
    end = start.at(trace.params, data)
    flat = flattens(model, end.params)
    if flat:
        objective = of_vector(model, end.params, partial(_guarded_objective, end))
        gains = Differences(objective, vector(model, end.params)).gains()
        proofs = np.isfinite(gains)
    else:
        gains, proofs = _along_run(end, trace)
    real = abs(gains) > LEVEL + SLOW_ROUNDING * abs(trace.objective)
    if (real & proofs).any():
        return (
            f"The run stops where ℓ could still gain about "
            f"{abs(gains[real & proofs]).max():.2g}. That is right only for a "
            "constrained step."
        )
    if real.any():
        raise Untestable("ℓ is not level where the run stops, perhaps at a constraint")
    if not np.isfinite(gains).any():
        raise Untestable("the run does not move, or stops at the edge of the range")
    x, y = numbers(start.params), numbers(end.params)
    if not flat and len(x) == len(y) and ((x == y) & (y != 0) & (y != 1)).any():
        raise Untestable("some parameters never move, and to_vector would say why")
    return None


def _guarded_objective(end: Point, params: Any) -> float:
    """Return ℓ near the end, or NaN beyond a range that the model may not enforce."""
    x, centre = numbers(params), numbers(end.params)
    crosses = (x * centre < 0) | ((x > 1) & (centre <= 1) & (centre > 0.5))
    if crosses.any() or not allows(end.model, params):
        return np.nan
    return end.objective(params)


def _along_run(end: Point, trace: Trace[Any]) -> tuple[Array, Array]:
    """Return the gain (m,) towards each of some iterates, and which prove a fault."""

    def objective(target: Any, t: Array) -> float:
        try:
            return _guarded_objective(end, _towards(end.params, target, t[0]))
        except TypeError:
            return np.nan

    y, n = numbers(end.params), len(trace.iterates)
    spaced = np.geomspace(1, n, 4 * n.bit_length()).astype(int)  # four in each doubling
    gains, proofs = [], []
    for t in np.unique(spaced) - 1:
        x = numbers(target := trace.iterates[t])
        if len(x) != len(y) or not np.allclose(x, y, SHORTEST, 0):
            along = guarded(partial(objective, target))
            (gain,) = Differences(along, np.zeros(1)).gains()
            shortfall = abs(trace.objective - trace.objectives[t])
            gains.append(gain)
            proofs.append(gain > 0 or abs(gain) > TANGENT * shortfall or len(y) == 1)
    return np.array(gains), np.array(proofs, dtype=bool)


def _towards(a: Any, b: Any, t: float) -> Any:
    """Return a + t (b - a), for parameters of any form."""
    if isinstance(a, Real) or hasattr(a, "__array__"):
        return a if np.array_equal(a, b) else a + t * (np.asarray(b) - a)
    if isinstance(a, Mapping):
        return {key: _towards(a[key], b[key], t) for key in a}
    if isinstance(a, list | tuple):
        parts = [_towards(x, y, t) for x, y in zip(a, b)]
        return getattr(a, "_make", type(a))(parts)
    if is_dataclass(a) and not isinstance(a, type):
        names = [field.name for field in fields(a) if field.init]
        moved = {
            name: _towards(getattr(a, name), getattr(b, name), t) for name in names
        }
        return replace(a, **moved)
    if hasattr(a, "__dict__") and not callable(a):
        return altered(a, **_towards(vars(a), vars(b), t))
    return a
