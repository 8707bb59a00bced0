"""Saving, threads, and labels."""

import pickle
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sktime.base import load

from sktime_coherent import E2ETDForecaster, ICGPSNewsvendor


@pytest.fixture
def model(shop):
    return E2ETDForecaster(n_samples=20).fit(shop, fh=1)


@pytest.mark.parametrize("name", ["model", "model.v1.2", "2024.01.31", "model.zip"])
def test_any_name_is_saved_over_and_loaded(model, tmp_path, name):
    for _ in range(2):
        model.save(str(tmp_path / name)).close()
    assert [path.name for path in tmp_path.iterdir()] == [f"{name}.zip"]
    assert load(str(tmp_path / name)).predict().equals(model.predict())


def test_a_path_is_loaded_as_it_was_saved(model, tmp_path):
    (tmp_path / "model").mkdir()
    model.save(tmp_path / "model.zip", "cloudpickle").close()
    assert load(tmp_path / "model.zip").predict().equals(model.predict())
    assert (tmp_path / "model").is_dir()


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failed_save_keeps_the_earlier_file(model, tmp_path, monkeypatch, error):
    def fail(*args, **kwargs):
        raise error

    model.save(tmp_path / "model").close()
    before = (tmp_path / "model.zip").read_bytes()
    monkeypatch.setattr(zipfile.ZipFile, "open", fail)
    with pytest.raises(error):
        model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


@pytest.mark.parametrize("make", [E2ETDForecaster, ICGPSNewsvendor])
def test_every_calendar_is_continued_and_survives_a_save(calendar, make):
    stamps = pd.DatetimeIndex(list(calendar[0]))
    y = pd.Series(np.random.default_rng(0).poisson(200, len(stamps) - 2), stamps[:-2])
    live = make(n_samples=50).fit(y, fh=[1, 2])
    median = pickle.loads(pickle.dumps(live)).predict_quantiles(alpha=[0.5])
    assert list(median.index) == list(stamps[-2:])
    assert median.equals(live.predict_quantiles(alpha=[0.5]))
    np.testing.assert_allclose(median, 200, rtol=0.15)


def test_threads_keep_their_own_horizon_and_change_nothing(model):
    horizons, before, interval = (
        [[1], [2, 3], [1, 2, 3, 4]] * 20,
        pickle.dumps(model),
        sys.getswitchinterval(),
    )
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(3) as pool:
            found = list(pool.map(model.predict, horizons))
    finally:
        sys.setswitchinterval(interval)
    expected = [model.predict(fh) for fh in horizons[:3]] * 20
    assert all(map(pd.DataFrame.equals, found, expected))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("make", [E2ETDForecaster, ICGPSNewsvendor])
def test_an_array_continues_the_history(make):
    values = np.random.default_rng(0).poisson(np.repeat([20.0, 60.0], [60, 20])).astype(float)
    y = pd.Series(values)
    by_array, by_label = (
        make().fit(a, fh=1).update(b) for a, b in ((values[:60], values[60:]), (y[:60], y[60:]))
    )
    assert by_array.cutoff[0] == 79
    np.testing.assert_array_equal(np.ravel(by_array.predict()), by_label.predict())


def test_the_score_matches_rows_by_label(shop):
    is_past = shop.index.get_level_values("date") < "2024-03-22"
    model, actual = E2ETDForecaster(n_samples=20).fit(shop[is_past] + 1, fh=[1, 2, 3]), shop[~is_past] + 1
    expected = ((model.predict() - actual).abs() / actual).mean().item()
    assert model.score(actual.sample(frac=1, random_state=0)) == pytest.approx(expected)
