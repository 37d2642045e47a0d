"""The fast Gaussian code against the textbook's, SciPy and numerical maxima."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import invwishart, kstest, multivariate_normal, norm

from emlib import CollapseError, datasets, run_em, textbook
from emlib.families import Gaussian, Gaussians, Moments, NormalInverseWishart
from emlib.models import Mixture, MixtureParams, Normal


def groups(n=600, d=2, distance=4.0, tight=1.0):
    """Return two groups, the second ``tight`` wide, and a start near the truth."""
    rng = np.random.default_rng(0)
    means, spreads = np.outer([0, distance], np.ones(d)), np.array([1, tight])
    z = (rng.random(n) < 0.4).astype(int)
    y = means[z] + spreads[z, None] * rng.standard_normal((n, d))
    covariances = 2 * spreads[:, None, None] ** 2 * np.eye(d)
    return y, means + 0.3 * spreads[:, None], covariances


def transformed(scale=1.0, offset=0.0, dtype=float):
    y, means, covariances = groups()
    y = (y * scale + offset).astype(dtype)
    return y, means * scale + offset, covariances * np.outer(scale, scale)


def tightening():
    """A broad component that one step shrinks onto a distant, tight group."""
    y, means, covariances = groups(distance=100, tight=1e-5)
    return y, means, np.stack([covariances[0]] * 2)


def with_a_wild_row():
    y, means, covariances = groups()
    return np.vstack([y, [1e6, 0]]), means, covariances


CASES = {
    "plain": groups(),
    "one column": groups(d=1),
    "wide": groups(d=40, distance=1),
    "wide and apart": groups(n=8000, d=40, tight=1e-3),
    "many blocks": groups(n=150_000),
    "small": transformed(scale=np.r_[1e-6, 1e-6]),
    "mixed units": transformed(scale=np.r_[1e9, 1]),
    "offset": transformed(offset=1e9),
    "float32": transformed(offset=1e4, dtype=np.float32),
    "distant": groups(distance=1e5),
    "tight and distant": groups(distance=1e4, tight=1e-3),
    "tightening": tightening(),
    "wild row": with_a_wild_row(),
}


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("case", CASES)
def test_equal_to_the_textbook(case, kind):
    y, means, covariances = CASES[case]
    own = covariances if kind == "full" else covariances.diagonal(axis1=1, axis2=2)
    start = MixtureParams([0.5, 0.5], Gaussians(means, own, kind))
    trace = run_em(Mixture(Gaussian(kind)), y, start, tol=0, max_iter=3)

    y = y.astype(float)
    mask = 1 if kind == "full" else np.eye(y.shape[1])
    for old, new, value in zip(
        trace.iterates, trace.iterates[1:], trace.log_likelihoods
    ):
        g = old.components
        gamma, expected = textbook.e_step(y, old.weights, g.means, g.matrices)
        pi, mu, Sigma = textbook.m_step(y, gamma)
        sd = np.sqrt(Sigma.diagonal(axis1=1, axis2=2))
        assert value == pytest.approx(expected, rel=1e-10)
        np.testing.assert_allclose(new.weights, pi, rtol=1e-9)
        assert (abs(new.components.means - mu) < 1e-9 * sd + 1e-14 * abs(mu)).all()
        error = (new.components.matrices - Sigma * mask) / sd[:, None] / sd[:, :, None]
        assert abs(error).max() < 1e-9


def test_the_textbook_fits_old_faithful():
    start = [0.5, 0.5], np.array([[2, 55], [4.5, 80]]), [np.diag([1.0, 50])] * 2
    value = textbook.fit(datasets.load_faithful(), start, 50)[1]
    assert value == pytest.approx(-1130.263960, abs=1e-6)


@pytest.mark.parametrize(
    "kind, covariances",
    [
        ("full", [[[2, 1], [1, 3]], [[0.5, -0.2], [-0.2, 9]]]),
        ("tied", [[2, 1], [1, 3]]),
        ("diag", [[2, 3], [0.5, 9]]),
        ("spherical", [2, 9]),
    ],
)
def test_densities_match_scipy(kind, covariances):
    y, g = groups()[0], Gaussians([[0, 1], [3, 2]], covariances, kind)
    expected = [multivariate_normal.logpdf(y, *p) for p in zip(g.means, g.matrices)]
    np.testing.assert_allclose(Gaussian(kind).log_density(g, y).T, expected)


def test_moments_merge_far_from_zero():
    y = groups()[0] + 1e8

    def moments(rows):
        n, covariance = len(rows), np.cov(rows.T, bias=True)
        return Moments(np.array([n]), rows.mean(axis=0)[None], n * covariance[None])

    merged = moments(y[:100]) + moments(y[100:])
    np.testing.assert_allclose(merged.scatter, moments(y).scatter, rtol=1e-6)


def test_the_floored_m_step_is_the_constrained_maximum():
    y = groups()[0] @ [[1, 0.9], [0, 0.2]]
    floor, old = np.array([0.5, 0.1]), Gaussians([[0, 0]], [np.eye(2)])
    family = Gaussian(floor=floor)
    statistics = family.statistics(old, y, np.ones((600, 1)))
    new = family.maximise(statistics, old)

    def loss(x):
        root = np.array([[x[0], 0], [x[1], x[2]]])
        covariance = np.diag(floor) + root @ root.T
        return -multivariate_normal.logpdf(y, y.mean(axis=0), covariance).sum()

    assert family.q(new, statistics) == pytest.approx(-minimize(loss, [1, 0, 1]).fun)
    spare = np.linalg.eigvalsh(new.covariances[0] - np.diag(floor))
    assert spare[0] == pytest.approx(0, abs=1e-12)


def test_the_prior_is_the_normal_inverse_wishart():
    scale = [[2, 0.5], [0.5, 1]]
    family = Gaussian(prior=NormalInverseWishart([1, 2], 0.3, 5, scale))
    gaps = [
        family.log_prior(Gaussians([mean], [covariance]))
        - multivariate_normal.logpdf(mean, [1, 2], covariance / 0.3)
        - invwishart.logpdf(covariance, 5, scale)
        for mean, covariance in [([0, 0], np.eye(2)), ([3, 1], np.eye(2) * 2 + 1)]
    ]
    assert gaps[0] == pytest.approx(gaps[1])


@pytest.mark.parametrize("mean, variance", [(34.279, 1), (25.6, 0.1)])
def test_a_collapse_is_never_reported_as_a_maximum(mean, variance):
    components = Gaussians([10, 21, 32.5, mean], [1, 5, 1, variance])
    start = MixtureParams([0.08, 0.86, 0.03, 0.03], components)
    with pytest.raises(CollapseError, match="component 3"):
        run_em(Mixture(Gaussian()), datasets.load_galaxies(), start)


def test_a_collapse_onto_zero():
    start = MixtureParams([0.5, 0.5], Gaussians([0, 1000], [1, 1]))
    with pytest.raises(CollapseError, match="component 0"):
        run_em(Mixture(Gaussian()), [0, 0, 0, 998, 999], start)


def test_an_empty_component_keeps_its_parameters():
    y, means, covariances = groups()
    start = MixtureParams([1, 0], Gaussians(means, covariances))
    fit = run_em(Mixture(Gaussian()), y, start).params.components
    np.testing.assert_allclose(fit.means, [y.mean(axis=0), means[1]])
    np.testing.assert_allclose(fit.covariances[1], covariances[1])


@pytest.mark.parametrize(
    "covariances, message",
    [
        ([[[1, 2], [2, 1]]], "component 0 is not positive definite"),
        ([[[1, 0.5], [0, 1]]], "symmetric"),
        ([[[1, 0], [0, np.nan]]], "finite"),
        ([[1, 1]], r"shape \(1, 2, 2\)"),
    ],
)
def test_impossible_covariances(covariances, message):
    with pytest.raises(ValueError, match=message):
        Gaussians([[0, 0]], covariances)


@pytest.mark.parametrize(
    "d, share, thinnest", [(5, 0.3, 1), (40, 0.5, 1), (5, 0.3, 1e-3), (70, 0.02, 1)]
)
def test_gaps_match_conditioning_row_by_row(d, share, thinnest):
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((2, d, d))).Q
    roots = axes * np.r_[thinnest, rng.uniform(1, 3, d - 1)]
    g = Gaussians(rng.standard_normal((2, d)), roots @ roots.mT)
    y = Gaussian().sample(g, np.zeros(60, int), rng)
    y[rng.random(y.shape) < share] = np.nan
    y[np.isnan(y).all(axis=1), 0] = 1
    resp = rng.random((60, 2))
    table, moments = Gaussian().log_density(g, y), Gaussian().statistics(g, y, resp)
    for k, (mean, S) in enumerate(zip(g.means, g.covariances)):
        scatter = np.zeros((d, d))
        for i, row in enumerate(y):
            o = ~np.isnan(row)
            density = multivariate_normal.logpdf(row[o], mean[o], S[o][:, o])
            assert table[i, k] == pytest.approx(density, rel=1e-6, abs=1e-6)
            slopes = np.linalg.solve(S[o][:, o], S[o]).T
            filled = slopes @ (row - mean)[o]
            scatter += resp[i, k] * (np.outer(filled, filled) + S - slopes @ S[o])
        np.testing.assert_allclose(moments.scatter_about(g.means)[k], scatter, 1e-5)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_missing_values_are_drawn_from_the_conditional_mixture(kind):
    S = np.array([[2, 1, 0.5], [1, 3, -1], [0.5, -1, 2]])
    own = [S, 4 * S] if kind == "full" else [np.diag(S), 4 * np.diag(S)]
    g = Gaussians([[0, 0, 0], [50, 0, 1]], own, kind)
    y = np.tile([[np.nan, np.nan, 2], [1, 2, 3]], (5000, 1))
    resp = np.tile([0.3, 0.7], (10_000, 1))
    drawn = Gaussian(kind).draw_missing(g, y, resp, np.random.default_rng(0))
    assert np.isnan(y[0, 0]) and (drawn == y)[~np.isnan(y)].all()
    drawn = drawn[::2, :2]
    z = drawn[:, 0] > 20
    assert z.mean() == pytest.approx(0.7, abs=0.02)
    for k, (mean, S) in enumerate(zip(g.means, g.matrices)):
        slopes = S[:2, 2] / S[2, 2]
        centred = drawn[z == k] - mean[:2] - slopes * (2 - mean[2])
        root = np.linalg.cholesky(S[:2, :2] - np.outer(slopes, S[2, :2]))
        white = np.linalg.solve(root, centred.T)
        for values in (*white, white.sum(axis=0) / np.sqrt(2)):
            assert kstest(values, norm.cdf).pvalue > 0.005


@pytest.mark.parametrize(
    "kind, covariances, expected",
    [
        ("EII", [2, 2], {"variance": 2}),
        ("spherical", [2, 3], {"variance[0]": 2, "variance[1]": 3}),
        ("EEI", [[2, 3], [2, 3]], {"variance[a]": 2, "variance[b]": 3}),
        (
            "tied",
            [[2, 1], [1, 3]],
            {"variance[a]": 2, "variance[b]": 3, "covariance[a, b]": 1},
        ),
        (
            "VEE",
            [[[2, 1], [1, 3]], [[4, 2], [2, 6]]],
            {"variance[0, a]": 2, "variance[0, b]": 3, "covariance[0, a, b]": 1}
            | {"variance[1, a]": 4, "variance[1, b]": 6, "covariance[1, a, b]": 2},
        ),
    ],
)
def test_names(kind, covariances, expected):
    family, g = Gaussian(kind), Gaussians([[5, 6], [7, 8]], covariances, kind)
    means = {"mean[0, a]": 5, "mean[0, b]": 6, "mean[1, a]": 7, "mean[1, b]": 8}
    assert family.named(g, ["a", "b"]) == means | expected
    assert family.named(g, ["a", "b"], ("means",)) == expected
    assert family.named(g, ["a", "b"], ("covariances",)) == means


def test_one_normal_is_named_counted_and_simulated_with_its_gaps():
    model, g = Normal(), Gaussians([[5, 6]], [[[2, 1], [1, 3]]])
    y, rng = np.tile([[0, np.nan], [0, 0]], (5000, 1)), np.random.default_rng(0)
    names = ["mean[0]", "mean[1]", "variance[0]", "variance[1]", "covariance[0, 1]"]
    assert model.named(g, y) == dict(zip(names, [5, 6, 2, 3, 1]))
    assert model.n_parameters(g) == 5
    new = model.simulate(g, y, rng)
    assert (np.isnan(new.rows) == np.isnan(y)).all()
    fit = run_em(model, new, g).params
    np.testing.assert_allclose(model.to_vector(fit), model.to_vector(g), rtol=0.1)
    drawn = model.draw_missing(g, new, rng)
    np.testing.assert_allclose(np.cov(drawn.T), g.covariances[0], rtol=0.1)


class Raised(Gaussian):
    def log_density(self, components, y):
        return super().log_density(components, y) + 1


class Doubled(Gaussian):
    def statistics(self, components, y, resp):
        return super().statistics(components, y, resp) * 2


def test_one_normal_uses_a_subclass_of_its_family():
    y, g = groups()[0], Gaussians([[0, 0]], [np.eye(2)])
    plain, raised, doubled = (
        type("Own", (Normal,), {"family": family})().e_step(g, y)
        for family in (Gaussian(), Raised(), Doubled())
    )
    assert raised[1] == pytest.approx(plain[1] + 600)
    assert doubled[0].counts == pytest.approx(1200)


@pytest.mark.filterwarnings("error")
def test_a_variance_far_below_the_floor_is_raised_quietly():
    family, y = Gaussian(floor=1e-6), np.array([[0.0, 1], [0, 2], [1, 0]])
    start = Gaussians([[0, 1]], [np.eye(2)])
    statistics = family.statistics(start, y, np.array([[1], [1], [1e-312]]))
    assert family.maximise(statistics, start).variances[0, 0] == pytest.approx(1e-6)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_components_neither_share_nor_lock_the_callers_arrays(kind):
    family, y = Gaussian(kind), np.random.default_rng(0).normal(size=(20, 2))
    old = family.around(y[:2], y)
    vector, moments = family.to_vector(old), family.statistics(old, y, np.ones((20, 2)))
    rebuilt, new = family.from_vector(vector, old), family.maximise(moments, old)
    vector[:], moments.means[:] = 7, 7
    np.testing.assert_array_equal(family.to_vector(rebuilt), family.to_vector(old))
    np.testing.assert_allclose(new.means[0], y.mean(axis=0))
