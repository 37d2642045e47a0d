"""Pictures of Gaussian mixtures."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment

from emlib.data.table import as_array, read
from emlib.estimator import GaussianMixture
from emlib.plots.points import (
    Columns,
    View,
    gaussians_of,
    log_gaussians,
    marginal,
    view_of,
)
from emlib.plots.style import axes_or_new, blend, dots, hues, name_axes, shade
from emlib.plots.subjects import fit_of, is_gaussian_mixture, result_of


def ellipses(
    means: Any,
    covariances: ArrayLike | None = None,
    ax: Axes | None = None,
    *,
    deviations: Sequence[float] = (1, 2),
    colors: Sequence[Any] | None = None,
    **style: Any,
) -> Axes:
    """Draw Gaussians in the plane as ellipses round their means.

    Parameters
    ----------
    means : array_like of shape (K, 2), or a Fit, estimator or Selection
        Of a fit, the first two columns are drawn, and it gives the covariances.
    covariances : array_like of shape (K, 2, 2)
    ax : Axes, optional
        Where to draw. By default, a new figure. Existing axis labels are kept.
    deviations : sequence of float
        The Mahalanobis radius of each ring. Radii 1 and 2 hold 39% and 86% of the mass.
    colors : sequence of K colours, optional
        By default, the palette.
    **style
        Passed to each ``matplotlib.patches.Ellipse``, such as ``linestyle="--"``.
    """
    if covariances is None:
        if isinstance(result := result_of(means), GaussianMixture):
            means = result.params_
        own = gaussians_of(fit.params if (fit := fit_of(means)) else means)
        means, covariances = own.means[:, :2], own.matrices[:, :2, :2]
    means, covariances = np.asarray(means, float), np.asarray(covariances, float)
    if means.shape[1:] != (2,) or covariances.shape != (len(means), 2, 2):
        raise ValueError(
            "means and covariances must have shapes (K, 2) and (K, 2, 2), "
            f"not {means.shape} and {covariances.shape}"
        )
    variances, directions = np.linalg.eigh(covariances)
    if not (variances >= 0).all():
        raise ValueError("a covariance is not positive semi-definite")
    ax = axes_or_new(ax)
    shades = hues(np.arange(len(means))) if colors is None else colors
    for k, (x, y) in enumerate(means):
        angle = np.degrees(np.arctan2(directions[k, 1, 0], directions[k, 0, 0]))
        for radius in deviations:
            width, height = 2 * radius * np.sqrt(variances[k])
            ring = Ellipse((x, y), width, height, angle=angle, fill=False, lw=1.6)
            ring.set(**{"edgecolor": shades[k], "zorder": 2, **style})
            ax.add_patch(ring)
        ax.plot(x, y, "P", ms=9, color=shades[k], mec="black", mew=0.8)
    ax.set(xlabel=ax.get_xlabel() or "column 1", ylabel=ax.get_ylabel() or "column 2")
    return ax


def mixture(
    X: Any,
    params: Any = None,
    responsibilities: ArrayLike | None = None,
    ax: Axes | None = None,
    columns: Columns = None,
) -> Axes:
    """Draw a Gaussian mixture over its data.

    One column gives a histogram under the weighted components and their sum. Two give
    points, under `ellipses`. A row that lacks a value to draw is left out.

    Parameters
    ----------
    X : array or data frame (n, d)
        The columns that the mixture was fitted to. A frame may have others too, if
        `columns` names all d of the mixture's, in order. A Fit may stand alone here.
    params : mixture parameters, or a Fit, estimator or Selection
        With ``weights`` (K,), ``components.means`` (K, d) and ``components.matrices``
        (K, d, d). A fit of any other model is drawn as by ``Fit.plot``.
    responsibilities : array_like of shape (n, K), optional
        Each point blends the components' colours in these shares. By default, the
        shares are a fit's own, and with bare parameters the points are grey.
    ax : Axes, optional
        Where to draw. By default, a new figure.
    columns : sequence, optional
        The one or two columns to draw: names in a frame, or numbers from 0 in an
        array. By default, the first two. Text that names no column labels those two.
    """
    if fit := fit_of(X) if params is None else fit_of(params, X):
        if not is_gaussian_mixture(fit):
            return fit.plot(columns, axes_or_new(ax))
        X, params = fit.data, fit.params
        if responsibilities is None:
            responsibilities = fit.posteriors()
    view = view_of(X, params, columns)
    n, K = len(view.table), len(params.weights)
    shares = np.zeros((n, K))
    if responsibilities is not None:
        shares = as_array(responsibilities)
    if (shape := shares.shape) != (n, K):
        raise ValueError(f"responsibilities must have shape {(n, K)}, not {shape}")
    ax, colours = axes_or_new(ax), blend(shares[view.seen])
    if len(view.drawn) == 1:
        _histogram(view, params, colours, ax)
    else:
        dots(ax, view.points[:, 0], view.points[:, 1], colours)
        ellipses(*marginal(params.components, view.drawn), ax)
    name_axes(ax, *view.labels)
    return ax


def clusters(
    X: Any,
    true_labels: ArrayLike,
    params: Any = None,
    predicted: Any = None,
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """Draw the true clusters beside the fitted components.

    On the right, each component's density is shaded on one shared log scale, with a
    star at its mean. A component takes the hue of the cluster that it is paired with,
    in the pairing that agrees on most points; a spare one takes a new hue. Both panels
    show the smallest square [-m, m]² that holds the data, for a whole number m.

    Parameters
    ----------
    X : array or data frame (n, 2)
        A row with a missing value is left out. A Fit may stand here, and for `params`.
    true_labels : array_like of shape (n,)
    params : mixture parameters, or a Fit, estimator or Selection
        As for `mixture`, with K components.
    predicted : array_like of int, shape (n,)
        The component of each point, 0 to K - 1. By default, a fit's own.
    axes : two Axes, optional
        Where to draw. By default, a new figure.
    """
    if fit := fit_of(X) if params is None else fit_of(params, X):
        if not is_gaussian_mixture(fit):
            raise ValueError("clusters draws a plain Gaussian mixture: use fit.plot()")
        X, params = fit.data, fit.params
        predicted = fit.labels() if predicted is None else predicted
    view, K = view_of(X, params), len(params.weights)
    if predicted is None:
        raise ValueError(
            "with bare parameters, give each point's component as predicted"
        )
    labels, predicted = read(true_labels, text=True).rows, as_array(predicted)
    n, d = view.table.rows.shape
    if d != 2:
        raise ValueError(f"X must have two columns, not {d}")
    if not labels.shape == predicted.shape == (n,):
        raise ValueError(f"true_labels and predicted must have shape {(n,)}")
    if not np.isin(predicted, range(K)).all():
        raise ValueError(f"predicted must hold component numbers from 0 to {K - 1}")
    X, predicted = view.points, predicted[view.seen].astype(int)
    truth = np.unique(labels, return_inverse=True)[1][view.seen]
    # Columns past the last true cluster are empty, and stand for the new hues.
    shared = np.zeros((K, max(K, truth.max() + 1)))
    np.add.at(shared, (predicted, truth), 1)
    shades = hues(linear_sum_assignment(shared, maximize=True)[1])

    if axes is None:
        axes = plt.subplots(1, 2, figsize=(7.5, 3.9), layout="constrained")[1]
    left, right = axes
    edge = np.ceil(np.abs(X).max())
    dots(left, X[:, 0], X[:, 1], hues(truth))
    _shade_densities(params, shades, edge, right)
    dots(right, X[:, 0], X[:, 1], shades[predicted])
    right.plot(*params.components.means.T, "k*", ms=13, mec="white", mew=0.6)
    left.set_title("True clusters")
    right.set_title(f"Fitted, K = {K}")
    for ax in axes:
        ax.set(xlim=(-edge, edge), ylim=(-edge, edge), aspect="equal")
        name_axes(ax, *view.labels)
    return axes


def _histogram(view: View, params: Any, colours: np.ndarray, ax: Axes) -> None:
    y, (means, matrices) = view.points[:, 0], marginal(params.components, view.drawn)
    bins = int(np.clip(3 * np.sqrt(len(y)), 10, 60))
    ax.hist(y, bins, weights=view.table.counts[view.seen], density=True, color="0.87")
    ax.scatter(y, np.zeros_like(y), 90, colours, marker="|", lw=1, clip_on=False)
    # Extra points round each mean, or a narrow component would fall between the others.
    near = means + np.sqrt(matrices[:, 0]) * np.linspace(-4, 4, 81)
    margin = 0.1 * np.ptp(y)
    grid = np.linspace(y.min() - margin, y.max() + margin, 400)
    grid = np.union1d(grid, near.clip(grid[0], grid[-1]))
    parts = params.weights * np.exp(log_gaussians(grid[:, None], means, matrices))
    shade(ax, grid, parts)
    ax.plot(grid, parts.sum(axis=1), "k", lw=1.5, label="mixture")


def _shade_densities(params: Any, shades: np.ndarray, edge: float, ax: Axes) -> None:
    x, y = np.meshgrid(*2 * [np.linspace(-edge, edge, 200)])
    means, matrices = params.components.means, params.components.matrices
    heights = log_gaussians(np.column_stack([x.ravel(), y.ravel()]), means, matrices)
    modes = np.diag(log_gaussians(means, means, matrices))
    # The lowest level encloses 95% of the flattest component.
    levels = np.linspace(modes.min() - np.log(20), modes.max(), 6)
    for height, hue in zip(heights.T, shades):
        fills = [(*hue, alpha) for alpha in np.linspace(0.12, 0.6, 5)]
        ax.contourf(x, y, height.reshape(x.shape), levels, colors=fills, zorder=0)
