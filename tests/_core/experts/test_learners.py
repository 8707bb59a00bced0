"""The trees, the network and what feeds them, against brute force and known answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.special import huber

from sktime_coherent._core.experts import boosting, network
from sktime_coherent._core.experts.curves import local_curves
from sktime_coherent._core.experts.features import Features
from sktime_coherent._core.experts.holidays import holiday_chances
from sktime_coherent._core.experts.settings import SETTINGS, CurveSettings, HistorySettings


def test_a_tree_takes_the_best_split_at_each_depth_and_predicts_what_it_fitted():
    rng = np.random.default_rng(0)
    inputs, edges = rng.normal(size=(3, 200)), np.tile(np.linspace(-1, 1, 7), (3, 1))
    target = (inputs[1] > 0.3) * (1 + (inputs[2] > -0.4)) + rng.normal(0, 0.1, 200)
    left, rows, tried = target.copy(), np.arange(200)[None], np.tile(np.arange(3), (1, 2, 1))
    split, cut, leaves = boosting._grow(boosting._binned(inputs, edges), 8, left, 9.0, rows, tried, 0.5, 2.0)

    def gain(leaf):
        return (np.bincount(leaf, target) ** 2 / (np.bincount(leaf) + 2)).sum()

    leaf = np.zeros(200, int)
    for depth in range(2):
        options = {(j, c): 2 * leaf + (inputs[j] > edges[j, c]) for j in range(3) for c in range(7)}
        best = max(options, key=lambda option: gain(options[option]))
        assert (split[0, depth], cut[0, depth]) == best
        leaf = options[best]
    fitted = boosting._sum_trees(inputs, split, edges[split, cut], leaves)
    assert_allclose(fitted, (np.bincount(leaf, target) / (np.bincount(leaf) + 2))[leaf])
    assert_allclose(left, target - fitted)


def test_the_gradients_are_those_of_hubers_loss():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=shape) for shape in [(3, 5), (5, 4), (4,), (3,)]]
    inputs, target = rng.normal(size=(20, 3)), rng.normal(size=20)
    for number, gradient in enumerate(network._gradients(layers, inputs, target, 1.5)):

        def loss(values, number=number):
            a, b, c, d = [*layers[:number], values.reshape(layers[number].shape), *layers[number + 1 :]]
            return huber(1.5, ((inputs @ a).clip(0) @ b).clip(0) @ c + inputs @ d - target).sum()

        assert_allclose(gradient.ravel(), approx_fprime(layers[number].ravel(), loss), atol=1e-3)


@pytest.mark.parametrize(
    ("name", "fit", "predict"),
    [
        ("boosting", boosting.fit_boosting, boosting.predict_boosting),
        ("network", network.fit_network, network.predict_network),
    ],
)
def test_a_curve_that_no_line_fits_is_learnt_despite_outliers(name, fit, predict):
    rng = np.random.default_rng(0)

    def sample():
        own = rng.normal(size=(8, 400, 6))
        features = Features(own, np.zeros((1, 400)), None, None, np.zeros((2, 6)), None)
        return features, own[0] + np.abs(own[3])

    features, target = sample()
    model = fit(
        features, target + 8 * (rng.random(target.shape) < 0.03), np.ones(400), SETTINGS[name].learner
    )
    features, target = sample()
    assert np.abs(predict(model, features, SETTINGS[name].learner) - target).mean() < 0.2  # a line's is 0.47


def test_the_curve_follows_a_bent_merit_order():
    X = np.random.default_rng(0).normal(size=(1, 1, 15, 24))
    values = X[:, 0] + np.maximum(X[:, 0], 0) * 2
    (curve,) = local_curves(values[:, :-1], X, np.full(14, 1 / 14), (CurveSettings(0, False),))
    assert np.abs(curve.curve - values[:, -1]).mean() < 0.4 * np.abs(curve.line - values[:, -1]).mean()


def test_holidays_are_foreseen_from_earlier_years_alone():
    days = pd.date_range("2016-01-04", "2019-06-30")
    easter_mondays = pd.to_datetime(["2016-03-28", "2017-04-17", "2018-04-02", "2019-04-22"])
    holiday = (days.strftime("%m%d") == "0501") | days.isin(easter_mondays)
    working = (days.weekday < 5) & ~holiday
    values = 30 + 20 * np.outer(working, np.abs(np.arange(24) - 13) < 7)
    values = values + np.random.default_rng(0).normal(size=values.shape)
    first, X = (days[0] - pd.Timestamp("1970-01-05")).days, np.zeros((0, len(days), 24))
    chances = holiday_chances(values, X, first, HistorySettings())
    assert_array_equal(
        days[(chances > 0.5) & (days.year == 2019)], pd.to_datetime(["2019-04-22", "2019-05-01"])
    )
    eve = days.get_loc("2019-05-01")
    assert_allclose(
        holiday_chances(values[:eve], X[:, : eve + 1], first, HistorySettings()), chances[: eve + 1]
    )
