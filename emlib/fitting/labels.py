"""Whether rows were labelled according to their class, or to their values.

In the first case the labels mislead about the weights, unless each class has its own
probability of a label. In the second they are missing at random, and it is those
probabilities that mislead. BIC decides between the two accounts.
"""

import math

import numpy as np

from emlib.core.errors import FAILURES
from emlib.core.precision import INNER_STEPS
from emlib.core.protocols import Rng, altered
from emlib.data.summary import TableSummary
from emlib.models.gate import Outcomes, fit_gate
from emlib.models.latent import LatentComponents
from emlib.search.partitions import as_points, standardise
from emlib.search.plan import Plan
from emlib.search.search import Search


def with_labels_settled(
    model: LatentComponents, summary: TableSummary, plan: Plan, rng: Rng
) -> TableSummary:
    """Return the summary, with its labels ``at_random`` if values explain them best."""
    table = summary.table
    if table.known is None or table.at_random or np.ptp(1 * (table.known < 0)) == 0:
        return summary
    by_value = TableSummary(table.but(at_random=True))
    search = Search(model, summary, plan, rng)
    try:
        search.explore()
        first = search.finish()
        start = altered(first.params, labelled=None)
        second = Search(model, by_value, plan, rng).finish(start)
    except FAILURES:  # the fit itself will say why
        return summary
    # Who has a label is a logistic regression on the values. Their squares allow for
    # labels at both extremes, or only in the middle.
    sample = summary.sample
    x = standardise(as_points(sample.rows), sample.counts)[0]
    counts = np.eye(2)[1 * (np.asarray(sample.known) >= 0)] * sample.counts[:, None]
    who = Outcomes(np.hstack([x, x**2]), counts / summary.design_effect)
    gate = fit_gate(who, np.zeros((2, 1 + who.X.shape[1])), INNER_STEPS)
    extra = np.linalg.matrix_rank(who.X) + 1 - model.n_classes
    penalty = extra * math.log(summary.n_rows / summary.design_effect) / 2
    gain = (second.score - first.score) / summary.design_effect + who.q(gate)
    return by_value if gain > penalty else summary
