"""Adds runtime filters, which pass the keys of a merge's small side to the sources of the other.

The small side then runs first, and the large side drops the rows that cannot match as soon as it
has read them, ahead of its shuffles and other merges.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from mrgraph.ir.arrange import Concat
from mrgraph.ir.combine import Combine
from mrgraph.ir.key_filter import KeyFilter, KeySet
from mrgraph.ir.merge import SIDES, Merge
from mrgraph.ir.node import Node, count_uses, post_order
from mrgraph.ir.scan import Scan
from mrgraph.ir.window import Window, WindowAggregate
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.rewrites.cardinality import Estimate, estimate_nodes, matched_share
from mrgraph.lowering.rewrites.lineage import (
    cheap_scan_under,
    equal_key_columns,
    filterable_columns,
    row_steps,
)
from mrgraph.lowering.rewrites.prune_columns import prune_columns

# A filter costs a superstep, which it cannot repay on fewer rows than this.
MIN_FILTERED_ROWS = 100_000
# A filter is added only if it is expected to keep at most this share of the rows.
_MAX_SELECTIVITY = 0.6


class _Port(NamedTuple):
    """The rows that enter one input of a node, after any runtime filters."""

    node: Node
    number: int


class _SetOfKeys(NamedTuple):
    """Stands for a `KeySet` until the graph is rebuilt."""

    side: _Port
    keys: tuple[str, ...]


class _Request(NamedTuple):
    """A filter on its way towards the sources."""

    key_set: _SetOfKeys
    # The columns that it tests, as the current node names them.
    keys: tuple[str, ...]
    selectivity: float
    # The number of rows that the keys are expected to come from.
    set_rows: float
    # Whether it has passed an aggregation or a window, whose groups it must keep or drop whole.
    is_under_groups: bool = False


def add_runtime_filters(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    uses = count_uses(sinks)
    if not any(map(_allows_filters, uses)):
        return sinks
    estimates = estimate_nodes(sinks, context)
    if all(estimate.rows < MIN_FILTERED_ROWS for estimate in estimates.values()):
        return sinks
    placement = _Placement(uses, estimates)
    for node in reversed(uses):
        placement.visit(node)
    if not placement.before:
        return sinks
    # A scan that is now read twice may need fewer columns each time.
    return prune_columns(_with_filters(sinks, placement.before))


def _allows_filters(node: Node) -> bool:
    return isinstance(node, Merge) and node.tabular and node.strategy == "auto"


class _Placement:
    """Decides which filters to add, and where. Consumers must be visited before their inputs."""

    def __init__(self, uses: dict[Node, int], estimates: dict[Node, Estimate]) -> None:
        self._uses, self._estimates = uses, estimates
        # The filters that each node must pass on to its inputs.
        self._requests: dict[Node, list[_Request]] = defaultdict(list)
        # The filters that stop before each port of a node.
        self.before: dict[_Port, list[_Request]] = defaultdict(list)

    def visit(self, node: Node) -> None:
        incoming = self._requests.pop(node, [])
        passed = [_passed(node, port, incoming) for port in range(len(node.inputs))]
        if isinstance(node, Merge) and _allows_filters(node):
            self._add_own(node, passed)
        for port, source in enumerate(node.inputs):
            for request in passed[port]:
                can_pass = self._uses[source] == 1 and not cheap_scan_under(source)
                if can_pass and any(
                    _passed(source, n, [request]) for n in range(len(source.inputs))
                ):
                    self._requests[source].append(request)
                elif self._unfiltered_rows(source) >= max(MIN_FILTERED_ROWS, request.set_rows):
                    self.before[_Port(node, port)].append(request)

    def _unfiltered_rows(self, node: Node) -> float:
        """Returns the rows that a filter before this node would test."""
        estimate = self._estimates.get(cheap_scan_under(node) or node)
        return estimate.rows if estimate else 0

    def _add_own(self, merge: Merge, passed: list[list[_Request]]) -> None:
        """Adds the filters from the merge's smaller side to those that its larger side gets."""
        sides = [self._estimates[source] for source in merge.inputs]
        for side in SIDES:
            for request in passed[side]:
                sides[side] = sides[side].filtered(request.keys, request.selectivity)
        small = min(SIDES, key=lambda side: sides[side].rows)
        large = 1 - small
        if merge.keeps_unmatched(large):
            return

        def request_for(pairs: Sequence[tuple[str, str]]) -> _Request:
            keys = [(sides[large].key(tested), sides[small].key(kept)) for tested, kept in pairs]
            tested, kept = zip(*pairs, strict=True)
            key_set, rows = _SetOfKeys(_Port(merge, small), kept), sides[small].rows
            return _Request(key_set, tested, matched_share(keys, rows), rows)

        pairs = list(zip(merge.equality_keys(large), merge.equality_keys(small), strict=True))
        # A filter on one column is faster, and can go to a table that has only that column.
        for candidates in [[pair] for pair in pairs], [pairs] if len(pairs) > 1 else []:
            useful = [r for r in map(request_for, candidates) if r.selectivity <= _MAX_SELECTIVITY]
            if useful:
                passed[large] += useful
                return


