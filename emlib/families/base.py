"""What a family does unless it knows better."""

from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np

from emlib.core.errors import NotProvidedError
from emlib.core.protocols import Array, Fixed, Rng
from emlib.data.summary import TableSummary
from emlib.data.table import Table, is_missing, read


class BaseFamily:
    """A base for families, with defaults for all that ``fit`` asks of one.

    A family whose components are an array (K,) or (K, m) writes ``log_density``,
    ``statistics``, ``maximise`` and ``sample``. It then has the search, BIC, standard
    errors and the bootstrap. It need not inherit from this class: a mixture or an HMM
    falls back on these defaults anyway. The methods below have none:

    ``sample(components, z, rng)``
        One row drawn from component z[i], for each entry of z (n,).
    ``q(components, statistics)``
        The components' share of Q, for ``check_model`` and quicker standard errors.
    ``around(rows, y)``
        Broad components near K chosen rows of y, for ``random_start``.
    ``units(components, fixed)``
        The size (p,) of each free parameter, for SQUAREM.
    ``allows(components)``
        Whether they obey a constraint that ``maximise`` imposes.
    ``rounded(cells)``
        The family of responses that are known only to lie in cells: see ``Cells``.

    Attributes
    ----------
    parameters : tuple of str
        Names for the m columns of array components, as a summary lists them.
    blocks : tuple of str
        The groups of parameters that a model's ``fixed`` may name.
    responses : slice
        The columns that the density is of. Any others are given, as predictors are.
    can_collapse : bool
        True for a density, which has no upper limit, and false for a probability.
    blockwise : bool
        Whether a large table may be read in blocks, whose statistics add with ``+``.
    components_per_run : int, optional
        Set while several runs lie side by side, as one long list of components. A
        parameter that components share is then shared within each run.
    """

    parameters: ClassVar[tuple[str, ...]] = ()
    blocks = tuple[str, ...]()
    can_collapse = True
    blockwise = False
    components_per_run: int | None = None

    if TYPE_CHECKING:  # so that mypy checks the types of these too

        def sample(self, components: Any, z: Array, rng: Rng) -> Array: ...
        def q(self, components: Any, statistics: Any) -> float: ...
        def around(self, rows: Array, y: Array) -> Any: ...
        def units(self, components: Any, fixed: Fixed = ()) -> Array: ...
        def allows(self, components: Any) -> bool: ...
        def named_values(self, components: Any, n_runs: int) -> Array: ...

    @property
    def responses(self) -> slice:
        return slice(None)

    @property
    def _family(self) -> object:
        """The family as its author wrote it, for an error to name."""
        return self

    def _lacks(self, purpose: str, methods: str) -> NotProvidedError:
        name = type(self._family).__name__
        return NotProvidedError(
            f"{purpose} needs {methods}, which {name} does not provide"
        )

    def log_density(self, components: Any, y: Any) -> Array:
        """Return the log-density (n, K) of each row under each component."""
        raise NotImplementedError(f"{type(self).__name__} lacks log_density")

    def statistics(self, components: Any, y: Any, resp: Array) -> Any:
        """Return additive statistics, row i counting resp[i, k] in component k."""
        raise NotImplementedError(f"{type(self).__name__} lacks statistics")

    def maximise(self, statistics: Any, components: Any, fixed: Fixed = ()) -> Any:
        """Return the components that maximise Q plus the log prior."""
        raise NotImplementedError(f"{type(self).__name__} lacks maximise")

    def read(self, data: Any) -> Table:
        """Return the user's data as a table of the rows y that the others take."""
        return read(data)

    def on(self, table: Table) -> Self:
        """Return the family with any names that it needs from a table it has read."""
        return self

    def adapted(self, summary: TableSummary) -> Self:
        """Return the family with what it must know of a whole table, such as a floor.

        Raise ValueError if it cannot fit that table.
        """
        return cast(Self, self._family)

    def start(self, y: Array, resp: Array) -> Any:
        """Return components fitted to rows y, row i counting resp[i, k] in the k-th.

        This takes one M-step, in which the old components are those of ``around``, or
        else None. Every row counts a little in each, since EM cannot leave a 0.
        """
        soft = resp + resp.mean(axis=1, keepdims=True) / len(y)
        if hasattr(self, "around"):
            broad = self.around(y[resp.argmax(axis=0)], y)
            return self.maximise(self.statistics(broad, y, soft), broad, ())
        try:
            return self.maximise(self.statistics(None, y, soft), None, ())
        except (TypeError, AttributeError) as error:
            raise self._lacks(
                "an M-step that reads the old components", "start or around"
            ) from error

    def log_prior(self, components: Any) -> float:
        """Return the log prior up to a constant, or 0 if there is none."""
        return 0.0

    def to_vector(self, components: Any, fixed: Fixed = ()) -> Array:
        """Return the free parameters (p,): by default, every entry of an array."""
        plain = isinstance(components, np.ndarray) and not set(fixed) & {*self.blocks}
        count = getattr(type(self._family), "n_parameters", BaseFamily.n_parameters)
        if plain and count is not BaseFamily.n_parameters:
            plain = self.n_parameters(components, fixed) == components.size
        if not plain:
            raise self._lacks(
                "a vector of parameters, or their number without n_parameters,",
                "to_vector and from_vector",
            )
        return np.ravel(components)

    def from_vector(self, vector: Array, like: Any, fixed: Fixed = ()) -> Any:
        """Invert ``to_vector``; ``like`` supplies shapes and fixed parts."""
        return vector.reshape(np.shape(like))

    def n_parameters(self, components: Any, fixed: Fixed = ()) -> int:
        """Return the number of free parameters."""
        return len(self.to_vector(components, fixed))

    def named(
        self, components: Any, columns: list[str], fixed: Fixed = ()
    ) -> dict[str, float]:
        """Return the numbers that a summary lists, under names like "shape[0]"."""
        names = [f"{n}[{k}]" for k in range(len(components)) for n in self.parameters]
        values = self.to_vector(components, fixed)
        if len(names) != len(values):
            names = [f"parameter[{i}]" for i in range(len(values))]
        return dict(zip(names, values))

    def redraw(self, components: Any, z: Array, y: Array, rng: Rng) -> Array:
        """Draw rows like y, with the same values missing, row i from component z[i]."""
        if not hasattr(self, "sample"):
            raise self._lacks("simulation", "sample")
        rows, missing = self.sample(components, z, rng).reshape(y.shape), is_missing(y)
        return np.where(missing, y, rows) if missing.any() else rows

    def smoothed(self, components: Any, statistics: Any) -> Any:
        """Return components for new data, which no estimate of 0 rules out."""
        return components

    def sort_keys(self, components: Any) -> Array | None:
        """Return values (K, m) by which to order components, or None to leave them.

        A difference of 1 is a large one. ``components[order]`` must reorder them.
        """
        if not isinstance(components, np.ndarray):
            return None
        return components.reshape(len(components), -1)

    def rows_needed(self, components: Any, d: int) -> int:
        """Return the fewest rows that determine a component, if d responses vary."""
        array = self.can_collapse and isinstance(components, np.ndarray)
        return int(np.ceil(components[0].size / d)) if array and d else 1

    def covariance_roots(self, components: Any) -> Array | None:
        """Return roots (K, d, d) of the covariances, or deviations (K, d), or None."""
        return None


def with_defaults(family: Any) -> BaseFamily:
    """Return any family as one that has the methods of ``BaseFamily``."""
    return family if isinstance(family, BaseFamily) else _Defaults(family)


class _Defaults(BaseFamily):
    """A family that inherits from nothing, with the defaults behind it."""

    _family: Any = None

    def __init__(self, family: Any) -> None:
        self._family = family

    def __getattribute__(self, name: str) -> Any:
        family = object.__getattribute__(self, "_family")
        if hasattr(family, name):
            return getattr(family, name)
        # Bound to this object, so that the defaults can call one another.
        return object.__getattribute__(self, name)
