"""The components of a regression family."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from emlib.core.probability import frozen
from emlib.core.protocols import Array, altered
from emlib.data.columns import Names
from emlib.data.named import as_frame, chosen
from emlib.data.table import read


class Lines:
    """K linear functions of p predictors, each with a variance if errors are normal.

    Parameters
    ----------
    intercepts : array (K,)
    slopes : array (K, p), or (K,) for one predictor
    variances : array (K,), for ``Regression`` only
    sizes : array (K,), for ``NegativeBinomialRegression`` only

    Attributes
    ----------
    intercepts, slopes, variances, sizes
    origins : array (K, p + 1)
        The point (x, y) from which each line is measured. It is 0 except in a column
        that lies so far from 0 that an intercept would lose digits.
    heights : array (K,)
        Each line's height above its origin.
    spreads : array (p,)
        The rough size of each predictor's variation.
    names : tuple, optional
        The predictors' names, if the lines were fitted to a frame.
    """

    names: Names = None
    sizes: Array | None = None

    def __init__(
        self,
        intercepts: ArrayLike,
        slopes: ArrayLike,
        variances: ArrayLike | None = None,
        sizes: ArrayLike | None = None,
    ) -> None:
        self.heights, slopes = frozen(intercepts), frozen(slopes)
        self.slopes = slopes[:, None] if slopes.ndim == 1 else slopes
        self.variances = None if variances is None else frozen(variances)
        self.sizes = None if sizes is None else frozen(sizes)
        if self.slopes.ndim != 2 or self.heights.shape != self.slopes.shape[:1]:
            raise ValueError(
                "intercepts and slopes must have shapes (K,) and (K, p), "
                f"not {self.heights.shape} and {slopes.shape}"
            )
        if not (np.isfinite(self.heights).all() and np.isfinite(slopes).all()):
            raise ValueError("intercepts and slopes must be finite")
        K, p = self.slopes.shape
        for name, v in self._extras.items():
            if not (v.shape == (K,) and 0 < v.min() <= v.max() < np.inf):
                raise ValueError(f"{name} must be {K} positive numbers, not {v}")
        self.origins, self.spreads = np.zeros((K, p + 1)), np.ones(p)

    @property
    def intercepts(self) -> Array:
        """Each line's value (K,) where every predictor is 0."""
        return self.predict(np.zeros((1, len(self.spreads))))[0]

    def predict(self, X: Any) -> Array:
        """Return each line's value (n, K) at predictors (n, p) or (n,).

        A frame's columns are taken by name, if the lines have names. For counts,
        the value is the logarithm of the mean, and for successes their log odds.
        """
        if not isinstance(X, np.ndarray) or X.dtype.kind != "f":
            table = read(X)
            if self.names and table.names and table.rows.ndim > 1:
                table = read(chosen(as_frame(table), self.names))
            X = table.rows
        return self.at(X[:, None] if X.ndim == 1 else X).T

    def at(self, X: Array) -> Array:
        """Return each line's value (K, n) at an array of predictors (n, p)."""
        values = self.above_origins(X)
        values += self.origins[:, -1:]
        return values

    def above_origins(self, X: Array) -> Array:
        """Return each line's height (K, n) above its origin, at predictors (n, p)."""
        if X.shape[1] != (p := len(self.spreads)):
            raise ValueError(f"the lines have {p} predictors, the data {X.shape[1]}")
        values = np.dot(self.slopes, X.T)
        if (far := self.origins[:, :-1].any(axis=1)).any():
            centred = X.T - self.origins[far, :-1, None]
            values[far] = (self.slopes[far, None] @ centred)[:, 0]
        values += self.heights[:, None]
        return values

    def heights_above(self, points: Array) -> Array:
        """Return each line's height (K,) above its own row of points (K, p + 1)."""
        shift = points - self.origins
        return self.heights - shift[:, -1] + np.vecdot(shift[:, :-1], self.slopes)

    def but(self, **changes: Any) -> Self:
        """Return a copy with some attributes replaced."""
        return altered(self, **changes)

    def towards(self, other: Self, shares: Array) -> Self:
        """Return lines that are some shares (K,) of the way from these to others."""
        heights = self.heights_above(other.origins)
        return other.but(
            heights=heights + shares * (other.heights - heights),
            slopes=self.slopes + shares[:, None] * (other.slopes - self.slopes),
        )

    def __len__(self) -> int:
        return len(self.heights)

    @property
    def _extras(self) -> dict[str, Array]:
        extras = {"variances": self.variances, "sizes": self.sizes}
        return {name: v for name, v in extras.items() if v is not None}

    @property
    def _arrays(self) -> list[str]:
        """The names of the attributes that have an entry for each line."""
        return ["heights", "slopes", "origins", *self._extras]

    def __getitem__(self, index: Array | slice | list[int]) -> Self:
        return self.but(**{name: vars(self)[name][index] for name in self._arrays})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the lines of several runs as one list."""
        each = {name: [vars(p)[name] for p in parts] for name in parts[0]._arrays}
        return parts[0].but(**{name: np.concatenate(v) for name, v in each.items()})

    def __repr__(self) -> str:
        columns = {"intercept": self.intercepts}
        names = self.names or range(len(self.spreads))
        columns |= {f"slope {name}": b for name, b in zip(names, self.slopes.T)}
        columns |= {name[:-1]: values for name, values in self._extras.items()}
        return pd.DataFrame(columns).to_string()
