"""CalendarSplitter against folds written out by date."""

import pandas as pd
import pytest
from sktime.utils.estimator_checks import check_estimator

from sktime_coherent.evaluation import CalendarSplitter

DATES = pd.date_range("2024-03-20", periods=20, tz="Europe/Paris")
DAYS = {"full": range(20), "late": range(15, 20), "sparse": [0, 3, 12, 16, 18], "ended": range(14)}
ROWS = [(key, DATES[day]) for key, days in DAYS.items() for day in days]
Y = pd.Series(1.0, pd.MultiIndex.from_tuples(ROWS, names=["key", "date"])).sample(frac=1, random_state=0)


@pytest.mark.parametrize("window", [None, 3])
def test_ragged_series_share_their_dates(window):
    cv = CalendarSplitter(fh=[1, 3], n_splits=2, step_length=4, window_length=window)
    assert list(cv.get_cutoffs(Y)) == [DATES[12], DATES[16]]
    for (train, test), cutoff in zip(cv.split_series(Y), [12, 16], strict=True):
        first = DATES[cutoff - 2 if window else 0]
        expected = {(key, date) for key, date in ROWS if first <= date <= DATES[cutoff]}
        assert set(train.index) == expected
        trained, tested = {key for key, _ in expected}, (DATES[cutoff + 1], DATES[cutoff + 3])
        assert set(test.index) == {(key, date) for key, date in ROWS if key in trained and date in tested}


def test_a_date_without_any_row_still_counts():
    y = pd.Series(1.0, DATES.delete(17))
    assert list(CalendarSplitter(fh=3, n_splits=2).get_cutoffs(y)) == [DATES[13], DATES[16]]


def test_regressors_are_cut_on_the_dates_of_y():
    X = pd.DataFrame({"x": 0.0}, pd.date_range("2024-03-01", periods=90, tz="Europe/Paris"))
    cv_X = CalendarSplitter(fh=[3], n_splits=1, window_length=5).for_regressors(Y)
    [(train, test)] = cv_X.split_series(X)
    assert train.index.equals(DATES[12:17])
    assert test.index.equals(DATES[12:])


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"fh": 10, "n_splits": 2}, "at least 21"),
        ({"fh": [0]}, "fh must"),
        ({"step_length": 0}, "step_length"),
    ],
)
def test_impossible_folds_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        list(CalendarSplitter(**params).split(Y))


def test_conforms_to_sktime():
    check_estimator(CalendarSplitter, raise_exceptions=True, verbose=False)
