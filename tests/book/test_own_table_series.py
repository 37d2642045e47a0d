"""Chapters 16 and 26 on a reader's series: the imports and her section."""

import numpy as np
import pandas as pd
import pytest

HMM, KALMAN = "16-hidden-markov", "26-state-space"
ONE_COLUMN = ("sep=None", 'sep=";"')  # as the text advises
STATES = np.arange(200) // 25 % 2


def table(level):
    return pd.DataFrame({"level": level, "site": "north"})


def two_states():
    return table(np.random.default_rng(0).normal(5 + 10 * STATES))


def random_walk(shift=1.0):
    rng = np.random.default_rng(0)
    return table(rng.normal(50 + np.cumsum(rng.normal(0, shift, 400)), 3))


def assert_states_found(names):
    found = names["my_means"][names["my_path"]]
    assert np.mean(abs(found - (5 + 10 * STATES)) < 0.5) > 0.98
    assert len(names["ax"].lines) == 2


def assert_walk_found(names):
    assert np.sqrt(names["my_run"].params) == pytest.approx([3, 1], rel=0.25)
    assert np.isfinite(names["my_level"]).all() and len(names["ax"].lines) == 2


BOTH = pytest.mark.parametrize(
    "name, series, assert_found",
    [(HMM, two_states, assert_states_found), (KALMAN, random_walk, assert_walk_found)],
    ids=[HMM, KALMAN],
)


@pytest.fixture
def run(on_her_table):
    def run(name, *args, **options):
        define = name == KALMAN
        return on_her_table(name, *args, define=define, my_column="level", **options)

    return run


@BOTH
@pytest.mark.parametrize("sep", [",", ";", "\t"])
def test_any_separator_is_read(run, name, series, assert_found, sep):
    assert_found(run(name, series(), sep))


@BOTH
def test_one_column_is_read_as_the_text_advises(run, name, series, assert_found):
    assert_found(run(name, series()[["level"]], changes=[ONE_COLUMN]))


@BOTH
def test_missing_values_are_allowed(run, name, series, assert_found):
    holed = series()
    holed.loc[[0, 1, 50, 51, 52, 130], "level"] = np.nan
    assert_found(run(name, holed))


@BOTH
def test_decimal_commas_are_refused_until_declared(run, name, series, assert_found):
    with pytest.raises(ValueError, match="not among the columns of numbers"):
        run(name, series(), ";", ",")
    assert_found(run(name, series(), ";", ",", my_decimal=","))


def test_an_empty_line_in_one_column_keeps_its_place_in_time(on_her_file, tmp_path):
    lines = ["level", *map(str, two_states()["level"])]
    lines[40] = lines[41] = ""
    (tmp_path / "mine.csv").write_text("\n".join(lines) + "\n")
    names = on_her_file(HMM, tmp_path / "mine.csv", ONE_COLUMN, my_column="level")
    assert list(np.flatnonzero(np.isnan(names["my_y"]))) == [39, 40]
    assert_states_found(names)


def test_counts_get_poisson_states(run):
    counts = table(np.random.default_rng(0).poisson(2 + 18 * STATES))
    rates = run(HMM, counts, my_counts=True)["my_fit"].params.components
    assert np.sort(rates) == pytest.approx([2, 20], rel=0.15)


def test_noise_about_a_constant_has_almost_no_shift(run):
    sigma2, tau2 = run(KALMAN, random_walk(shift=0))["my_run"].params
    assert tau2 < sigma2 / 100


def test_a_straight_line_has_almost_no_noise(run):
    sigma2, tau2 = run(KALMAN, table(np.arange(400.0)))["my_run"].params
    assert sigma2 < tau2 / 100
