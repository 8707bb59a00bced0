"""The examples."""

import pandas as pd
import pytest


def test_orders_on_simulated_data(run_example):
    orders = run_example("orders.py")["orders"]
    assert orders["order"].sum() > 1.1 * orders["order if sales were demand"].sum()


def test_orders_on_a_table(run_example, data, tmp_path, capsys):
    data.y.join(data.X).to_csv(tmp_path / "sales.csv")
    run_example(
        "orders.py", tmp_path / "sales.csv", "--keys", "store", "item", "--output", tmp_path / "orders.csv"
    )
    assert pd.read_csv(tmp_path / "orders.csv").shape == (18, 4)
    with pytest.raises(SystemExit):
        run_example("orders.py", tmp_path / "sales.csv")
    assert "duplicate rows" in capsys.readouterr().err


def test_lead_time(run_example):
    names = run_example("lead_time.py")
    assert names["plan"]["order"].mod(6).eq(0).all()
    assert names["plan"]["order"].gt(0).all()
    assert names["backtest"]["cost"].idxmin() == "planner"
