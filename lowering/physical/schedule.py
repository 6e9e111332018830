"""Schedules physical operators into supersteps.

A *pipeline* is an operator that yields output only when it finishes, such as a source or a sort,
together with all the operators that stream from it. Each pipeline runs as early as it can, so
independent branches share supersteps.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mrgraph.ir.node import count_uses, post_order
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.cost.model import StepCost, predict
from mrgraph.lowering.physical.exchange import Buffer, Exchange
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Plan, Superstep

# Pulled operators run as nested generators, so a longer chain could overflow Python's stack.
_MAX_PULL_DEPTH = 50


@dataclass(eq=False, repr=False)
class _Pipeline:
    # The number of the superstep in which the pipeline runs.
    step: int
    # True if the pipeline is a chain in which each operator has one consumer. Such a pipeline can
    # be delayed or pulled without delaying other operators.
    exclusive: bool = True
    # The number of operators in the pipeline.
    depth: int = 0


def streaming_ports(op: Op) -> list[int]:
    """Returns the ports whose batches may produce output at once, including a pulled port."""
    return [port for port in range(len(op.inputs)) if op.pulls or op.streams(port)]


def non_streaming_ports(op: Op) -> list[int]:
    """Returns the ports that must have all their batches before the operator yields any."""
    return [port for port in range(len(op.inputs)) if not (op.pulls or op.streams(port))]


class _Scheduler:
    """Assigns operators to pipelines, and inserts a buffer wherever an input cannot stream."""

    def __init__(self, sinks: Sequence[Op]) -> None:
        self.uses = count_uses(sinks)
        self.pipelines: dict[Op, _Pipeline] = {}
        self.inputs: dict[Op, tuple[Op, ...]] = {}
        self.pulled: set[Op] = set()

    def ready_step(self, op: Op) -> int:
        """Returns the first superstep in which a consumer has all of `op`'s output."""
        return self.pipelines[op].step + isinstance(op, Exchange)

    def place(self, op: Op) -> None:
        """Adds `op` to a pipeline. All of its inputs must have been placed already."""
        inputs = list(op.inputs)
        streaming = streaming_ports(op)
        non_streaming = [inputs[port] for port in non_streaming_ports(op)]
        step = max(map(self.ready_step, non_streaming), default=0)
        for port in streaming:
            if not self.can_stream(inputs[port], op, step if non_streaming else None):
                inputs[port] = self.buffered(inputs[port])
        if len(streaming) == 1:
            pipeline = self.pipelines[inputs[streaming[0]]]
            pipeline.step = max(pipeline.step, step)
        else:
            step = max(map(self.ready_step, inputs), default=0)
            pipeline = _Pipeline(step, exclusive=not streaming)
        pipeline.depth += 1
        pipeline.exclusive &= self.uses[op] == 1
        self.pipelines[op], self.inputs[op] = pipeline, tuple(inputs)
        if op.pulls:
            self.mark_pulled(inputs[0])

    def can_stream(self, source: Op, op: Op, not_before: int | None) -> bool:
        """Returns whether `source` can stream into `op` without a buffer between them.

        `not_before` is the superstep in which `op`'s non-streaming inputs are complete, or None if
        it has no such inputs.
        """
        pipeline = self.pipelines[source]
        if isinstance(source, Exchange):
            return False  # Streaming on could make a rank send while it is receiving.
        if op.pulls:
            return pipeline.exclusive and pipeline.depth < _MAX_PULL_DEPTH
        return not_before is None or pipeline.exclusive

    def buffered(self, source: Op) -> Op:
        """Returns a new buffer after `source`. The buffer starts a pipeline of its own."""
        buffer = Buffer(
            inputs=(source,), origin=source.origin, layout=source.layout, size=source.size
        )
        self.pipelines[buffer], self.inputs[buffer] = _Pipeline(self.ready_step(source)), (source,)
        return buffer

    def mark_pulled(self, op: Op) -> None:
        """Marks `op` as pulled, along with the operators that stream into it."""
        self.pulled.add(op)
        while not op.pulls and (ports := streaming_ports(op)):
            op = self.inputs[op][ports[0]]
            self.pulled.add(op)


def _non_streaming_inputs_first(op: Op) -> list[Op]:
    """Returns `op`'s inputs in the order in which to schedule them.

    The non-streaming inputs come first, so that an exclusive pipeline starts only after all the
    inputs that its operators need in full.
    """
    return [op.inputs[port] for port in non_streaming_ports(op) + streaming_ports(op)]


def _cost(ops: Sequence[Op], context: PlanningContext) -> StepCost:
    """Predicts the cost of a superstep that runs `ops`."""
    machine, ranks = context.machine, context.ranks
    work = sum(machine.operator + op.seconds(machine) / op.parallelism(ranks) for op in ops)
    bytes_moved = sum(op.bytes_moved(ranks) for op in ops if isinstance(op, Exchange))
    return predict(work, bytes_moved, ranks, context.buffer, machine)


def schedule(sinks: Sequence[Op], context: PlanningContext) -> Plan:
    """Returns the plan that runs `sinks` and all the operators that they depend on."""
    scheduler = _Scheduler(sinks)
    for op in post_order(sinks, _non_streaming_inputs_first):
        scheduler.place(op)
    last_step = max(pipeline.step for pipeline in scheduler.pipelines.values())
    steps: list[list[Op]] = [[] for _ in range(last_step + 1)]
    for op, pipeline in scheduler.pipelines.items():
        steps[pipeline.step].append(op)
    supersteps = tuple(Superstep(tuple(ops), _cost(ops, context)) for ops in steps)
    pulled = frozenset(scheduler.pulled)
    return Plan(context.ranks, supersteps, tuple(sinks), scheduler.inputs, pulled)
