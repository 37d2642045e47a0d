"""Any model with independent rows, with its E-step spread over a Dask array."""

from typing import TYPE_CHECKING, Any

from emlib.core.extras import Splits, need
from emlib.core.protocols import Model
from emlib.data import Weighted
from emlib.data.blocks import on_chunks, sum_pairs
from emlib.data.columns import is_dask
from emlib.data.table import Table


class OnDask:
    """Wrap a model that has ``split``, so that its data can be a Dask array (n, ...).

    Workers compute the statistics of their own chunks, and only those travel back.
    The work goes to Dask's current scheduler. ``weights`` (n,) weights the rows.
    """

    # These take the data themselves, and would pull all the rows into one process.
    _LOCAL = (
        *("split", "log_joint", "statistics", "random_start", "factored"),
        *("read", "posterior", "simulate", "resample", "start"),
    )

    def __init__(self, model: Model[Any, Any], weights: Any = None) -> None:
        need(model, Splits, "OnDask")
        self.model, self.weights = model, weights

    if not TYPE_CHECKING:  # or mypy would accept any name

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_") or name in self._LOCAL:
                raise AttributeError(name)
            return getattr(self.model, name)

    def m_step(self, statistics: Any, params: Any) -> Any:
        """Return the wrapped model's M-step, which runs in this process."""
        return self.model.m_step(statistics, params)

    def e_step(self, params: Any, data: Any) -> tuple[Any, float]:
        """Return the statistics and ℓ of a Dask array (n, ...), summed over chunks."""
        if not is_dask(data):
            raise TypeError(f"OnDask needs a Dask array, not {type(data).__name__}")
        model = self.model  # so that the workers are not sent all the weights
        table = Table(data) if self.weights is None else Weighted(data, self.weights)

        def step(chunk: Table) -> tuple[Any, float]:
            return model.e_step(params, chunk.rows if chunk.weights is None else chunk)

        return sum_pairs(on_chunks(table, step))
