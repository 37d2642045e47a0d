"""Several families side by side, each on its own columns."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np
import pandas as pd

from emlib.core.additive import add_up
from emlib.core.evaluation import allows
from emlib.core.extras import need
from emlib.core.protocols import Array, Family, Fixed, Rng, altered, check_instance
from emlib.data.blocks import derived, prepared
from emlib.data.named import (
    as_frame,
    as_names,
    check_finite,
    chosen,
    coded,
    levels_in,
    predictors_of,
    was_read,
    with_rows,
)
from emlib.data.summary import TableSummary
from emlib.data.table import Table, Weighted
from emlib.families.base import BaseFamily, with_defaults

OPTIONAL = ("q", "units", "sample", "around")  # offered only if every part has them


@dataclass(frozen=True, eq=False)
class Parts:
    """The components of a ``Product``: ``parts`` lists those of each family."""

    parts: Sequence[Any]

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, index: Any) -> "Parts":
        return Parts([part[index] for part in self.parts])

    @classmethod
    def concatenate(cls, runs: Sequence["Parts"]) -> "Parts":
        """Return the components of several runs as one list."""
        return cls([concatenate(part) for part in zip(*(run.parts for run in runs))])


def concatenate(runs: Sequence[Any]) -> Any:
    """Return the components of several runs, of any one family, as one list."""
    join = np.concatenate if isinstance(runs[0], np.ndarray) else runs[0].concatenate
    return join(runs)


@dataclass(frozen=True, eq=False)
class _Statistics:
    """Those of each part. They add and scale part by part."""

    parts: list[Any]

    def __add__(self, other: "_Statistics") -> "_Statistics":
        return _Statistics([add_up(both) for both in zip(self.parts, other.parts)])

    def __mul__(self, factor: float) -> "_Statistics":
        return _Statistics([part * factor for part in self.parts])


class Product(BaseFamily):
    """Groups of columns that are independent within a component, each with its family.

    ``Mixture`` and ``HMM`` make one from a dict. The components are ``Parts``.

    Parameters
    ----------
    families : dict, or one family
        From the name of a column, or a tuple of names, to a family. Other columns are
        ignored. A single family takes all the columns but the next two kinds, and its
        components stay as they are.
    given : names
        Predictors that the model needs for itself. They come first in the table.
    ignored : names
    """

    by_name = True

    def __init__(
        self,
        families: Any,
        given: Sequence[Hashable] = (),
        ignored: Sequence[Hashable] = (),
    ) -> None:
        self.single = not isinstance(families, Mapping)
        self.keys = [None] if self.single else list(families)
        self.families = [families] if self.single else list(families.values())
        self.given, self.ignored = tuple(given), tuple(ignored)
        self.layout: Any = None  # that of the table fitted
        if not self.families:
            raise ValueError("the dict of families is empty")
        for family in self.families:
            check_instance(family, "family")
            need(family, Family, "each value in the dict")
        self.blocks = tuple(dict.fromkeys(b for f in self._each for b in f.blocks))
        self.can_collapse = any(f.can_collapse for f in self._each)
        self.blockwise = all(f.blockwise for f in self._each)
        # What decides how data are read. It holds for adapted and rounded families too.
        requests = [request_of(family) for family in self.families]
        self.request = (self.given, self.ignored, self.keys, requests)
        named = [name for key in self.keys for name in _responses(key, families)]
        for name in named:
            if named.count(name) > 1:
                raise ValueError(f"column {name!r} is given to two families")

    def __repr__(self) -> str:
        return f"Product({self.argument!r})"

    @property
    def argument(self) -> Any:
        """The dict of families, or the one family."""
        return self.families[0] if self.single else dict(zip(self.keys, self.families))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in OPTIONAL and all(hasattr(f, name) for f in self.families):
                return getattr(self, f"_{name}")
            raise AttributeError(name)

    @property
    def _each(self) -> list[BaseFamily]:
        return [with_defaults(family) for family in self.families]

    # Reading

    def read(self, data: Any) -> Table:
        """Return the chosen columns as one table of numbers, the given ones first."""
        if was_read(data, self.request):
            return cast(Table, data)
        frame = as_frame(data)
        levels = dict(self.layout["levels"]) if self.layout else {}
        check_finite(given := predictors_of(frame, self.given, levels))
        columns, names, parts = [given.rows], list(given.names or ()), []
        responses: list[int] = []
        for key, family in zip(self.keys, self._each):
            own = family.read(self._columns_for(key, family, frame, data))
            own_names, rows, labels = own.names or own.columns, own.matrix, None
            if rows.dtype.kind == "U" or (key, own_names[0]) in levels:
                labels = [  # the key keeps them apart from a predictor's
                    levels.setdefault((key, name), levels_in(column))
                    for name, column in zip(own_names, rows.T)
                ]
                rows = _as_codes(rows, own_names, labels)
            place = slice(len(names), len(names) + rows.shape[1])
            part = {"columns": place, "labels": labels, "flat": own.rows.ndim == 1}
            parts.append(part | {"own": own.layout})
            columns.append(rows)
            names += own_names
            responses += range(len(names))[place][family.responses]
        layout = {"request": self.request, "levels": levels, "parts": parts}
        table = with_rows(data, np.hstack(columns, dtype=float))
        return table.but(names=tuple(names), layout=layout, responses=responses)

    def _columns_for(
        self, key: Any, family: BaseFamily, frame: pd.DataFrame, data: Any
    ) -> Any:
        """Return the columns that one family reads, with any weights."""
        named = getattr(family, "named_columns", ())  # by a regression's own options
        if key is None:
            taken = chosen(frame, [*self.given, *self.ignored]).columns
            frame = frame.drop(columns=[name for name in taken if name not in named])
            if frame.columns.empty:
                raise ValueError(f"the data hold only {[*taken]}, and nothing to fit")
        else:
            others = [name for name in named if name not in as_names(key)]
            frame = chosen(frame, [*dict.fromkeys(others), *as_names(key)])
        one = frame.shape[1] == 1 and not isinstance(key, tuple)
        columns = frame.iloc[:, 0] if one else frame
        weighted = isinstance(data, Table) and data.weights is not None
        return Weighted(columns, data.weights) if weighted else columns

    def on(self, table: Table) -> Self:
        """Return the family, knowing the layout of a table that it has read."""
        if self.layout:
            return self
        product = altered(self, layout=table.layout)
        families = [
            family.on(own) if isinstance(family, BaseFamily) else family
            for family, own in zip(self.families, product.tables(table))
        ]
        return altered(product, families=families)

    def _rows(self, y: Array) -> list[Array]:
        """Return each family's own columns of y, with any text restored."""
        return derived(y, _own_rows, self.layout["parts"])

    def tables(self, table: Table) -> list[Table]:
        """Return each family's own columns of a table."""
        product, tables = self.on(table), []
        each = zip(product.layout["parts"], product._rows(table.rows), self._each)
        for part, rows, f in each:
            names = (table.names or ())[part["columns"]]
            own = table.but(rows=rows, names=names)
            tables.append(own.but(layout=part["own"], responses=f.responses))
        return tables

    def adapted(self, summary: TableSummary) -> Self:
        """Return the product with each family adapted to its own columns."""
        new = [f.adapted(s) for f, s in zip(self._each, summaries_of(self, summary))]
        return altered(self.on(summary.table), families=new)

    # Each method below is that of the parts, joined.

    def _split(self, components: Any, *others: Iterable[Any]) -> Iterator[Any]:
        """Yield each family, with its own components and its entry of each other."""
        own = [components] if self.single else components.parts
        return zip(self._each, own, *others)

    def _join(self, parts: list[Any]) -> Any:
        return parts[0] if self.single else Parts(parts)

    def log_density(self, components: Any, y: Any) -> Array:
        each = self._split(components, self._rows(y))
        return reduce(add, (f.log_density(c, rows) for f, c, rows in each))

    def statistics(self, components: Any, y: Any, resp: Array) -> Any:
        each = self._split(components, self._rows(y))
        return _Statistics([f.statistics(c, rows, resp) for f, c, rows in each])

    def maximise(self, statistics: Any, components: Any, fixed: Fixed = ()) -> Any:
        each = self._split(components, statistics.parts)
        return self._join([f.maximise(s, c, fixed) for f, c, s in each])

    def smoothed(self, components: Any, statistics: Any) -> Any:
        each = self._split(components, statistics.parts)
        return self._join([f.smoothed(c, s) for f, c, s in each])

    def start(self, y: Array, resp: Array) -> Any:
        return self._join([f.start(r, resp) for f, r in zip(self._each, self._rows(y))])

    def _around(self, rows: Array, y: Array) -> Any:
        each = zip(self.families, self._rows(rows), self._rows(y))
        return self._join([f.around(few, every) for f, few, every in each])

    def _q(self, components: Any, statistics: Any) -> float:
        return sum(f.q(c, s) for f, c, s in self._split(components, statistics.parts))

    def log_prior(self, components: Any) -> float:
        return sum(f.log_prior(c) for f, c in self._split(components))

    def allows(self, components: Any) -> bool:
        return all(allows(f, c) for f, c in self._split(components))

    def n_parameters(self, components: Any, fixed: Fixed = ()) -> int:
        return sum(f.n_parameters(c, fixed) for f, c in self._split(components))

    def to_vector(self, components: Any, fixed: Fixed = ()) -> Array:
        return np.hstack([f.to_vector(c, fixed) for f, c in self._split(components)])

    def _units(self, components: Any, fixed: Fixed = ()) -> Array:
        return np.hstack([f.units(c, fixed) for f, c in self._split(components)])

    def from_vector(self, vector: Array, like: Any, fixed: Fixed = ()) -> Any:
        sizes = [len(f.to_vector(c, fixed)) for f, c in list(self._split(like))[:-1]]
        each = self._split(like, np.split(vector, np.cumsum(sizes, dtype=int), axis=-1))
        return self._join([f.from_vector(v, c, fixed) for f, c, v in each])

    def sort_keys(self, components: Any) -> Array | None:
        keys = [f.sort_keys(c) for f, c in self._split(components)]
        return None if any(k is None for k in keys) else np.hstack(keys)

    def named(
        self, components: Any, columns: list[str], fixed: Fixed = ()
    ) -> dict[str, float]:
        named = {}
        for f, c, part in self._split(components, self.layout["parts"]):
            own = columns[part["columns"]]
            for name, value in f.named(c, own, fixed).items():
                named[name if self.single else _naming(name, own[f.responses])] = value
        return named

    def named_values(self, components: Any, n_runs: int) -> Array:
        pairs = self._split(components)
        return np.hstack([f.named_values(c, n_runs) for f, c in pairs])

    def redraw(self, components: Any, z: Array, y: Array, rng: Rng) -> Array:
        new, parts = np.array(y), self.layout["parts"]
        for f, c, rows, part in self._split(components, self._rows(y), parts):
            drawn = f.redraw(c, z, rows, rng).reshape(len(y), -1)
            if labels := part["labels"]:
                drawn = _as_codes(drawn, range(len(labels)), labels)
            new[:, part["columns"]] = drawn
        return new

    def _sample(self, components: Any, z: Array, rng: Rng) -> Any:
        drawn = [f.sample(c, z, rng) for f, c in self._split(components)]
        if self.single:
            return drawn[0]
        each = zip(drawn, map(as_names, self.keys))
        return pd.concat([pd.DataFrame(y, columns=names) for y, names in each], axis=1)


