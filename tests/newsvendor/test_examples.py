"""The examples."""

import runpy
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(monkeypatch):
    def run_example(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        return runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")

    return run_example


def test_orders_on_simulated_data(run):
    orders = run("orders.py")["orders"]
    assert orders["order"].sum() > 1.1 * orders["order if sales were demand"].sum()


def test_orders_on_a_table(run, data, tmp_path, capsys):
    data.y.join(data.X).to_csv(tmp_path / "sales.csv")
    run("orders.py", tmp_path / "sales.csv", "--keys", "store", "item", "--output", tmp_path / "orders.csv")
    assert pd.read_csv(tmp_path / "orders.csv").shape == (18, 4)
    with pytest.raises(SystemExit):
        run("orders.py", tmp_path / "sales.csv")
    assert "duplicate rows" in capsys.readouterr().err


def test_lead_time(run):
    totals = run("lead_time.py")["warehouse"].sum()
    assert (
        totals["from sales"] < totals["true demand"] < totals["from demand"] < totals["sum of store orders"]
    )
