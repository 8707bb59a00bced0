import numpy as np
import pandas as pd
import pytest

from sktime_coherent.datasets import make_retail

KEYS = ["state_id", "store_id", "cat_id", "dept_id", "item_id"]
N_DAYS = 70


def write_m5_files(folder, sales_file="sales_train_evaluation.csv", horizon=28):
    """Write simulated sales in the layout of the Kaggle files, and return the dates after them."""
    y, X, _ = make_retail(n_stores=4, n_items=12, n_days=N_DAYS, horizon=horizon)
    days = [f"d_{day}" for day in range(1, len(X) + 1)]
    sales = y["sales"].astype(int).unstack().set_axis(days[:N_DAYS], axis=1).reset_index()
    sales["id"] = sales["item_id"] + "_" + sales["store_id"]
    columns = ["id", "item_id", "dept_id", "cat_id", "store_id", "state_id", *days[:N_DAYS]]
    sales[columns].sample(frac=1, random_state=0).to_csv(folder / sales_file, index=False)
    snap = (X.index.day <= 10).astype(int)
    event = X["event"].cat.remove_categories("none")
    calendar = pd.DataFrame(
        {"d": days, "event_name_1": event, "snap_CA": snap, "snap_TX": snap, "snap_WI": snap}
    )
    calendar.to_csv(folder / "calendar.csv")
    return X.index[N_DAYS:]


def test_quickstart_prints_a_forecast(run_example, capsys):
    run_example("quickstart.py")
    output = capsys.readouterr().out
    assert "median" in output
    assert "nan" not in output.lower()


@pytest.mark.parametrize("sales_file", ["sales_train_evaluation.csv", "sales_train_validation.csv"])
def test_m5_writes_quantiles_for_all_twelve_levels(run_example, tmp_path, sales_file):
    future = write_m5_files(tmp_path, sales_file)
    run_example("m5.py", tmp_path, "--output", tmp_path / "quantiles.csv")

    table = pd.read_csv(tmp_path / "quantiles.csv", parse_dates=["date"])
    quantiles = table.drop(columns=[*KEYS, "date"]).to_numpy()
    assert len((table[KEYS] == "__total").drop_duplicates()) == 12
    assert set(table["date"]) == set(future)
    assert quantiles.shape == ((1 + 2 + 4) * (1 + 3 + 6 + 12) * 28, 9)
    assert (np.diff(quantiles, axis=1, prepend=0) >= 0).all()


def test_m5_names_the_files_that_it_needs(run_example, tmp_path, capsys):
    with pytest.raises(SystemExit):
        run_example("m5.py", tmp_path)
    assert "must hold calendar.csv" in capsys.readouterr().err


def test_m5_refuses_a_calendar_that_ends_too_soon(run_example, tmp_path, capsys):
    write_m5_files(tmp_path, horizon=5)
    with pytest.raises(SystemExit):
        run_example("m5.py", tmp_path)
    assert "must go on for 28 days" in capsys.readouterr().err


def test_the_revenue_plan_meets_the_target_and_has_bands(run_example):
    names = run_example("revenue_plan.py")
    units = names["model"].predict_totals("M", alpha=[0.05, 0.95]).xs(names["month"], level="window")
    department = units.xs(("__total", "__total", names["department"], "__total"), level=[0, 1, 3, 4])
    assert department.iloc[0].tolist() == [names["target"]["sales"].item()] * 2
    assert (np.diff(names["by_department"], axis=1) > 0).all()
