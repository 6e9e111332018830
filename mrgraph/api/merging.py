"""Validates the arguments of `Bag.merge` and `Table.merge`, and builds the `Merge` node."""

import math
import numbers
import operator
from datetime import timedelta
from decimal import Decimal
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from mrgraph.api.arguments import check_callable, require_columns
from mrgraph.api.collection import Collection
from mrgraph.api.schemas import By, names_argument
from mrgraph.data.batch import KEY
from mrgraph.functions.constants import Ticks, plain_value
from mrgraph.ir.expr import Expr
from mrgraph.ir.merge import How, Merge, Strategy
from mrgraph.ir.node import Node, Origin, Partitioner, caller_origin


def merge_bags(
    left: Node,
    right: Node,
    how: How,
    strategy: Strategy,
    partitioner: Partitioner | None,
    origin: Origin,
) -> Node:
    """Returns the node that joins two Bags of (key, value) pairs by key."""
    _check_choices(how, strategy, partitioner)
    return Merge(
        inputs=(left, right),
        origin=origin,
        tabular=False,
        keys=((KEY,), (KEY,)),
        how=how,
        strategy=strategy,
        partitioner=partitioner,
    )


def merge_tables(
    left: Collection[Any],
    right: Collection[Any],
    *,
    on: By | None,
    left_on: By | None,
    right_on: By | None,
    how: How,
    suffixes: tuple[str, str],
    strategy: Strategy,
    within: Any,
    buckets: int | None,
    where: Expr | None,
    partitioner: Partitioner | None,
) -> Node:
    """Returns the node that joins two Tables. `Table.merge` documents the arguments."""
    _check_choices(how, strategy, partitioner)
    if where is not None and not isinstance(where, Expr):
        raise TypeError(
            f"merge: where= takes an expression like mr.col('x') > 0, not {where!r:.80}"
        )
    keys = _parse_keys(left, right, on, left_on, right_on)
    if not keys[0] and (where is None or within is not None):
        raise TypeError("merge needs on=, or left_on= and right_on=, or where= without within=")
    if partitioner and len(keys[0]) <= (within is not None):
        raise TypeError("merge: partitioner= needs at least one equality key")
    node = Merge(
        inputs=(left._node, right._node),
        origin=caller_origin("merge"),
        tabular=True,
        keys=keys,
        how=how,
        strategy=strategy,
        partitioner=partitioner,
        within=None if within is None else parse_within(within),
        buckets=None if buckets is None else _parse_buckets(buckets, within),
        where=where,
        suffixes=parse_suffixes(suffixes),
        shares_keys=on is not None,
    )
    if left._names is not None and right._names is not None:
        node = node.with_outputs(left._names, right._names)
    return node


def _check_choices(how: How, strategy: Strategy, partitioner: Partitioner | None) -> None:
    for name, value, kind in (("how", how, How), ("strategy", strategy, Strategy)):
        if value not in (choices := get_args(kind)):
            raise ValueError(f"merge: {name} must be one of {list(choices)}, not {value!r:.80}")
    check_callable("merge", partitioner=partitioner)
    if partitioner and strategy == "broadcast":
        raise ValueError(
            "merge: a broadcast does not partition by key, so it takes no partitioner="
        )


def _parse_keys(
    left: Collection[Any],
    right: Collection[Any],
    on: By | None,
    left_on: By | None,
    right_on: By | None,
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Returns the (left, right) key columns, which are empty if no keys were given."""
    if on is not None:
        if left_on is not None or right_on is not None:
            raise TypeError("merge takes on=, or left_on= and right_on=, but not both")
        left_on = right_on = on
    if left_on is None and right_on is None:
        return (), ()
    if left_on is None or right_on is None:
        raise TypeError("merge needs left_on= and right_on= together")
    keys = _side_keys(left, left_on, "left"), _side_keys(right, right_on, "right")
    if len(keys[0]) != len(keys[1]):
        raise ValueError(f"merge: left_on has {len(keys[0])} columns, but right_on {len(keys[1])}")
    return keys


def _side_keys(table: Collection[Any], by: By, side: str) -> tuple[str, ...]:
    verb = f"merge ({side} side)"
    keys = names_argument(by, verb)
    require_columns(table._names, keys, verb)
    return keys


def parse_suffixes(suffixes: Any) -> tuple[str, str]:
    match suffixes:
        case [str() as left, str() as right]:
            return left, right
    raise TypeError(f"merge: suffixes must be two strings, not {suffixes!r:.80}")


def parse_within(within: Any) -> Any:
    """Validates `within=`, and converts a NumPy scalar to its Python equivalent."""
    if isinstance(within, np.timedelta64 | timedelta | pa.Scalar):
        within = plain_value(within)
    if isinstance(within, Ticks) and pa.types.is_duration(within.type):
        is_valid = within.count >= 0
    elif isinstance(within, timedelta):
        is_valid = within >= timedelta(0)
    elif isinstance(within, numbers.Real | Decimal) and not isinstance(within, bool):
        within = within.item() if isinstance(within, np.generic) else within
        is_valid = math.isfinite(within) and within >= 0
    else:
        raise TypeError(f"merge: within= takes a number or a timedelta, not {within!r:.80}")
    if not is_valid:
        raise ValueError(f"merge: within= must be finite and not negative, but is {within}")
    return within


def _parse_buckets(buckets: int, within: Any) -> int:
    if within is None:
        raise TypeError("merge: buckets= requires within=")
    if operator.index(buckets) < 1:
        raise ValueError(f"merge: buckets must be 1 or more, not {buckets}")
    return operator.index(buckets)
