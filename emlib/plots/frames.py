"""Turn one drawing function into steady, compact pictures for the player."""

import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

DPI = 120
TOLERANCE = 10  # The largest error in a colour channel, out of 255.


def render(
    draw: Callable[[Any, Any], str],
    values: Sequence[Any],
    start: int,
    figsize: tuple[float, float],
    panels: int,
) -> tuple[list[np.ndarray], list[str]]:
    """Return an RGB picture (height, width, 3) and a caption for each value."""
    # Each panel is a figure of its own, so that a phone can stack them.
    size = (figsize[0] / panels, figsize[1])
    figures, captions = [], []
    for value in values:
        row = [Figure(size, DPI, facecolor="white") for _ in range(panels)]
        axes = np.array([figure.add_subplot() for figure in row])
        caption = draw(axes if panels > 1 else axes[0], value)
        if not isinstance(caption, str):
            raise TypeError(f"draw must return a caption string, not {caption!r}")
        figures.append(row)
        captions.append(caption)
    for panel in zip(*figures):
        _steady(panel, start)
    return [np.hstack([_pixels(figure) for figure in row]) for row in figures], captions


def _steady(figures: Sequence[Figure], start: int) -> None:
    """Give every frame of one panel the same limits and the same layout."""
    groups = list(zip(*(figure.axes for figure in figures)))
    for group in groups:
        _share_limits([ax for ax in group if ax.has_data()] or group, group)
    figures[start].set_layout_engine("constrained", w_pad=0.08, h_pad=0.06)
    figures[start].draw_without_rendering()
    for figure in figures:
        figure.set_layout_engine("none")
    for group in groups:
        position = group[start].get_position(original=True)
        for ax in group:
            ax.set_position(position)


def _share_limits(sources: Sequence[Axes], targets: Sequence[Axes]) -> None:
    x = np.array([ax.get_xlim() for ax in sources])
    y = np.array([ax.get_ylim() for ax in sources])
    for ax in targets:
        # Autoscaling is off where the drawing chose limits of its own.
        if ax.get_autoscalex_on():
            ax.set_xbound(x.min(), x.max())
            ax.set_autoscalex_on(False)
        if ax.get_autoscaley_on():
            ax.set_ybound(y.min(), y.max())
            ax.set_autoscaley_on(False)


def _pixels(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3]


def still(picture: np.ndarray) -> bytes:
    """Encode a picture as a PNG of 256 colours."""
    file = io.BytesIO()
    Image.fromarray(picture).quantize(256, Image.Quantize.MAXCOVERAGE).save(file, "png")
    return file.getvalue()


def _rounded(colours: np.ndarray) -> np.ndarray:
    """Round colours (n, 3) to fewer shades, which compress better.

    Rounding each channel by itself would turn a pale blue pink or cyan. So the
    brightest is rounded, and then how far the others lie below it.
    """
    brightest = colours.max(axis=1, keepdims=True)
    below = brightest - colours
    step = np.where(below < 18, 3, 9)  # finer near grey, where a tint would show
    levels = 24  # from black to white, which both stay exact
    level = np.round(np.round(brightest * (levels / 255)) * (255 / levels))
    return np.maximum(level - np.round(below / step) * step, 0)


def patches(pictures: Sequence[np.ndarray]) -> list[bytes]:
    """Encode pictures as WebP layers: painting layers 0 to i in order gives picture i.

    A layer is transparent wherever the picture has not visibly changed.
    """
    shown = np.full(pictures[0].shape, -255, dtype=np.int16)
    layers = []
    for picture in pictures:
        changed = (np.abs(picture - shown) > TOLERANCE).any(axis=2)
        shown[changed] = _rounded(picture[changed])
        layer = np.zeros((*changed.shape, 4), dtype=np.uint8)
        layer[changed, :3], layer[changed, 3] = shown[changed], 255
        file = io.BytesIO()
        Image.fromarray(layer).save(file, "webp", lossless=True, method=2, quality=50)
        layers.append(file.getvalue())
    return layers
