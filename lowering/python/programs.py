"""Makes a `Program` by passing over the functions until their types have settled."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mrgraph.lowering.python.calls import FunctionEmitter
from mrgraph.lowering.python.captures import Bindings, Captures
from mrgraph.lowering.python.descriptors import Descriptor
from mrgraph.lowering.python.effects import possible_effects
from mrgraph.lowering.python.emitter import Emitter
from mrgraph.lowering.python.errors import Restart, Unsupported
from mrgraph.lowering.python.hints import Hints
from mrgraph.lowering.python.inference import Inference
from mrgraph.lowering.python.outputs import Shape
from mrgraph.lowering.python.value_types import NEVER, Record, Tuple, Type, Union, Value

ENTRY = "run"
_MAX_PASSES = 24


class Outputs:
    """What the last pass has found out about a program's output."""

    def __init__(self) -> None:
        # The kind of each column of a chain, and the shape of each column of its batches.
        self.kinds: list[str] = []
        self.shapes: dict[str, Shape] = {}
        # The type of a fold's states.
        self.state: Type = NEVER
        # Whether the code assumes more of its values than it has proved.
        self.speculates = False
        self.splits_tuples = False


class Program(NamedTuple):
    """The typed code of a chain or a fold, with all that running it needs. It holds no records."""

    code: str
    descriptors: list[Descriptor]
    type_numbers: dict[Type, int]
    constants: tuple[Any, ...]
    bindings: Bindings
    captured_types: list[int]
    input_type: Type
    # The words of a record that the code uses.
    used_words: frozenset[int]
    outputs: Outputs
    # The most frames that the interpreter would use for one level of recursion.
    frames_per_call: int
    # Whether a record that falls back could reach a side effect that the code never does.
    may_have_effects: bool
    reads_attributes: bool


def make_program(
    functions: Sequence[Any], samples: list[Any], emit: Callable[[Emitter, Value, Outputs], None]
) -> Program:
    """Returns the program that `emit(e, record, outputs)` writes, or raises Unsupported.

    Its records have the types of the samples, and its captures start at `functions`.
    """
    hints = Hints()
    while True:
        try:
            return _settle(hints, functions, samples, emit)
        except Restart:
            hints.forget_types()
        except RecursionError:
            raise Unsupported("is nested too deeply") from None


def _settle(
    hints: Hints,
    functions: Sequence[Any],
    samples: list[Any],
    emit: Callable[[Emitter, Value, Outputs], None],
) -> Program:
    captures, inference = Captures(functions), Inference(hints.dynamic_dicts)
    input_type = inference.type_of(samples, ("record",))
    for _ in range(_MAX_PASSES):
        e, outputs = FunctionEmitter(hints, captures, inference), Outputs()
        record = _emit_entry(e, input_type, emit, outputs)
        if not e.errors:
            e.check_size()
        if hints.end_pass():
            break
    else:
        raise e.errors[0] if e.errors else Unsupported("has types that keep changing")
    if e.errors:
        raise min(e.errors, key=lambda error: error.step or 0)
    _number_columns(e, input_type)
    captured_types = [
        e.types.number(capture.layout[0]) for capture in captures.data if capture.layout
    ]
    descriptors = e.types.descriptors()
    for type in e.types.numbers:
        if isinstance(type, Tuple | Record) and type.cls not in (tuple, dict):
            captures.guard_class(type.cls)
    code = e.module()
    uses = Counter(re.findall(r"%v\d+", code))
    return Program(
        code,
        descriptors,
        e.types.numbers,
        tuple(e.constants),
        captures.bindings(),
        captured_types,
        input_type,
        frozenset(word for word, name in enumerate(record.parts) if uses[name] > 1),
        outputs,
        e.max_frames,
        not all(e.completed.issuperset(possible_effects(found)) for found in e.definitions),
        e.reads_attributes,
    )


def _emit_entry(
    e: Emitter, input_type: Type, emit: Callable[[Emitter, Value, Outputs], None], outputs: Outputs
) -> Value:
    records = []

    def emit_body() -> None:
        records.append(e.load(input_type, "%record"))
        emit(e, records[0], outputs)

    e.define(f"void @{ENTRY}(ptr %context, ptr %record, ptr %state, i64 %is_new)", 0, emit_body)
    return records[0]


def _number_columns(e: Emitter, type: Type) -> None:
    """Numbers each part of a record that a column of its own may hold."""
    e.types.number(type)
    for child in type.children if isinstance(type, Tuple | Union) else ():
        _number_columns(e, child)
