"""Reading one sequence, or several, as one table of steps laid end to end."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import pandas as pd

from emlib.core.additive import split_rows
from emlib.core.extras import Reads
from emlib.core.protocols import Array
from emlib.data import Table
from emlib.data.blocks import is_prepared
from emlib.data.columns import as_text
from emlib.data.named import as_frame


def read_sequences(data: Any, family: Reads) -> Table:
    """Return the steps of all the sequences, with ``lengths``; ValueError if unfit."""
    if is_prepared(data):
        return cast(Table, data)
    if isinstance(data, Table) and data.lengths is not None:
        return _checked(family.read(data))
    sequences = _sequences(data, family)
    if len(sequences) == 1:
        table = _checked(family.read(sequences[0]))
        return table.but(lengths=lengths_of(table))
    if hasattr(family, "by_name"):  # as one frame, so that text is coded alike
        frames = [
            as_frame(_checked(s) if isinstance(s, Table) else s) for s in sequences
        ]
        same = all(frame.columns.equals(frames[0].columns) for frame in frames)
        if same or family.by_name:
            lengths = np.array([len(frame) for frame in frames if len(frame)])
            return family.read(pd.concat(frames, join="inner")).but(lengths=lengths)
    if _alike(sequences):  # read at one go, which is quick
        lengths = np.array([len(sequence) for sequence in sequences])
        return _checked(family.read(np.concatenate(sequences))).but(lengths=lengths)
    parts = []
    for i, sequence in enumerate(sequences):
        try:
            parts.append(_checked(family.read(sequence)))
        except ValueError as error:
            raise ValueError(f"sequence {i}: {error}") from None
    return _joined(parts)


def is_grid(data: Any) -> bool:
    """Say whether data are plain lists of values, all of one length, in a list."""
    if not isinstance(data, list | tuple) or not data:
        return False
    plain = all(isinstance(row, list | tuple) for row in data)
    return plain and len(set(map(len, data))) == 1 and not _holds_sequences(data[0])


def lengths_of(table: Table) -> Array:
    """Return the length of each sequence in a table."""
    return np.array([len(table)]) if table.lengths is None else table.lengths


def firsts(lengths: Array) -> Array:
    """Return the row at which each sequence begins."""
    return np.add.accumulate(lengths) - lengths


def pick(table: Table, chosen: Array) -> Table:
    """Return some of the sequences of a table, given their numbers."""
    lengths = lengths_of(table)[chosen]
    offsets = firsts(lengths_of(table))[chosen] - firsts(lengths)
    steps = np.arange(lengths.sum()) + np.repeat(offsets, lengths)
    return table[steps].but(lengths=lengths)


def _holds_sequences(items: Iterable[Any]) -> bool:
    first = next(iter(items), None)
    if isinstance(first, str | bytes) or getattr(first, "ndim", None) == 0:
        return False
    return hasattr(first, "__len__")


def _sequences(data: Any, family: Reads) -> list[Any]:
    # A tuple of two is one sequence to a family that takes (predictors, response).
    if isinstance(data, tuple) and len(data) == 2 and hasattr(family, "read_pair"):
        return [data]
    if is_grid(data):
        n, d = len(data), len(data[0])
        if min(n, d) > 1:
            raise ValueError(
                f"{n} lists of {d} values are ambiguous. For one sequence of {n} steps "
                f"in {d} columns, pass np.array(data); for {n} sequences of {d} steps, "
                "pass [np.array(sequence) for sequence in data]"
            )
        return [data] if d == 1 else list(data)  # the reading that has transitions
    if isinstance(data, np.ndarray | pd.Series):
        several = data.ndim == 3 or (data.ndim == 1 and _holds_sequences(data))
    else:
        several = isinstance(data, list | tuple) and _holds_sequences(data)
    return list(data) if several else [data]


def _alike(sequences: list[Any]) -> bool:
    """Say whether all are plain arrays, none empty, of one type and width."""
    if set(map(type, sequences)) != {np.ndarray}:
        return False
    forms = {(y.dtype, y.shape[1:]) for y in sequences}
    return len(forms) == 1 and all(y.ndim and y.size for y in sequences)


def _checked(table: Table) -> Table:
    if table.weights is not None:
        raise ValueError("the steps of a sequence cannot be weighted")
    if table.known is not None:
        raise ValueError("only a mixture takes known labels")
    if table.rows.ndim > 2:
        raise ValueError(f"a sequence has shape (T,) or (T, d), not {table.rows.shape}")
    return table


def _joined(parts: list[Table]) -> Table:
    rows = [part.rows for part in parts]
    if len({block.shape[1:] for block in rows}) > 1:
        rows = [part.matrix for part in parts]
        if len(widths := sorted({block.shape[1] for block in rows})) > 1:
            raise ValueError(f"the sequences differ in number of columns: {widths}")
    names = list(dict.fromkeys(part.names for part in parts if part.names))
    # Only among several columns can a name tell that two have been swapped.
    if len(names) > 1 and len(names[0]) > 1:
        raise ValueError(
            f"the sequences have different columns: {names[0]}, {names[1]}"
        )
    if len({block.dtype.kind == "U" for block in rows}) > 1:
        rows = [as_text(block.flat).reshape(block.shape) for block in rows]
    lengths = np.concatenate([lengths_of(part) for part in parts])
    shared = names[0] if len(names) == 1 else None
    return Table(np.concatenate(rows), names=shared, lengths=lengths)


def split_sequences(table: Table, n_blocks: int) -> list[Table]:
    """Share out the whole sequences of a table among at most n_blocks tables."""
    numbers = np.arange(len(lengths_of(table)))
    return [pick(table, block) for block in split_rows(numbers, n_blocks)]
