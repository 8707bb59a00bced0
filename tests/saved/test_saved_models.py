"""Models that earlier releases saved must open, forecast as they did, and take new data.

Run this file as a script to add a new format version. Never rewrite the files of a released one.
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
from sktime_coherent._sktime.storage import FORMAT_VERSION
from sktime_coherent.datasets import make_prices, make_retail

HERE = Path(__file__).parent
SAVED = sorted(HERE.glob("format-*/*.pickle.gz"))
NODES = pd.MultiIndex.from_tuples(
    [(expert, *block) for expert in "ab" for block in [(1, 1), (1, 2), (2, 1)]],
    names=["expert", "k", "position"],
)
BASE = pd.DataFrame(10 + np.sin(np.arange(240.0) ** 2).reshape(40, 6), columns=NODES)
DEMAND = pd.DataFrame({"sales": 4.0 + np.arange(40) ** 2 % 7}, pd.date_range("2024-01-01", periods=40))
SALES, FLAGS = DEMAND.clip(upper=7), (DEMAND >= 7).set_axis(["stockout"], axis=1)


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
    }


def result(model):
    if isinstance(model, sc.CensoredDemandImputer):
        return np.ravel(model.transform(SALES, FLAGS))
    return np.ravel(
        model.predict(BASE[:3]) if isinstance(model, sc.CoherentCombinationRegressor) else model.predict()
    )


def test_todays_format_is_on_file():
    assert len(list(HERE.glob(f"format-{FORMAT_VERSION}/*.pickle.gz"))) == 6


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_it_opens_and_forecasts_as_it_did(path):
    model = pickle.loads(gzip.decompress(path.read_bytes()))
    expected = json.loads((path.parent / "expected.json").read_text())[path.name]
    # Draws may differ between releases of numpy; a lost or misread field does far more.
    np.testing.assert_allclose(result(model), expected, rtol=0.05, atol=0.3)


def test_a_saved_forecaster_takes_new_data():
    model = pickle.loads(gzip.decompress((HERE / "format-1" / "e2etd.pickle.gz").read_bytes()))
    y = make_retail(n_stores=2, n_items=12, n_days=63).y
    assert model.update(y).predict().index[0][-1] == y.index[-1][-1] + pd.Timedelta(days=1)


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_it_names_no_inner_class_and_no_pandas_object(path):
    words = {
        word for _, word, _ in pickletools.genops(gzip.decompress(path.read_bytes())) if isinstance(word, str)
    }
    assert (
        len(
            {
                word
                for word in words
                if word.startswith(("sktime_coherent", "sktime.", "pandas", "torch", "sklearn"))
            }
        )
        == 1
    )


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade the package"):
        sc.E2ETDForecaster().__setstate__({"format_version": FORMAT_VERSION + 1, "state": {}})


if __name__ == "__main__":
    folder, results = HERE / f"format-{FORMAT_VERSION}", {}
    folder.mkdir()
    for name, model in fitted_models().items():
        (folder / f"{name}.pickle.gz").write_bytes(gzip.compress(pickle.dumps(model), mtime=0))
        results[f"{name}.pickle.gz"] = result(model).round(4).tolist()
    (folder / "expected.json").write_text(json.dumps(results) + "\n")
