"""Checks of estimator parameters, with messages that list what is allowed."""

from collections.abc import Collection, Hashable
from numbers import Integral


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    """`value` is one of `allowed`."""
    if not isinstance(value, Hashable) or value not in list(allowed):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}.")


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """`value` is a whole number, at least `minimum`."""
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
