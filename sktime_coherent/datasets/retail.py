"""A simulated retail hierarchy: stores in states, crossed with items in departments in categories."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd

_HIERARCHY = "(state_id/store_id) * (cat_id/dept_id/item_id)"
_FIRST_DAY = "2023-01-02"
_DEPARTMENTS = ("FOODS_1", "FOODS_2", "HOBBIES_1", "HOBBIES_2", "HOUSEHOLD_1", "HOUSEHOLD_2")
_WEEKDAY_FACTORS = np.array([0.9, 0.82, 0.8, 0.85, 1.05, 1.33, 1.25])
_EVENT_FACTORS = {"none": 1.0, "holiday": 0.6, "payday": 1.25}
_HOLIDAYS = ("01-01", "02-14", "05-01", "07-04", "10-31", "12-25")
_PROMOTION_SHARE, _PROMOTION_FACTOR = 0.1, 1.3
_LATE_SHARE = 0.15
_GAMMA_SHAPE = 3.0


class RetailData(NamedTuple):
    """The result of `make_retail`.

    Attributes
    ----------
    y : DataFrame
        One float32 column, ``sales``, sorted by its index:
        ``state_id``, ``store_id``, ``cat_id``, ``dept_id``, ``item_id`` and ``date``.
    X : DataFrame
        The calendar, indexed by ``date`` over the history and the horizon:
        ``promotion`` (0 or 1) and ``event`` (categorical).
    hierarchy : str
        The formula that crosses the stores with the items.
    """

    y: pd.DataFrame
    X: pd.DataFrame
    hierarchy: str


def make_retail(
    n_states: int = 2,
    n_stores: int = 4,
    n_items: int = 60,
    n_days: int = 365,
    horizon: int = 28,
    random_state: int | np.random.Generator | None = 0,
) -> RetailData:
    """Simulate the daily unit sales of every item in every store.

    Sales are negative binomial. Their mean is the product of the item's popularity, the store's size,
    a weekday pattern, calendar effects, and a drift and daily shocks that each department of each store
    shares. Popularity is log-normal, so most items sell on few days. About 15% of the items are
    launched during the history, and their sales are zero until then.

    Parameters
    ----------
    n_states : int, default=2
        The number of states.
    n_stores : int, default=4
        The number of stores in all, spread evenly over the states.
    n_items : int, default=60
        The number of items, spread evenly over up to six departments in three categories.
    n_days : int, default=365
        The length of the history.
    horizon : int, default=28
        The number of days by which the calendar outlasts the history.
    random_state : int, Generator or None, default=0
        The seed.

    Returns
    -------
    RetailData
        The named tuple ``(y, X, hierarchy)``. ``y`` has ``n_stores * n_items * n_days`` rows.

    Raises
    ------
    ValueError
        If a size is not a positive integer (``horizon`` may be 0), or a state would have no store.

    Examples
    --------
    >>> y, X, hierarchy = make_retail(n_stores=2, n_items=10, n_days=100, horizon=7)
    >>> y.shape, X.shape
    ((2000, 1), (107, 2))
    >>> hierarchy
    '(state_id/store_id) * (cat_id/dept_id/item_id)'
    """
    _check_size("n_states", n_states, minimum=1)
    _check_size("n_stores", n_stores, minimum=n_states, reason=", one for each state")
    _check_size("n_items", n_items, minimum=1)
    _check_size("n_days", n_days, minimum=1)
    _check_size("horizon", horizon, minimum=0)

    # Separate streams keep the sales the same whatever the horizon.
    calendar_rng, sales_rng = np.random.default_rng(random_state).spawn(2)
    X = _make_calendar(n_days + horizon, calendar_rng)
    state_of_store = _spread(n_stores, n_states)
    department_of_item = _spread(n_items, min(n_items, len(_DEPARTMENTS)))
    sales = _draw_sales(_day_factors(X.iloc[:n_days]), n_stores, department_of_item, sales_rng)
    index = _make_index(state_of_store, department_of_item, X.index[:n_days])
    return RetailData(pd.DataFrame(sales.reshape(-1, 1), index, ["sales"], copy=False), X, _HIERARCHY)


def _check_size(name: str, value: int, *, minimum: int, reason: str = "") -> None:
    if not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}{reason}; got {value!r}.")


def _spread(n_members: int, n_groups: int) -> np.ndarray:
    """Return each member's group, in runs of nearly equal length."""
    return np.arange(n_members) * n_groups // n_members


