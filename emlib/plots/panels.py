"""The panels of ``Fit.plot``. Each draws one view of one family's part of a fit."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes

from emlib.core.protocols import Array
from emlib.data.columns import as_text
from emlib.data.table import is_missing
from emlib.families import Categoricals
from emlib.families.product import Part
from emlib.plots.gaussians import ellipses
from emlib.plots.points import label_of, marginal
from emlib.plots.style import PALETTE, blend, dots, hues, name_axes, shade

GRID = 400  # points on a curve
MOST_BARS = 60  # counts with a wider range share their bars


@dataclass(frozen=True, eq=False)
class Panels:
    """A part of a fit, with the weights (K,) and the rows' posterior (n, K)."""

    part: Part
    weights: Array
    posterior: Array

    def _name(self, j: int) -> str:
        return label_of(self.part.table, j)

    def _points(self, x: Array, y: Array, ax: Axes) -> None:
        seen = np.isfinite(x) & np.isfinite(y) & (self.part.table.counts > 0)
        dots(ax, x[seen], y[seen], blend(self.posterior[seen]))

    def density(self, j: int, ax: Axes) -> None:
        """Draw a histogram of column j under the weighted components and their sum."""
        y, counts = self.part.column(j).astype(float), self.part.table.counts
        y, counts = y[seen := ~np.isnan(y) & (counts > 0)], counts[seen]
        # A reader's family of counts need not say that it is one.
        unknown = self.part.family.covariance_roots(self.part.components) is None
        discrete = unknown and not (y % 1).any()
        grid = np.union1d(np.linspace(y.min(), y.max(), GRID), y[:: len(y) // GRID + 1])
        grid = np.unique(grid.round()) if discrete else grid
        each_count = discrete and np.ptp(y) <= MOST_BARS
        bins = int(np.clip(2 * np.sqrt(counts.sum()), 10, MOST_BARS))
        bars = {"stat": "density", "bins": bins, "discrete": each_count}
        sns.histplot(x=y, weights=counts, color="0.8", lw=0, ax=ax, **bars)
        curves = self.part.densities(j, grid) * self.weights
        style: dict[str, Any] = {"marker": "o", "ms": 3} if each_count else {}
        noise = (1 - self.weights.sum()) / (np.ptp(y) or 1)
        ax.plot(grid, curves.sum(axis=1) + noise, "k", lw=1.2, label="mixture", **style)
        shade(ax, grid, curves)
        name_axes(ax, self._name(j), "probability" if discrete else "density")

    def pair(self, i: int, j: int, ax: Axes) -> None:
        """Draw two columns of Gaussian or t components, under their ellipses."""
        self._points(self.part.column(i), self.part.column(j), ax)
        ellipses(*marginal(self.part.components, [i, j]), ax)
        name_axes(ax, self._name(i), self._name(j))

    def lines(self, j: int, ax: Axes) -> None:
        """Draw a regression against predictor j, with the others at their means."""
        family: Any = self.part.family
        rows, own = np.array(self.part.table.rows), self.part.components
        p = own.slopes.shape[1]
        sized = rows.shape[1] > p + 1  # by an exposure, or by trials
        self._points(rows[:, j], rows[:, -1] / (rows[:, p] if sized else 1), ax)
        grid = np.tile(np.nanmean(rows, axis=0), (GRID, 1))
        grid[:, j] = np.linspace(np.nanmin(rows[:, j]), np.nanmax(rows[:, j]), GRID)
        grid[:, p:] = 1
        for curve, hue in zip(family.mean(own, grid).T, cycle(PALETTE)):
            ax.plot(grid[:, j], curve, color=hue)
        per = f" / {self._name(p)}" if sized else ""
        name_axes(ax, self._name(j), self._name(-1) + per)

    def shares(self, ax: Axes) -> None:
        """Draw rows of (heads, tosses) about each component's probability."""
        heads, tosses = self.part.column(0), self.part.column(1)
        self._points(tosses, heads / tosses, ax)
        for probability, hue in zip(self.part.components, cycle(PALETTE)):
            ax.axhline(probability, color=hue)
        name_axes(ax, self._name(1), f"{self._name(0)} / {self._name(1)}")

    def profiles(self, columns: list[int], ax: Axes) -> None:
        """Draw each class's probability of the answers to some items."""
        own, names = self.part.components, [self._name(j) for j in columns]
        if not isinstance(own, Categoricals):  # Bernoulli's, of a 1
            return _profile(own.reshape(len(own), -1)[:, columns], names, ax)
        tables = [own.probabilities[j] for j in columns]
        labels = [
            [f"{name}={level}" for level in as_text(own.levels[j])]
            for name, j in zip(names, columns)
        ]
        if len(columns) > 1 and all(len(levels) == 2 for levels in labels):
            second = np.transpose([table[:, 1] for table in tables])
            return _profile(second, [levels[1] for levels in labels], ax)
        return _heatmap(np.hstack(tables).T, sum(labels, []), ax)

    def series(self, j: int, path: Array, ax: Axes) -> None:
        """Draw column j over time, each step in the colour of its state (n,)."""
        y = self.part.column(j)
        steps = np.flatnonzero(~is_missing(y))
        if labelled := isinstance(self.part.components, Categoricals):
            levels, codes = np.unique_inverse(y[steps])
            ax.set_yticks(range(len(levels)), as_text(levels), parse_math=False)
            ax.set_ylim(-0.5, len(levels) - 0.5)
        else:
            ax.plot(y, color="0.75", lw=0.7, zorder=1)
        heights = codes if labelled else y[steps]
        dots(ax, steps, heights, hues(path[steps]))
        name_axes(ax, "step", self._name(j))


def _profile(table: Array, names: list[str], ax: Axes) -> None:
    for row, hue in zip(table, cycle(PALETTE)):
        ax.plot(row, "o-", color=hue)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"}
    style = slant if len("".join(names)) > MOST_BARS / 2 else {}
    ax.set_xticks(range(len(names)), names, parse_math=False, **style)
    ax.set(ylim=(-0.03, 1.03), xlim=(-0.5, len(names) - 0.5), ylabel="probability")


def _heatmap(table: Array, names: list[str], ax: Axes) -> None:
    """Draw probabilities (L, K), with a name for each row."""
    numbers = {"annot": len(table) <= MOST_BARS, "fmt": ".2f", "annot_kws": {"size": 9}}
    greys = {"vmin": 0, "vmax": 1, "cmap": "Greys", "cbar": False}
    sns.heatmap(table, yticklabels=False, ax=ax, **greys, **numbers)
    ax.set_yticks(np.arange(len(names)) + 0.5, names, parse_math=False, size="small")
    ax.set_xlabel("component")
    for label, hue in zip(ax.get_xticklabels(), cycle(PALETTE)):
        label.set(color=hue, weight="bold")