def _passed(node: Node, port: int, requests: Sequence[_Request]) -> list[_Request]:
    """Returns the requests that can be applied to one input of a node, in that input's names."""
    # Its two inputs must have the same groups, which an inexact filter cannot promise.
    if isinstance(node, WindowAggregate):
        return []
    passed = []
    for request in requests:
        # One input of a concatenation may lose a key that another keeps.
        if isinstance(node, Concat) and request.is_under_groups:
            continue
        names = dict(filterable_columns(node, port, request.keys))
        # A row that has lost its matches must not come out as unmatched.
        if isinstance(node, Merge) and node.how in ("inner", "semi"):
            names = {**equal_key_columns(node, port, request.keys), **names}
        if names.keys() >= set(request.keys):
            keys = tuple(names[key] for key in request.keys)
            is_under_groups = request.is_under_groups or isinstance(node, Combine | Window)
            passed.append(request._replace(keys=keys, is_under_groups=is_under_groups))
    return passed


def _with_filters(sinks: Sequence[Node], before: dict[_Port, list[_Request]]) -> Sequence[Node]:
    """Rebuilds the graph. No key set depends on the rows that it filters, so no cycle forms."""

    def dependencies(part: Any) -> list[Any]:
        if isinstance(part, _SetOfKeys):
            return [part.side]
        if isinstance(part, _Port):
            return [part.node.inputs[part.number], *(r.key_set for r in before.get(part, ()))]
        return [_Port(part, number) for number in range(len(part.inputs))]

    rebuilt: dict[Any, Node] = {}
    for part in post_order(sinks, dependencies):
        inputs = tuple(rebuilt[dependency] for dependency in dependencies(part))
        if isinstance(part, _SetOfKeys):
            rebuilt[part] = KeySet(inputs=inputs, origin=part.side.node.origin, keys=part.keys)
        elif isinstance(part, _Port):
            filters = zip(before.get(part, ()), inputs[1:], strict=True)
            rebuilt[part] = _filtered(inputs[0], sorted(filters, key=lambda f: f[0].selectivity))
        else:
            rebuilt[part] = part if inputs == part.inputs else part.replace(inputs=inputs)
    return [rebuilt[sink] for sink in sinks]


def _filtered(node: Node, filters: list[tuple[_Request, Node]]) -> Node:
    """Returns the node's rows after some filters, each of which comes with its rebuilt key set.

    If the node only filters and projects a cheap scan, it gets its own copy of that scan. Reading
    the source again takes less memory than holding its rows until the keys are known.
    """
    if not filters:
        return node
    steps = list(row_steps(node)) if cheap_scan_under(node) else [node]
    by_step = []
    for step in steps[:-1]:
        moved = [(_passed(step, 0, [request]), key_set) for request, key_set in filters]
        by_step.append(
            [pair for pair, (passed, _) in zip(filters, moved, strict=True) if not passed]
        )
        filters = [(passed[0], key_set) for passed, key_set in moved if passed]
    node = steps[-1]
    if isinstance(node, Scan) and node.source.is_cheap_to_read:
        key_sets = tuple(key_set for _, key_set in filters)
        node = node.replace(inputs=key_sets, filtered_keys=tuple(r.keys for r, _ in filters))
    node = _applied(node, filters)
    for step, remaining in zip(reversed(steps[:-1]), reversed(by_step), strict=True):
        node = _applied(step.replace(inputs=(node,)), remaining)
    return node


def _applied(node: Node, filters: list[tuple[_Request, Node]]) -> Node:
    for request, key_set in filters:
        node = KeyFilter(
            inputs=(node, key_set),
            origin=key_set.origin,
            keys=request.keys,
            selectivity=request.selectivity,
        )
    return node
