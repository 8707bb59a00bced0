"""Columns of `X` that hold categories."""

import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd

from sktime_coherent._core.typing import Array
from sktime_coherent._frames.finer import Aligned

MAX_CATEGORIES = 200


def find_categories(column: pd.Series, name: Hashable) -> list[Hashable] | None:
    """The labels of a column of categories or text, or None for numbers."""
    if column.dtype.kind in "biuf":
        return None
    labels = pd.Index(_distinct(column)[1])
    if not isinstance(column.dtype, pd.CategoricalDtype):
        # Numbers with some text among them, or decimals in text, are a spoilt number and no category.
        decimals = labels.astype(str).str.fullmatch(r"\s*-?\d+[.,]\d+\s*")
        if labels.dtype.kind in "biuf" or 2 * np.count_nonzero(decimals) >= max(len(labels), 1):
            return None
    if len(labels) > MAX_CATEGORIES:
        raise ValueError(
            f"The column {name!r} of X is not numeric and has {len(labels):,} distinct values, such as "
            f"{labels[0]!r}; at most {MAX_CATEGORIES} are allowed. Convert it to numbers or drop it."
        )
    return pd.factorize(labels, sort=True)[1].tolist()


def code_categories(
    column: pd.Series, labels: list[Hashable], later: list[Hashable]
) -> tuple[Array, list[Hashable]]:
    """Each row's position in `labels`, or -1; and the `later` labels, coded from -2, and new ones."""
    codes, found = _distinct(column)
    later = list(dict.fromkeys([*later, *(label for label in found if label not in labels)]))
    if len(later) > MAX_CATEGORIES:
        raise ValueError(
            f"The column {column.name!r} of X has {len(later):,} categories that are new, such as "
            f"{later[-1]!r}. In fit it held such as {labels[:3]}."
        )
    known = [labels.index(label) if label in labels else -2 - later.index(label) for label in found]
    return np.array([*known, -1], np.float32)[codes], later


def _distinct(column: pd.Series) -> tuple[Array, list[Hashable]]:
    """Each row's position among the labels that occur, or -1; and those labels."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        codes, labels = pd.factorize(column)
        return codes, labels.tolist()
    codes, labels = column.array.codes, column.cat.categories
    occurs = np.zeros(len(labels) + 1, bool)
    occurs[codes] = True
    place = np.append(occurs[:-1].cumsum() - 1, -1).astype(codes.dtype)
    return codes if occurs[:-1].all() else place[codes], labels[occurs[:-1]].tolist()


def warn_of_unseen(name: Hashable, labels: list[Hashable]) -> None:
    """Say that the model has not learned from these categories, if there are any."""
    if labels:
        warnings.warn(
            f"New category: the column {name!r} of X holds {', '.join(map(repr, labels[:5]))}, which was "
            "never seen in training. It has no effect until the model is fitted to periods that have it.",
            stacklevel=2,
        )


def rarest(codes: Array, aligned: Aligned, past: Array) -> Array:
    """Each cell's category: of several, the one that is rarest in the `past`, such as a week's holiday."""
    distinct, number = np.unique(codes, return_inverse=True)
    counts = np.array([np.inf if code == -1 else np.count_nonzero(past == code) for code in distinct])
    order = np.argsort(-counts, kind="stable")
    return np.asarray(distinct[order][aligned.reduce(np.argsort(order)[number], largest=True)])
