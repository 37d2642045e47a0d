"""``GaussianMixture``: the book's mixture and loop, behind scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from emlib.core.progress import progress
from emlib.core.protocols import Array, altered
from emlib.data.scales import FLOOR
from emlib.data.summary import TableSummary
from emlib.estimator.fitted import FittedMixture, generator, table_from
from emlib.estimator.settings import Given, check_settings, plan_of
from emlib.estimator.stream import implied_statistics, warn_of_drift
from emlib.families import Gaussians
from emlib.fitting.estimation import Job
from emlib.models import MixtureParams
from emlib.search.search import Search

ROWS_A_PARAMETER = 10  # what known parameters count for, at least, in a stream


class GaussianMixture(FittedMixture):
    """A Gaussian mixture, as in scikit-learn, that takes missing values and weights.

    Parameters
    ----------
    n_components : int
        The number of components, K.
    covariance_type : str
        "full", "tied", "diag" or "spherical", or one of mclust's fourteen three-letter
        names, such as "VEV".
    tol : "auto" or float
        Stop when the estimated gain still to come in the mean log-likelihood of a row
        is below this. "auto" is 1e-8, or 0.01 over all the rows if that is
        less. With 0, run ``max_iter`` iterations.
    reg_covar : "auto" or float
        "auto" keeps every covariance above a floor that follows the units of each
        column, and keeps the ascent. A number is added to every variance after each
        M-step, as in scikit-learn.
    max_iter : int
        The cap on the iterations of any one run.
    n_init : "auto" or int
        How many starts get a short run; the best ones are run to the end.
        "auto" takes a few dozen, then tries moving single components of the best fit.
    init_params : {"auto", "kmeans", "k-means++", "random_from_data", "random"}
        The kind of start. "auto" mixes them.
    weights_init : array (K,), optional
    means_init : array (K, d), optional
        If given there is one start, and the rest of it follows from these.
    precisions_init : array, optional
        Shaped like ``covariances_``.
    random_state : int, RandomState or Generator, optional
    warm_start : bool
        Start each ``fit`` from the last.
    verbose : int
        If not 0, always show progress bars. Long fits show one on a terminal anyway.
    verbose_interval : int
        Iterations between updates of the last bar.
    accelerate : bool
        Use safeguarded SQUAREM, whose iterations take about three E-steps each, or
        on a large table Newton's method. If false, take plain EM steps.
    fixed : tuple of str
        Any of "weights", "means" and "covariances", to keep at their given start.
    weight_kind : {"auto", "frequency", "sampling"}
        What ``sample_weight`` means to the criteria and ``summary``: see ``Weighted``.

    Attributes
    ----------
    weights_ : array (K,)
    means_ : array (K, d)
        Unless any of the start was given, components are in ascending order of the
        first column that tells all their means apart.
    covariances_, precisions_, precisions_cholesky_ : array
        (K, d, d) if full, (d, d) if tied, (K, d) if diag, (K,) if spherical. The
        other structures take the shapes that ``Gaussians`` lists.
    converged_ : bool
        Whether the gain left fell below ``tol``, with no two components equal.
    degenerate_ : bool
        Whether a component has collapsed or holds too few rows. A
        ``DegenerateFitWarning`` gives the cause.
    n_iter_ : int
        Iterations of the final run, which goes on from the best of the search.
    lower_bound_ : float
        The mean log-likelihood of a row, at the returned parameters.
    lower_bounds_ : array (n_iter_,)
        The same after each iteration of the final run.
    n_samples_seen_ : float
        The total weight of the rows fitted so far.

    Examples
    --------
    >>> from emlib import GaussianMixture
    >>> from emlib.datasets import load_faithful
    >>> X = load_faithful()
    >>> gm = GaussianMixture(2, random_state=0).fit(X)
    >>> print(f"{gm.score(X) * len(X):.3f}", gm.weights_.round(2))
    -1130.264 [0.36 0.64]
    >>> print(gm.impute([[float("nan"), 80]]).round(1))
    [[ 4.3 80. ]]
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | str = "auto",
        reg_covar: float | str = "auto",
        max_iter: int = 1000,
        n_init: int | str = "auto",
        init_params: str = "auto",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        accelerate: bool = True,
        fixed: tuple[str, ...] = (),
        weight_kind: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.accelerate = accelerate
        self.fixed = fixed
        self.weight_kind = weight_kind

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        **settings: Any,
    ) -> Self:
        """Return a model with known parameters, ready to use.

        The weights have shape (K,), the means (K, d), and the covariances that of
        ``covariances_``. ``settings`` go to the constructor.

        Examples
        --------
        >>> from emlib import GaussianMixture
        >>> gm = GaussianMixture.from_parameters([0.5, 0.5], [0, 4], [1, 1])
        >>> print(gm.predict_proba([[2.0]]))
        [[0.5 0.5]]
        """
        params = MixtureParams(weights, Gaussians(means, covariances, covariance_type))
        self = cls(len(params.weights), covariance_type=covariance_type, **settings)
        self._store(params)
        self.n_features_in_ = self.means_.shape[1]
        return self

    def _resume(self, floor: Array) -> MixtureParams:
        """Return the fitted parameters as a start that obeys the floor."""
        params = self.params_
        if len(params.weights) != self.n_components:
            raise ValueError("n_components has changed since the fit that would go on")
        if "covariances" in self.fixed:
            return params
        old = params.components
        gaussians = self._family(floor).bounded(old.means, old.covariances)
        return MixtureParams(params.weights, gaussians)

    def _job(self, summary: TableSummary, X: Any, warm: bool = False) -> Job:
        """Check the settings, and return the fitting that they describe."""
        (n, d), K = summary.table.rows.shape, self.n_components
        check_settings(self, d)
        if max(n, summary.n_rows) < K:
            raise ValueError(
                f"n_components = {K} is above the number of rows, n_samples = {n}"
            )
        floor = summary.scales().floor
        given = Given(self, self._family(floor), d)
        rng = generator(self.random_state if given.means is None else 0)
        complete = given.complete if given.any else None
        search = Search(self._model(K), summary, plan_of(self), rng, complete)
        start = self._resume(floor) if warm else given.start(search)
        return Job(search, X, start, ordered=not (warm or given.any))

    def _adopt(self, fit: Any) -> Self:
        """Take a ``Fit`` as this estimator's."""
        validate_data(self, fit.source, skip_check_array=True)
        summary, floor = fit._summary, fit.model.family.floor
        self._store(fit.params)
        self._floor = summary.scales().floor if floor is None else floor
        self.converged_, self.degenerate_ = fit.converged, fit.degenerate
        self.n_iter_ = fit.trace.n_iter
        self.n_samples_seen_ = summary.n_rows * summary.table.unit
        self.lower_bound_ = fit.log_likelihood / summary.n_given
        self.lower_bounds_ = fit.trace.log_likelihoods[1:] / summary.n_given
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture. If this raises, the estimator and X are as they were.

        Parameters
        ----------
        X : array, data frame, memory-mapped array or Dask array (n, d)
            NaN marks a value that is missing at random.
        y : ignored
        sample_weight : array (n,), optional
            A row of weight w counts w times as much as one of weight 1.
        """
        warm = self.warm_start and hasattr(self, "means_")
        if warm:
            table = self._read(X, sample_weight)
        else:
            table = table_from(X, sample_weight, self.weight_kind)
        with progress("fitting"):
            fit = self._job(TableSummary(table), X, warm).run()
        if "means" in self.fixed and fit.trace.converged:  # however close they are
            fit = altered(fit, converged=True)
        if fit.degenerate or (not fit.converged and self.max_iter and self.tol != 0):
            fit._warn()
        self._kept = self._kept if warm else None
        return self._adopt(fit)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit to X (n, d), and return the likeliest component (n,) of each row."""
        return self.fit(X, sample_weight=sample_weight).predict(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch of rows (n, d), by online EM.

        The first call is a whole ``fit``, so that batch should show every group; a
        later batch that lies far from all of them draws a warning. Every row counts
        equally, whenever it comes. After a later batch, ``lower_bound_`` describes
        that batch and ``converged_`` is false.
        """
        if not hasattr(self, "means_"):
            return self.fit(X, sample_weight=sample_weight)
        summary = TableSummary(self._read(X, sample_weight).but(kind="frequency"))
        check_settings(self, self.n_features_in_)
        if not summary.n_rows:  # only empty rows
            return self
        if hasattr(self, "n_samples_seen_"):
            seen, floor = self.n_samples_seen_, self._floor
        else:
            # Known parameters count as this batch, or as enough rows to estimate them.
            one_row = min(summary.n_rows / len(summary.table), 1)
            seen = max(summary.n_rows, ROWS_A_PARAMETER * self.n_parameters_ * one_row)
            floor = FLOOR * self.params_.components.variances.min(axis=0)
        params = self._resume(floor)
        warn_of_drift(params.components, summary)
        model, data = self._model(floor=floor), summary.table
        ridge = 0.0 if isinstance(self.reg_covar, str) else self.reg_covar
        past = implied_statistics(params, ridge) * seen
        params = model.m_step(past + model.e_step(params, data)[0], params)
        lower_bound = model.e_step(params, data)[1] / summary.n_given

        self._store(params)
        self._floor, self.n_samples_seen_ = floor, seen + summary.n_rows
        self.lower_bound_, self.lower_bounds_ = lower_bound, np.array([lower_bound])
        self.n_iter_, self.converged_ = 1, False
        return self
