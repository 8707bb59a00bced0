"""Checks of estimator parameters, with messages that list what is allowed."""

from collections.abc import Collection, Hashable
from numbers import Integral
from typing import Any

import numpy as np


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """`value` is one of `allowed`."""
    if not isinstance(value, Hashable) or value not in list(allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """`value` is a whole number, at least `minimum`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def check_probabilities(alpha: Any) -> list[float]:
    """`alpha`, which is one or more probabilities, as a list."""
    probabilities = np.ravel(alpha).tolist()
    if not probabilities or not all(isinstance(p, float | int) and 0 <= p <= 1 for p in probabilities):
        raise ValueError(f"alpha must be probabilities from 0 to 1, not {alpha!r}.")
    return probabilities
