"""Chapter 12 on a reader's counts: the imports and her section, and no other cell."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

# The section always tries three components, and the tables here have fewer.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def run(on_her_table):
    return partial(on_her_table, "12-other-mixtures", my_column="visits")


def visits(rates):
    counts = np.random.default_rng(0).poisson(rates)
    return pd.DataFrame({"visits": counts, "town": "Leeds"})


@pytest.mark.parametrize("sep", [",", ";", "\t"])
def test_two_rates_are_found(run, sep):
    table = visits(np.repeat([2, 15], 150))
    table["visits"] = table["visits"].mask(table.index % 40 == 0)
    rates = run(table, sep)["my_best"].components
    assert np.allclose(np.sort(rates, axis=None), [2, 15], rtol=0.1)


def test_a_gamma_rate_is_a_negative_binomial(run):
    names = run(visits(np.random.default_rng(1).gamma(3, 200, 500)))
    assert np.exp(names["my_search"].x) == pytest.approx(3, rel=0.15)
    assert -names["my_search"].fun > max(f.log_likelihood for f in names["my_fits"])


def test_a_file_of_one_column_is_told_what_to_do(run):
    table = visits(np.full(100, 3))[["visits"]]
    with pytest.raises(ValueError, match="One column"):
        run(table)
    names = run(table, changes=[("sep=None", 'sep=","')])
    assert len(names["my_best"].weights) == 1


@pytest.mark.parametrize("value", [-999, 2.5, "few"])
def test_what_is_not_a_count_is_refused(run, value):
    table = visits(np.full(30, 3)).astype(object)
    table.loc[4, "visits"] = value
    with pytest.raises(ValueError, match="only the counts"):
        run(table)
