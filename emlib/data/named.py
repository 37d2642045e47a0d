"""Choosing columns by name, and coding those that hold text as numbers."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from emlib.core.protocols import Array
from emlib.data.columns import as_text, check_same_rows
from emlib.data.table import UNNAMED_RESPONSE, Table, read

Levels = dict[Hashable, Array]

FEW_LEVELS = 30  # a column with no more is never taken for one of ids


def as_frame(data: Any) -> pd.DataFrame:
    """Return any data as a frame. Columns with no names have their numbers."""
    if isinstance(data, Table) and data.frame is not None:
        data = data.frame
    if isinstance(data, tuple) and len(data) == 2:  # predictors, and a response
        check_same_rows(*data)
        X, y = (as_frame(part).reset_index(drop=True) for part in data)
        if y.shape != (len(X), 1):
            raise ValueError(
                f"a tuple must be (predictors, response), not {X.shape} and {y.shape}"
            )
        return pd.concat([X, y.rename(columns={0: UNNAMED_RESPONSE})], axis=1)
    if isinstance(data, pd.DataFrame):
        return data
    native = nw.from_native(data, eager_only=True, pass_through=True)
    if isinstance(native, nw.DataFrame):
        return pd.DataFrame(native.to_dict(as_series=False))
    table = read(data, text=True)
    frame = pd.DataFrame(table.matrix, columns=table.names)
    if table.rows.dtype.kind == "U":  # one column of text has made text of them all
        for name in frame:
            with suppress(ValueError):
                frame[name] = frame[name].mask(frame[name] == "").astype(float)
    return frame


def chosen(frame: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """Return some columns of a frame, or raise ValueError if one is not there."""
    for name in names:
        if (found := list(frame.columns).count(name)) != 1:
            fault = "occurs twice" if found else "is missing"
            raise ValueError(
                f"column {name!r} {fault}: the columns are {list(frame.columns)}"
            )
    return frame[list(names)]


def levels_in(column: Array) -> Array:
    """Return the labels that occur in a column, as text in alphabetical order."""
    text = column if column.dtype.kind == "U" else as_text(column)
    return np.unique(text[text != ""])


def coded(column: Array, name: Hashable, levels: Array) -> Array:
    """Return each label's place (n,) among the levels, or NaN if it is missing."""
    text = column if column.dtype.kind == "U" else as_text(column)
    codes = pd.Index(levels).get_indexer(text)
    if (unseen := text[(codes < 0) & (text != "")]).size:
        raise ValueError(
            f"column {name!r} has the level {str(unseen[0])!r}, which is not among "
            f"those of the fit: {levels.tolist()}"
        )
    return np.where(codes < 0, np.nan, codes)


def predictors_of(
    frame: pd.DataFrame, names: Sequence[Hashable], levels: Levels
) -> Table:
    """Return predictors (n, p), with text as indicators of its later levels.

    A new column of text joins ``levels``, with its own in alphabetical order, or in
    that of a column of pandas categories.
    """
    columns: dict[Hashable, Array] = {}
    for name in names:
        column = read(chosen(frame, [name]), text=True).rows[:, 0]
        categorical = isinstance(frame[name].dtype, pd.CategoricalDtype)
        if name not in levels and (categorical or column.dtype.kind == "U"):
            levels[name] = _levels_of(frame[name])
        if name in levels:
            codes = coded(column, name, levels[name])
            for code, level in enumerate(levels[name][1:], 1):
                indicator = np.where(np.isnan(codes), np.nan, codes == code)
                columns[f"{name}={level}"] = indicator
        else:
            columns[name] = column
    rows = np.array(list(columns.values()), float).reshape(len(columns), len(frame))
    return Table(rows.T, names=tuple(columns))


def _levels_of(predictor: pd.Series) -> Array:
    """Return the levels that occur; ValueError if they are too few or too many."""
    levels = levels_in(as_text(predictor.dropna().unique()))
    if isinstance(predictor.dtype, pd.CategoricalDtype):
        in_order = as_text(predictor.cat.categories)
        levels = in_order[np.isin(in_order, levels)]
    if not 1 < len(levels) <= max(FEW_LEVELS, len(predictor) / 2):
        raise ValueError(
            f"predictor {predictor.name!r} holds text with {len(levels)} levels in "
            f"{len(predictor)} rows: drop it, or if it came from a file, check the "
            "decimal mark"
        )
    return levels


def check_finite(table: Table, needed: Array | bool = True) -> None:
    """Raise ValueError if a predictor is not finite in a row (n, 1) that needs it."""
    for i, j in np.argwhere(needed & ~np.isfinite(table.rows))[:1]:
        raise ValueError(
            f"column {table.quoted(j)} holds {table.rows[i, j]} in row {i}; values "
            "must be finite, and only the response may be missing"
        )


def with_rows(data: Any, rows: Array, **changes: Any) -> Table:
    """Return a table of other columns, with any weights and labels that data have."""
    table = data if isinstance(data, Table) else Table(rows)
    return table.but(rows=rows, **changes)


def as_names(names: Any) -> tuple[Hashable, ...]:
    """Return one name of a column, or several, as a tuple."""
    if isinstance(names, np.ndarray | pd.Index | pd.Series):
        names = names.tolist()
    return tuple(names) if isinstance(names, list | tuple | range) else (names,)


def was_read(data: Any, request: Any) -> bool:
    """Say whether data are a table already; ValueError if of other columns."""
    if not isinstance(data, Table) or data.layout is None:
        return False
    if data.layout["request"] != request:
        raise ValueError("these rows were read for a model of other columns")
    return True
