"""What algorithms ask of any model, with a default wherever an extra is optional."""

from typing import Any, Protocol

import numpy as np

from emlib.core.errors import NotProvidedError
from emlib.core.extras import HasQ, HasVector, need
from emlib.core.protocols import Array, Iterate, Model, P, S, is_built_in


class Flattens(Protocol):
    """A model with a flat vector, though perhaps no way back from it."""

    def to_vector(self, params: Any) -> Array: ...


class Smooth(HasQ, HasVector, Protocol):
    """A model whose Q can be differentiated."""


def log_prior(model: object, params: object) -> float:
    """Return the model's log prior, or 0 if it has none."""
    prior = getattr(model, "log_prior", None)
    return prior(params) if prior else 0.0


def allows(model: object, params: object) -> bool:
    """Say whether params obey the constraint, if any, of a model or a family."""
    constraint = getattr(model, "allows", None)
    return not constraint or constraint(params)


def vector(model: Flattens, params: object) -> Array:
    """Return the model's flat parameter vector (p,) as an array."""
    return np.asarray(model.to_vector(params), dtype=float)


def flattens(model: object, params: object) -> bool:
    """Say whether a model can turn these parameters into a vector, and back."""
    try:
        vector(need(model, HasVector, "this"), params)
    except NotProvidedError:
        return False
    return True


def penalised_q(model: HasQ, params: object, statistics: object) -> float:
    """Return what the M-step maximises: Q plus the log prior."""
    return model.q(params, statistics) + log_prior(model, params)


def prepare(model: Any, data: Any) -> Any:
    """Return the data read once for many E-steps, if the model is emlib's own."""
    ours = is_built_in(model) and hasattr(type(model), "_prepare")
    return model._prepare(data) if ours else data


def evaluate(model: Model[P, S], params: P, data: Any, e_steps: int) -> Iterate[P, S]:
    """Run the E-step at params, and pack what it finds as an iterate."""
    if params is None:
        raise TypeError("the parameters are None: give a start, and return from m_step")
    result = model.e_step(params, data)
    pair = isinstance(result, tuple | list) and len(result) == 2
    if not (pair and hasattr(result[1], "__float__") and not np.ndim(result[1])):
        raise TypeError(
            "e_step must return two things: the statistics, then the log-likelihood "
            "as one number, summed over the rows"
        )
    statistics, log_likelihood = result
    objective = log_likelihood + log_prior(model, params)
    return Iterate(params, statistics, log_likelihood, objective, e_steps)
