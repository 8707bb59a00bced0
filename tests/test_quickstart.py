"""examples/quickstart.py on the user's own table."""

import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sktime_coherent import E2ETDForecaster

KEYS = ["store", "dept", "item"]


@pytest.fixture
def run(monkeypatch):
    def run_on(path, *options):
        monkeypatch.setattr(sys, "argv", ["quickstart.py", str(path), "--keys", *KEYS, *map(str, options)])
        return runpy.run_path(str(Path(__file__).parents[1] / "examples" / "quickstart.py"))

    return run_on


@pytest.mark.parametrize("name", ["sales.csv", "sales.parquet"])
def test_a_table_gets_the_librarys_forecast(run, shop, tmp_path, name):
    y = shop.rename({"A": 2, "B": 3}, level="store")
    table = y[y["sales"] > 0].reset_index().rename(columns={"date": "day", "sales": "units"})[::-1]
    (table.to_csv if name.endswith("csv") else table.to_parquet)(tmp_path / name, index=False)
    options = ["--time", "day", "--sales", "units", "--hierarchy", "store * dept/item", "--horizon", 2]
    run(tmp_path / name, *options, "--output", tmp_path / "out.csv")
    model = E2ETDForecaster(hierarchy="store * dept/item", return_totals=True).fit(y, fh=[1, 2])
    written = pd.read_csv(tmp_path / "out.csv", index_col=[*KEYS, "day"])
    assert_array_equal(written, model.predict_quantiles(alpha=[0.05, 0.5, 0.95]))


def test_keys_stay_text_and_the_spelling_is_an_option(run, tmp_path):
    rows = ["store;dept;item;date;sales", "NA;x;007;01.02.2024;1.234", "NA ;x;7;02.02.2024;0,5", ";;;;"]
    (tmp_path / "sales.csv").write_text("\n".join(rows))
    options = ["--sep", ";", "--decimal", ",", "--thousands", ".", "--date-format", "%d.%m.%Y"]
    assert run(tmp_path / "sales.csv", *options)["y"]["sales"].to_dict() == {
        ("NA", "x", "007", pd.Timestamp("2024-02-01")): 1234,
        ("NA", "x", "7", pd.Timestamp("2024-02-02")): 0.5,
    }


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        ("a,x,1,01/02/2024,3", [], "date '01/02/2024'. Give the dates' --date-format"),
        ("a,x,1,45292,3", [], "date '45292'"),
        ('a,x,1,2024-01-01,"1,082"', [], "text '1,082'"),
        ("a,x,1,2024-01-01,3", ["--sep", ";"], "Give --decimal"),
        ("a,x,1,2024-01-01,3", ["--sales", "units"], "no column 'units'"),
        ("a,x,1,2024-01-01,1,082", [], "more cells than its header"),
        ("a,x,1,2024-01-01,9\na,x,1,2024-01-02,1,082", [], "Expected 5 fields in line 3"),
        ("", [], "has no rows"),
    ],
)
def test_what_cannot_be_read_is_named(run, tmp_path, capsys, row, options, message):
    (tmp_path / "sales.csv").write_text(f"store,dept,item,date,sales\n{row}\n")
    with pytest.raises(SystemExit):
        run(tmp_path / "sales.csv", *options)
    assert message in capsys.readouterr().err
