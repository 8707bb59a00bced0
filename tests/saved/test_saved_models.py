"""Models that earlier releases saved must open, forecast as they did, and take new data.

On a release with a new format, run this file as a script. Never rewrite the files of a released format.
"""

import gzip
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sktime_coherent as sc
from sktime_coherent.datasets import make_prices, make_retail

HERE = Path(__file__).parent
REFITTED = HERE / "format-1" / "e2etd.pickle.gz"
SAVED = sorted(set(HERE.glob("format-*/*.pickle.gz")) - {REFITTED})
NODES = pd.MultiIndex.from_tuples(
    [(expert, *block) for expert in "ab" for block in [(1, 1), (1, 2), (2, 1)]],
    names=["expert", "k", "position"],
)
BASE = pd.DataFrame(10 + np.sin(np.arange(240.0) ** 2).reshape(40, 6), columns=NODES)
DEMAND = pd.DataFrame({"sales": 4.0 + np.arange(40) ** 2 % 7}, pd.date_range("2024-01-01", periods=40))
SALES, FLAGS = DEMAND.clip(upper=7), (DEMAND >= 7).set_axis(["stockout"], axis=1)
ALPHA = [0.05, 0.5, 0.95]
each_file = pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.name}")


def fitted_models():
    y, X, formula = make_retail(n_stores=2, n_items=12, n_days=60)
    prices, drivers = make_prices(n_days=60, freq="4h", tz="Europe/Berlin")
    retail = {"hierarchy": formula, "return_totals": True}
    return {
        "e2etd": sc.E2ETDForecaster(upper="store_id", **retail).fit(y, X=X, fh=[1, 2]),
        "reconciler": sc.CopulaTopDownReconciler("ets", shares="static", **retail).fit(y, fh=1),
        "combiner": sc.TemporalCoherentCombiner().fit(prices, X=drivers, fh=range(1, 7)),
        "regressor": sc.CoherentCombinationRegressor().fit(BASE, 10 + np.cos(np.arange(80.0)).reshape(40, 2)),
        "newsvendor": sc.ICGPSNewsvendor().fit(SALES, X=FLAGS, fh=1),
        "imputer": sc.CensoredDemandImputer().fit(SALES, FLAGS),
        "pipeline": (sc.CensoredDemandImputer() * sc.E2ETDForecaster("ets")).fit(SALES, X=FLAGS, fh=[1, 2]),
        "columns": sc.E2ETDForecaster("ets").fit(DEMAND.assign(more=3 * DEMAND["sales"]), fh=[1, 2]),
    }


def load(path):
    return pickle.loads(gzip.decompress(path.read_bytes()))


def result(model):
    if isinstance(model, sc.CensoredDemandImputer):
        return np.ravel(model.transform(SALES, FLAGS))
    return np.ravel(
        model.predict(BASE[:3]) if isinstance(model, sc.CoherentCombinationRegressor) else model.predict()
    )


def quantiles(model):
    table = model.predict_quantiles(alpha=ALPHA)
    labels = [
        table.index.names,
        table.columns.tolist(),
        table.index.to_frame().astype(str).to_numpy().tolist(),
    ]
    return {"labels": json.loads(json.dumps(labels)), "values": table.to_numpy().round(4).tolist()}


def test_a_hierarchy_whose_item_model_is_gone_is_fitted_anew_to_all_that_it_held():
    y, X, _ = make_retail(n_stores=2, n_items=12, n_days=60)
    model = load(REFITTED)
    now, then = quantiles(model), json.loads((REFITTED.parent / "quantiles.json").read_text())[REFITTED.name]
    assert now == quantiles(model.clone().fit(y, X=X, fh=[1, 2]))
    assert now["labels"] == then["labels"]
    assert (
        (np.array(then["values"])[:, 0] <= result(model))
        & (result(model) <= np.array(then["values"])[:, 2] + 0.5)
    ).all()


@each_file
def test_it_opens_and_forecasts_as_it_did(path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.name]
    # Draws may differ between releases of numpy; a lost or misread field does far more.
    np.testing.assert_allclose(result(load(path)), expected, rtol=0.05, atol=0.3)


@pytest.mark.parametrize(
    "path", [path for path in SAVED if not path.name.startswith(("imputer", "regressor"))], ids=str
)
def test_it_keeps_its_quantiles_and_their_labels(path):
    now, then = quantiles(load(path)), json.loads((path.parent / "quantiles.json").read_text())[path.name]
    assert now["labels"] == then["labels"]
    now, then = (np.reshape(part["values"], (-1, len(ALPHA))) for part in (now, then))
    width = then[:, -1:] - then[:, :1]
    assert (np.abs(now - then) <= 0.1 * width + (then % 1 == 0) + 1e-3).all()
    assert (now[:, -1] - now[:, 0]).sum() == pytest.approx(width.sum(), rel=0.05)


@pytest.mark.parametrize("name", ["e2etd", "reconciler", "combiner", "newsvendor", "pipeline", "columns"])
def test_a_saved_forecaster_takes_new_data(name):
    model, y, X = load(HERE / "format-1" / f"{name}.pickle.gz"), SALES.shift(3, "D"), FLAGS.shift(3, "D")
    if name in ("e2etd", "reconciler"):
        y, X = make_retail(n_stores=2, n_items=12, n_days=63).y, None
    elif name == "combiner":
        y, X = make_prices(n_days=61, freq="4h", tz="Europe/Berlin")
    elif name == "columns":
        y, X = y.assign(more=20.0), None
    forecast = model.update(y, X=X).predict_quantiles()
    assert forecast.index.get_level_values(-1).min() > y.index.get_level_values(-1).max()
    assert pickle.loads(pickle.dumps(model)).predict_quantiles().equals(forecast)


def test_todays_format_holds_plain_data_and_loses_nothing():
    for model in fitted_models().values():
        model.note = "for the March plan"
        saved = pickle.dumps(model)
        words = {word for _, word, _ in pickletools.genops(saved) if isinstance(word, str)}
        modules = {
            word
            for word in words
            if word.startswith(("sktime_coherent", "sktime.", "pandas", "torch", "sklearn"))
        }
        assert all(
            name.endswith((".forecaster", ".reconciler", ".regressor", ".imputer", ".pipeline"))
            for name in modules
        )
        assert not any(name.startswith("sktime_coherent._") for name in modules)
        assert not {"_y_metadata", "_cutoff", "_is_vectorized"} & words
        assert pickle.loads(saved).note == model.note
        np.testing.assert_array_equal(result(pickle.loads(saved)), result(model))


def test_a_later_format_is_refused():
    packed = sc.E2ETDForecaster().__getstate__()
    with pytest.raises(ValueError, match="Upgrade the package"):
        sc.E2ETDForecaster().__setstate__({**packed, "format_version": packed["format_version"] + 1})


if __name__ == "__main__":
    folder, models = HERE / f"format-{sc.E2ETDForecaster().__getstate__()['format_version']}", {}
    folder.mkdir(exist_ok=True)
    for name, model in fitted_models().items():
        if not (path := folder / f"{name}.pickle.gz").exists():
            path.write_bytes(gzip.compress(pickle.dumps(model), mtime=0))
        models[path.name] = load(path)
    points = {name: result(model).round(4).tolist() for name, model in models.items()}
    bands = {name: quantiles(model) for name, model in models.items() if hasattr(model, "predict_quantiles")}
    for name, content in (("expected", points), ("quantiles", bands)):
        (folder / f"{name}.json").write_text(json.dumps(content) + "\n")
