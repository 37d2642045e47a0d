"""A ready-made player for any run of EM."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from emlib.core.probability import log, normalise
from emlib.core.run import run_em
from emlib.core.trace import Trace
from emlib.fitting.results import Latent
from emlib.plots.curves import ascent
from emlib.plots.gaussians import mixture
from emlib.plots.player import Player, player
from emlib.plots.points import Columns, log_gaussians, view_of
from emlib.plots.style import PALETTE
from emlib.plots.subjects import fit_of, is_gaussian_mixture

MAX_BYTES = 500_000


def play_trace(
    trace: Any,
    X: Any = None,
    *,
    responsibilities: Callable[[Any], np.ndarray] | None = None,
    columns: Columns = None,
    max_frames: int = 30,
    start: int = 0,
    alt: str | None = None,
) -> Player:
    """Play a run of EM: a marker follows the likelihood curve, beside the moving fit.

    A long run is thinned, mostly towards its end where little moves, to at most
    `max_frames` frames and 500 KB. The first and last iterates always stay.

    Parameters
    ----------
    trace : Trace, Fit, estimator or Selection
        Anything with T ``iterates`` and ``log_likelihoods`` of shape (T,). A fit keeps
        no iterates, so EM is run anew, from a blurred copy of its components.
    X : array or data frame (n, d), optional
        The data, if the iterates are Gaussian mixtures, to be drawn by `mixture`.
        Without it only the curve shows, which suits any model.
    responsibilities : callable, optional
        Maps an iterate to the shares (n, K) that colour the points. By default they are
        the mixture's posterior.
    columns : sequence, optional
        The columns to draw, as for `mixture`.
    max_frames : int
        At least 2.
    start : int
        The frame that shows first: 0 for the start of the run, -1 for its end.
    alt : str, optional
        A description of the figure, in place of the general one.
    """
    if fit := fit_of(trace, X):
        trace = _replayed(fit._latent) if fit._latent else fit.trace
        X = fit.data if is_gaussian_mixture(fit) else None
    if not hasattr(trace, "iterates"):
        raise TypeError(f"play_trace needs a trace from run_em, not {trace!r}")
    if max_frames < 2:
        raise ValueError(f"max_frames must be at least 2, not {max_frames}")
    description = "The log-likelihood at each iteration of EM"
    if X is not None:
        if not hasattr(getattr(trace.iterates[0], "components", None), "matrices"):
            raise ValueError("X can be drawn only for a Gaussian mixture: leave it out")
        description += ", beside the data and the mixture at that iteration"
        rows = view_of(X, trace.iterates[0], columns).table.rows
        responsibilities = responsibilities or partial(_posterior, rows)

    def draw(axes: Any, t: int) -> str:
        height = trace.log_likelihoods[t]
        curve = ascent(trace, axes if X is None else axes[1])
        curve.plot(t, height, "o", ms=11, color=PALETTE[1], mec="white")
        if X is not None and responsibilities:
            params = trace.iterates[t]
            mixture(X, params, responsibilities(params), axes[0], columns)
        return f"Iteration {t}: log-likelihood {height:.3f}"

    length = len(trace.log_likelihoods if X is None else trace.iterates)
    count = min(max_frames, length)
    while True:
        result = player(
            draw,
            _thin(length, count),
            label="Iteration",
            alt=alt or f"{description}.",
            start=start,
            panels=1 if X is None else 2,
        )
        if len(result.html) <= MAX_BYTES or count <= 2:
            return result
        count = max(2, int(0.8 * count * MAX_BYTES / len(result.html)))


def _replayed(fit: Latent) -> Trace:
    """Return plain EM from a copy of a fit in which each row is 70% spread evenly."""
    resp, blur = fit.model.posterior(fit.params, fit.sample), 0.7
    start = fit.model.start_from(fit.sample, (1 - blur) * resp + blur / resp.shape[1])
    return run_em(fit.model, fit.sample, start)


def _posterior(X: np.ndarray, params: Any) -> np.ndarray:
    densities = log_gaussians(X, params.components.means, params.components.matrices)
    return normalise(log(params.weights) + densities)[0]


def _thin(length: int, count: int) -> np.ndarray:
    """Pick `count` distinct indices from 0 to `length` - 1, ever further apart."""
    skipped = (length - count) * np.linspace(0, 1, count) ** 3
    return np.arange(count) + skipped.astype(int)