def _make_calendar(n_days: int, rng: np.random.Generator) -> pd.DataFrame:
    dates = pd.date_range(_FIRST_DAY, periods=n_days, freq="D", name="date")
    event = np.select(
        [dates.strftime("%m-%d").isin(_HOLIDAYS), dates.day == 15], ["holiday", "payday"], "none"
    )
    promotion = (rng.random(n_days) < _PROMOTION_SHARE).astype(float)
    return pd.DataFrame({"promotion": promotion, "event": pd.Categorical(event, list(_EVENT_FACTORS))}, dates)


def _day_factors(calendar: pd.DataFrame) -> np.ndarray:
    events = np.array(list(_EVENT_FACTORS.values()))[calendar["event"].cat.codes]
    promotions = _PROMOTION_FACTOR ** calendar["promotion"].to_numpy()
    return _WEEKDAY_FACTORS[calendar.index.day_of_week] * events * promotions


def _draw_sales(
    day_factors: np.ndarray, n_stores: int, department_of_item: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return sales of shape (stores, items, days), drawn a store at a time to keep temporaries small."""
    n_items, n_days = len(department_of_item), len(day_factors)
    launch = np.where(rng.random(n_items) < _LATE_SHARE, rng.integers(n_days, size=n_items), 0)
    on_sale = np.arange(n_days) >= launch[:, None]
    item_means = rng.lognormal(-0.2, 1.2, (n_items, 1)) * day_factors * on_sale

    sales = np.empty((n_stores, n_items, n_days), dtype=np.float32)
    by_department = (len(_DEPARTMENTS), n_days)
    for store in sales:
        drift = rng.normal(0.0002, 0.006, by_department).cumsum(axis=1)
        shocks = rng.normal(0, 0.04, n_days) + rng.normal(0, 0.04, by_department)
        size, local_taste = rng.lognormal(0, 0.3), rng.lognormal(0, 0.3, (n_items, 1))
        means = item_means * (size * local_taste) * np.exp(drift + shocks)[department_of_item]
        store[:] = rng.poisson(means * rng.gamma(_GAMMA_SHAPE, 1 / _GAMMA_SHAPE, means.shape))
    return sales


def _make_index(state_of_store: np.ndarray, department_of_item: np.ndarray, dates: pd.Index) -> pd.MultiIndex:
    """Build the sorted index from codes of a byte or two, never from a label for each row."""
    n_stores, n_items = len(state_of_store), len(department_of_item)
    departments = [_DEPARTMENTS[department] for department in department_of_item]
    states = _numbered(["STATE"] * (state_of_store[-1] + 1))
    labels_and_axis = {
        "state_id": ([states[state] for state in state_of_store], 0),
        "store_id": (_numbered(["STORE"] * n_stores), 0),
        "cat_id": ([department.partition("_")[0] for department in departments], 1),
        "dept_id": (departments, 1),
        "item_id": (_numbered(departments), 1),
    }
    shape = (n_stores, n_items, len(dates))
    levels, codes = [], []
    for labels, axis in labels_and_axis.values():
        coded = pd.Categorical(labels)
        levels.append(coded.categories)
        codes.append(_along(coded.codes, axis, shape))
    codes.append(_along(pd.Categorical(dates).codes, 2, shape))
    return pd.MultiIndex([*levels, dates], codes, names=[*labels_and_axis, "date"], verify_integrity=False)


def _numbered(prefixes: list[str]) -> list[str]:
    """Append 1, 2, ... with enough leading zeros for the labels to sort in that order."""
    width = len(str(len(prefixes)))
    return [f"{prefix}_{number:0{width}}" for number, prefix in enumerate(prefixes, start=1)]


def _along(codes: np.ndarray, axis: int, shape: tuple[int, int, int]) -> np.ndarray:
    """Lay codes along one axis of the grid, repeat them over the others, and flatten."""
    return np.broadcast_to(codes.reshape([-1 if i == axis else 1 for i in range(3)]), shape).flatten()
