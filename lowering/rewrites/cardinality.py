"""Estimates how many rows, and how many distinct keys, each node of a graph has.

The estimates assume that columns are independent, and that a merge's side with fewer distinct keys
has only keys that the other side has too.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mrgraph.ir.combine import Combine, PartialCombine
from mrgraph.ir.expr import Call, Expr
from mrgraph.ir.expr_analysis import conjuncts
from mrgraph.ir.map import Filter, Map, Project
from mrgraph.ir.merge import EITHER, LEFT, RIGHT, SIDES, Merge
from mrgraph.ir.node import Node, post_order
from mrgraph.ir.scan import Scan
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rewrites.lineage import copied_columns
from mrgraph.lowering.rules.registry import lower_nodes

# The assumed selectivity of a condition about which nothing is known.
_UNKNOWN_SELECTIVITY = 0.5


class Key(NamedTuple):
    """The statistics of a column that may be a merge's key."""

    # The distinct values that the column has here, and those that it had in its source.
    distinct: float
    domain: float
    # False if `domain` is only an upper limit.
    is_measured: bool
    # The number of rows in the column's source.
    source_rows: float
    # The mean number of equal values in a row.
    run_length: float = 1.0


class Estimate(NamedTuple):
    rows: float
    # The columns that are not listed have the statistics `other_keys`.
    keys: Mapping[str, Key]
    other_keys: Key
    # Whether the sizes of all the sources are known. Otherwise the estimate is a guess.
    is_informed: bool

    def key(self, name: str) -> Key:
        """A column cannot have more distinct values than there are rows."""
        key = self.keys.get(name, self.other_keys)
        return key._replace(distinct=min(key.distinct, self.rows))

    def filtered(self, names: Sequence[str], selectivity: float) -> "Estimate":
        """Returns the estimate after keeping a share of the values of some key columns."""
        keys = {n: self.key(n)._replace(distinct=self.key(n).distinct * selectivity) for n in names}
        return self._replace(rows=self.rows * selectivity, keys={**self.keys, **keys})


def estimate_nodes(sinks: Sequence[Node], context: PlanningContext) -> dict[Node, Estimate]:
    """Returns an estimate for each merge of Tables, and for each node that feeds one."""
    merges: list[Node] = [n for n in post_order(sinks) if isinstance(n, Merge) and n.tabular]
    nodes = post_order(merges, lambda node: node.inputs if _is_modelled(node) else ())
    leaves = [node for node in nodes if not _is_modelled(node)]
    estimates = {}
    for node, op in zip(leaves, lower_nodes(leaves, context), strict=True):
        rows = max(op.size.rows, 1)
        sampled = node.sampled.keys if isinstance(node, Scan) and node.sampled else {}
        keys = {
            n: Key(k.distinct, k.distinct, k.is_measured, rows, k.run_length)
            for n, k in sampled.items()
        }
        estimates[node] = Estimate(rows, keys, Key(rows, rows, False, rows), op.size.bounded)
    for node in nodes:
        if node not in estimates:
            estimates[node] = _derived(node, [estimates[source] for source in node.inputs])
    return estimates


def _is_modelled(node: Node) -> bool:
    if isinstance(node, Map):
        return isinstance(node.steps[0], Filter | Project)
    is_tabular = isinstance(node, Merge | Combine) and node.tabular
    return is_tabular or isinstance(node, PartialCombine)


def _derived(node: Node, inputs: Sequence[Estimate]) -> Estimate:
    """Returns the estimate for a filter, projection, combine or merge, from those of its inputs."""
    first = inputs[0]
    match node:
        case Map(steps=(Filter() as step,)):
            share = filter_selectivity(step)
            keys = {n: k._replace(run_length=k.run_length * share) for n, k in first.keys.items()}
            return first._replace(rows=first.rows * share, keys=keys)
        case Map(steps=(Project() as step,)):
            copied = copied_columns(step, [*first.keys, *dict(step.outputs)])
            return first._replace(keys={new: first.key(old) for new, old in copied.items()})
        case PartialCombine():
            return first
        case Combine(keys=names):
            keys = {name: first.key(name)._replace(run_length=1) for name in names or ()}
            groups = math.prod(key.distinct for key in keys.values()) if keys else first.rows
            return first._replace(rows=min(first.rows, groups), keys=keys)
    assert isinstance(node, Merge)
    return _merged(node, inputs)


def filter_selectivity(step: Filter) -> float:
    if step.selectivity is not None:
        return step.selectivity
    return math.prod(map(_term_selectivity, conjuncts(step.condition)))


def _term_selectivity(term: Expr) -> float:
    return term.definition.selectivity if isinstance(term, Call) else _UNKNOWN_SELECTIVITY


def key_domain(pairs: Sequence[tuple[Key, Key]]) -> float:
    """Returns the number of values that the keys of two sides are drawn from."""
    domain = math.prod(_column_domain(*pair) for pair in pairs)
    if len(pairs) < 2:
        return domain
    # Several columns are seldom independent, since together they tend to identify one side's rows.
    rows = min(max(pair[side].source_rows for pair in pairs) for side in SIDES)
    return max(min(domain, rows), *(_column_domain(*pair) for pair in pairs))


def _column_domain(one: Key, other: Key) -> float:
    small, large = sorted((one, other), key=lambda key: key.domain)
    # Without a measurement, the smaller side is assumed to lack some of the other's keys.
    return max(large.domain if large.is_measured else min(2 * small.domain, large.domain), 1)


def matched_share(pairs: Sequence[tuple[Key, Key]], other_rows: float) -> float:
    """Returns the share of a side's rows that have a match. Its key is the first of each pair."""
    distinct = min(other_rows, math.prod(other.distinct for _, other in pairs))
    return min(distinct / key_domain(pairs), 1.0)


def joined_keys(one: Key, other: Key) -> Key:
    """Returns the statistics of a key column after an inner join."""
    domain = _column_domain(one, other)
    distinct = min(one.distinct, other.distinct, one.distinct * other.distinct / domain)
    return Key(distinct, domain, True, max(one.source_rows, other.source_rows))


def _merged(merge: Merge, sides: Sequence[Estimate]) -> Estimate:
    left, right = sides
    names = list(zip(merge.equality_keys(LEFT), merge.equality_keys(RIGHT), strict=True))
    pairs = [(left.key(a), right.key(b)) for a, b in names]
    has_condition = merge.where is not None or merge.within is not None
    selectivity = _UNKNOWN_SELECTIVITY if has_condition else 1.0
    if merge.emits_pairs:
        rows = left.rows * right.rows / key_domain(pairs) * selectivity
        rows = max([rows, *(sides[side].rows for side in SIDES if merge.keeps_unmatched(side))])
    else:
        matched = matched_share(pairs, right.rows) * selectivity
        rows = left.rows * (matched if merge.how == "semi" else max(1 - matched, 0.1))
    joined = {
        (side, pair[side]): joined_keys(*keys)
        for pair, keys in zip(names, pairs, strict=True)
        for side in SIDES
        if merge.how in ("inner", "semi")
    }
    keys = {
        new: joined.get((side, old))
        or sides[LEFT if side == EITHER else side].key(old)._replace(run_length=1)
        for new, side, old in merge.outputs or ()
    }
    is_informed = left.is_informed and right.is_informed and bool(pairs)
    return Estimate(rows, keys, Key(rows, rows, False, rows), is_informed)
