"""Hierarchy formulas: ``/`` nests, ``*`` crosses, and ``/`` binds tighter."""

import re
from collections.abc import Hashable, Sequence

Level = tuple[int, ...]
"""Positions of the keys that a level keeps apart, ascending. The grand total is ``()``."""


def parse_formula(formula: str | None, names: Sequence[Hashable]) -> list[Level]:
    """The levels that `formula` describes over the keys `names`. None nests them in order.

    Examples
    --------
    >>> parse_formula("(state/store) * item", ["state", "store", "item"])
    [(), (0,), (2,), (0, 1), (0, 2), (0, 1, 2)]
    """
    if formula is None:
        return [tuple(range(depth)) for depth in range(len(names) + 1)]
    tokens = _tokens(formula)

    def accept(symbol: str) -> bool:
        return bool(tokens) and tokens[0] == symbol and bool(tokens.pop(0))

    def malformed() -> ValueError:
        place = f"before {tokens[0]!r}" if tokens else "at its end"
        return ValueError(f"The formula {formula!r} is malformed {place}. Join keys with /, * and brackets.")

    def crossed() -> set[frozenset[int]]:
        levels = nested()
        while accept("*"):
            levels = {left | right for right in nested() for left in levels}
        return levels

    def nested() -> set[frozenset[int]]:
        levels = term()
        while accept("/"):
            parent = max(levels, key=len)
            levels |= {parent | child for child in term()}
        return levels

    def term() -> set[frozenset[int]]:
        if accept("("):
            levels = crossed()
            if not accept(")"):
                raise malformed()
            return levels
        if not tokens or tokens[0] in (")", "*", "/"):
            raise malformed()
        return {frozenset(), frozenset([key_position(tokens.pop(0).strip("`"), names)])}

    found = crossed()
    if tokens:
        raise malformed()
    return sort_levels([tuple(sorted(level)) for level in found])


def formula_keys(formula: str) -> list[str]:
    """The keys that `formula` names, in order."""
    return list(dict.fromkeys(token.strip("`") for token in _tokens(formula) if token not in tuple("()*/")))


def _tokens(formula: str) -> list[str]:
    if not isinstance(formula, str):
        raise ValueError(
            f"hierarchy must be None or a formula such as 'state/store * item', not {formula!r}."
        )
    return [token.strip() for token in re.findall(r"`[^`]*`|[()*/]|[^()*/`]+", formula) if token.strip()]


def sort_levels(levels: Sequence[Level]) -> list[Level]:
    """Distinct levels, each before those that refine it."""
    return sorted(set(levels), key=lambda level: (len(level), level))


def key_position(key: Hashable, names: Sequence[Hashable]) -> int:
    """Where `key` stands among the index levels `names`."""
    labels = [str(name) for name in names]
    if str(key) not in labels:
        raise ValueError(f"Unknown level {key!r}. The keys of y are {list(names)}.")
    return labels.index(str(key))


def parse_level(level: str | Sequence[Hashable] | None, names: Sequence[Hashable]) -> Level:
    """The keys of one level, given as a key, several keys, a formula, or ``"total"``."""
    if level is None or (level in ("total", "__total") and level not in names):
        return ()
    if isinstance(level, str) and level not in names:
        return parse_formula(level, names)[-1]
    keys = level if isinstance(level, list | tuple) else [level]
    return tuple(sorted({key_position(key, names) for key in keys}))


def level_name(level: Level, names: Sequence[Hashable]) -> str:
    """A label that `parse_level` reads back."""
    return "/".join(str(names[key]) for key in level) or "total"
