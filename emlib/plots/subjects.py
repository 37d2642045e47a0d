"""What a figure needs from a ``Fit``, an estimator or a ``Selection``."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from emlib.core.protocols import altered
from emlib.data.summary import TableSummary
from emlib.estimator import GaussianMixture, MixtureEstimator
from emlib.families import Gaussian
from emlib.fitting.results import Fit
from emlib.fitting.selection import Selection
from emlib.models import Mixture


def result_of(subject: Any) -> Any:
    """Return the ``Fit`` or ``GaussianMixture`` that a subject holds, or else None."""
    if isinstance(subject, Selection):
        subject = subject.best
    if isinstance(subject, MixtureEstimator):
        check_is_fitted(subject)
        return subject.fit_
    return subject if isinstance(subject, Fit | GaussianMixture) else None


def fit_of(subject: Any, X: Any = None) -> Fit[Any] | None:
    """Return a result as a fit to its own rows or to X; None for anything else."""
    result = result_of(subject)
    if isinstance(result, GaussianMixture):
        if X is None:
            raise ValueError("a GaussianMixture keeps no rows: pass them as X")
        return result._on(X)
    if result is None or not result._latent:
        return result
    model, _, summary = result._latent  # which makes a mixture of a Normal
    table, params = result._for(X)
    summary = summary if X is None else TableSummary(table)
    fit = altered(result, model=model, params=params)
    return altered(fit, data=summary.table, _summary=summary)


def is_gaussian_mixture(fit: Fit[Any]) -> bool:
    """Say whether what ``fit_of`` returned is a plain mixture of Gaussians."""
    return type(fit.model) is Mixture and type(fit.model.family) is Gaussian
