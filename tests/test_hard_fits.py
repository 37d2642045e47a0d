"""Tables on which a search can end short, and new data against estimates of 0."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import digamma, gammaln
from sklearn.metrics import adjusted_rand_score

import emlib
from emlib import check_model, datasets, fit, run_em
from emlib.families import (
    BaseFamily,
    Bernoulli,
    Categorical,
    Gaussian,
    Gaussians,
    Poisson,
    StudentT,
)
from emlib.models import HMM, Mixture, MixtureParams

GALAXIES = datasets.load_galaxies().ravel()


class Gamma:
    """A reader's family: a density, statistics, an M-step and a way to draw."""

    parameters = ("shape", "scale")

    def log_density(self, components, y):
        shape, scale = components.T
        y = y[:, None]
        return (
            (shape - 1) * np.log(y) - y / scale - gammaln(shape) - shape * np.log(scale)
        )

    def statistics(self, components, y, resp):
        return np.array([resp.sum(axis=0), y @ resp, np.log(y) @ resp])

    def maximise(self, statistics, components, fixed=()):
        mean, mean_log = statistics[1:] / statistics[0]
        s = np.log(mean) - mean_log
        shape = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)
        for _ in range(6):
            shape = shape * (np.log(shape) - digamma(shape)) / s
        return np.column_stack([shape, mean / shape])

    def sample(self, components, z, rng):
        return rng.gamma(*components[z].T)


@pytest.mark.parametrize("rate, at", [(60, 0), (60, 7_777), (60, 19_970), (0, 12_345)])
def test_a_rare_state_is_found_wherever_it_lies(rate, at):
    rng = np.random.default_rng(at)
    rates = np.repeat(rng.choice([2, 10] if rate else [15, 40], 400), 50)
    expected = sorted({*rates, rate})
    rates[at : at + 30] = rate
    found = fit(HMM(Poisson(), 3), rng.poisson(rates), seed=0)
    np.testing.assert_allclose(found.params.components, expected, rtol=0.08, atol=0.05)


def test_a_rare_state_between_others_is_found_in_many_steps():
    rng = np.random.default_rng(0)
    means = np.repeat(rng.choice([0, 20], 1000), 100)
    means[54_321:54_341] = 10
    found = fit(HMM(Gaussian(), 3), rng.normal(means), seed=0).params.components
    np.testing.assert_allclose(found.means[:, 0], [0, 10, 20], atol=0.6)


@pytest.mark.parametrize(
    "seed, far, d", [(0, 1e4, 2), (1, 1e4, 1), (2, 1e4, 3), (3, 100, 2)]
)
@pytest.mark.parametrize("dof", [4, "estimate"])
def test_the_t_finds_groups_among_wild_rows(seed, far, d, dof):
    rng, z = np.random.default_rng(seed), np.arange(600) % 3
    X = rng.normal(np.outer(z, np.eye(d)[0] * 6))
    X[:6] = rng.normal(0, far, (6, d))
    found = fit(Mixture(StudentT(dof=dof), 3), X, seed=seed)
    assert adjusted_rand_score(z[6:], found.labels()[6:]) > 0.96


@pytest.mark.parametrize("far", [15, 40, 1e3])
def test_a_component_that_holds_no_rows_is_not_converged(far):
    y = np.random.default_rng(0).normal(np.repeat([0, 5], 200))
    model = Mixture(Gaussian(floor=1e-6))
    trace = run_em(model, y, MixtureParams([0.5, 0.5], Gaussians([2, far], [1, 1])))
    assert not trace.converged or trace.params.weights.min() > 1e-3


@pytest.mark.parametrize("seed", range(3))
def test_a_readers_family_is_guarded_against_collapse(seed):
    found = fit(Mixture(Gamma(), 5), GALAXIES, seed=seed)
    assert not found.degenerate and found.params.components[:, 0].max() < 20_000


def test_a_readers_family_gets_criteria_errors_and_the_bootstrap():
    y = np.random.default_rng(0).gamma(5, 2, 400)
    one = fit(Mixture(Gamma(), 1), y)
    shape, _, scale = stats.gamma.fit(y, floc=0)
    assert one.summary().estimate[["shape[0]", "scale[0]"]].tolist() == pytest.approx(
        [shape, scale], 1e-5
    )
    drawn = emlib.parametric_bootstrap(one, 100, seed=0).summary()
    np.testing.assert_allclose(drawn.se, one.summary().se, rtol=0.25)
    assert (
        emlib.select(
            [Mixture(Gamma(), K) for K in (1, 2, 3)], y, seed=0
        ).best.n_parameters
        == 2
    )
    assert check_model(
        Mixture(Gamma()), np.r_[y, 9 * y], MixtureParams([0.5, 0.5], [[4, 1], [9, 2]])
    )


def test_a_family_whose_components_differ_in_kind_is_not_batched():
    class ZeroInflated(Poisson):
        def maximise(self, statistics, components, fixed=()):
            return super().maximise(statistics, components) * [0, 1]

    y = np.random.default_rng(0).poisson(np.repeat([0, 2], [150, 350]))
    rate = brentq(lambda r: r / -np.expm1(-r) - y[y > 0].mean(), 0.1, 10)
    found = fit(Mixture(ZeroInflated(), 2), y, seed=0)
    np.testing.assert_allclose(found.params.components, [0, rate], atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [0, np.nan, -1])
