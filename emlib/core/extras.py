"""The optional methods of a model, as small protocols.

The docstring of ``Model`` says what each is for. ``has`` asks whether a model
provides one, and ``need`` insists on it. Both tell the type checker so. A method
that only one place uses, and can do without, is looked up there with ``getattr``.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, TypeGuard, TypeVar, cast

from emlib.core.errors import NotProvidedError
from emlib.core.protocols import Array, Rng

E = TypeVar("E")


class HasQ(Protocol):
    def q(self, params: Any, statistics: Any) -> float: ...


class HasVector(Protocol):
    def to_vector(self, params: Any) -> Array: ...
    def from_vector(self, vector: Array, like: Any) -> Any: ...


class HasUnits(Protocol):
    def units(self, params: Any) -> Array: ...


class HasRandomStart(Protocol):
    def random_start(self, data: Any, rng: Rng) -> Any: ...


class Splits(Protocol):
    def split(self, data: Any, n_blocks: int) -> list[Any]: ...


class Simulates(Protocol):
    def simulate(self, params: Any, data: Any, rng: Rng) -> Any: ...


class HasLogJoint(Protocol):
    def log_joint(self, params: Any, data: Any) -> Array: ...


class HasRowWeights(Protocol):
    def row_weights(self, data: Any) -> Array: ...


class HasPosterior(Protocol):
    def posterior(self, params: Any, data: Any) -> Array: ...


class CountsParameters(Protocol):
    def n_parameters(self, params: Any) -> int: ...


class NamesParameters(Protocol):
    def named(self, params: Any, data: Any) -> dict[str, float]: ...


class Reads(Protocol):
    def read(self, data: Any) -> Any: ...


@cache
def _members(extra: type) -> tuple[str, ...]:
    names = (name for base in extra.__mro__ for name in vars(base))
    return tuple(name for name in names if not name.startswith("_"))


def lacking(owner: object, extra: Callable[..., object]) -> list[str]:
    """Return the methods of an extra that a model or a family does not provide."""
    names = _members(cast(type, extra))
    return [name for name in names if getattr(owner, name, None) is None]


# An extra is passed as a callable, since mypy takes no protocol for a ``type[E]``.
def has(owner: object, extra: Callable[..., E]) -> TypeGuard[E]:
    """Say whether a model or a family provides an extra."""
    return not lacking(owner, extra)


def need(owner: object, extra: Callable[..., E], purpose: str) -> E:
    """Return a model or a family, or raise TypeError if it lacks an extra."""
    if missing := lacking(owner, extra):
        lender = (
            getattr(owner, "family", owner)
            if hasattr(type(owner), missing[0])
            else owner
        )
        raise NotProvidedError(
            f"{purpose} needs {' and '.join(missing)}, "
            f"which {type(lender).__name__} does not provide"
        )
    return cast(E, owner)