def _responses(key: Any, families: Any) -> Sequence[Hashable]:
    """Return the columns that the family under a key of the dict is a model of."""
    if key is None:
        return ()
    if (response := getattr(families[key], "response", None)) is not None:
        return (response,)
    return as_names(key)[with_defaults(families[key]).responses]


def _naming(name: str, columns: list[str]) -> str:
    """Add the columns to a name like "rate[0]", unless it holds one of them."""
    plain, _, index = name.removesuffix("]").partition("[")
    words = index.split(", ") if index else []
    after_component = words[1:] if words and words[0].isdigit() else words
    if any(word.partition("=")[0] in columns for word in after_component):
        return name
    return f"{plain}[{', '.join(words + columns)}]"


def _as_codes(rows: Array, names: Iterable[Hashable], labels: list[Array]) -> Array:
    """Return text (n, d) as its places among each column's labels, or NaN."""
    return np.transpose([coded(*column) for column in zip(rows.T, names, labels)])


def _own_rows(y: Array, parts: list[dict[str, Any]]) -> list[Array]:
    tables = []
    for part in parts:
        rows = y[:, part["columns"]]
        if part["labels"]:
            each = zip(part["labels"], np.nan_to_num(rows.T, nan=-1).astype(int))
            rows = np.transpose([np.append(labels, "")[i] for labels, i in each])
        tables.append(prepared(Table(rows[:, 0] if part["flat"] else rows)).rows)
    return tables


