"""A rewrite that fuses consecutive windows with the same keys, so that they share one sort.

Projections between the two windows become steps of the fused one.
"""

from collections.abc import Sequence
from dataclasses import replace

from mrgraph.ir.expr import Col
from mrgraph.ir.map import Map, Project
from mrgraph.ir.node import Node, count_uses, transform
from mrgraph.ir.window import Window

# A fused window is limited so that planning takes linear time, however long a chain is.
_MAX_STEPS = 256


def share_window_sorts(sinks: Sequence[Node]) -> Sequence[Node]:
    uses = count_uses(sinks)
    if not any(isinstance(node, Window) for node in uses):
        return sinks
    shared: set[Node] = set()

    def rewrite(node: Node, original: Node) -> Node:
        if isinstance(node, Window):
            node = _fused(node, shared)
        if uses[original] > 1:
            shared.add(node)
        return node

    return transform(sinks, rewrite)


def _fused(window: Window, shared: set[Node]) -> Window:
    """Returns the window fused with the one before it, if there is one and that is possible."""
    (source,), between = window.inputs, []
    while source not in shared and isinstance(source, Map):
        if not isinstance(step := source.steps[0], Project):
            return window
        changed = tuple((n, e) for n, e in step.outputs if not (isinstance(e, Col) and e.name == n))
        between += [replace(step, outputs=changed, keeps_others=True)] * bool(changed)
        (source,) = source.inputs
    if source in shared or not isinstance(source, Window):
        return window
    earlier = source.replace(steps=(*source.steps, *reversed(between)))
    if (
        (set(earlier.by), earlier.order) != (set(window.by), window.order)
        or not set(window.keys).isdisjoint(earlier.computed)
        or len(earlier.steps) > _MAX_STEPS
    ):
        return window
    return window.replace(inputs=source.inputs, steps=earlier.steps + window.steps)
