"""Checks the arguments of `Table.drop` and `Table.explode`, and makes their map steps."""

from collections.abc import Iterable, Sequence
from typing import Any

from mrgraph.api.arguments import require_columns
from mrgraph.api.schemas import names_argument
from mrgraph.ir.expr import Col
from mrgraph.ir.map import Names, Step, selection
from mrgraph.ir.node import caller_origin
from mrgraph.ir.reshaping import Drop, Explode


def drop_step(existing: Names, arguments: Sequence[Any], strict: bool) -> Step:
    """Where the columns are known, this selects the others, which the planner can see through."""
    names = _column_names(arguments, "drop")
    origin = caller_origin("drop", ", ".join(names))
    if existing is None:
        return Drop(origin=origin, names=names, strict=bool(strict))
    if strict:
        require_columns(existing, names, "drop")
    dropped = set(names)
    kept = tuple(name for name in existing if name not in dropped)
    if not kept:
        raise ValueError("drop must leave at least one column")
    return selection(kept, origin)


def explode_step(
    existing: Names, arguments: Sequence[Any], empty_as_null: bool, keep_nulls: bool
) -> Step:
    names = names_argument(_column_names(arguments, "explode"), "explode")
    require_columns(existing, names, "explode")
    return Explode(
        origin=caller_origin("explode"),
        names=names,
        empty_as_null=bool(empty_as_null),
        keep_nulls=bool(keep_nulls),
    )


def _column_names(arguments: Sequence[Any], verb: str) -> tuple[str, ...]:
    """Returns the distinct names in arguments that are names, columns or collections of them.

    They are sorted, because the order of a set differs between ranks.
    """
    names: set[str] = set()
    for argument in arguments:
        is_collection = isinstance(argument, Iterable) and not isinstance(argument, str)
        for name in argument if is_collection else [argument]:
            names.update(names_argument(name.name if isinstance(name, Col) else name, verb))
    return tuple(sorted(names))
