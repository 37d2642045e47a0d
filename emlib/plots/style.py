"""The book's one look: a matplotlib style, its palette, and the marks drawn in it."""

from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

#: The book's matplotlib style. Switch it on with ``plt.style.use(STYLE)``.
STYLE = Path(__file__).with_name("book.mplstyle")

#: Ten colours for colour-blind readers too. The style cycles through them.
PALETTE: tuple[str, ...] = tuple(
    mpl.rc_params_from_file(STYLE)["axes.prop_cycle"].by_key()["color"]
)


def hues(indices: np.ndarray) -> np.ndarray:
    """Return the palette's RGB colours at `indices`, starting again after ten."""
    return to_rgba_array(PALETTE)[indices % len(PALETTE), :3]


def blend(shares: np.ndarray) -> np.ndarray:
    """Return colours (n, 3) that mix the components' in shares (n, K), and grey."""
    rest = 1 - shares.sum(axis=1, keepdims=True)
    return (shares @ hues(np.arange(shares.shape[1])) + 0.55 * rest).clip(0, 1)


def dots(ax: Axes, x: np.ndarray, y: np.ndarray, colours: np.ndarray) -> None:
    """Draw n points in colours (n, 3), the smaller the more there are."""
    ax.scatter(x, y, np.clip(250 / np.sqrt(max(len(x), 1)), 1, 30), colours, lw=0)


def shade(ax: Axes, grid: np.ndarray, curves: np.ndarray) -> None:
    """Fill the area under each component's curve (m, K), on a grid (m,)."""
    for curve, hue in zip(curves.T, cycle(PALETTE)):
        ax.fill_between(grid, curve, color=hue, alpha=0.45, lw=0)


def legend(owner: Any, **options: Any) -> None:
    """Give axes or a figure a legend of plain text, dollar signs and all."""
    for text in owner.legend(**options).get_texts():
        text.set_parse_math(False)


def name_axes(ax: Axes, x: str, y: str = "density") -> None:
    """Label the axes with plain text."""
    ax.set_xlabel(x, parse_math=False)
    ax.set_ylabel(y, parse_math=False)


def axes_or_new(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure if it is None."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax
