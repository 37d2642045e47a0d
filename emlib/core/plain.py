"""Plain EM."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from emlib.core.evaluation import evaluate, prepare
from emlib.core.protocols import Iterate, Model, P, S


class Plain:
    """An E-step, then an M-step. It works on every model.

    For a generalised EM of your own, subclass it and override ``update``.
    """

    climbs: str | None = "the log-likelihood (with any log prior)"

    def update(self, model: Model[P, S], statistics: S, params: P) -> P:
        """Return the next parameters, given the E-step at the current ones."""
        return model.m_step(statistics, params)

    def __call__(
        self, model: Model[P, S], data: Any, start: P
    ) -> Iterator[Iterate[P, S]]:
        params, data = start, prepare(model, data)
        for e_steps in count(1):
            iterate = evaluate(model, params, data, e_steps)
            yield iterate
            params = self.update(model, iterate.statistics, params)
