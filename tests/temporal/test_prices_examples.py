"""The simulated prices and the examples."""

import numpy as np
import pytest

from sktime_coherent.datasets import make_prices


def test_simulated_prices_are_seeded_and_behave_like_a_market():
    y, X = make_prices(tz="Europe/Berlin")
    assert y.equals(make_prices(tz="Europe/Berlin").y)
    assert set(y.groupby(y.index.date).size()) == {23, 24, 25}
    assert len(X) == len(y) + 24
    assert y.min() < 0 < 2 * y.median() < y.max()
    assert y.corr(X["load"] - X["wind"] - X["solar"]) > 0.7


def test_the_example_prints_blocks_and_weights(run_example, capsys):
    run_example("prices.py")
    output = capsys.readouterr().out
    assert "median" in output and "boosting" in output and "nan" not in output.lower()


def test_the_example_takes_a_table_that_ends_on_a_short_day(run_example, tmp_path):
    y, X = make_prices(83, tz="Europe/Berlin")
    X.assign(eur=y)[-240:].to_csv(tmp_path / "table.csv")
    blocks = run_example("prices.py", tmp_path / "table.csv", "--price", "eur", "--tz", "Europe/Berlin")[
        "blocks"
    ]
    assert blocks.loc[1].index.tolist() == X.index[-23:].tolist()
    with pytest.raises(SystemExit):
        run_example("prices.py", tmp_path / "table.csv")


def test_chronos_joins_the_experts(run_example):
    pytest.importorskip("chronos")
    try:
        folder = pytest.importorskip("huggingface_hub").snapshot_download("amazon/chronos-2")
    except OSError:
        pytest.skip("Chronos-2 cannot be downloaded")
    result = run_example("prices_chronos.py", "--backtest", 1, "--model", folder)
    assert np.corrcoef(result["hours"]["chronos"], result["tomorrow"])[0, 1] > 0.5
    assert result["model"].weights_["chronos"].any().sum() == 25
