"""Physical operators to supersteps.

A *pipeline* is an operator that yields only when it finishes, with all that streams from it. Each
pipeline runs as early as it can, so independent branches share supersteps.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from mrgraph.ir.node import count_uses, post_order
from mrgraph.lowering.context import PlanningContext
from mrgraph.lowering.cost.model import StepCost, predict
from mrgraph.lowering.physical.exchange import Buffer, Exchange
from mrgraph.lowering.physical.op import Op
from mrgraph.lowering.physical.plan import Plan, Superstep

# Pulled operators nest as generators, and Python's stack is finite.
_MAX_PULL_DEPTH = 50


@dataclass
class _Pipeline:
    step: int
    # A chain in which each operator has one consumer, so it can wait without holding up others.
    exclusive: bool = True
    depth: int = 0


def streaming_ports(op: Op) -> list[int]:
    return [port for port in range(len(op.inputs)) if op.pulls or op.streams(port)]


class _Scheduler:
    def __init__(self, sinks: Sequence[Op]) -> None:
        self.uses = count_uses(sinks)
        self.pipelines: dict[Op, _Pipeline] = {}
        self.inputs: dict[Op, tuple[Op, ...]] = {}
        self.pulled: set[Op] = set()

    def ready(self, op: Op) -> int:
        """The first superstep in which a consumer has all of `op`'s output."""
        return self.pipelines[op].step + isinstance(op, Exchange)

    def place(self, op: Op) -> None:
        inputs = list(op.inputs)
        streaming = streaming_ports(op)
        held = [source for port, source in enumerate(inputs) if port not in streaming]
        step = max(map(self.ready, held), default=0)
        for port in streaming:
            if not self.can_stream(inputs[port], op, step if held else None):
                inputs[port] = self.buffered(inputs[port])
        if len(streaming) == 1:
            pipeline = self.pipelines[inputs[streaming[0]]]
            pipeline.step = max(pipeline.step, step)
        else:
            step = max(map(self.ready, inputs), default=0)
            pipeline = _Pipeline(step, exclusive=not streaming)
        pipeline.depth += 1
        pipeline.exclusive &= self.uses[op] == 1
        self.pipelines[op], self.inputs[op] = pipeline, tuple(inputs)
        if op.pulls:
            self.mark_pulled(inputs[0])

    def can_stream(self, source: Op, op: Op, not_before: int | None) -> bool:
        pipeline = self.pipelines[source]
        if isinstance(source, Exchange):
            return False  # A receiver must not send.
        if op.pulls:
            return pipeline.exclusive and pipeline.depth < _MAX_PULL_DEPTH
        return not_before is None or pipeline.exclusive

    def buffered(self, source: Op) -> Op:
        buffer = Buffer(
            inputs=(source,), origin=source.origin, layout=source.layout, size=source.size
        )
        self.pipelines[buffer], self.inputs[buffer] = _Pipeline(self.ready(source)), (source,)
        return buffer

    def mark_pulled(self, op: Op) -> None:
        self.pulled.add(op)
        while not op.pulls and (ports := streaming_ports(op)):
            op = self.inputs[op][ports[0]]
            self.pulled.add(op)


def _held_inputs_first(op: Op) -> list[Op]:
    """An exclusive pipeline thus starts after all that its operators must have whole."""
    streaming = streaming_ports(op)
    return [op.inputs[port] for port in sorted(range(len(op.inputs)), key=streaming.__contains__)]


def _cost(ops: Sequence[Op], context: PlanningContext) -> StepCost:
    machine, ranks = context.machine, context.ranks
    work = sum(machine.operator + op.seconds(machine) / op.parallelism(ranks) for op in ops)
    moved = sum(op.moved(ranks) for op in ops if isinstance(op, Exchange))
    return predict(work, moved, ranks, context.buffer, machine)


def schedule(sinks: Sequence[Op], context: PlanningContext) -> Plan:
    scheduler = _Scheduler(sinks)
    for op in post_order(sinks, _held_inputs_first):
        scheduler.place(op)
    last = max(pipeline.step for pipeline in scheduler.pipelines.values())
    steps: list[list[Op]] = [[] for _ in range(last + 1)]
    for op, pipeline in scheduler.pipelines.items():
        steps[pipeline.step].append(op)
    supersteps = tuple(Superstep(tuple(ops), _cost(ops, context)) for ops in steps)
    pulled = frozenset(scheduler.pulled)
    return Plan(context.ranks, supersteps, tuple(sinks), scheduler.inputs, pulled)
