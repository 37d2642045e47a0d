"""What models, families and methods provide to one another.

Nothing has to inherit from these classes: having the methods is enough.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Rng = np.random.Generator
Seed = int | np.integer[Any] | Rng | None
Fixed = tuple[str, ...]  # the names of parameters that keep their values
P = TypeVar("P")  # parameters
C = TypeVar("C")  # components
S = TypeVar("S")  # statistics


class Model(Protocol[P, S]):
    """A model is two pure functions. Parameters are values that live outside it.

    Each optional extra unlocks more of the library:

    ``q(params, statistics)``
        Q(params | θ'), from the statistics of an E-step at θ'. With the next two,
        it gives standard errors and the sharpest tests of ``check_model``.
    ``to_vector(params)``, ``from_vector(vector, like)``
        The free parameters as an array (p,), and back. ``like`` supplies shapes
        and fixed parts. An impossible vector raises ValueError. For SQUAREM.
    ``units(params)``
        The size (p,) of each entry of that vector, so that SQUAREM's step length
        does not depend on the units of the data.
    ``log_prior(params)``
        The log prior that ``m_step`` adds to Q, up to a constant.
    ``allows(params)``
        Whether params obey a constraint that ``m_step`` imposes, such as a floor.
    ``random_start(data, rng)``
        Parameters to start from. With it, ``fit`` needs no start.
    ``n_parameters(params)``
        The number of free parameters, if it is not the length of the vector.
    ``named(params, data)``
        A dict of the numbers that a summary lists, each under its name.
    ``simulate(params, data, rng)``
        New data of the same form, drawn from the model, for the parametric bootstrap.
    ``split(data, n_blocks)``
        Independent blocks, whose statistics add with ``+`` and scale with ``*``.
    ``resample(data, rng)``
        A bootstrap sample, if the data are not plain rows.
    ``has_empty_component(statistics)``
        Whether a component holds no rows. A run that ends so has not converged.
    ``cm_steps()``
        Functions like ``m_step`` that each maximise over one block of parameters.
    ``log_joint(params, data)``, ``row_weights(data)``, ``statistics(params, data, q)``
        When each of n rows has a latent variable with K values: the table (n, K) of
        log p(y, z), the number of times (n,) that each row occurs, and the
        statistics expected under any table q (n, K) of probabilities.
    ``n_latent(params)``, ``log_odds(params, data, m, j)``, ``factored(m, data)``
        When each row has several binary latent variables; see ``MeanField``.
    """

    def e_step(self, params: P, data: Any) -> tuple[S, float]:
        """Return the expected statistics and the log-likelihood, both at params."""

    def m_step(self, statistics: S, params: P) -> P:
        """Return the parameters that maximise Q; params are the old ones."""


class Family(Protocol[C, S]):
    """K densities of one kind, as the components of a mixture or an HMM's states.

    Plain EM needs only these three methods. ``families.BaseFamily`` lists the optional
    ones, and a mixture or an HMM offers only the extras that its family can serve.
    """

    def log_density(self, components: C, y: Any) -> Array:
        """Return the log-density (n, K) of each row under each component."""

    def statistics(self, components: C, y: Any, resp: Array) -> S:
        """Return additive statistics, row i counting resp[i, k] in component k."""

    def maximise(self, statistics: S, components: C, fixed: tuple[str, ...]) -> C:
        """Return the components that maximise Q; ``fixed`` names parts to keep."""


@dataclass(frozen=True, eq=False)
class Iterate(Generic[P, S]):
    """What a method yields: parameters, and what is known at those same parameters.

    ``objective`` is the quantity that the method increases, and ``e_steps`` counts the
    passes over the data so far. ``horizon`` is the method's own estimate, if it has
    one, of 1 / (1 - rate): how many gains like the last one may still lie ahead.
    A method that jumps gives in ``path`` the parameters of its latest plain steps.
    """

    params: P
    statistics: S
    log_likelihood: float
    objective: float
    e_steps: int
    horizon: float = 1.0
    path: tuple[P, ...] = ()


class Method(Protocol):
    """A way to move from one iterate to the next. It neither stops nor records."""

    @property
    def climbs(self) -> str | None:
        """The name of what cannot fall, or None for a noisy method."""

    def __call__(
        self, model: Model[P, S], data: Any, start: P
    ) -> Iterator[Iterate[P, S]]:
        """Yield the start, then one iterate after another without end."""


def altered(value: P, **attributes: Any) -> P:
    """Return a copy with other attributes, even of a subclass with its own __init__."""
    new = object.__new__(type(value))
    vars(new).update(vars(value), **attributes)
    return new


def read_only(array: Array) -> Array:
    """Make an array read-only, without copying it, and return it."""
    array.setflags(write=False)
    return array


def unchecked(kind: type[P], **attributes: Any) -> P:
    """Return parameters that an M-step has made, and that need no checking."""
    new = object.__new__(kind)
    for value in attributes.values():
        if isinstance(value, np.ndarray):
            read_only(value)
    vars(new).update(attributes)
    return new


def check_instance(value: Any, name: str) -> None:
    """Raise TypeError if a class stands where an instance of it belongs."""
    if isinstance(value, type):
        raise TypeError(f"{name} is a class: write {value.__name__}(), with brackets")


def is_built_in(*owners: object) -> bool:
    """Say whether models or families are all emlib's own, and none a subclass."""
    return all(type(owner).__module__.startswith("emlib.") for owner in owners)
