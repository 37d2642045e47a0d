"""What ``partial_fit`` needs: the past as statistics, and a watch for new groups."""

import warnings

import numpy as np
from scipy.special import chdtri

from emlib.data import Table
from emlib.data.blocks import over_blocks
from emlib.data.summary import TableSummary
from emlib.families import Gaussians, Moments
from emlib.families.gaussian.residuals import Block, Residuals
from emlib.models import MixtureParams
from emlib.models.mixture import MixtureStatistics

STRAY = 1e-5  # a row is a stray if no component would send this share of rows so far
DRIFT = 0.1  # the share of strays in a batch that draws a warning


def implied_statistics(params: MixtureParams, ridge: float) -> MixtureStatistics:
    """Return the statistics, per row, from which the M-step gives these parameters."""
    g, weights = params.components, params.weights
    stack = g.stack - ridge * (1 if g.stack.ndim == 2 else np.eye(g.means.shape[1]))
    return MixtureStatistics(weights, Moments(weights, g.means, (stack.T * weights).T))


def warn_of_drift(gaussians: Gaussians, summary: TableSummary) -> None:
    """Warn if much of a batch lies far from every component."""

    def strays(block: Table) -> float:
        seen = np.count_nonzero(~np.isnan(block.rows), axis=1)
        limits = chdtri(np.arange(1, block.rows.shape[1] + 1), STRAY)[seen - 1]
        nearest = Residuals(Block(block.rows), gaussians).distances.min(axis=0)
        return block.counts @ (nearest > limits)

    counts = over_blocks(summary.table, strays, gaussians.means.size)
    share = sum(counts) / summary.n_rows
    if share > DRIFT:
        warnings.warn(
            f"The stream has drifted: {share:.0%} of this batch lies far from every "
            "component. If the first batch lacked a group, partial_fit cannot add it; "
            "start again with a first batch that shows every group.",
            stacklevel=3,
        )
