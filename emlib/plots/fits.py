"""``Fit.plot``: which panels suit a model, and how they are laid out."""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from emlib.core.protocols import Array
from emlib.data.named import as_names
from emlib.data.sequences import firsts, lengths_of
from emlib.data.summary import steps_of
from emlib.data.table import Table
from emlib.families import Bernoulli, Binomial, Categoricals, Lines
from emlib.families.product import Part, parts_of
from emlib.fitting.results import Fit
from emlib.models import HMM
from emlib.models.gate import given_columns, log_probabilities
from emlib.plots.curves import ascent
from emlib.plots.panels import GRID, Panels
from emlib.plots.style import PALETTE, blend, legend, name_axes

Draw = Callable[[Axes], object]

MOST_COLUMNS = 4  # of a family, that get panels unless others are asked for
MOST_STEPS = 5000  # of an HMM: more could not be told apart
ACROSS = 3  # panels in a row
PANEL = 3.3  # inches on a side


def draw_fit(fit: Fit[Any], columns: Any, ax: Any) -> Any:
    """Do ``Fit.plot``."""
    if not fit._latent:
        return ascent(fit.trace, ax)
    model, params, summary = fit._latent
    table, K = summary.sample, len(params.components)
    if over_time := isinstance(model, HMM):
        table = steps_of(summary.table, np.arange(min(len(summary.table), MOST_STEPS)))
    posterior = model.posterior(params, table)
    parts = parts_of(model.family, params.components, table)
    weights = getattr(params, "weights", posterior.mean(axis=0))
    chosen = [
        (Panels(part, weights[:K], posterior[:, :K]), own)
        for part, own in zip(parts, _chosen(parts, columns))
        if own
    ]
    if isinstance(model, HMM):
        draws = _over_time(chosen, model.viterbi(params, table)[0], posterior, table)
    else:
        draws = [draw for panels, own in chosen for draw in _side_by_side(panels, own)]
        if params.gate is not None and columns is None:
            predictors = range(min(params.gate.shape[1] - 1, MOST_COLUMNS))
            draws += [partial(_gate, params.gate, table, K, j) for j in predictors]
    axes = _new_axes(len(draws), over_time, parts) if ax is None else np.ravel(ax)
    for draw, own_ax in zip(draws, axes):
        draw(own_ax)
        if over_time and ax is None:
            own_ax.label_outer()
    names = [f"{'state' if over_time else 'component'} {k}" for k in range(K)]
    if table.classes is not None:
        names[: len(table.classes)] = table.classes
    colours = blend(np.eye(len(weights), K))
    handles = [
        Patch(color=colour, label=f"{name} ({weight:.0%})")
        for name, weight, colour in zip([*names, "noise"], weights, colours)
    ]
    if len(handles) > 1:
        above = {"loc": "outside upper center", "ncols": ACROSS}
        owner, place = (axes[0].figure, above) if ax is None else (axes[0], {})
        legend(owner, handles=handles, fontsize="small", **place)
    return axes[0] if len(axes) == 1 else axes


def _chosen(parts: list[Part], columns: Any) -> list[list[int]]:
    """Return for each part the numbers of its columns to draw."""
    names = [list(part.table.headers) for part in parts]
    if columns is None:
        return [
            list(range(len(own)))[: None if _has_items(part) else MOST_COLUMNS]
            for part, own in zip(parts, names)
        ]
    wanted, known = as_names(columns), sum(names, [])
    for name in wanted or [None]:
        if name not in known:
            raise ValueError(f"there is no column {name!r}; the columns are {known}")
    return [[own.index(name) for name in wanted if name in own] for own in names]


def _has_items(part: Part) -> bool:
    """Say whether a part's columns all fit in one panel of profiles."""
    answers = isinstance(part.components, Categoricals)
    return answers or isinstance(part.family, Bernoulli)


def _side_by_side(panels: Panels, columns: list[int]) -> list[Draw]:
    """Return the panels for some columns of one part of a mixture."""
    part = panels.part
    if isinstance(part.components, Lines):
        p = part.components.slopes.shape[1]
        predictors = [j for j in columns if j < p] or range(min(p, 1))
        return [partial(panels.lines, j) for j in predictors]
    if _has_items(part):
        return [partial(panels.profiles, columns)]
    if isinstance(part.family, Binomial) and part.is_conditional:
        return [panels.shares]
    if hasattr(part.components, "matrices") and len(columns) > 1:
        return [partial(panels.pair, *both) for both in combinations(columns, 2)]
    return [partial(panels.density, j) for j in columns]


def _gate(gate: Array, table: Table, K: int, j: int, ax: Axes) -> None:
    """Draw the weights against predictor j, with the others at their means."""
    X = given_columns(table)
    grid = np.tile(np.average(X, axis=0, weights=table.counts), (GRID, 1))
    grid[:, j] = np.linspace(X[:, j].min(), X[:, j].max(), GRID)
    curves = np.exp(log_probabilities(gate, grid)).T
    for curve, colour in zip(curves, blend(np.eye(len(curves), K))):
        ax.plot(grid[:, j], curve, color=colour)
    ax.set_ylim(0, 1)
    name_axes(ax, table.columns[j], "weight")


def _over_time(
    chosen: list[tuple[Panels, list[int]]], path: Array, posterior: Array, table: Table
) -> list[Draw]:
    """Return a panel for each response of an HMM, and one for the states' posterior."""

    def states(ax: Axes) -> None:
        ax.stackplot(np.arange(len(path)), posterior.T, colors=PALETTE, lw=0)
        starts = firsts(lengths_of(table))[1:]
        if len(starts) < len(path) / 20:  # more lines would hide the picture
            ax.vlines(starts - 0.5, 0, 1, color="white")
        ax.set(xlabel="step", ylabel="probability", ylim=(0, 1))

    draws: list[Draw] = []
    for panels, columns in chosen:
        responses = panels.part.responses
        drawn = [j for j in columns if j in responses] or responses
        draws += [partial(panels.series, j, path) for j in drawn[:MOST_COLUMNS]]
    return [*draws, states]


def _new_axes(n: int, over_time: bool, parts: list[Part]) -> Array:
    """Return n axes in a new figure: a stack for an HMM, and otherwise a grid."""
    across = 1 if over_time else 2 if n == 4 else min(n, ACROSS)
    down = math.ceil(n / across)
    height = PANEL / 2 * (n + 0.5) if over_time else PANEL * down + 0.5
    for own in (part.components for part in parts if not over_time):
        if isinstance(own, Categoricals) and own.sizes.max() > 2:  # a line a level
            height = max(height, min(own.sizes.sum(), 100) / 5 * down)
    size = PANEL * max(across, 2), height
    figure = plt.figure(figsize=size, layout="constrained")
    axes = figure.subplots(down, across, sharex=over_time, squeeze=False).ravel()
    for spare in axes[n:]:
        spare.remove()
    return axes[:n]
