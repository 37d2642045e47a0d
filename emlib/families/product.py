"""Several families side by side, each on its own columns."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd

from emlib.core.additive import add_up
from emlib.core.evaluation import allows
from emlib.core.extras import need
from emlib.core.protocols import Array, Family, Fixed, Rng, altered, check_instance
from emlib.data.blocks import derived, prepared
from emlib.data.named import (
    Levels,
    as_frame,
    as_names,
    check_finite,
    chosen,
    coded,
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


class _Statistics:
    """Those of each part. They add and scale part by part."""

    def __init__(self, parts: Iterable[Any]) -> None:
        self.parts = list(parts)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.parts)

    def __add__(self, other: "_Statistics") -> "_Statistics":
        return _Statistics(map(add_up, zip(self, other)))

    def __mul__(self, factor: float) -> "_Statistics":
        return _Statistics(part * factor for part in self)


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

    @property
    def parts(self) -> list[tuple[slice, Any]]:
        """Each family of a fitted product, after the slice of its columns."""
        return [
            (part["columns"], f) for part, f in zip(self.layout["parts"], self.families)
        ]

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
            own_names = own.names or own.columns
            rows, labels = own.rows.reshape(len(own), -1), None
            if rows.dtype.kind == "U" or (key, own_names[0]) in levels:
                pairs = zip(rows.T, own_names)
                rows = np.transpose([_codes(c, key, n, levels) for c, n in pairs])
                labels = [levels[key, name] for name in own_names]
            place = slice(len(names), len(names) + rows.shape[1])
            flat = own.rows.ndim == 1
            parts.append(
                {"columns": place, "labels": labels, "flat": flat, "own": own.layout}
            )
            columns.append(rows)
            names += own_names
            responses += range(len(names))[place][family.responses]
        layout = {"request": self.request, "levels": levels, "parts": parts}
        rows = np.hstack(columns, dtype=float)
        return with_rows(
            data, rows, names=tuple(names), layout=layout, responses=responses
        )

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
        product, names = self.on(table), table.names or ()
        return [
            table.but(
                rows=rows,
                names=names[part["columns"]],
                layout=part["own"],
                responses=f.responses,
            )
            for part, rows, f in zip(
                product.layout["parts"], product._rows(table.rows), self._each
            )
        ]

    def adapted(self, summary: TableSummary) -> Self:
        """Return the product with each family adapted to its own columns."""
        pairs = zip(self._each, summaries_of(self, summary))
        return altered(
            self.on(summary.table), families=[f.adapted(s) for f, s in pairs]
        )

    # Each method below is that of the parts, joined.

    def _split(self, components: Any) -> list[tuple[BaseFamily, Any]]:
        return list(zip(self._each, [components] if self.single else components.parts))

    def _join(self, parts: Iterable[Any]) -> Any:
        own = list(parts)
        return own[0] if self.single else Parts(own)

    def log_density(self, components: Any, y: Any) -> Array:
        pairs = zip(self._split(components), self._rows(y))
        return reduce(add, (f.log_density(c, rows) for (f, c), rows in pairs))

    def statistics(self, components: Any, y: Any, resp: Array) -> Any:
        pairs = zip(self._split(components), self._rows(y))
        return _Statistics(f.statistics(c, rows, resp) for (f, c), rows in pairs)

    def maximise(self, statistics: Any, components: Any, fixed: Fixed = ()) -> Any:
        pairs = zip(self._split(components), statistics)
        return self._join(f.maximise(s, c, fixed) for (f, c), s in pairs)

    def smoothed(self, components: Any, statistics: Any) -> Any:
        return self._join(
            f.smoothed(c, s) for (f, c), s in zip(self._split(components), statistics)
        )

    def start(self, y: Array, resp: Array) -> Any:
        return self._join(
            f.start(rows, resp) for f, rows in zip(self._each, self._rows(y))
        )

    def _around(self, rows: Array, y: Array) -> Any:
        return self._join(
            f.around(*both)
            for f, *both in zip(self.families, self._rows(rows), self._rows(y))
        )

    def _q(self, components: Any, statistics: Any) -> float:
        return sum(f.q(c, s) for (f, c), s in zip(self._split(components), statistics))

    def log_prior(self, components: Any) -> float:
        return sum(f.log_prior(c) for f, c in self._split(components))

    def allows(self, components: Any) -> bool:
        return all(allows(f, c) for f, c in self._split(components))

    def n_parameters(self, components: Any, fixed: Fixed = ()) -> int:
        return sum(f.n_parameters(c, fixed) for f, c in self._split(components))

    def to_vector(self, components: Any, fixed: Fixed = ()) -> Array:
        return np.concatenate(
            [f.to_vector(c, fixed) for f, c in self._split(components)]
        )

    def _units(self, components: Any, fixed: Fixed = ()) -> Array:
        return np.concatenate([f.units(c, fixed) for f, c in self._split(components)])

    def from_vector(self, vector: Array, like: Any, fixed: Fixed = ()) -> Any:
        pairs = self._split(like)
        ends = np.cumsum([len(f.to_vector(c, fixed)) for f, c in pairs[:-1]], dtype=int)
        return self._join(
            f.from_vector(v, c, fixed)
            for (f, c), v in zip(pairs, np.split(vector, ends, axis=-1))
        )

    def sort_keys(self, components: Any) -> Array | None:
        keys = [f.sort_keys(c) for f, c in self._split(components)]
        return None if any(k is None for k in keys) else np.hstack(cast(Any, keys))

    def named(
        self, components: Any, columns: list[str], fixed: Fixed = ()
    ) -> dict[str, float]:
        named = {}
        for (f, c), (place, _) in zip(self._split(components), self.parts):
            own = columns[place][f.responses]
            for name, value in f.named(c, columns[place], fixed).items():
                plain, _, index = name.removesuffix("]").partition("[")
                if not (self.single or _names_a_column(index, own)):
                    name = f"{plain}[{', '.join(filter(None, [index, *own]))}]"
                named[name] = value
        return named

    def named_values(self, components: Any, n_runs: int) -> Array:
        pairs = self._split(components)
        return np.hstack([f.named_values(c, n_runs) for f, c in pairs])

    def redraw(self, components: Any, z: Array, y: Array, rng: Rng) -> Array:
        new = np.array(y)
        each = zip(self._split(components), self._rows(y), self.layout["parts"])
        for (f, c), rows, part in each:
            drawn = f.redraw(c, z, rows, rng).reshape(len(y), -1)
            if part["labels"]:
                levels: Levels = dict(enumerate(part["labels"]))
                codes = [coded(column, j, levels) for j, column in enumerate(drawn.T)]
                drawn = np.transpose(codes)
            new[:, part["columns"]] = drawn
        return new

    def _sample(self, components: Any, z: Array, rng: Rng) -> Any:
        drawn = [f.sample(c, z, rng) for f, c in self._split(components)]
        if self.single:
            return drawn[0]
        frames = [
            pd.DataFrame(rows, columns=as_names(key))
            for rows, key in zip(drawn, self.keys)
        ]
        return pd.concat(frames, axis=1)


def _responses(key: Any, families: Any) -> Sequence[Hashable]:
    """Return the columns that the family under a key of the dict is a model of."""
    if key is None:
        return ()
    if (response := getattr(families[key], "response", None)) is not None:
        return (response,)
    return as_names(key)[with_defaults(families[key]).responses]


def _names_a_column(index: str, columns: list[str]) -> bool:
    """Say whether an index like "0, smokes=yes" holds one of these columns."""
    words = index.split(", ")
    after_component = words[1:] if words[0].isdigit() else words
    return any(word.partition("=")[0] in columns for word in after_component)


def _codes(column: Array, key: Any, name: Hashable, levels: Levels) -> Array:
    """Do ``coded``, with a family's levels kept apart from a predictor's."""
    own = {name: levels[key, name]} if (key, name) in levels else {}
    codes = coded(column, name, own)
    levels[key, name] = own[name]
    return codes


def _own_rows(y: Array, parts: list[dict[str, Any]]) -> list[Array]:
    tables = []
    for part in parts:
        rows = y[:, part["columns"]]
        if part["labels"]:
            codes = np.nan_to_num(rows.T, nan=-1).astype(int)
            rows = np.transpose(
                [np.r_[own, [""]][i] for own, i in zip(part["labels"], codes)]
            )
        tables.append(prepared(Table(rows[:, 0] if part["flat"] else rows)).rows)
    return tables


def request_of(family: Any) -> Any:
    """Return what decides how a family reads data, to compare with another's."""
    return (
        type(family).__name__,
        getattr(family, "request", None),
        with_defaults(family).responses.indices(2),
    )


def families_of(family: Any) -> list[Any]:
    """Return the families of a product, or else the family alone."""
    return family.families if isinstance(family, Product) else [family]


def parts_of(
    family: Any, components: Any, table: Table
) -> list[tuple[BaseFamily, Any, Table]]:
    """Return each of ``families_of``, with its own components and columns."""
    if not isinstance(family, Product):
        return [(with_defaults(family), components, table)]
    return [
        (*pair, own)
        for pair, own in zip(family._split(components), family.tables(table))
    ]


def summaries_of(family: Any, summary: TableSummary) -> list[TableSummary]:
    """Return for each of ``families_of`` the summary of its own columns."""
    if not isinstance(family, Product):
        return [summary]

    def summarise() -> list[TableSummary]:
        return [
            TableSummary(t.but(rows=np.asarray(t.rows), known=None))
            for t in family.tables(summary.table)
        ]

    return summary.remember(Product, summarise)
