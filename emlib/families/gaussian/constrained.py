"""The M-steps of the structures that share only a part of their covariances.

The last letter of a code settles the axes, and the first two the variances along them.
No step lowers Q from the old covariances, if those obey the floor.
"""

from typing import NamedTuple

import numpy as np

from emlib.core.precision import ROUNDING, SETTLED
from emlib.core.protocols import Array
from emlib.families.gaussian import spectra
from emlib.families.gaussian.axes import least_variances, own_axes, shared_axes, turn
from emlib.families.gaussian.covariance import (
    Solution,
    against_floor,
    along,
    nearness_to_floor,
    obeys,
    raise_to,
    root_of,
    well_above,
)


class Problem(NamedTuple):
    """To minimise Σₖ shareₖ (log |Σₖ| + tr Σₖ⁻¹ Sₖ), or -2 Q per row, in S runs."""

    stack: Array  # (S, K, d, d) or (S, K, d): the Sₖ, each what a free Σₖ would be
    shares: Array  # (S, K, 1): each component's share of the rows
    floor: Array  # (d,)
    old: Solution | None  # the covariances from which an inner iteration starts
    steps: int  # the most steps that it takes


def solve(code: str, problem: Problem) -> Solution:
    """Return the covariances and their factors, shaped like the problem's stack."""
    stack, shares, floor, old, steps = problem
    if code[2] == "I":
        variances = _variances(code, problem, stack, floor[None, None])
        return variances, variances**-0.5
    if code == "VEE":
        return _multiples(problem)
    if code[2] == "V":
        raised, factors = raise_to(stack, floor)
        if code == "EVV":
            return _equal_determinants(problem, factors, raised is not stack)
        axes = own_axes(factors)[0]
    else:
        try:  # quicker than raising, if all are above the floor
            raised, _ = stack, np.linalg.cholesky(stack - np.diag(floor))
        except np.linalg.LinAlgError:
            # Flat components turn slowly, to axes that are inexact.
            # Runs side by side only look for a start, and adding the floor serves them.
            raised = (
                stack + np.diag(floor) if stack[1:].size else raise_to(stack, floor)[0]
            )
            steps = min(steps, len(floor))
        axes = shared_axes(old[0]) if old else shared_axes(raised, shares[..., 0])
        axes = turn(axes, root_of(raised).mT, shares, code[0] == "E", steps)
    new = _on_axes(code, problem, axes)
    return _no_worse(code, problem, new, old) if old else new


def _volumes(factors: Array) -> Array:
    """Return the d-th root (S, K, 1) of each determinant."""
    scales = factors if factors.ndim == 3 else np.linalg.diagonal(factors)
    return spectra.geometric_means(scales) ** -2.0


def _variances(code: str, problem: Problem, spread: Array, least: Array) -> Array:
    """Return the best variances (S, K, d) along axes on which rows have this spread."""
    _, shares, _, old, steps = problem
    if code[:2] == "EE":
        return spectra.equal(spread, shares, least)
    if code[:2] == "EV":
        return spectra.equal_volumes(spread, shares, least)
    free = np.maximum(spread, least)
    if code[:2] == "VV":
        return free
    sizes = _volumes(old[1] if old else free**-0.5)
    return spectra.proportional(spread, shares, least, sizes, steps)


def _on_axes(code: str, problem: Problem, axes: Array) -> Solution:
    """Return the best covariances with axes (S, K, d, d), or shared (S, 1, d, d)."""
    spread = np.vecdot(axes.mT @ problem.stack, axes.mT)
    least = least_variances(axes, spread, problem.floor)
    return along(axes, axes, _variances(code, problem, spread, least))


def _no_worse(code: str, problem: Problem, new: Solution, old: Solution) -> Solution:
    """Return the new covariances, but keep the old axes in a run where they do better.

    A floor is not the same in all directions, so where it binds, the best axes have no
    closed form, and the new ones are only near them.
    """
    stack, shares, floor, _, steps = problem
    worse = _loss(problem, new) > _loss(problem, old) + 10 * ROUNDING
    worse[worse] = [obeys(factors, floor) for factors in old[1][worse]]
    if worse.any():
        old = old[0][worse], old[1][worse]
        problem = Problem(stack[worse], shares[worse], floor, old, steps)
        axes = own_axes(old[1])[0] if code[2] == "V" else shared_axes(old[0])
        refitted = _on_axes(code, problem, axes)
        better = _loss(problem, refitted) < _loss(problem, old)
        for whole, a, b in zip(new, refitted, old):
            whole[worse] = np.where(better[:, None, None, None], a, b)
    return new


def _loss(problem: Problem, solution: Solution) -> Array:
    """Return -2 Q per row (S,), up to a constant."""
    factors = solution[1]
    traces = np.vecdot(factors.mT @ problem.stack, factors.mT)
    terms = traces - 2 * np.log(np.linalg.diagonal(factors))
    return (problem.shares * terms).sum(axis=(1, 2))


def _multiples(problem: Problem) -> Solution:
    """Fit multiples of one matrix, the matrix and the multiples by turns."""
    stack, shares, floor, old, steps = problem
    sizes = _volumes(old[1] if old else raise_to(stack, floor)[1])
    for _ in range(steps):
        before = sizes / sizes.min(axis=1, keepdims=True)  # the shape is the smallest
        shape, factor = raise_to(spectra.pooled(stack, shares / before), floor)
        sizes = (stack @ factor * factor).sum(axis=(2, 3))[..., None] / len(floor)
        if (sizes[..., 0] <= np.vecdot(factor, factor) @ floor).any():
            sizes = np.maximum(sizes, nearness_to_floor(factor, floor)[..., None])
        if abs(sizes / before - 1).max() < SETTLED:
            break
    return sizes[..., None] * shape, factor / np.sqrt(sizes[..., None])


def _equal_determinants(problem: Problem, factors: Array, raised: bool) -> Solution:
    """Fit matrices with equal determinants, given the factors of the free ones."""
    stack, shares, floor = problem[:3]
    sizes = _volumes(factors)
    growth = (spectra.pooled(sizes, shares) / sizes)[..., None]
    factors = factors / np.sqrt(growth)
    if not raised and well_above(factors, floor).all():
        return growth * stack, factors
    # Where both a matrix and the floor are diagonal, it is the diagonal problem.
    root, whiten, nu = against_floor(stack, floor)
    unit = np.exp(np.linalg.slogdet(root)[1] * (2 / len(floor)))[..., None]
    least = unit * (floor @ whiten**2)  # ν again, with the digits of the small ones
    variances = spectra.equal_volumes(unit * (1 - nu), shares, least)
    return along(root, whiten, variances / unit)