@pytest.mark.parametrize("n", [100, 50_000])
def test_a_value_outside_a_readers_family_is_named(bad, n):
    y = np.random.default_rng(0).gamma(5, 2, n)
    y[17] = bad
    with pytest.raises(ValueError, match="row 17 holds .*Gamma"):
        fit(Mixture(Gamma(), 2), y, seed=0)


@pytest.mark.parametrize(
    "slip, message",
    [
        ({"log_priour": lambda self, c: 0.0}, "did you mean log_prior"),
        ({"unit": lambda self, c, fixed: c}, "did you mean units"),
        ({"units": "metres"}, "units must be a method"),
        ({"units": lambda self, c, fixed: "metres"}, "units "),
        ({"log_prior": lambda self, c: c}, "log_prior must return one number"),
    ],
)
@pytest.mark.parametrize("bases", [(Gamma,), (Gamma, BaseFamily)])
def test_a_misspelt_or_mistyped_method_is_caught(slip, message, bases):
    model, y = Mixture(type("Mine", bases, slip)()), GALAXIES
    report = check_model(model, y, MixtureParams([0.5, 0.5], [[4, 3], [9, 2]]))
    assert not report.ok and message in " ".join(str(report).split())


def test_fit_warns_of_a_misspelt_method():
    methods = {
        k.replace("sample", "sampel"): v for k, v in vars(Gamma).items() if k[0] != "_"
    }
    with pytest.warns(UserWarning, match="sampel is never called: did you mean sample"):
        fit(Mixture(type("Mine", (), methods)(), 1), GALAXIES)


def test_a_new_sequence_may_begin_and_move_as_the_fitted_one_did_not():
    y = np.random.default_rng(0).normal(np.repeat([0, 10], 100))
    found = fit(HMM(Gaussian(), 2), y, seed=0)
    assert found.params.initial[1] < 1e-12 > found.params.transition[1, 0]
    assert list(found.labels([10, 10.2, 9.9])) == [1, 1, 1]
    assert list(found.labels([10, 10.2, 0.1, -0.3])) == [1, 1, 0, 0]


@pytest.mark.parametrize("family", [Bernoulli(), Categorical(), Poisson()])
def test_new_rows_survive_estimates_of_zero(family):
    rng = np.random.default_rng(0)
    p, z = rng.beta(0.5, 0.5, (4, 40)), rng.integers(4, size=2200)
    X = 1.0 * (rng.random((2200, 40)) < p[z])
    found = fit(Mixture(family, 4), X[:200], seed=0)
    assert found.model.to_vector(found.params).min() < 1e-12
    assert adjusted_rand_score(z[200:], found.labels(X[200:])) > 0.98
    np.testing.assert_array_equal(found.posteriors(X[:200].copy()), found.posteriors())


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["quiet", "outage"])
def test_a_rare_state_is_found_though_none_of_its_steps_is_unlikely(kind, seed):
    rng = np.random.default_rng(seed)
    z, at = np.repeat(rng.integers(2, size=1000), 20), rng.integers(19_900)
    z[at : at + 100] = 2
    family, y = Poisson(), rng.poisson(np.take([5, 15, 0.2], z))
    if kind == "quiet":
        family, y = (
            Gaussian(),
            rng.normal(np.take([0, 4, 0], z), np.where(z < 2, 1, 0.1)),
        )
    labels = fit(HMM(family, 3), y, seed=seed).labels()
    assert adjusted_rand_score(z == 2, labels == labels[at + 50]) > 0.9


def test_a_readers_family_that_collapses_does_not_stop_a_selection():
    y = np.random.default_rng(0).normal(4, 1.2, 800).round().clip(1, 5)
    assert (
        emlib.select(
            [Mixture(Gamma(), K) for K in (1, 2, 3)], y, seed=0
        ).best.model.size
        < 3
    )


def test_a_declared_level_that_no_fitted_row_had_tells_nothing():
    rng = np.random.default_rng(0)
    answers = np.where(
        rng.random((300, 5)) < rng.choice([0.1, 0.9], (300, 1)), "a", "b"
    )
    X = pd.DataFrame(answers).astype(pd.CategoricalDtype([*"abc"]))
    found, rare, blank = (
        fit(Mixture(Categorical(), 2), X, seed=0),
        X[:9].copy(),
        X[:9].copy(),
    )
    rare.iloc[0, 0], blank.iloc[0, 0] = "c", np.nan
    np.testing.assert_array_equal(found.posteriors(rare), found.posteriors(blank))
    with pytest.raises(ValueError, match="the label 'd'"):
        found.labels(rare.astype(str).replace("c", "d"))


@pytest.mark.parametrize("seed", range(3))
def test_two_narrow_neighbours_are_parted_beside_a_broad_group(seed):
    rng = np.random.default_rng(seed)
    y = np.r_[rng.normal([10, 14], 0.7, (600, 2)).ravel(), rng.normal(55, 10, 2000)]
    found = fit(Mixture(Gaussian(), 3), y.round(), seed=seed).params.components
    np.testing.assert_allclose(found.means[:, 0], [10, 14, 55], rtol=0.02)
