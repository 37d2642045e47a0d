"""A stack of vectors, taken side by side, gives what each vector gives alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from emlib import Weighted, datasets, fit
from emlib.analysis import summary
from emlib.analysis.functions import Functions
from emlib.families import Bernoulli, Categorical, Gaussian, Poisson, StudentT
from emlib.methods.differences import guarded
from emlib.models import HMM, Mixture

RNG = np.random.default_rng(0)
Z = np.repeat(RNG.integers(2, size=30), 10)
Y = RNG.normal(size=(300, 3)) + 3 * Z[:, None]
ANSWERS = RNG.binomial(2, 0.3 + 0.4 * Z[:, None], (300, 4))
TABLE = pd.DataFrame({"a": Y[:, 0], "b": RNG.poisson(2 + 4 * Z), "c": ANSWERS[:, 0]})
TYPES = "full", "tied", "diag", "spherical", "EEI", "EII"


@pytest.mark.parametrize("K", [1, 2])
@pytest.mark.parametrize("kind", [Mixture, HMM])
@pytest.mark.parametrize(
    "family, data",
    [
        *((Gaussian(name), Y) for name in TYPES),
        (Gaussian(), np.where(RNG.random(Y.shape) < [0, 0.2, 0.2], np.nan, Y)),
        (StudentT(), Y),
        (Categorical(), ANSWERS),
        (Bernoulli(), 1 * (ANSWERS > 0)),
        (Poisson(), TABLE.b),
        ({"a": Gaussian("tied"), "b": Poisson(), "c": Categorical()}, TABLE),
    ],
)
def test_runs_side_by_side_match_single_ones(family, data, kind, K):
    found = fit(kind(family, K), data, seed=0, starts=2)
    model, rows, like = found.model, found.data, found.params
    f = Functions(model, rows, like, lambda: None)
    assert f.width > 4
    x = model.to_vector(like)
    stack = x * (1 - 1e-3 * np.random.default_rng(0).random((4, len(x))))
    params = model.from_vector(stack, like)
    together = f.q(params), f.objective(params), f.coordinates(f.step(params))
    for vector, q, objective, values in zip(stack, *together, strict=True):
        one = model.from_vector(vector, like)
        statistics, log_likelihood = model.e_step(one, rows)
        named = model.named(model.m_step(statistics, one), rows)
        assert_allclose([q, objective], [model.q(one, f.statistics), log_likelihood])
        assert_allclose(values, [*named.values()], atol=1e-12)


@pytest.mark.parametrize("width", [1, 7, 100])
def test_a_vector_out_of_range_spoils_no_other(width):
    def roots(x):
        if x.min() < 0:
            raise ValueError("negative")
        return np.sqrt(x)

    stack = np.arange(100.0).reshape(50, 2)
    stack[[3, 40]] = -1
    expected = np.sqrt(np.where(stack < 0, np.nan, stack))
    assert_allclose(guarded(roots, width)(stack), expected)


@pytest.mark.parametrize("weights", [None, RNG.uniform(0.3, 3, 3000)])
def test_blocks_of_rows_side_by_side_change_no_error(weights):
    class Singly(Mixture):
        pass

    rng = np.random.default_rng(0)
    y = rng.normal(size=(3000, 2)) + 2 * rng.integers(2, size=(3000, 1))
    data = y if weights is None else Weighted(y, weights)
    params = fit(Mixture(Gaussian(), 2), data, seed=0).params
    tables = [summary(kind(Gaussian()), data, params) for kind in (Mixture, Singly)]
    pd.testing.assert_frame_equal(*tables, rtol=1e-4)


def test_columns_with_one_name_keep_their_rows_aligned():
    y = datasets.load_faithful()
    found = fit(Mixture(Gaussian(), 2), y, seed=0)
    twins = summary(found.model, pd.DataFrame(y, columns=[1, "1"]), found.params)
    assert twins.se["mean[1, 1]"] == pytest.approx(found.summary().se["mean[1, 1]"])
