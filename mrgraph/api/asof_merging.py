"""Validates the arguments of `Table.merge_asof`, and builds its node."""

from typing import Any, get_args

from mrgraph.api.arguments import require_columns
from mrgraph.api.collection import Collection
from mrgraph.api.merging import parse_suffixes, parse_within
from mrgraph.api.schemas import By, names_argument
from mrgraph.ir.asof import Direction, MergeAsof
from mrgraph.ir.merge import SIDE_NAMES
from mrgraph.ir.node import Node, caller_origin


def merge_asof_node(
    left: Collection[Any],
    right: Collection[Any],
    on: str | None,
    left_on: str | None,
    right_on: str | None,
    by: By | None,
    direction: Direction,
    tolerance: Any,
    suffixes: tuple[str, str],
) -> Node:
    """Returns the node of an as-of merge. `Table.merge_asof` documents the arguments."""
    if direction not in (choices := get_args(Direction)):
        raise ValueError(
            f"merge_asof: direction must be one of {list(choices)}, not {direction!r:.80}"
        )
    if not (on is None) == (left_on is not None) == (right_on is not None):
        raise TypeError("merge_asof takes either on=, or left_on= and right_on=")
    keys = _one_name(left_on if on is None else on), _one_name(right_on if on is None else on)
    groups = () if by is None else names_argument(by, "merge_asof")
    for table, key, side in zip((left, right), keys, SIDE_NAMES, strict=True):
        if key in groups:
            raise ValueError(f"merge_asof: {key!r} cannot be in both on= and by=")
        require_columns(table._names, (key, *groups), f"merge_asof ({side} side)")
    node = MergeAsof(
        inputs=(left._node, right._node),
        origin=caller_origin("merge_asof"),
        on=keys,
        by=groups,
        direction=direction,
        tolerance=None if tolerance is None else _parse_tolerance(tolerance),
        suffixes=parse_suffixes(suffixes),
        shares_on=on is not None,
    )
    if left._names is None or right._names is None:
        return node
    return node.with_outputs(left._names, right._names)


def _one_name(on: Any) -> str:
    name, *others = names_argument(on, "merge_asof")
    if others:
        raise ValueError(f"merge_asof: on= takes one column, not {on!r:.80}; pass others as by=")
    return name


def _parse_tolerance(tolerance: Any) -> Any:
    try:
        return parse_within(tolerance)
    except (TypeError, ValueError) as error:
        raise type(error)(
            "merge_asof: tolerance= takes a finite number or a timedelta that is not negative,"
            f" not {tolerance!r:.80}"
        ) from None
