"""Smooth coordinates of a stack of covariances, one for each free parameter.

As a rule these are the distinct variances and covariances. If only a part is shared, Σ
is written as B diag(variances) Bᵀ, where the basis B has determinant ±1, and they are
the log variances that the structure leaves free, and then the basis:

- VEE and EVV, which no linear map of the columns changes, take the basis of regressing
  each column on those before it: a triangle with a diagonal of 1.
- EVE, VVE, EEV and VEV take the principal axes: such a triangle, made orthogonal. No
  one chart covers all rotations. Pivoting picks the order of the axes in which the
  triangle is well conditioned, and nearby covariances get the same order.
"""

import numpy as np
from scipy.linalg import lu

from emlib.core.precision import TYPED
from emlib.core.protocols import Array
from emlib.families.gaussian.axes import own_axes, shared_axes
from emlib.families.gaussian.covariance import (
    JITTER,
    Solution,
    along,
    diagonals,
    outer,
    positions,
    triangle,
)
from emlib.families.gaussian.structures import Structure

FAVOUR = 1.2  # for the first axis as a pivot, so that axes at 45° do not tie
TRIANGULAR = ("VEE", "EVV")


def to_vector(structure: Structure, stack: Array, factors: Array) -> Array:
    """Return the coordinates (p,) of stacks of covariances and their factors."""
    if not structure.partly_shared:
        own = stack[:1] if structure.shared else stack
        if structure.diagonal:
            return structure.stored(own).ravel()
        i, j = triangle(own.shape[1])
        return own[:, i, j].ravel()
    code = structure.code
    variances, basis = _split(code, stack, factors)
    first, others = np.log(variances[0]), np.log(variances[1:])
    if code[1] == "E":  # a shared shape leaves at most a volume to each
        others = (others - first).sum(axis=1, keepdims=True) / len(first)
    if code[0] == "E":  # a shared volume settles the last
        others = others[:, :-1]
    return np.concatenate([first, others.ravel(), basis.ravel()])


def from_vector(structure: Structure, vector: Array, like: Array) -> Solution:
    """Invert ``to_vector``, given nearby factors; ValueError if impossible."""
    code, (K, d) = structure.code, like.shape[:2]
    if not structure.partly_shared:
        n_runs, copies = len(np.atleast_2d(vector)), K if structure.shared else 1
        own = vector.reshape(n_runs * K // copies, -1)
        own = own if structure.diagonal else own[:, positions(d)]
        factors = structure.checked_factor(own, "covariances")
        wide = d if structure.spherical else 1
        return (
            own.repeat(copies, axis=0).repeat(wide, axis=1),
            factors.repeat(copies, axis=0).repeat(wide, axis=1),
        )
    each = (1 if code[1] == "E" else d) - (code[0] == "E")
    first, others, basis = np.split(vector, [d, d + (K - 1) * each])
    others = others.reshape(K - 1, each)
    if code[1] == "E":
        others = first + others.sum(axis=1, keepdims=True)
    elif code[0] == "E":
        others = np.column_stack([others, first.sum() - others.sum(axis=1)])
    with np.errstate(all="ignore"):
        stack, factors = _join(code, np.exp(np.vstack([first, others])), basis, like)
        if not np.isfinite(stack.sum() + np.vdot(factors, factors)):
            raise ValueError("covariances must be finite and positive definite")
    return stack, factors


def units(structure: Structure, deviations: Array) -> Array:
    """Return the size (p,) of each coordinate, given standard deviations (K, d)."""
    code, (K, d) = structure.code, deviations.shape
    if not structure.partly_shared:
        products = outer(deviations, structure.diagonal)
        return to_vector(structure, products, products)
    own = deviations[: {"I": 0, "E": 1, "V": K}[code[2]]]
    i, j = triangle(d if len(own) else 0, 1)
    ratios = (own[:, j] / own[:, i]).ravel()
    basis = ratios if code in TRIANGULAR else np.minimum(ratios, 1 / ratios)
    return np.r_[np.ones(structure.n_parameters(K, d) - len(basis)), basis]


def holds(structure: Structure, stack: Array, factors: Array) -> bool:
    """Say whether covariances have the structure, up to rounding."""
    if not structure.partly_shared:
        return not structure.shared or np.allclose(stack, stack[0], TYPED, 0)
    member = from_vector(structure, to_vector(structure, stack, factors), factors)[1]
    if structure.diagonal:
        return np.allclose(member, factors, TYPED, 0)
    # Stored matrices round their thin directions, and axes their small entries.
    variances, precisions = diagonals(stack), np.vecdot(factors, factors)
    condition = (variances * precisions).max()
    condition += np.sqrt(variances.max()) * np.sqrt(precisions.max())
    error = np.linalg.solve(factors, member) - np.eye(stack.shape[1])
    return bool(abs(error).max() < TYPED + JITTER * condition)


def _split(code: str, stack: Array, factors: Array) -> tuple[Array, Array]:
    """Return the variances (K, d) along the bases, and the bases' coordinates."""
    if code[2] == "I":
        return stack, np.empty(0)
    if code in TRIANGULAR:
        (i, j), scales = triangle(factors.shape[1], 1), diagonals(factors)
        entries = factors[:, i, j] / scales[:, j]
        return scales**-2.0, entries if code[2] == "V" else entries[0]
    if code[2] == "V":  # a shared shape needs the variances in order of size
        axes, variances = own_axes(factors)
        return variances, _pivoted(axes)[1]
    axes = shared_axes(stack)
    places, entries = _pivoted(axes)
    white = axes[0].T[places[0].argsort()] @ factors
    return 1 / np.vecdot(white, white), entries


def _join(code: str, variances: Array, basis: Array, like: Array) -> Solution:
    """Invert ``_split``, given nearby factors."""
    if code[2] == "I":
        return variances, variances**-0.5
    K, d = variances.shape
    n, (i, j) = K if code[2] == "V" else 1, triangle(d, 1)
    triangles = np.tile(np.eye(d), (n, 1, 1))
    triangles[:, i, j] = basis.reshape(n, len(i))
    if code in TRIANGULAR:
        scales = np.sqrt(variances)
        roots = np.linalg.inv(triangles) * scales[:, :, None]
        return roots.mT @ roots, triangles / scales[:, None, :]
    axes = np.linalg.qr(triangles.mT).Q
    if code[2] == "V":
        places = _pivoted(own_axes(like)[0])[0]
        axes = np.take_along_axis(axes, places[:, None, :], axis=2)
    return along(axes, axes, variances)


def _pivoted(axes: Array) -> tuple[Array, Array]:
    """Return each axis's place (n, d) as a pivot, and the triangles' entries."""
    d = axes.shape[1]
    if d == 1:
        return np.zeros((len(axes), 1), int), np.empty(0)
    favoured = (axes * FAVOUR ** (np.arange(d) / -d)).mT
    places, _, upper = lu(favoured, p_indices=True, check_finite=False)
    i, j = triangle(d, 1)
    return places, upper[:, i, j] / upper[:, i, i]
