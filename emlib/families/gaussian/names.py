"""The names under which a summary lists the parameters of Gaussians."""

import numpy as np

from emlib.core.probability import Positive
from emlib.core.protocols import Array
from emlib.families.gaussian.components import Gaussians
from emlib.families.gaussian.covariance import triangle


def named(
    gaussians: Gaussians,
    columns: list[str],
    fixed: tuple[str, ...] = (),
    numbered: bool = True,
    words: tuple[str, str, str] = ("mean", "variance", "covariance"),
) -> dict[str, float]:
    """Return values under names like "mean[0, waiting]" and "variance[0, waiting]".

    A name has no component if all share the value or none is ``numbered``, and no
    column if all columns share it.
    """
    (K, d), structure = gaussians.means.shape, gaussians.structure
    if len(columns) != d:
        raise ValueError(f"the means have {d} columns, but the data {len(columns)}")
    values = {}

    def put(what: str, k: int | None, about: list[str], value: float) -> None:
        index = ", ".join([str(k), *about] if numbered and k is not None else about)
        values[f"{what}[{index}]" if index else what] = value

    for k in range(0 if "means" in fixed else K):
        for column, mean in zip(columns, gaussians.means[k]):
            put(words[0], k, [column], float(mean))
    if "covariances" in fixed:
        return values
    for k in range(1 if structure.shared else K):
        owner = None if structure.shared else k
        if structure.spherical:
            put(words[1], owner, [], Positive(gaussians.variances[k, 0]))
            continue
        for column, variance in zip(columns, gaussians.variances[k]):
            put(words[1], owner, [column], Positive(variance))
        if gaussians.stack.ndim == 3:
            for i, j in zip(*triangle(d, 1)):
                pair = [columns[i], columns[j]]
                put(words[2], owner, pair, float(gaussians.stack[k, i, j]))
    return values


def named_values(gaussians: Gaussians, n_runs: int) -> Array:
    """Return the values (S, m) of ``named``, for S runs side by side."""
    structure, d = gaussians.structure, gaussians.means.shape[1]
    own = gaussians.variances[:, : 1 if structure.spherical else d]
    if not structure.diagonal:
        i, j = triangle(d, 1)
        own = np.hstack([own, gaussians.stack[:, i, j]])
    own = own[:: len(own) // n_runs if structure.shared else 1]
    return np.hstack([gaussians.means.reshape(n_runs, -1), own.reshape(n_runs, -1)])
