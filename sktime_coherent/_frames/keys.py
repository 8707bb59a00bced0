"""The keys that name series: reading, sorting and matching them, and the nodes that they stand for."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from sktime_coherent._core.hierarchy.formula import Level, sort_levels
from sktime_coherent._core.hierarchy.structure import group_sums
from sktime_coherent._core.typing import Array

TOTAL = "__total"


def series_label(keys: pd.DataFrame, series: int, time: object = None) -> str:
    """A series, or one of its times, for messages."""
    parts = [f"{name}={keys[name].iloc[series : series + 1].tolist()[0]!r}" for name in keys]
    return ", ".join(parts if time is None else [*parts, str(time)]) or "the series"


def code_keys(keys: pd.DataFrame) -> tuple[Array, list[pd.Index]]:
    """(series, keys) integer codes that sort as the keys do, and each key's sorted values."""
    codes, labels = np.empty((keys.shape[1], len(keys)), np.int32), []
    for row, name in zip(codes, keys, strict=True):
        row[:], values = pd.factorize(keys[name], sort=True)
        labels.append(values.categories[values.codes] if isinstance(values, pd.CategoricalIndex) else values)
    return codes.T, labels


def compact_keys(*parts: pd.DataFrame) -> pd.DataFrame:
    """The rows of all `parts`, as categories in sorted order: a few bytes each, and no objects."""
    columns = {}
    for name in parts[0]:
        coded = [pd.factorize(part[name]) for part in parts]
        labels = pd.Index([label for _, own in coded for label in own.tolist()], tupleize_cols=False)
        number, labels = pd.factorize(labels, sort=True)
        numbers = np.split(number.astype(np.int32), np.cumsum([len(own) for _, own in coded])[:-1])
        codes = np.concatenate([own[code] for own, (code, _) in zip(numbers, coded, strict=True)])
        columns[name] = pd.Categorical.from_codes(codes, labels)
    return pd.DataFrame(columns, index=range(sum(map(len, parts))))


def plain_keys(keys: pd.DataFrame) -> pd.DataFrame:
    """The inverse of `compact_keys`."""
    return node_keys(*code_keys(keys), list(keys))


def match_keys(wanted: pd.DataFrame, available: pd.DataFrame) -> Array:
    """For each row of `wanted`, the row of `available` that agrees on all of its columns, or -1."""
    if available.shape[1] == 0:
        return np.zeros(len(wanted), np.int64)
    both = group_keys(pd.concat([available, wanted[list(available)]], ignore_index=True))[1]
    return pd.Index(both[: len(available)]).get_indexer(both[len(available) :])


def read_keys(index: pd.Index, name: str) -> tuple[pd.DataFrame, Array]:
    """The distinct keys of a long frame, sorted, and each row's position among them."""
    if index.nlevels == 1:
        return pd.DataFrame(index=range(1)), np.zeros(len(index), np.int32)
    # Frames are mostly in runs of one series, so only the first row of each run is looked up.
    changes = np.zeros(len(index), bool)
    changes[0] = True
    for codes in index.codes[:-1]:
        changes[1:] |= codes[1:] != codes[:-1]
    heads = np.flatnonzero(changes)
    run_codes = [codes[heads] for codes in index.codes[:-1]]
    for codes in run_codes:
        if codes.min() < 0:
            raise ValueError(f"{name} has a missing key, at {index[heads[codes.argmin()]]}.")
    one_run, run_series = distinct_rows(run_codes, len(heads))
    names = [f"level_{i}" if key is None else key for i, key in enumerate(index.names[:-1])]
    if len(set(names)) < len(names):
        raise ValueError(f"The index levels of {name} need distinct names, but are {names}.")
    columns = {
        key: pd.Index(level.tolist(), tupleize_cols=False).take(codes[one_run])
        for key, level, codes in zip(names, index.levels, run_codes, strict=False)
    }
    keys, order = group_keys(pd.DataFrame(columns))
    return keys, np.repeat(order.astype(np.int32)[run_series], np.diff(heads, append=len(index)))


