"""Curves that judge a fit: the ascent of one run, and a criterion over many."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from emlib.fitting.selection import CRITERIA, Selection, check_criterion, kind_of
from emlib.plots.style import axes_or_new, hues, legend
from emlib.plots.subjects import result_of

MARKERS = "osDpv<>dP1234+"
IN_COLOUR = 5  # lines; the others are grey


def ascent(trace: Any, ax: Axes | None = None, label: str | None = None) -> Axes:
    """Plot a run's log-likelihood against the iteration.

    Parameters
    ----------
    trace : Trace, Fit, estimator or Selection
        Of a fit, the final run. Otherwise anything with ``log_likelihoods`` (T,),
        where the start is iteration 0.
    ax : Axes, optional
        Where to draw. By default, a new figure.
    label : str, optional
        Names the curve in a legend, as plain text.
    """
    result, first, quantity = result_of(trace), 0, "log-likelihood"
    if hasattr(result, "lower_bounds_"):
        values, first, quantity = result.lower_bounds_, 1, "mean log-likelihood"
    elif hasattr(trace := getattr(result, "trace", trace), "log_likelihoods"):
        values = trace.log_likelihoods
    else:
        raise TypeError(f"ascent needs a trace, or something fitted, not {trace!r}")
    ax, steps = axes_or_new(ax), first + np.arange(len(values))
    ax.plot(steps, values, marker="o" if len(values) <= 40 else "", ms=4, label=label)
    ax.set(xlabel="iteration", ylabel=quantity)
    _whole_ticks(ax)
    if label is not None:
        legend(ax, loc="lower right")
    return ax


def selection(table: Any, criterion: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot a criterion against the number of components, a line a kind of model.

    A star marks the best fit, and a cross each degenerate one. The five best types are
    in colour. The vertical range suits the better fits; a fit beyond it is marked at
    the edge.

    Parameters
    ----------
    table : Selection, or sequence of dict
        One row a fit, with ``n_components``, ``model`` or ``covariance_type``,
        ``degenerate`` and `criterion`. With ``score`` too, a degenerate fit is drawn
        with no credit for its collapse; without, it is off the lines and cannot win.
    criterion : {"bic", "aic", "icl"}, optional
        The column to plot; by default the selection's own, or BIC. Lower is better.
    ax : Axes, optional
        Where to draw. By default, a new figure.
    """
    if isinstance(table, Selection):
        table, criterion = table.table, criterion or table.criterion
    elif not isinstance(table, Sequence):
        given = type(table).__name__
        raise TypeError(f"selection compares the fits from select, and not one {given}")
    check_criterion(criterion := criterion or "bic")
    values = _without_credit(table, criterion)
    sound = np.array([not row["degenerate"] for row in table], dtype=bool)
    scored = all("score" in row for row in table)
    line = np.where(sound | scored, values, np.nan)
    if not np.isfinite(line).any():
        raise ValueError("the table has no fit that is not degenerate")
    counts = np.array([row["n_components"] or 1 for row in table])
    # Sorted, so that a type's marker does not depend on how well it did.
    names, kinds = np.unique_inverse([kind_of(row) for row in table])
    ranking = np.argsort(line.round(3), kind="stable")
    leaders = sorted([*dict.fromkeys(kinds[ranking])][:IN_COLOUR])
    colours = np.full((len(names), 3), 0.68)  # grey
    colours[leaders] = hues(np.arange(len(leaders)))

    ax = axes_or_new(ax)
    low, high = _readable_range(line[np.isfinite(line)])
    for kind, name in enumerate(names):
        own = np.flatnonzero(kinds == kind)
        own = own[counts[own].argsort()]
        style: dict[str, Any] = {"color": colours[kind], "label": str(name)}
        if kind not in leaders:
            style |= {"lw": 0.8, "ms": 4, "zorder": 1}
        ax.plot(counts[own], line[own], marker=MARKERS[kind % len(MARKERS)], **style)
    heights = values.clip(low, high)
    # On a line, a cross of the line's own colour would be lost in its marker.
    shades = np.where((line == heights)[:, None], 0.1, colours[kinds])
    leaders_last = np.isin(kinds, leaders).argsort(kind="stable")
    marks = ("off the scale", "^", sound & (values > high)), ("degenerate", "x", ~sound)
    for label, marker, chosen in marks:
        if len(i := leaders_last[chosen[leaders_last]]):
            style = {"marker": marker, "lw": 1.2, "clip_on": False, "zorder": 3}
            ax.scatter(counts[i], heights[i], 45, shades[i], **style)
            ax.plot([], [], marker, color="0.35", ms=7, label=label)
    best = ranking[0]
    winner = f"best: {names[kinds[best]]}"
    ax.plot(counts[best], values[best], "k*", ms=17, mfc="none", label=winner)
    ax.set(xlabel="number of components", ylim=(low, high))
    ax.set_ylabel(f"{criterion.upper()} (lower is better)")
    _whole_ticks(ax)
    crowded = {"ncols": 2, "fontsize": "small", "columnspacing": 0.8}
    options: dict[str, Any] = crowded if len(names) > IN_COLOUR + 1 else {}
    if max(map(len, names)) > 20:  # too wide to stand beside the axes
        options = {"bbox_to_anchor": (0, -0.2), "fontsize": "small"}
    legend(ax, **{"loc": "upper left", "bbox_to_anchor": (1, 1)} | options)
    return ax


def _without_credit(table: Sequence[Mapping[str, Any]], criterion: str) -> np.ndarray:
    """Return each fit's criterion, plus what its score adds for a collapse."""
    frame = pd.DataFrame(table or {criterion: []})
    if "score" not in frame:
        return frame[criterion].to_numpy(float)
    # The scores may be those of another criterion, which they then equal somewhere.
    keys = [key for key in (criterion, *CRITERIA) if key in frame]
    ranked = max(keys, key=lambda key: sum(frame["score"] == frame[key]))
    return (frame["score"] + (frame[criterion] - frame[ranked])).to_numpy(float)


def _readable_range(values: np.ndarray) -> tuple[float, float]:
    # The worst fits are often so bad that they would flatten the part that matters.
    # So the range is four times that of the better half, or of the best 15.
    best = values.min()
    middle = min(np.median(values), np.sort(values)[:15][-1])
    span = max(min(values.max() - best, 4 * (middle - best)), 10.0)
    return best - 0.1 * span, best + 1.1 * span


def _whole_ticks(ax: Axes) -> None:
    locator = MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    ax.xaxis.set_major_locator(locator)