def request_of(family: Any) -> Any:
    """Return what decides how a family reads data, to compare with another's."""
    responses = with_defaults(family).responses.indices(2)
    return type(family).__name__, getattr(family, "request", None), responses


def families_of(family: Any) -> list[Any]:
    """Return the families of a product, or else the family alone."""
    return family.families if isinstance(family, Product) else [family]


class Part(NamedTuple):
    """One family of a model, with its own components and columns."""

    family: BaseFamily
    components: Any
    table: Table

    @property
    def responses(self) -> range:
        """The numbers of the columns that are not given, as predictors are."""
        return range(len(self.table.headers))[self.family.responses]

    @property
    def is_conditional(self) -> bool:
        """Whether some columns are given."""
        return len(self.responses) < len(self.table.headers)

    def column(self, j: int) -> Array:
        """Return the values (n,) in column j."""
        return np.asarray(self.table.matrix[:, j])

    def densities(self, j: int, values: Array) -> Array:
        """Return each component's density (m, K) at values (m,) of column j alone."""
        rows = np.full((len(values), len(self.table.headers)), np.nan)
        rows[:, j] = values
        rows = rows.reshape(-1, *self.table.rows.shape[1:])
        return np.exp(self.family.log_density(self.components, rows))


def parts_of(family: Any, components: Any, table: Table) -> list[Part]:
    """Return each of ``families_of``, with its own components and columns."""
    if not isinstance(family, Product):
        return [Part(with_defaults(family), components, table)]
    return [Part(*own) for own in family._split(components, family.tables(table))]


def summaries_of(family: Any, summary: TableSummary) -> list[TableSummary]:
    """Return for each of ``families_of`` the summary of its own columns."""
    if not isinstance(family, Product):
        return [summary]

    def summarise() -> list[TableSummary]:
        own = family.tables(summary.table)
        return [TableSummary(t.but(rows=np.asarray(t.rows), known=None)) for t in own]

    return summary.remember(Product, summarise)
