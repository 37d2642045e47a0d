"""The fourteen covariance structures of Celeux and Govaert (1995) and of mclust.

Write Σₖ = λₖ Dₖ Aₖ Dₖᵀ, with a volume λ, a diagonal shape A of determinant 1, and an
orthogonal orientation D. The three letters of a code say whether each of these is
Equal in all components, Varies, or is the Identity.
"""

import numpy as np

from emlib.core.errors import CollapseError
from emlib.core.precision import EMPTY, LAST_DIGITS, TYPED
from emlib.core.probability import proportions_of
from emlib.core.protocols import Array
from emlib.families.gaussian.constrained import Problem, solve
from emlib.families.gaussian.covariance import (
    JITTER,
    Solution,
    diagonals,
    factor_of,
    raise_to,
)
from emlib.families.gaussian.spectra import pooled

ADVICE = "use fewer components, a floor or a prior"


class Structure:
    """A constraint on K covariances: how to store, count and fit them under it.

    Users see covariances in scikit-learn's layouts, and the arithmetic sees stacks.
    """

    def __init__(self, code: str) -> None:
        self.code = code
        self.diagonal = code[2] == "I"
        self.spherical = code[1] == "I"  # all columns have one variance
        self.shared = "V" not in code  # all components have one covariance
        self.tied = code == "EEE"  # and it is stored only once
        self.partly_shared = "E" in code and "V" in code

    def shape(self, K: int, d: int) -> tuple[int, ...]:
        """Return the shape of the stored covariances."""
        if self.diagonal:
            return (K,) if self.spherical else (K, d)
        return (d, d) if self.tied else (K, d, d)

    def stack(self, stored: Array, K: int, d: int) -> Array:
        """Return stored covariances, or their factors, as a read-only stack."""
        shape = (K, d) if self.diagonal else (K, d, d)
        return np.broadcast_to(stored[:, None] if self.spherical else stored, shape)

    def stored(self, stack: Array) -> Array:
        """Invert ``stack``. The tied matrices of several runs stay a stack."""
        if self.tied and (stack == stack[0]).all():
            return stack[0]
        return stack[:, 0] if self.spherical else stack

    def check_room(self, K: int, d: int) -> None:
        """Raise ValueError if the stack would be too large to work with."""
        if not self.diagonal and (size := 8.0 * K * d * d / 2**30) > 2:
            raise ValueError(
                f"the covariances of {K} components in {d} columns would take "
                f'{size:.1f} GiB, above the limit of 2; use covariance_type="diag"'
            )

    def checked_factor(self, values: Array, name: str, given: bool = True) -> Array:
        """Return the factors of stored values, or raise ValueError with the fault.

        Only values that the user has ``given`` can lack symmetry.
        """
        if not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite")
        if self.diagonal:
            if values.min() > 0:
                return values**-0.5
            spectra = values
        else:
            if given:
                size = np.sqrt(abs(np.linalg.diagonal(values)))[..., None]
                if (abs(values - values.mT) > TYPED * size * size.mT).any():
                    raise ValueError(f"{name} must be symmetric")
            try:
                return factor_of(values)
            except np.linalg.LinAlgError:
                spectra = np.linalg.eigvalsh(values)
        k = spectra.reshape(len(values), -1).min(axis=1).argmin()
        where = "the shared matrix" if self.tied else f"component {k}"
        raise ValueError(f"{name}: {where} is not positive definite")

    def square(self, factor: Array) -> Array:
        """Return the precisions U Uᵀ, shaped like the factors."""
        return factor**2 if self.diagonal else factor @ factor.mT

    def n_parameters(self, K: int, d: int) -> int:
        """Return the number of free parameters in the covariances."""
        copies, sizes = {"I": 0, "E": 1, "V": K}, (1, d - 1, d * (d - 1) // 2)
        return sum(copies[letter] * size for letter, size in zip(self.code, sizes))

    def fewest_rows(self, d: int) -> int:
        """Return the rows that a component needs for its own part of the covariance."""
        if self.shared or (d <= 1 and self.code[0] == "E"):
            return 1
        # With fewer it is flat somewhere, and axes that suit it can turn that way.
        turns = self.code[2] == "V" or self.code[1:] == "VE"
        return d + 1 if turns else 2

    def equivalent(self, K: int, d: int) -> str:
        """Return the code of the plainest structure that is this model at this size."""
        code = self.code.replace("V", "E") if K == 1 else self.code
        return code[0] + "II" if d == 1 else code

    def fit(
        self,
        stack: Array,
        counts: Array,
        floor: Array | None,
        old: Solution | None,
        steps: int,
    ) -> Solution:
        """Return the stacks of covariances that maximise Q, and of their factors.

        A stack has S K entries, for S runs whose components hold counts (S, K) of the
        rows: see ``Problem``. With no floor, a singular answer raises CollapseError.
        """
        if "E" not in self.code:
            return self._fit_each(stack, floor)
        shares, by_run = proportions_of(counts), (*counts.shape, *stack.shape[1:])
        if self.shared:
            stack = pooled(stack.reshape(by_run), shares[..., None])[:, 0]
            (stack, factors), K = self._fit_each(stack, floor), counts.shape[1]
            return stack.repeat(K, axis=0), factors.repeat(K, axis=0)
        if not np.isfinite(stack).all():
            raise ValueError("covariances must be finite")
        # One singular entry need not make the answer singular, so a tiny floor serves.
        least = floor
        if least is None:
            least = LAST_DIGITS**2 * (shares.ravel() @ diagonals(stack)) + EMPTY**2
        old = old and (old[0].reshape(by_run), old[1].reshape(by_run))
        problem = Problem(stack.reshape(by_run), shares[..., None], least, old, steps)
        new, factors = (part.reshape(stack.shape) for part in solve(self.code, problem))
        if floor is None:
            least = 10 * (least + JITTER * diagonals(new))
            lost = (diagonals(self.square(factors)) * least > 1).any(axis=1)
            if lost.any():
                raise CollapseError(f"component {lost.argmax()} collapsed; {ADVICE}")
        return new, factors

    def _fit_each(self, stack: Array, floor: Array | None) -> Solution:
        """Do ``fit`` for covariances that share nothing."""
        if self.spherical:
            d = stack.shape[1]
            stack = stack.sum(axis=1, keepdims=True).repeat(d, axis=1) / d
        if floor is None:
            try:
                return stack, self.checked_factor(
                    stack, "a covariance collapsed", False
                )
            except ValueError as error:
                raise CollapseError(f"{error}; {ADVICE}") from None
        if not self.diagonal:
            return raise_to(stack, floor)
        stack = np.maximum(stack, floor)
        return stack, stack**-0.5


_CODES = "EII VII EEI VEI EVI VVI EEE VEE EVE VVE EEV VEV EVV VVV"
_BY_CODE = {code: Structure(code) for code in _CODES.split()}
_NAMES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
STRUCTURES = {name: _BY_CODE[code] for name, code in _NAMES.items()} | _BY_CODE


def structure_named(name: str) -> Structure:
    """Look a structure up by scikit-learn's name or mclust's, or raise ValueError."""
    if not isinstance(name, str) or name not in STRUCTURES:
        raise ValueError(
            f"covariance_type must be one of {list(STRUCTURES)}, not {name!r}"
        )
    return STRUCTURES[name]
