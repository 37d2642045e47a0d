"""The parameters of latent classes: the probability of each level of each item."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csc_array

from emlib.core.probability import distribution, frozen
from emlib.core.protocols import Array, altered
from emlib.data.blocks import over_blocks
from emlib.data.columns import as_text
from emlib.data.table import Table, is_missing, read

DENSE_LEVELS = 10  # for each item: with more, a sparse table of answers is quicker


class Categoricals:
    """The probability of each answer to each of d items, in K components.

    Parameters
    ----------
    levels : d sequences
        The labels (L,) that each item can take: numbers or text.
    probabilities : d arrays
        For each item, a table (K, L) whose rows sum to one.
    items : d names, optional
        For printing and for messages.

    Attributes
    ----------
    table : array (K, ΣL)
        The probabilities, item after item.
    """

    def __init__(
        self,
        levels: Sequence[ArrayLike],
        probabilities: Sequence[ArrayLike],
        items: Sequence[str] = (),
    ) -> None:
        if any(np.ndim(labels) != 1 for labels in levels):
            raise ValueError("levels must hold a list of labels for each item")
        self.levels = [read(labels, text=True).rows for labels in levels]
        self.items = list(items) or [str(j) for j in range(len(levels))]
        tables = [distribution(p, "probabilities", 2) for p in probabilities]
        shapes = [(len(tables[0]), len(set(labels.tolist()))) for labels in self.levels]
        if (found := [p.shape for p in tables]) != shapes:
            raise ValueError(
                f"these levels need tables of shapes {shapes}, not {found}"
            )
        self.table, self.sizes = frozen(np.hstack(tables)), np.array(shapes)[:, 1]

    @property
    def probabilities(self) -> list[Array]:
        """For each item, its table (K, L)."""
        return np.split(self.table, self.sizes.cumsum()[:-1], axis=1)

    @property
    def last(self) -> Array:
        """Which columns (ΣL,) of the table are the last of their item."""
        return np.bincount(self.sizes.cumsum() - 1) > 0

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, index: Array | slice | list[int]) -> Self:
        return self.but(self.table[index])

    def __repr__(self) -> str:
        return self.to_frame().to_string(float_format="{:.4f}".format, max_rows=60)

    def but(self, table: Array) -> Self:
        """Return components with the same levels, and another table (K, ΣL)."""
        return altered(self, table=frozen(table))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the components of several runs as one list."""
        return parts[0].but(np.concatenate([part.table for part in parts]))

    @classmethod
    def even(cls, table: Table) -> Self:
        """Return one component in which a table's levels are equally likely."""

        def levels_of(block: Table) -> list[Array]:
            columns = block.matrix[block.counts > 0].T
            return [np.unique(column[~is_missing(column)]) for column in columns]

        by_item = zip(*over_blocks(table, levels_of))
        levels = [np.unique(np.concatenate(parts)) for parts in by_item]
        if 0 in (sizes := [len(labels) for labels in levels]):
            raise ValueError(f"column {table.quoted(sizes.index(0))} has no values")
        return cls(levels, [np.full((1, L), 1 / L) for L in sizes], table.columns)

    def totals(self, table: Array) -> Array:
        """Return for each entry of a table (K, ΣL) the sum over its item's levels."""
        sums = np.add.reduceat(table, self.sizes.cumsum() - self.sizes, axis=1)
        return sums.repeat(self.sizes, axis=1)

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each item and level, and a column for each component."""
        rows = [
            (item, level)
            for item, labels in zip(self.items, self.levels)
            for level in as_text(labels)
        ]
        index = pd.MultiIndex.from_tuples(rows, names=["item", "level"])
        return pd.DataFrame(self.table.T, index)


def indicators(y: Array, levels: list[Array], items: list[str]) -> Any:
    """Return a table (ΣL, n) with a 1 for each answer; sparse if levels are many."""
    if len(columns := np.ascontiguousarray(y.reshape(len(y), -1).T)) != len(levels):
        raise ValueError(f"the data have {len(columns)} items, not {len(levels)}")
    sizes, flat = [len(own) for own in levels], np.concatenate(levels)
    numeric = "U" not in (flat.dtype.kind, y.dtype.kind)
    if numeric and len(flat) <= DENSE_LEVELS * len(levels):
        table = columns.repeat(sizes, axis=0) == flat[:, None]
        if np.count_nonzero(table) == np.count_nonzero(columns == columns):
            return table.astype(float)  # and otherwise some label is unknown
    codes = np.column_stack(list(map(_codes, items, levels, columns)))
    places, seen = codes + (np.cumsum(sizes) - sizes), codes >= 0
    ends = np.r_[0, seen.sum(axis=1).cumsum()]
    return csc_array((np.ones(ends[-1]), places[seen], ends), (len(flat), len(y)))


def _codes(item: str, levels: Array, column: Array) -> Array:
    """Return the level (n,) in each row, or -1 where the answer is missing."""
    if (levels.dtype.kind == "U") != (column.dtype.kind == "U"):
        levels, column = as_text(levels), as_text(column)
    order = levels.argsort()
    codes = order.take(levels.searchsorted(column, sorter=order), mode="clip")
    if (unknown := levels[codes] != column).any():
        if (unseen := column[unknown & ~is_missing(column)]).size:
            label = str(as_text(unseen[:1])[0])
            raise ValueError(
                f"item {item} has the label {label!r}, which is not among its levels"
            )
        codes[unknown] = -1
    return codes
