"""Whether iterates are leaving a saddle or an edge, before ℓ can show it.

A weight of 1e-47 that doubles at each step changes ℓ by less than rounding, and so
does the first growth away from a saddle. Only the parameters tell. They are read as
they are stored, since a flat vector loses a tiny last probability.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from emlib.core.precision import ROUNDING
from emlib.core.protocols import Array

DEEPEST = 4  # levels of containers in which numbers are looked for
SLIGHT = 1e-3  # a probability below this can grow unseen
LEAST_GROWTH = 1e-3  # in a step
STEADY = 0.02  # the share by which growth may vary and still be geometric


def _arrays(value: Any, depth: int = DEEPEST) -> list[Array]:
    """Return the arrays of real numbers that parameters of any form hold."""
    if isinstance(value, float) or hasattr(value, "__array__"):
        array = np.asarray(value)
        return [array] if array.dtype.kind == "f" else []
    if not depth or value is None or isinstance(value, str):
        return []
    if names := getattr(value, "__dataclass_fields__", None):
        value = [getattr(value, name, None) for name in names]
    elif not isinstance(value, list | tuple):
        own = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        value = own.values()
    return [array for part in value for array in _arrays(part, depth - 1)]


def numbers(params: object) -> Array:
    """Return every real number (m,) that parameters hold."""
    return np.concatenate([np.empty(0), *_arrays(params)], axis=None)


def is_leaving(path: Sequence[object], still: bool = False) -> bool:
    """Say whether parameters, three or four in a row, are accelerating.

    A point that does not move, and a probability that decays to 0, are not. If the
    steps are known to be ``still``, only a growing probability counts.
    """
    rows = [numbers(params) for params in path]
    rows = [row for row in rows if len(row) == len(rows[-1])]  # a start may differ
    if len(rows) < 3:
        return False
    x = np.array(rows)
    with np.errstate(all="ignore"):
        steps = np.diff(x, axis=0)
        moving = abs(steps[-1]) > ROUNDING * abs(x[-1])
        growth = steps[1:] / steps[:-1] - 1
        faster = moving & (growth[-1] > LEAST_GROWTH)
        steady = len(growth) > 1 and abs(growth[-1] / growth[0] - 1) < STEADY
        reviving = steps[-1] > np.maximum(steps[-2], LEAST_GROWTH * x[-1])
        reviving &= (x[-1] < SLIGHT) & (steps[-2] > 0)  # rounding goes up and down
    # Some step or other grows in most runs, as a fast part of it dies away. That is
    # neither steady nor general.
    if not still and ((faster & steady).any() or 2 * faster.sum() > moving.sum()):
        return True
    return bool(reviving.any() and (reviving & _probabilities(path[-1])).any())


def has_returned(path: Sequence[object]) -> bool:
    """Say whether the last parameters are exactly some earlier ones.

    The run is then in a cycle of rounding errors, such as a mean near 0 goes round.
    """
    last = numbers(path[-1])
    return any(np.array_equal(numbers(params), last) for params in path[:-1])


def _probabilities(params: object) -> Array:
    """Say which of the numbers (m,) lie in arrays that could be probabilities."""
    masks = (np.full(a.size, ((a >= 0) & (a <= 1)).all()) for a in _arrays(params))
    return np.concatenate(list(masks))


def cuts_off_growth(before: object, after: object, jump: object) -> bool:
    """Say whether a jump rounds to 0 a number that grew from before to after."""
    if (landing := numbers(jump)).all():
        return False
    old, new = numbers(before), numbers(after)
    alike = len(old) == len(new) == len(landing)
    return alike and bool(((landing == 0) & (new > old) & (old > 0)).any())
