"""Compiles a combiner's function into one that updates a group's state in place."""

from collections.abc import Sequence
from typing import Any

from mrgraph.lowering.python import iteration
from mrgraph.lowering.python.builder import STEP
from mrgraph.lowering.python.emitter import Emitter
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.prelude import iterables
from mrgraph.lowering.python.programs import Outputs, Program, make_program
from mrgraph.lowering.python.value_types import (
    BYTES,
    STR,
    Atom,
    Sequence as SequenceType,
    Tuple,
    Type,
    Union,
    Value,
    tuple_of,
    types_within,
)


def compile_fold(
    functions: Sequence[Any], values: list[Any], states: list[Any], earlier_state: Type
) -> Program:
    """Returns a program whose states have a type that holds `states` and `earlier_state`.

    `functions` is the function of two arguments, then its `key=` if it is `min` or `max` and else
    None, and then the initial state if there is one.
    """

    def emit(e: Emitter, value: Value, outputs: Outputs) -> None:
        e.store_word(0, "%context", STEP)
        function, key, *initial = (
            e.value_of(e.captures.function(n)) for n in range(len(functions))
        )
        cell, first = e.hints.cell("state", None), initial[0] if initial else value
        for type in (earlier_state, e.inference.type_of(states, ("state",)), first.type):
            cell.widen(_checked(type))
        outputs.state = state_type = cell.type

        def update(state: Value) -> Value:
            if functions[0] is min or functions[0] is max:
                return e.apply(iterables.keep_extreme, function, key, state, value)
            result = e.call_value(function, [state, value], {})
            return _like(e, result, state_type)

        is_new = e.compare("ne", "%is_new", 0)
        if initial:
            result = update(e.choose(is_new, lambda: first, lambda: e.load(state_type, "%state")))
        else:
            result = e.choose(is_new, lambda: first, lambda: update(e.load(state_type, "%state")))
        _checked(result.type)
        e.store(e.for_cell(cell, result), "%state")
        e.check_boxable(state_type)

    return make_program(functions, values, emit)


def _checked(type: Type) -> Type:
    """A state that is just text is refused, since joining texts is quicker in the interpreter."""
    for inner in types_within(type):
        if not isinstance(inner, Atom | Tuple | Union) or type in (STR, BYTES):
            raise Unsupported(f"has a {inner} as its state or in it, and not numbers or a tuple")
    return type


def _like(e: Emitter, result: Value, state: Type) -> Value:
    """Takes a tuple of unknown length to be as long as the state's."""
    tuples = [type for type in state.alternatives if isinstance(type, Tuple)]

    def emit(value: Value) -> Value:
        is_sequence = isinstance(value.type, SequenceType) and value.type.cls is tuple
        if len(tuples) != 1 or not (is_sequence or value.type.key == tuples[0].key):
            return value
        items = iteration.unpack(e, value, len(tuples[0].items))
        return tuple_of(
            [_like(e, *pair) for pair in zip(items, tuples[0].items, strict=True)], value.type.cls
        )

    has_sequence = any(isinstance(type, SequenceType) for type in types_within(result.type))
    return e.dispatch(result, emit) if has_sequence else result
