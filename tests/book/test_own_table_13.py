"""Chapter 13 for a reader who brings a table of her own."""

from functools import partial

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def run_section(on_her_file):
    return partial(on_her_file, "13-missing-data", my_columns=["height", "weight"])


@pytest.fixture
def people():
    """Tall people were not weighed, and nothing is known of the last."""
    rng = np.random.default_rng(0)
    height = rng.normal(170, 10, 200)
    weight = 70 + 0.8 * (height - 170) + rng.normal(0, 4, 200)
    weight[height > 175] = np.nan
    table = pd.DataFrame({"height": height, "weight": weight, "name": "x"}).round(2)
    table.loc[199, ["height", "weight"]] = np.nan
    return table


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_her_table_gets_a_fit(run_section, people, tmp_path, separator, encoding):
    people.to_csv(tmp_path / "my.csv", sep=separator, index=False, encoding=encoding)
    names = run_section(tmp_path / "my.csv")

    complete = people.dropna()
    line = np.polyfit(complete["height"], complete["weight"], 1)
    expected = np.polyval(line, people["height"].mean())
    assert names["my_fit"].means[0, 1] == pytest.approx(expected, abs=1e-2)
    assert names["ax"].get_ylabel() == "weight"


def test_text_is_not_cast_to_numbers(run_section, people, tmp_path):
    people.to_csv(tmp_path / "my.csv", sep=";", decimal=",", index=False)
    with pytest.raises(ValueError, match="'height', 'weight'.* hold text"):
        run_section(tmp_path / "my.csv")
