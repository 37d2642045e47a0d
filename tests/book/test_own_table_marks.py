"""Each place for the reader's table reads 1.087 as 1087 in a file with decimal commas.

Told only of the decimal comma, pandas' Python parser reads it as 1.087.
"""

from functools import partial

import numpy as np
import pytest

FILE = "a;b;c\n44;1.087;0,5\n35;984;1.200,25\n"
COLUMNS = {
    "13-missing-data": {"my_columns": ["a", "b"]},
    "16-hidden-markov": {"my_column": "b"},
    "22-regressions": {"my_response": "b", "my_predictors": ["a"]},
    "24-factor-analysis": {"my_columns": ["a", "b", "c"]},
    "25-random-effects": {"my_group": "a", "my_x": "b", "my_y": "c"},
    "26-state-space": {"my_column": "b"},
}


@pytest.fixture
def read(on_her_file, tmp_path):
    (path := tmp_path / "mine.csv").write_text(FILE)
    return partial(on_her_file, file=path, read_only=True)


@pytest.mark.parametrize("name", COLUMNS)
def test_a_point_marks_thousands_beside_decimal_commas(read, name):
    table = read(name, my_decimal=",", **COLUMNS[name])["my_table"]
    assert np.array_equal(table, [[44, 1087, 0.5], [35, 984, 1200.25]])


def test_a_misread_count_is_refused(read):
    with pytest.raises(ValueError, match="only the counts"):
        read("12-other-mixtures", my_column="b")
