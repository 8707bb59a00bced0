"""The regressor against the paper's formulas and R's FoCo2, and on awkward input."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from sktime_coherent import CoherentCombinationRegressor as Regressor
from sktime_coherent._core.combine.weights import CHOICES, SHRINKAGES

METHODS = list(itertools.product(CHOICES["structure"], CHOICES["shrinkage"]))


def summing(columns, period, aggregation="mean"):
    rows = [[(i - 1) * k <= t < i * k for t in range(period)] for *_, k, i in columns]
    return np.array(rows) / (np.sum(rows, axis=1, keepdims=True) if aggregation == "mean" else 1)


def labels(experts, levels, period):
    columns = [(q, k, i + 1) for q in experts for k in levels for i in range(period // k)]
    return pd.MultiIndex.from_tuples(columns, names=["expert", "k", "position"])


def forecasts(n=80, aggregation="mean", seed=0):
    """Three experts, each worse than the one before, on six periods."""
    rng, days = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=n)
    actual, columns = rng.normal(20, 30, (n, 6)), labels("abc", [6, 3, 2, 1], 6)
    noise = np.hstack([sd * (rng.normal(size=(n, 12)) + rng.normal(size=(n, 1))) for sd in (1, 2, 4)])
    base = actual @ summing(columns, 6, aggregation).T + noise + rng.normal(size=(n, 1))
    return pd.DataFrame(base, days, columns), pd.DataFrame(actual, days)


@pytest.mark.parametrize("aggregation", ["mean", "sum"])
@pytest.mark.parametrize(("structure", "shrinkage"), METHODS)
def test_structural_and_zero_constrained_forms_agree(structure, shrinkage, aggregation):
    base, actual = forecasts(aggregation=aggregation)
    base = base.drop(columns=[("c", 3, 1), ("c", 3, 2), ("b", 1, 2)])
    s = summing(base.columns, 6, aggregation)
    errors = actual.to_numpy() @ s.T - base.to_numpy()
    part = {"full": slice(0), "by-expert": slice(1), "by-node": slice(1, 3), "diagonal": slice(3)}[structure]
    w = np.zeros((len(s), len(s)))
    for group in {column[part] for column in base}:
        members = np.flatnonzero([column[part] == group for column in base])
        w[np.ix_(members, members)] = SHRINKAGES[shrinkage](errors[:, members])
    c, z = null_space(s.T).T, base.to_numpy().T
    expected = z - w @ c.T @ np.linalg.solve(c @ w @ c.T, c @ z)

    model = Regressor(structure=structure, shrinkage=shrinkage, weighting="equal", aggregation=aggregation)
    assert_allclose(s @ model.fit(base, actual).predict(base).to_numpy().T, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["small", "day24"])
def test_agrees_with_foco2_and_foreco(data, name):
    case, expected = (
        json.loads((data / f"reference/{name}_{f}.json").read_text()) for f in ("input", "foco2")
    )
    columns = labels(case["experts"], case["K"], case["m"])
    past = pd.DataFrame(-np.hstack(case["errors"]), columns=columns)
    new = pd.DataFrame([np.ravel(case["base"])], columns=columns)
    expert, k = columns.get_level_values(0), columns.get_level_values(1)
    subsets = {
        "csocc": k > 0,
        "csocc_second_expert_bottom_level_only": (expert != case["experts"][1]) | (k == 1),
        "terec_first_expert_avg": expert == case["experts"][0],
    }
    structures = {"": "full", "be": "by-expert", "bv": "by-node"}
    methods = {f"shr{end}": (structure, "schafer-strimmer") for end, structure in structures.items()}
    methods |= {f"sam{end}": (structure, None) for end, structure in structures.items()}
    methods |= {"wls": ("diagonal", None), "wlsh": ("diagonal", None)}
    for subset, kept in subsets.items():
        for key in methods.keys() & expected[subset].keys():
            model = Regressor(structure=methods[key][0], shrinkage=methods[key][1], weighting="equal")
            model.fit(past.loc[:, kept], np.zeros((len(past), case["m"])))
            assert_allclose(model.predict_levels(new).iloc[0], expected[subset][key], atol=1e-4)


@pytest.mark.parametrize("weighting", CHOICES["weighting"])
@pytest.mark.parametrize(("structure", "shrinkage"), METHODS)
def test_degenerate_experts_and_short_histories_give_unbiased_weights(structure, shrinkage, weighting):
    base, actual = forecasts()
    coherent = base["a"][1].to_numpy() @ summing(base["a"].columns, 6).T
    awkward = {"coherent": base["a"] * 0 + coherent, "constant": base["a"] * 0 + 7, "b": base["b"]}
    base = pd.concat(awkward | {"copy": base["b"]}, axis=1)
    actual.iloc[40] += 4000
    model = Regressor(structure=structure, shrinkage=shrinkage, weighting=weighting)
    for n in (1, 2, 5, 80):
        weights = model.fit(base[:n], actual[:n]).weights_
        assert_allclose(weights.to_numpy() @ summing(weights.columns, 6), np.eye(6), atol=1e-6)


@pytest.mark.parametrize("weighting", CHOICES["weighting"])
def test_a_perfect_expert_is_followed(weighting):
    base, actual = forecasts()
    base["c"] = actual.to_numpy() @ summing(base["c"].columns, 6).T
    assert_allclose(Regressor(weighting=weighting).fit(base, actual).predict(base), actual, atol=0.2)
    assert_allclose(Regressor(weighting=weighting).fit(base[["c"]], actual).predict(base), actual)


def test_adaptive_weighting_follows_a_change_of_form():
    base, actual = forecasts(300)
    base.iloc[-40:] = base.iloc[-40:][["c", "b", "a"]].to_numpy()
    errors = {
        weighting: Regressor(weighting=weighting).fit(base[:-20], actual[:-20]).predict(base[-20:])
        - actual[-20:]
        for weighting in CHOICES["weighting"]
    }
    assert np.abs(errors["adaptive"].to_numpy()).mean() < 0.7 * np.abs(errors["equal"].to_numpy()).mean()


def test_sums_and_means_give_the_same_periods():
    base, actual = forecasts()
    sums = base * base.columns.get_level_values("k")
    model = Regressor(aggregation="sum").fit(sums, actual)
    assert_allclose(model.predict(sums), Regressor().fit(base, actual).predict(base))
    assert_allclose(model.predict_levels(sums)[6, 1], model.predict(sums).sum(axis=1))
    assert_allclose(model.expert_weights_.sum(axis=1), 1)


def test_weights_explain_the_prediction():
    base, actual = forecasts()
    model = Regressor().fit(base, actual)
    assert_allclose(base @ model.weights_.T, model.predict(base))
    raised = base + (base.columns.get_level_values(0) == "b")
    change = model.predict_levels(raised) - model.predict_levels(base)
    assert_allclose(change.iloc[0], model.expert_weights_["b"])


@pytest.mark.parametrize("seed", range(3))
def test_order_of_rows_and_columns_key_types_and_units_do_not_matter(seed):
    base, actual = forecasts(seed=seed)
    expected, rng = Regressor().fit(base, actual).predict(base), np.random.default_rng(seed)
    unit = 10.0 ** rng.integers(-6, 7)
    other = (unit * base).rename(columns={"a": 3, "b": "é / x", "c": 1}, level=0).astype("Float64")
    other = other.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
    model = Regressor().fit(other, unit * actual.sample(frac=1, random_state=rng))
    result = model.predict(other.iloc[:, ::-1].swaplevel(0, 2, axis=1)).sort_index()
    assert_allclose(result / unit, expected, atol=1e-8)


def test_levels_select_columns_and_plain_arrays_follow_them():
    base, actual = forecasts()
    fewer = base.drop(columns=[2, 3], level="k")
    expected = Regressor().fit(fewer, actual).predict(fewer)
    model = Regressor(levels=[6])
    assert_allclose(model.fit(base, actual).predict(base), expected)
    assert_allclose(model.fit(fewer.to_numpy(), actual.to_numpy()).predict(fewer.to_numpy()), expected)


def test_missing_days_and_a_late_expert():
    base, actual = forecasts()
    gaps = actual.copy()
    gaps.iloc[3, 2] = np.nan
    model, complete = Regressor().fit(base, gaps), np.arange(80) != 3
    late = base[-2:].copy()
    late.iloc[0, :12] = np.nan
    assert_allclose(
        model.predict(late)[1:], Regressor().fit(base[complete], actual[complete]).predict(late[1:])
    )
    assert_allclose(model.predict(late)[:1], Regressor().fit(base[["b", "c"]], gaps).predict(late[:1]))


def test_works_in_a_pipeline_and_a_grid_search():
    base, actual = forecasts()
    grid = {"coherentcombinationregressor__structure": ["diagonal", "by-expert"]}
    search = GridSearchCV(
        make_pipeline(SimpleImputer(), Regressor()), grid, cv=TimeSeriesSplit(2), error_score="raise"
    )
    assert search.fit(base, actual).best_score_ > 0.99
    best = clone(search.best_estimator_[-1])
    assert_allclose(search.predict(base), best.fit(base, actual).predict(base))
    GridSearchCV(Regressor(), {"shrinkage": ["qis", None]}, cv=2, error_score="raise").fit(base, actual)


def test_saves_as_plain_versioned_data(pickled_modules):
    base, actual = forecasts()
    model = Regressor().fit(base, actual)
    stored = pickle.dumps(model)
    assert pickled_modules(stored) == {"sktime_coherent.temporal.regressor"}
    assert b"pandas" not in stored and b"format_version" in stored
    assert_array_equal(pickle.loads(stored).predict(base), model.predict(base))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: (X.rename(columns={3: 4}, level="k"), y), r"\('a', 4, 1\), an unknown level"),
        (lambda X, y: (X.rename(columns={6: 0}, level="position"), y), r"\('a', 1, 0\)"),
        (lambda X, y: (X.iloc[:, [0, *range(36)]], y), r"duplicate column: \('a', 6, 1\)"),
        (lambda X, y: (X.iloc[[0, 1, 1]], y.iloc[[0, 1, 1]]), "duplicate date: 2024-01-02"),
        (lambda X, y: (X.drop(columns=1, level="k"), y), "k=1, position=1"),
        (lambda X, y: (X[1:], y[:-1]), "y has no row for 2024-03-20"),
        (lambda X, y: (X[1:], y), "79 rows"),
        (lambda X, y: (X / 0, y), "infinite value in row 2024-01-01"),
        (lambda X, y: (X, y.astype(object).mask(y > 0, "high")), "y holds text"),
        (lambda X, y: (X, y * np.nan), "No day has"),
        (lambda X, y: (X.to_numpy()[:, 1:], y), "35 columns"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(change, message):
    base, actual = forecasts()
    model = Regressor().fit(base, actual)
    before = model.predict(base)
    with pytest.raises(ValueError, match=message):
        model.fit(*change(base, actual))
    assert_array_equal(model.predict(base), before)


def test_bad_predictions_and_parameters_are_named():
    base, actual = forecasts()
    with pytest.raises(NotFittedError):
        Regressor().predict(base)
    model = Regressor().fit(base, actual)
    with pytest.raises(ValueError, match=r"missing the column \('c', 6, 1\)"):
        model.predict(base[["a", "b"]])
    with pytest.raises(ValueError, match="In row 2024-01-01"):
        model.predict(base * np.nan)
    for name, allowed in (CHOICES | {"levels": [[6, 3, 2, 1]]}).items():
        with pytest.raises(ValueError, match=name) as error:
            Regressor(**{name: "other"}).fit(base, actual)
        assert all(repr(value) in str(error.value) for value in allowed)
