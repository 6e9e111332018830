"""Argument checks that many methods of the collections share."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any


def count_argument(name: str, value: int) -> int:
    """Returns `value` as an `int`, and raises unless it is a non-negative integer."""
    if operator.index(value) < 0:
        raise ValueError(f"{name} must not be negative, but is {value}")
    return operator.index(value)


def check_callable(verb: str, *functions: Callable[..., Any], **optional: Any) -> None:
    """Raises TypeError for an argument that is not callable. Keyword arguments may also be None."""
    for fn in (*functions, *(fn for fn in optional.values() if fn is not None)):
        if not callable(fn):
            raise TypeError(f"{verb} expects a function, not {fn!r:.80}")


def require_columns(columns: Sequence[str] | None, names: Iterable[str], verb: str) -> None:
    """Raises KeyError for a name that is not in `columns`. Unknown columns (None) always pass."""
    if columns is None:
        return
    wanted = list(names)
    known = set(columns) if len(wanted) > 1 else columns
    for name in wanted:
        if name not in known:
            raise KeyError(f"{verb}: there is no column {name!r}; there are {list(columns)}")
