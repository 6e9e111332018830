"""Stores the metadata that rank 0 collected in the nodes, so that later rewrites preserve it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mrgraph.ir.map import Map
from mrgraph.ir.node import Node, transform
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.cost.samples import Sampled


def attach_metadata(sinks: Sequence[Node], context: PlanningContext) -> Sequence[Node]:
    def attach(node: Node, original: Node) -> Node:
        if sampled := context.samples.get(original):
            node = _with_sample(node, sampled)
        has_metadata = original in context.metadata
        return node.replace(metadata=context.metadata[original]) if has_metadata else node

    return transform(sinks, attach) if context.metadata else sinks


def _with_sample(node: Node, sampled: Sampled) -> Node:
    if not isinstance(node, Map):
        return node.replace(sampled=sampled)
    step: Any = node.steps[0]
    return node.replace(steps=(replace(step, selectivity=sampled.selectivity),))
