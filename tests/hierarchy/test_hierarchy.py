import numpy as np
import pandas as pd
import pytest

from sktime_coherent import aggregate, summing_matrix
from sktime_coherent._core.hierarchy.formula import parse_formula

FORMULA = "store * (dept/item)"


@pytest.mark.parametrize(
    ("formula", "levels"),
    [
        (None, ["", "a", "ab", "abc"]),
        ("a/b/c", ["", "a", "ab", "abc"]),
        ("a*b", ["", "a", "b", "ab"]),
        ("a/b * c", ["", "a", "c", "ab", "ac", "abc"]),
        ("a * b/c", ["", "a", "b", "ab", "bc", "abc"]),
        ("(a*b)/c", ["", "a", "b", "ab", "abc"]),
        ("c/(a*b)", ["", "c", "ac", "bc", "abc"]),
    ],
)
def test_formula(formula, levels):
    assert ["".join("abc"[key] for key in level) for level in parse_formula(formula, list("abc"))] == levels


def test_names_with_spaces_and_operators():
    assert parse_formula("région de vente / `kg/day`", ["région de vente", "kg/day"]) == [(), (0,), (0, 1)]


@pytest.mark.parametrize("formula", ["", "a/", "(a", "a)", "a**b", "(a)(b)"])
def test_malformed_formula(formula):
    with pytest.raises(ValueError, match="malformed"):
        parse_formula(formula, list("abc"))


def test_aggregate_matches_groupby(shop):
    shop.iloc[5] = np.nan
    flat = shop.reset_index()
    parts = []
    for kept in ([], ["store"], ["dept"], ["store", "dept"], ["dept", "item"], ["store", "dept", "item"]):
        summed = {key: "__total" for key in ("store", "dept", "item") if key not in kept}
        groups = flat.assign(**summed).groupby(shop.index.names)["sales"]
        parts.append(groups.agg(lambda values: values.sum(skipna=False)))
    expected = pd.concat(parts).sort_index().to_frame()
    pd.testing.assert_frame_equal(aggregate(shop[shop["sales"] != 0][::-1], FORMULA), expected)


def test_aggregate_keeps_given_totals(shop):
    total = pd.DataFrame(
        {"sales": [7.0, 9.0]},
        pd.MultiIndex.from_product(
            [["A"], ["__total"], ["__total"], pd.to_datetime(["2023-12-31", "2024-01-01"])],
            names=shop.index.names,
        ),
    )
    result = aggregate(pd.concat([shop, total]))
    assert result.loc[("A", "__total", "__total"), "sales"].iloc[:2].tolist() == [7, 9]


def test_summing_matrix(shop):
    matrix, keys = summing_matrix(shop, FORMULA)
    wide = aggregate(shop, FORMULA)["sales"].unstack()
    assert list(keys.itertuples(index=False, name=None)) == list(wide.index)
    np.testing.assert_array_equal(matrix @ shop["sales"].unstack().to_numpy(), wide)
