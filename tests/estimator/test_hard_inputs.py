"""Awkward tables that people bring, under default settings."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning

from emlib import DegenerateFitWarning, GaussianMixture, select_mixture

pytestmark = pytest.mark.filterwarnings("error")


def fit(X, K=2, kind="full", seed=0, **settings):
    gm = GaussianMixture(K, covariance_type=kind, random_state=seed, **settings)
    return gm.fit(X)


def test_two_groups(two_groups, kind, assert_right):
    assert_right(fit(two_groups[0], kind=kind), *two_groups)


@pytest.mark.parametrize("unit", [1e-6, 1e9, 1e-100, (1e9, 1), (1, 1e9), (1e-9, 1e9)])
def test_units_do_not_matter(two_groups, kind, unit, assert_right):
    X, labels = two_groups
    if kind == "spherical":  # which presumes one common unit
        unit = np.max(unit)
    gm, plain = fit(X * unit, kind=kind), fit(X, kind=kind)
    assert_right(gm, X * unit, labels, np.square(unit))
    np.testing.assert_allclose(gm.means_ / unit, plain.means_, atol=1e-6)


@pytest.mark.parametrize("offset, dtype", [(1e9, "f8"), (1e12, "f8"), (1e4, "f4")])
def test_offsets(two_groups, kind, offset, dtype, assert_right):
    X = (two_groups[0] + offset).astype(dtype)
    gm = fit(X, kind=kind)
    assert_right(gm, X, two_groups[1])
    assert gm.means_.dtype == gm.covariances_.dtype == np.float64


@pytest.mark.parametrize("shift", [(1e5, 0), (1e5, 1e5), (1e9, 1e9)])
def test_distant_groups_keep_their_variances(two_groups, kind, shift, assert_right):
    X, labels = two_groups
    X = X + np.outer(labels, shift)
    assert_right(fit(X, kind=kind), X, labels)


@pytest.mark.parametrize("value", [0, 0.1, 7, 1e9 / 3])
def test_constant_column(two_groups, kind, value, rand_index):
    X = np.column_stack([two_groups[0], np.full(600, value)])
    gm = fit(X, kind=kind)
    assert rand_index(gm, X, two_groups[1]) > 0.96
    assert np.isfinite(gm.score(X)) and not gm.degenerate_


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6, (1e6, 1, 1e-3)])
@pytest.mark.parametrize("kind", ["full", "tied"])
def test_column_that_is_a_sum(two_groups, kind, unit, assert_right):
    X, labels = two_groups
    X = np.column_stack([X, X.sum(axis=1)]) * unit
    assert_right(fit(X, kind=kind), X, labels, np.square(unit) * np.r_[1, 1, 2])


@pytest.mark.parametrize("extra", [(0, 0), (1, 1)], ids=["constant", "sum"])
@pytest.mark.parametrize("unit", [1, 1e6])
def test_selection_with_a_redundant_column(two_groups, extra, unit):
    X = np.column_stack([two_groups[0], two_groups[0] @ extra + 3]) * unit
    assert select_mixture(X, range(1, 5), random_state=0).best.n_components == 2


def test_a_fit_without_its_constant_column_can_go_on(two_groups):
    X = np.column_stack([two_groups[0], np.full(len(two_groups[0]), 3)])
    gm = select_mixture(X, 2, "full", random_state=0, warm_start=True).best
    means = gm.means_
    for go_on in (gm.partial_fit, gm.fit):
        np.testing.assert_allclose(go_on(X).means_, means, atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_groups_reach_the_maximum(seed):
    rng = np.random.default_rng(seed)
    y = rng.standard_normal(4000) + 2.2 * (rng.random(4000) < 0.2)

    def loss(x):
        a, b = norm.pdf(y, x[1], np.exp(x[2])), norm.pdf(y, x[3], np.exp(x[4]))
        return -np.log(a + expit(x[0]) * (b - a)).sum()

    gm = fit(y[:, None], seed=seed)
    assert gm.lower_bound_ * 4000 > -minimize(loss, [-1.4, 0, 0, 2.2, 0]).fun - 0.01


@pytest.mark.parametrize("n_init", [1, "auto"])
@pytest.mark.parametrize("accelerate", [True, False])
def test_a_plateau_is_not_convergence(two_groups, kind, n_init, accelerate, rand_index):
    for seed in range(3):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            settings = {"n_init": n_init, "accelerate": accelerate}
            gm = fit(two_groups[0], 2, kind, seed, init_params="random", **settings)
        assert rand_index(gm, *two_groups) > 0.96 or not gm.converged_


@pytest.mark.parametrize("seed", range(10))
def test_long_parallel_groups(seed, rand_index):
    rng = np.random.default_rng(seed)
    labels = rng.random(600) < 0.5
    X = rng.standard_normal((600, 2)) * [20, 0.3] + np.outer(labels, [0, 3])
    X = X @ [[0.8, 0.6], [-0.6, 0.8]]
    assert rand_index(fit(X, seed=seed), X, labels) > 0.96


@pytest.mark.parametrize("seed", range(10))
def test_nine_unequal_groups(seed, rand_index):
    labels = np.repeat(range(9), [25, 35, 50, 70, 100, 140, 200, 280, 400])
    centres = 8.0 * np.column_stack(np.divmod(labels, 3))
    X = np.random.default_rng(seed).normal(centres)
    assert rand_index(fit(X, 9, seed=seed), X, labels) > 0.98


@pytest.mark.parametrize("scale", [1e-6, 1e-3, 1e6])
@pytest.mark.parametrize("accelerate", [True, False])
def test_the_objective_never_falls(overlapping, kind, scale, accelerate):
    for seed, init in enumerate(["kmeans", "random", "random_from_data"]):
        settings = {"n_init": 1, "tol": 0, "max_iter": 25, "accelerate": accelerate}
        with warnings.catch_warnings(action="ignore", category=DegenerateFitWarning):
            gm = fit(overlapping * scale, 5, kind, seed, init_params=init, **settings)
        assert gm.n_iter_ == 25  # a fall would have ended the run
        assert np.diff(gm.lower_bounds_).min() > -1e-12


def test_means_alone_decide_the_start(overlapping, kind, assert_same_fit):
    means = 3 * np.eye(3)[[2, 0, 1]]
    fits = [
        fit(overlapping, 3, kind, seed, means_init=means, tol=0, max_iter=1)
        for seed in (0, 1)
    ]
    assert_same_fit(*fits, tolerance=0)
    assert list(fits[0].means_.argmax(axis=1)) == [2, 0, 1]


@pytest.mark.parametrize("scale", [0.7, 1, 2])
def test_selection_on_rounded_values(two_groups, scale):
    X = np.round(two_groups[0] * scale)
    assert select_mixture(X, [1, 2, 3, 5, 12], random_state=0).best.n_components == 2


@pytest.mark.parametrize("seed", range(3))
def test_selection_on_few_rows(seed):
    X = np.random.default_rng(seed).standard_normal((40, 5))
    best = select_mixture(X, range(1, 8), "full", random_state=0).best
    assert best.n_components == 1


def assert_sound_or_explained(X, K, kind):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gm = fit(X, K, kind)
    assert np.isfinite(gm.score_samples(X)).all()
    assert np.isfinite(gm.precisions_).all()
    assert [w.category for w in caught] == [DegenerateFitWarning] * gm.degenerate_
    assert all("component " in str(w.message) for w in caught)
    return gm


def test_a_third_of_the_rows_identical(two_groups, kind):
    X = two_groups[0]
    X[:200] = [4, 6]
    gm = assert_sound_or_explained(X, 3, kind)
    assert gm.degenerate_ or gm.params_.components.variances.min() > 1e-2


def test_more_components_than_distinct_rows(kind):
    X = np.repeat([[0.0, 1], [2, 0], [5, 5]], 20, axis=0)
    gm = assert_sound_or_explained(X, 5, kind)
    assert gm.degenerate_


def test_more_columns_than_rows(kind):
    X = np.random.default_rng(0).standard_normal((20, 50))
    gm = assert_sound_or_explained(X, 2, kind)
    assert gm.degenerate_ == (kind in ("full", "tied"))


def test_one_wild_row(two_groups, kind):
    X = np.vstack([two_groups[0], [1e6, 1e6]])
    gm = assert_sound_or_explained(X, 3, kind)
    assert gm.degenerate_ or (gm.weights_ * len(X)).min() > (kind != "tied") + 0.5


def test_a_small_tight_group_that_stands_apart(two_groups, kind):
    tight = np.random.default_rng(0).normal([4, 20], 0.01, (6, 2))
    X = np.vstack([two_groups[0], tight])
    assert np.bincount(fit(X, 3, kind).predict(X)).min() == 6


@pytest.mark.parametrize("kind", ["full", "diag", "spherical"])
def test_a_ridge_does_not_hide_a_collapse(two_groups, kind):
    X = two_groups[0]
    X[:200] = [4, 6]
    with pytest.warns(DegenerateFitWarning, match="component 2 has collapsed"):
        fit(X, 3, kind, reg_covar=1e-6, means_init=[[0, 0], [8, 0], [4, 6]])


@pytest.mark.parametrize("decimals", [1, 2, 3, 4])
def test_selection_with_a_rounded_total(two_groups, decimals):
    X = np.column_stack([two_groups[0], two_groups[0].sum(axis=1)]).round(decimals)
    best = select_mixture(X, [1, 2, 4, 6], ["full", "tied"], random_state=0).best
    assert best.n_components == 2


@pytest.mark.parametrize("seed", range(3))
def test_a_column_that_one_group_lacks(two_groups, kind, seed, rand_index):
    X, labels = two_groups
    extra = np.where(labels, np.nan, np.random.default_rng(seed + 1).normal(size=600))
    X = np.column_stack([X, extra])
    assert rand_index(fit(X, 2, kind, seed), X, labels) > 0.96


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_an_indicator_that_the_other_columns_imply(two_groups, kind, assert_right):
    X = np.column_stack(two_groups)
    assert_right(fit(X, kind=kind), X, two_groups[1], columns=slice(2))


def test_one_collapsed_run_does_not_end_the_search(two_groups, rand_index):
    X = np.column_stack([two_groups[0], two_groups[0].sum(axis=1)]) * 1e4
    # At this scale the ridge is lost in rounding, and ℓ is too noisy to settle.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert rand_index(fit(X, reg_covar=1e-6), X, two_groups[1]) > 0.96


@pytest.mark.parametrize("fixed", [(), ("means",)])
def test_equal_starting_means_find_a_scale_mixture(fixed):
    y = np.random.default_rng(0).normal(0, np.repeat([1, 5], 1000))[:, None]
    gm = fit(y, means_init=[[0], [0]], fixed=fixed)
    np.testing.assert_allclose(gm.covariances_.ravel(), [1, 25], rtol=0.15)


def test_the_warning_names_the_cause():
    frame = pd.DataFrame({"dose": np.repeat([0.0, 1], 50), "age": np.arange(100.0)})
    with pytest.warns(DegenerateFitWarning, match="component 1 .* column 'dose'"):
        fit(frame, means_init=[[0, 25], [1, 75]])


def test_a_distant_query(two_groups, kind):
    gm, far = fit(two_groups[0], kind=kind), [[1e6, -1e6], [4, 1e6], [np.nan, 1e6]]
    assert np.isfinite(gm.score_samples(far)).all() and np.isfinite(gm.score(far))
    np.testing.assert_allclose(gm.predict_proba(far).sum(axis=1), 1)


def test_order_does_not_depend_on_the_seed(overlapping, kind, assert_same_fit):
    assert_same_fit(*(fit(overlapping, 3, kind, seed) for seed in (0, 1)), 1e-2)


def test_nullable_frames(two_groups, assert_same_fit):
    X = np.round(two_groups[0] * [100, 1.5])
    X[::7, 0] = X[3::7, 1] = np.nan
    frame = pd.DataFrame(X, columns=["a", "b"]).astype({"a": "Int64", "b": "Float64"})
    gm = fit(frame)
    assert_same_fit(gm, fit(X))
    with pytest.raises(ValueError, match="same order"):
        gm.predict(frame[["b", "a"]])


def test_too_many_gaps_for_one_gaussian_end_quickly():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((100, 27)) < 0.2, np.nan, rng.normal(size=(100, 27)))
    with pytest.warns(DegenerateFitWarning, match="complete rows are too few.*diag"):
        assert fit(X, 1).n_iter_ <= 100  # of the 1,000 allowed


def test_rounding_in_a_mean_of_zero_is_not_movement():
    for seed in range(150):
        X = np.random.default_rng(seed).normal(size=(80, 1 + seed % 4))
        X = (X - X.mean(axis=0)) / X.std(axis=0) * 1000.0 ** (seed % 3)
        assert fit(X, 1).n_iter_ < 20
