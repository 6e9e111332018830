"""Emits calls of functions that are written in Python. Only a recursive one is not inlined."""

import ast
from collections.abc import Sequence
from types import FunctionType
from typing import NamedTuple

from mrgraph.lowering.python import arguments, expressions, statements, variables
from mrgraph.lowering.python.arguments import Parameters
from mrgraph.lowering.python.captures import Capture
from mrgraph.lowering.python.emitter import Emitter, Keywords
from mrgraph.lowering.python.errors import Restart, Unsupported
from mrgraph.lowering.python.frames import Consumer, Frame, Variable
from mrgraph.lowering.python.naming import is_library, qualified_name
from mrgraph.lowering.python.source import Definition, definition_of, scope_of
from mrgraph.lowering.python.syntax import first_unsupported
from mrgraph.lowering.python.value_types import NEVER, Lazy, Value, is_data, tuple_of

_MAX_CALL_DEPTH = 40


class Function(NamedTuple):
    """A definition, the function object that has its globals, and the enclosing frame."""

    definition: Definition
    capture: Capture
    parent: Frame | None = None


def default_of(e: Emitter, function: Capture, parameters: Parameters, name: str) -> Value | None:
    """Returns a default value of a function object, if the parameter has one."""
    e.captures.guard(function)
    if name in (function.value.__kwdefaults__ or ()):
        return e.read(function, ("default", name), lambda f: f.__kwdefaults__[name])
    if name not in parameters.positional:
        return None
    position = parameters.positional.index(name) - len(parameters.positional)
    if -position > len(function.value.__defaults__ or ()):
        return None
    return e.read(function, ("default", name), lambda f: f.__defaults__[position])


def call_function(
    e: Emitter, capture: Capture, values: Sequence[Value], keywords: Keywords
) -> Value:
    function: FunctionType = capture.value
    try:
        definition = definition_of(function)
    except Unsupported:
        if is_library(function, function):
            raise Unsupported(f"calls {qualified_name(function)}") from None
        raise
    parameters = Parameters.of(definition.args)
    bound = arguments.bind(
        e, parameters, values, keywords, lambda n: default_of(e, capture, parameters, n)
    )
    return _enter(e, Function(definition, capture), bound)


def call_closure(e: Emitter, closure: Value, values: Sequence[Value], keywords: Keywords) -> Value:
    assert isinstance(closure.type, Lazy)
    definition, parent = closure.type.detail
    node, parameters = definition.args, Parameters.of(definition.args)
    names = list(parameters.positional[len(parameters.positional) - len(node.defaults) :])
    names += [
        name for name, given in zip(parameters.keyword_only, node.kw_defaults, strict=True) if given
    ]
    defaults = dict(zip(names, closure.items, strict=True))
    bound = arguments.bind(e, parameters, values, keywords, defaults.get)
    return _enter(e, Function(definition, parent.function, parent), bound)


def _enter(e: Emitter, function: Function, bound: Keywords) -> Value:
    definition = function.definition
    if scope_of(definition).is_generator:
        return e.one_shot("generator", *bound.values(), detail=(function, tuple(bound)))
    if definition in e.hints.recursive:
        return _call_outlined(e, function, bound)
    return _inline(e, function, bound)


def resume(e: Emitter, iterator: Value, consume: Consumer) -> None:
    """Emits a generator or a generator expression, with `consume` at each place that yields."""
    assert isinstance(iterator.type, Lazy)
    _, *items = iterator.items
    if iterator.type.cls == "genexpr":
        node, parent = iterator.type.detail
        expressions.generate(e, node, parent, items[0], consume)
    else:
        function, names = iterator.type.detail
        _inline(e, function, dict(zip(names, items, strict=True)), consume)


def _callers(e: Emitter) -> list[Frame]:
    frames = [e.frame]
    while caller := frames[-1].caller:
        frames.append(caller)
    return frames


def _check_recursion(e: Emitter, function: Function, bound: Keywords) -> None:
    callers = _callers(e)
    if len(callers) > _MAX_CALL_DEPTH:
        raise Unsupported("nests its calls too deeply, or is recursive in an unusual way")
    definition = function.definition
    is_active = any(frame.definition is definition for frame in callers)
    may_outline = not function.capture.is_constant and not scope_of(definition).is_generator
    if is_active and may_outline and all(is_data(value.type) for value in bound.values()):
        e.hints.recursive.add(definition)
        raise Restart


