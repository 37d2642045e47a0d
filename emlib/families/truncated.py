"""A normal variable that is known only to lie in an interval."""

import numpy as np
from scipy.special import ndtr, stdtr

from emlib.core.precision import EMPTY, TINY
from emlib.core.protocols import Array


def truncated(
    low: Array, high: Array, dof: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return a standard normal's log-probability, mean and variance in an interval.

    With degrees of freedom, the probability is that of Student's t.
    """
    low, high = (limit.clip(-1 / EMPTY, 1 / EMPTY) for limit in (low, high))
    # Mirrored if need be, since the lower tail keeps its digits.
    a, b, sign = np.minimum(low, -high), np.minimum(high, -low), np.sign(-low - high)
    p = (ndtr(b) - ndtr(a)).clip(TINY, 1)
    at_a, at_b = (np.exp(x * x / -2) / (np.sqrt(2 * np.pi) * p) for x in (a, b))
    mean = (at_a - at_b).clip(a, b)
    variance = (1 + a * at_a - b * at_b - mean**2).clip(0, 1)
    if dof is not None:
        p = (stdtr(dof, b) - stdtr(dof, a)).clip(TINY, 1)
    return np.log(p), sign * mean, variance