def distinct_rows(codes: list[Array], n: int) -> tuple[Array, Array]:
    """Number the distinct rows of non-negative `codes` in sorted order; also give one row of each."""
    number, size = np.zeros(n, np.int64), 1
    for code in codes:
        width = int(code.max()) + 1
        if size * width >= 2**62:
            number, size = pd.factorize(number, sort=True)[0], n
        number, size = number * width + code, size * width
    number, distinct = pd.factorize(number, sort=True)
    example = np.empty(len(distinct), np.int64)
    example[number] = np.arange(n)
    return example, number


def group_keys(keys: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """The distinct rows of `keys`, sorted, and where each row went."""
    example, number = distinct_rows(list(code_keys(keys)[0].T), len(keys))
    return keys.iloc[example].reset_index(drop=True), number


def unite_keys(old: pd.DataFrame, new: pd.DataFrame, name: str) -> tuple[pd.DataFrame, Array, Array]:
    """The keys in either, sorted, and where the rows of each went."""
    if set(old) != set(new):
        raise ValueError(f"{name} has the keys {list(new)}, but had {list(old)} in fit.")
    if old.equals(new):
        return old, np.arange(len(old)), np.arange(len(old))
    for key in old:
        kinds = [{isinstance(v, str) for v in set(part[key].unique()) - {TOTAL}} for part in (old, new)]
        if all(kinds) and not kinds[0] & kinds[1]:
            raise ValueError(
                f"The key {key!r} of {name} holds values such as {new[key].tolist()[0]!r}, but held "
                f"{old[key].tolist()[0]!r} in fit. Give it the same type."
            )
    keys, number = group_keys(pd.concat([old, new], ignore_index=True))
    return keys, number[: len(old)], number[len(old) :]


def node_keys(codes: Array, levels: Sequence[pd.Index], names: Sequence[Hashable]) -> pd.DataFrame:
    """Keys from (nodes, keys) `codes` into `levels`, where -1 stands for ``"__total"``."""
    columns = {
        name: (level.astype(object).append(pd.Index([TOTAL])) if (code < 0).any() else level).take(code)
        for name, level, code in zip(names, levels, codes.T, strict=True)
    }
    return pd.DataFrame(columns, index=range(len(codes)))


def bottom_mask(keys: pd.DataFrame) -> Array:
    """Which series have no ``"__total"`` key."""
    return np.asarray(~total_mask(keys).any(axis=1))


def sort_order(keys: pd.DataFrame) -> Array:
    """The order in which pandas would sort the rows of `keys`."""
    return np.lexsort([np.arange(len(keys)), *code_keys(keys)[0].T[::-1]])


def total_mask(keys: pd.DataFrame) -> Array:
    """(series, keys): where a key is ``"__total"``."""
    return keys.isin([TOTAL]).to_numpy(bool)


def levels_in(keys: pd.DataFrame) -> list[Level]:
    """The levels that `keys` hold, read from where they are ``"__total"``."""
    patterns = np.unique(total_mask(keys), axis=0) if keys.shape[1] else [()]
    return sort_levels([tuple(key for key, is_total in enumerate(row) if not is_total) for row in patterns])


def is_at(keys: pd.DataFrame, level: Level) -> Array:
    """Which rows of `keys` are nodes of `level`."""
    return (total_mask(keys) != np.isin(np.arange(keys.shape[1]), level)).all(axis=1)


def membership(bottom: pd.DataFrame, nodes: pd.DataFrame) -> sparse.csr_array:
    """The (nodes, bottom series) summing matrix of distinct `nodes`, which may be of any levels."""
    matrix = sparse.csr_array((len(nodes), len(bottom)))
    for level in levels_in(nodes):
        rows = np.flatnonzero(is_at(nodes, level))
        parent = match_keys(bottom, nodes.iloc[rows, list(level)])
        matrix += group_sums(np.append(rows, -1)[parent], len(nodes))
    return matrix
