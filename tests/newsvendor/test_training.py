"""Meta-training, model folders and the Chronos-2 backbone."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from sktime_coherent import CensoredDemandImputer, ICGPSNewsvendor, newsvendor
from sktime_coherent._core.demand import chronos
from sktime_coherent.newsvendor import DemandFlow, Episodes, meta_train, pretrain, simulate_episodes

QUICK = {"rounds": 3, "round_size": 20_000, "progress": False}


def uniform(rng, n_series=300):
    """Demand between 10 and 12, of which half is hidden."""
    demand, stock = rng.uniform(10, 12, (n_series, 20)), rng.uniform(10, 12.3, (n_series, 20))
    return Episodes(np.minimum(demand, stock), demand >= stock)


def test_training_on_censored_sales_recovers_the_demand(long):
    episodes = uniform(np.random.default_rng(0), 1000)
    y, X = long(episodes.sales), long(episodes.sold_out, "stockout")
    model = meta_train(y, X, **{**QUICK, "rounds": 25}, learning_rate=3e-3, scale_free=False)
    assert min(model.validation_loss) < model.validation_loss[0] - 0.1
    fitted = ICGPSNewsvendor(model=model).fit(y.groupby("series").head(12), X=X, fh=1)
    quantiles = fitted.predict_quantiles(alpha=[0.25, 0.5, 0.75])
    np.testing.assert_allclose(quantiles.mean(), [10.5, 11, 11.5], atol=0.05)


def test_training_on_a_simulator_is_seeded_and_shows_its_loss(capsys):
    options = {"start": None, "rounds": 2, "round_size": 5000}
    first, second = meta_train(uniform, **options), meta_train(uniform, **options)
    assert first.validation_loss == second.validation_loss == sorted(first.validation_loss, reverse=True)
    assert "validation_loss=" in capsys.readouterr().err


def test_training_that_does_harm_returns_the_start():
    model = meta_train(simulate_episodes, **{**QUICK, "rounds": 1}, learning_rate=0.3)
    for name, weights in DemandFlow.load("light").weights.items():
        np.testing.assert_array_equal(model.weights[name], weights)


def test_bad_training_input_is_refused(long):
    with pytest.raises(ValueError, match="too little to train on"):
        meta_train(long(np.zeros((3, 20))))
    with pytest.raises(ValueError, match="must return Episodes"):
        meta_train(lambda rng: rng.random(3))
    with pytest.raises(ValueError, match="sold_out has the shape"):
        Episodes(np.ones((2, 3)), np.ones(3, bool))


def test_a_folder_holds_no_pickle_and_has_a_version(data, flags, tmp_path):
    DemandFlow.load("light").save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"config.json", "head.safetensors"}
    shipped, saved = (
        ICGPSNewsvendor(model=model).fit(data.y, X=flags, fh=1) for model in ("light", tmp_path)
    )
    assert_frame_equal(saved.predict_samples(), shipped.predict_samples())
    (tmp_path / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match="format 99"):
        DemandFlow.load(tmp_path)


def test_the_shipped_heads_are_small():
    files = list((Path(newsvendor.__file__).parent / "heads").glob("*/*"))
    assert len(files) == 6
    assert sum(path.stat().st_size for path in files) < 5e6


def test_the_pretraining_command_writes_all_heads(tmp_path, monkeypatch):
    monkeypatch.setattr(
        sys, "argv", ["pretrain", str(tmp_path), "--rounds=1", "--round-size=64", "--device=cpu"]
    )
    monkeypatch.setattr(
        pretrain, "simulate_episodes", lambda rng, **options: simulate_episodes(rng, 8, **options)
    )
    pretrain.main()
    light, heavy = DemandFlow.load(tmp_path / "light"), DemandFlow.load(tmp_path / "chronos")
    coarse = DemandFlow.load(tmp_path / "coarse")
    assert (light.backbone, coarse.backbone, heavy.backbone) == ("light", "light", "chronos")
    np.testing.assert_array_equal(heavy.weights["last.weight"], light.weights["last.weight"])


def test_chronos_features_are_the_real_models_quantiles():
    import torch

    sales = np.random.default_rng(0).gamma(5, 4, (3, 50))
    sales[1, :20], sales[2] = 0, 0
    ours = chronos.quantiles(sales, 4)
    for row, context in enumerate([sales[0], sales[1, 20:]]):
        direct = chronos._pipeline("cpu").predict_quantiles([torch.tensor(context)], 4, list(chronos.LEVELS))[
            0
        ]
        np.testing.assert_allclose(ours[row], direct[0][0], rtol=0.03)
    assert not ours[2].any()


def test_chronosflow_follows_a_cycle_that_the_filters_lack(long):
    cycle = 50 * np.exp(0.6 * np.sin(np.arange(150) * 2 * np.pi / 11))
    y = long(np.random.default_rng(0).poisson(cycle[:139], (4, 139)))
    light, heavy = (
        np.abs(
            ICGPSNewsvendor(1, 1, model=name).fit(y, fh=range(1, 12)).predict()["sales"]
            - np.tile(cycle[139:], 4)
        ).mean()
        for name in ("light", "chronos")
    )
    assert heavy < 0.7 * light


def test_chronosflow_serves_both_policies_and_the_imputer(data, flags, monkeypatch):
    y, calls, quantiles = data.y.loc[["store_1"]], [], chronos.quantiles
    demand = CensoredDemandImputer(model="chronos").fit_transform(y, flags)
    assert (demand >= y).all(axis=None)
    monkeypatch.setattr(chronos, "quantiles", lambda *args: calls.append(1) or quantiles(*args))
    for policy in ("myopic", "path"):
        orders = ICGPSNewsvendor(model="chronos", policy=policy, lookahead=9).fit(y, X=flags, fh=1).predict()
        assert (orders["sales"].to_numpy() > y["sales"].groupby("item").median()).all()
    assert len(calls) == 2
    with pytest.raises(ValueError, match="device must be"):
        ICGPSNewsvendor(model="chronos", device="gpu").fit(y, fh=1).predict()


def test_few_examples_still_train_and_rounds_may_differ_in_size():
    rng = np.random.default_rng(0)
    sales = np.where(rng.random((20, 60)) < 0.2, np.nan, rng.choice([10.0, 30.0], (20, 60)))
    flow = meta_train(Episodes(sales, sales < 0), rounds=4, round_size=600, progress=False)
    assert min(flow.validation_loss) < flow.validation_loss[0] - 0.3