def _inline(
    e: Emitter, function: Function, bound: Keywords, on_yield: Consumer | None = None
) -> Value:
    _check_recursion(e, function, bound)
    definition = function.definition
    with e.at(definition):
        frame = variables.new_frame(
            e, scope_of(definition).names, function.capture, function.parent
        )
        frame.definition, frame.on_yield = definition, on_yield
        e.variables.update(((frame, name), value) for name, value in bound.items())
        with e.at("body", frame):
            if not (function.capture.is_constant or function.parent):
                e.definitions.add(definition)
                if found := first_unsupported(definition):
                    action, frame.line = found
                    raise Unsupported(action)
            if isinstance(definition, ast.Lambda):
                e.run_into(frame.result, lambda: expressions.evaluate(e, definition.body))
            else:
                e.run_into(frame.result, lambda: statements.execute(e, definition.body))
        returns_closure = not all(is_data(value.type) for _, _, value in frame.result.edges)
        frame.escapes = frame.has_closures and returns_closure
        return e.land(frame.result)


def _outermost(frame: Frame) -> Definition:
    while frame.parent:
        frame = frame.parent
    assert frame.definition
    return frame.definition


def _enclosing_variables(e: Emitter, function: Function) -> dict[Variable, Value]:
    """Returns the variables of the enclosing frames that a nested function can reach."""
    definition, parent = function.definition, function.parent
    if not parent:
        return {}
    if any(isinstance(node, ast.Nonlocal) for node in ast.walk(_outermost(parent))):
        raise Unsupported("is recursive, and is nested in a function with a nonlocal variable")
    found: dict[Variable, Value] = {}
    closures = [(definition, parent)]
    for inner, scope in closures:
        mentioned = {node.id for node in ast.walk(inner) if isinstance(node, ast.Name)}
        for name in sorted(mentioned - scope_of(inner).names):
            owner = scope.owner_of(name)
            if owner and (owner, name) not in found and (value := e.variables.get((owner, name))):
                found[owner, name] = value
                if isinstance(value.type, Lazy) and value.type.cls == "closure":
                    closures.append(value.type.detail)
    return found


def _call_outlined(e: Emitter, function: Function, bound: Keywords) -> Value:
    """Calls a recursive function. The variables that it reads from around it are passed to it."""
    definition, outer = function.definition, _enclosing_variables(e, function)
    passed = {key: value for key, value in outer.items() if value.parts}
    named = bound | {f"{n} {key[1]}": value for n, (key, value) in enumerate(passed.items())}
    packed = tuple_of([e.for_cell(e.hints.cell(definition, n), v) for n, v in named.items()])
    result = e.hints.cell(definition, "return")
    fixed = tuple(value.type.key for value in outer.values() if not value.parts)
    key = definition, function.capture.value, function.parent, tuple(named), fixed

    def emit_body() -> None:
        e.call("enter_recursion", e.depth)
        given = e.load(packed.type, "%arguments").items
        e.variables = outer | dict(zip(passed, given[len(bound) :], strict=True))
        value = _inline(e, function, dict(zip(bound, given, strict=False)))
        e.store(e.for_cell(result, value), "%result")

    if key not in e.outlined:
        e.outlined[key] = f"@recursive{len(e.outlined)}", function.capture
        e.outline(e.outlined[key][0], definition, emit_body)
    name, first_capture = e.outlined[key]
    e.captures.guard_identical(first_capture, function.capture)
    frames = sum(not (frame.function and frame.function.is_constant) for frame in _callers(e))
    e.max_frames = max(e.max_frames, frames - 1)
    result_type = result.type
    output, depth = e.stack_words(len(result_type.parts)), e.op(f"add i64 {e.depth}, 1")
    e.do(f"call void {name}(ptr %context, ptr {e.spill([packed])}, ptr {output}, i64 {depth})")
    e.allocations += 1
    e.keep_memory()
    return e.fall_back() if result_type is NEVER else e.load(result_type, output)
