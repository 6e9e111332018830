"""Divides a chain of maps into the stages of a resumable checkpoint.

A *stage* is steps whose output follows from one slice of their input alone. It ends at a step whose
column types all ranks must agree on, and at a `try_map`, of which both sides must be kept. The next
stage reads the checkpoint of this one.
"""

import dataclasses
from typing import NamedTuple

from mrgraph.ir.arrange import Unify
from mrgraph.ir.map import (
    ApplyBatches,
    ApplyItems,
    FunctionStep,
    Map,
    PickOutcomes,
    ReturnsBatches,
    Step,
    TryApply,
    mapped,
)
from mrgraph.ir.node import Node, Origin
from mrgraph.ir.scan import Scan
from mrgraph.ir.window import Window, WindowAggregate
from mrgraph.ir.write import WriteJournal


class Stage(NamedTuple):
    steps: tuple[Step, ...]
    is_table: bool

    @property
    def calls_functions(self) -> bool:
        return any(isinstance(step, FunctionStep) for step in self.steps)

    def journal(self, scan: Scan, origin: Origin, path: str, prefix: str) -> WriteJournal:
        """Returns the sink that applies the steps to a scan, and keeps their output."""
        last = self.steps[-1] if self.steps else None
        inferring = last if isinstance(last, ApplyBatches) and last.schema is None else None
        steps = self.steps[:-1] if inferring else self.steps
        if isinstance(last, ApplyItems) and last.infers_types:
            steps = (*steps[:-1], dataclasses.replace(last, defers_types=True))
        source = mapped(scan, *steps)
        return WriteJournal(
            inputs=(source,), origin=origin, path=path, prefix=prefix, step=inferring
        )


def stages_of(node: Node, is_table: bool) -> tuple[Scan, list[Stage]]:
    """Returns a chain's scan and its stages. Raises ValueError if the graph is no such chain."""
    chain: list[Node] = []
    while isinstance(node, Map | Unify):
        chain.append(node)
        node = node.inputs[0]
        # An earlier checkpoint may have stored this side of a `try_map`.
        step = chain[-1].steps[0] if isinstance(chain[-1], Map) else None
        if isinstance(step, PickOutcomes) and step.side and isinstance(step.side.stored, Scan):
            node, chain = step.side.stored, chain[:-1]
    if not isinstance(node, Scan):
        raise ValueError(_why_not_resumable(node))
    stages: list[Stage] = []
    steps: list[Step] = []
    for link in reversed(chain):
        steps += link.steps if isinstance(link, Map) else ()
        last = steps[-1] if steps else None
        # Reading the journals unifies the types, so a Unify node is not needed.
        infers = isinstance(link, Unify) or (isinstance(last, ReturnsBatches) and last.infers_types)
        if steps and (infers or isinstance(last, TryApply)):
            stages.append(Stage(tuple(steps), is_table=infers))
            steps = []
    if steps or not stages:
        stages.append(Stage(tuple(steps), is_table))
    return node, stages


def _why_not_resumable(node: Node) -> str:
    is_window = isinstance(node, Window | WindowAggregate)
    verb = f"a window function in {node.origin.verb}" if is_window else node.origin.verb
    advice = "Read the data with from_sequence, from_table, from_map or a reader of files"
    if node.inputs or verb == "persist":
        advice = (
            f"Put the resumable checkpoint before {verb}. To resume the steps after it, write an"
            " ordinary checkpoint there once, and apply them to read_checkpoint"
        )
    return (
        "checkpoint(resume=True) needs a chain of maps and filters over a source, but this graph"
        f" has {verb} at {node.origin.place}. {advice}"
    )
