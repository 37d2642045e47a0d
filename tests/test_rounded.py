"""On rounded values, fits and models are compared by the probability of the cells."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from sklearn.metrics import adjusted_rand_score

import emlib
from emlib import GaussianMixture, select, select_mixture
from emlib.data.cells import Cells
from emlib.families import Gamma, Gaussian, Gaussians, Poisson, Regression, StudentT
from emlib.models import HMM, Mixture, Normal

pytestmark = pytest.mark.filterwarnings("ignore::emlib.DegenerateFitWarning")


def items(centres, n, d=6, sd=0.8, top=7, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.integers(len(centres), size=n)
    return rng.normal(np.take(centres, z)[:, None], sd, (n, d)).round().clip(1, top), z


def chosen(X, family=None, kind=Mixture, most=4):
    models = [kind(family or Gaussian(), K) for K in range(1, most + 1)]
    return select(models, X, seed=0).best


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("family", [Gaussian(), Gaussian("diag"), StudentT(dof=10)])
def test_three_groups_on_seven_point_items(family, seed):
    X, z = items([2, 4, 6], 400, seed=seed)
    best = chosen(X, family)
    assert best.model.size == 3 and adjusted_rand_score(z, best.labels()) > 0.95


@pytest.mark.parametrize(
    "centres, n, d, sd, top",
    [
        ([4], 400, 6, 1.2, 7),
        ([6.3], 5000, 3, 1.5, 7),  # half the answers at the ceiling
        ([3], 20_000, 2, 0.35, 5),
        ([1.5], 1000, 5, 1, 2),  # indicators
        ([1.5, 4.5], 600, 4, 0.7, 5),
        ([2, 9], 300, 1, 0.4, 10),
    ],
)
def test_the_grid_adds_no_group_and_removes_none(centres, n, d, sd, top):
    assert chosen(items(centres, n, d, sd, top)[0], most=3).model.size == len(centres)


@pytest.mark.parametrize("centres", [[0], [0, 6]])
def test_a_limit_of_detection_adds_no_group(centres):
    rng = np.random.default_rng(0)
    X = np.maximum(rng.normal(rng.choice(centres, (1500, 1)), size=(1500, 2)), -0.7)
    assert chosen(X, most=3).model.size == len(centres)


def test_rounded_steps_and_responses_add_no_component():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1000))
    assert chosen(np.round(noise / 2), kind=HMM, most=3).model.size == 1
    assert (
        chosen((x, np.round(x + noise).clip(-1, 2)), Regression(), most=3).model.size
        == 1
    )


@pytest.mark.parametrize("birthdays_passed", [0.5, 0.05])
def test_no_floor_binds_where_the_plain_maximum_is_sound(birthdays_passed):
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 500)
    born = 2020 - age - (rng.random(500) > birthdays_passed)
    X = np.column_stack([age, born, rng.normal(size=500)])
    gm = GaussianMixture(1).fit(X)
    np.testing.assert_allclose(gm.covariances_[0], np.cov(X.T, bias=True), rtol=1e-9)
    assert not gm.degenerate_ and np.isfinite(gm.summary(X).se).all()


def test_the_ranked_likelihood_is_the_maximum_for_the_cells():
    y = items([5.5], 500, 1, 1.5)[0]
    values, counts = np.unique(y, return_counts=True)
    edges = np.r_[-np.inf, values[:-1] + 0.5, np.inf]
    best = minimize(
        lambda x: -counts @ np.log(np.diff(stats.norm.cdf(edges, *x))), [5, 1.5]
    )
    fit = emlib.fit(Normal(), y)
    assert fit.log_likelihood - fit.collapse_penalty == pytest.approx(
        -best.fun, abs=0.01
    )


@pytest.mark.parametrize("dof", [None, 4])
def test_a_cell_has_its_probability_given_an_exact_column(dof):
    mean, cov = np.array([0.3, 1.0]), np.array([[1, 0.6], [0.6, 2]])
    family = StudentT(dof=dof) if dof else Gaussian()
    law = (
        stats.multivariate_t(mean, cov, dof)
        if dof
        else stats.multivariate_normal(mean, cov)
    )
    found = family.rounded({0: Cells(np.arange(-3.0, 4))}).log_density(
        Gaussians([mean], [cov]), np.array([[1, 2.2]])
    )
    cell = np.linspace(0.5, 1.5, 2001)
    expected = np.trapezoid(law.pdf(np.column_stack([cell, np.full(2001, 2.2)])), cell)
    assert np.exp(found.item()) == pytest.approx(expected, rel=1e-6)


def test_correlated_cells_are_close_to_their_probability():
    cov, cells = 0.5 + 0.5 * np.eye(3), Cells(np.arange(-3.0, 4))
    row, family = (
        np.array([1.0, 0, 1]),
        Gaussian().rounded(dict.fromkeys(range(3), cells)),
    )
    exact = stats.multivariate_normal(cov=cov, seed=0).cdf(
        row + 0.5, lower_limit=row - 0.5
    )
    found = family.log_density(Gaussians([[0, 0, 0]], [cov]), row[None])
    assert np.exp(found.item()) == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("mean", [0.05, 0.5, 3])
def test_poisson_counts_are_not_taken_for_normal(mean):
    y = np.random.default_rng(0).poisson(mean, 1000)
    selection = select(
        [Normal(), Mixture(Gaussian(), 1), Mixture(Poisson(), 1)], y, seed=0
    )
    assert selection.table[0]["model"] == "Mixture(Poisson)"


def test_rounded_normal_values_are_not_taken_for_counts():
    y = np.random.default_rng(0).normal(10, 0.7, 500).round()
    assert select([Mixture(Poisson(), 1), Normal()], y).table[0]["model"] == "Normal"


def test_a_constant_column_leaves_the_ranking_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(
        np.repeat([[0, 0], [6, 2]], 100, axis=0), np.repeat([[1], [2.5]], 100, axis=0)
    )
    wide, grid = (
        np.insert(X, 1, 7, axis=1),
        ([1, 2], ["spherical", "VEI", "VEV", "tied"]),
    )
    plain, padded = (select_mixture(rows, *grid, random_state=0) for rows in (X, wide))
    assert str(padded) == str(plain)
    for a, b in zip(plain, padded):
        np.testing.assert_allclose(b.predict_proba(wide), a.predict_proba(X))
        assert b.bic(wide) == pytest.approx(a.bic(X)) and (b.means_[:, 1] == 7).all()
        assert (b.sample(3)[0][:, 1] == 7).all()
    best = select([Mixture(Gaussian("VEI"), K) for K in (1, 2)], wide, seed=0).best
    assert (best.labels(wide[:50]) == best.labels()[:50]).all()


def heaped(rng, centres, sd, n, steps, shares=None):
    x, step = rng.normal(rng.choice(centres, n), sd), rng.choice(steps, n, p=shares)
    return step * np.round(x / step)


def narrow_and_broad(rng, *centres):
    return np.r_[rng.normal(centres, 0.7, (600, 2)).ravel(), rng.normal(55, 10, 2000)]


def ratings(rng):
    return np.round(rng.normal(4, 1.2, 800)).clip(1, 7)


RECORDS = {
    "one half point": (1, lambda r: np.r_[ratings(r), 3.5]),
    "several half points": (1, lambda r: np.r_[ratings(r), 1.5, 2.5, 4.5, 4.5]),
    "filled with the mean": (1, lambda r: np.r_[ratings(r), [3.987] * 40]),
    "two figures": (1, lambda r: [float(f"{x:.2g}") for x in r.normal(100, 15, 1500)]),
    "ages to fives": (1, lambda r: heaped(r, [45], 12, 1500, [1, 5], [0.7, 0.3])),
    "ages to tens": (1, lambda r: heaped(r, [45], 12, 1500, [1, 10], [0.8, 0.2])),
    "incomes": (1, lambda r: heaped(r, [3e4], 8e3, 2000, [1, 100, 1000, 5000])),
    "two heaped groups": (2, lambda r: heaped(r, [30, 60], 7, 1500, [1, 1, 5])),
    "groups on round numbers": (4, lambda r: heaped(r, [10, 20, 30, 40], 1, 800, [1])),
    "tight groups on tens": (4, lambda r: heaped(r, [10, 20, 30, 40], 0.2, 800, [1])),
    "midpoints of bins": (3, lambda r: np.floor(narrow_and_broad(r, 20, 25)) + 0.5),
    "one group on a ten": (3, lambda r: np.round(narrow_and_broad(r, 10, 14))),
    "heaps elsewhere": (
        3,
        lambda r: np.r_[
            heaped(r, [12, 17], 0.8, 400, [1]), heaped(r, [70], 15, 900, [1, 10])
        ],
    ),
    "a few clipped": (1, lambda r: np.minimum(r.normal(size=150), 1.45)),
}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", RECORDS)
def test_uneven_rounding_adds_no_group_and_removes_none(name, seed):
    K, draw = RECORDS[name]
    y = np.array(draw(np.random.default_rng(seed)))
    assert chosen(y, most=max(K, 3)).model.size == K


@pytest.mark.parametrize("seed", range(3))
def test_a_response_is_coarse_against_its_residuals(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(50, size=600)
    assert chosen((x, rng.normal(x, 0.8).round()), Regression(), most=3).model.size == 1


def test_a_clipped_gamma_is_ranked_by_its_censored_likelihood():
    y = np.minimum(np.random.default_rng(0).gamma(3, 10, 1000).round() + 1, 60)
    values, counts = np.unique(y, return_counts=True)
    low, high = np.r_[0, values[1:] - 0.5], np.r_[values[:-1] + 0.5, np.inf]

    def cost(x):
        law = stats.gamma(x[0], scale=x[1])
        return -counts @ np.log(law.cdf(high) - law.cdf(low))

    best = select([Mixture(Gaussian(), 1), Mixture(Gamma(), 1)], y, seed=0).best
    assert isinstance(best.model.family, Gamma)
    assert best.log_likelihood - best.collapse_penalty == pytest.approx(
        -minimize(cost, [3, 10], method="Nelder-Mead").fun, abs=0.02
    )


@pytest.mark.parametrize("scales, shape", [([2], 2), ([0.3, 0.9], 20)])
def test_whole_days_add_no_gamma_component(scales, shape):
    rng = np.random.default_rng(0)
    y = np.ceil(rng.gamma(shape, rng.choice(scales, 3000)))
    assert chosen(y, Gamma(), most=3).model.size == len(scales)


def test_a_gamma_group_on_one_value_is_kept():
    y = np.r_[np.random.default_rng(0).gamma(4, 2, 400).round().clip(1), [40] * 100]
    assert chosen(y, Gamma(), most=2).model.size == 2


def test_two_figures_keep_groups_among_the_small_values():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal([2, 2.7], 0.1, (200, 2)).ravel(), rng.normal(50, 12, 600)]
    assert chosen(np.array([float(f"{v:.2g}") for v in x])).model.size == 3


@pytest.mark.parametrize(
    "values, counts, step",
    [
        ([1, 2, 2.5, 3, 3.5, 4, 5], [30, 90, 1, 200, 2, 90, 30], 1),
        ([0.5, 1, 1.5, 1.617, 2], [30, 90, 200, 40, 90], 0.5),
        ([10, 20, 20.5, 30], [90, 90, 1, 90], 0.5),
        ([0, 17.23, 58, 91.871, 140.5519, 377.1], [500, 1, 1, 1, 1, 1], 0),
    ],
)
def test_the_step_of_a_grid_with_stray_values(values, counts, step):
    assert Cells(np.array(values), np.array(counts)).step == step
