"""Emits statements."""

import ast
import functools
import sys
from collections.abc import Sequence
from types import FunctionType

from mrgraph.lowering.python import (
    attributes,
    builtin_functions,
    expressions,
    operations,
    variables,
)
from mrgraph.lowering.python.emitter import Emitter
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.expressions import assign, evaluate, require_truth
from mrgraph.lowering.python.frames import Join
from mrgraph.lowering.python.prelude import lists
from mrgraph.lowering.python.value_types import MISSING, NONE, Static, Value

_IN_PLACE = {plain: in_place for in_place, plain in operations.IN_PLACE.items()}


def execute(e: Emitter, body: Sequence[ast.stmt]) -> None:
    for node in body:
        e.frame.line = node.lineno
        with e.at(node):
            _execute(e, node)


def _execute(e: Emitter, node: ast.stmt) -> None:
    match node:
        case ast.Assign():
            value = evaluate(e, node.value)
            for target in node.targets:
                assign(e, target, value)
        case ast.Return():
            e.jump(e.frame.result, evaluate(e, node.value) if node.value else Value(NONE))
        case ast.If():
            expressions.branch(
                e, node.test, lambda: execute(e, node.body), lambda: execute(e, node.orelse)
            )
        case ast.Expr(value=ast.YieldFrom(value=source)):
            e.iterate(evaluate(e, source), expressions.consumer_of(e))
        case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.Expr(value=ast.Constant()):
            pass
        case ast.Expr():
            evaluate(e, node.value)
        case ast.AugAssign():
            _augment(e, node)
        case ast.AnnAssign(target=ast.Name(), value=None):
            pass
        case ast.AnnAssign(value=ast.expr() as source):
            assign(e, node.target, evaluate(e, source))
        case ast.For() | ast.While():
            _loop(e, node)
        case ast.Break() | ast.Continue():
            e.jump(e.frame.loops[-1][isinstance(node, ast.Continue)])
        case ast.Try(finalbody=[]):
            _try(e, node)
        case ast.Raise():
            _raise(e, node)
        case ast.Assert():
            if not sys.flags.optimize:
                expressions.branch(e, node.test, lambda: None, lambda: _fail_assertion(e, node))
        case ast.FunctionDef(decorator_list=[]):
            variables.store(e, node.name, expressions.closure(e, node))
        case ast.Delete():
            for target in node.targets:
                _delete(e, target)
        case _:
            raise Unsupported(f"uses the syntax {type(node).__name__}")


def _augment(e: Emitter, node: ast.AugAssign) -> None:
    def updated(old: Value) -> Value:
        function = _IN_PLACE[expressions.BINARY[type(node.op)]]
        return operations.binary(e, function, old, evaluate(e, node.value))

    match target := node.target:
        case ast.Name(id=name):
            variables.store(e, name, updated(variables.load(e, name)))
        case ast.Attribute(attr=name):
            owner = evaluate(e, target.value)
            attributes.set_attribute(
                e, owner, name, updated(attributes.get_attribute(e, owner, name))
            )
        case ast.Subscript():
            container, index = evaluate(e, target.value), expressions.index_of(e, target.slice)
            with e.at("old"):
                old = expressions.subscript(e, container, index)
            expressions.store_subscript(e, container, index, updated(old))


def _delete(e: Emitter, target: ast.expr) -> None:
    if isinstance(target, ast.Name):
        variables.load(e, target.id)
        variables.store(e, target.id, Value(MISSING))
    elif isinstance(target, ast.Subscript):
        container, index = evaluate(e, target.value), expressions.index_of(e, target.slice)
        with e.at(target):
            if index.type.cls == "slice":
                expressions.change_slice(e, lists.delete_slice, container, *index.items)
            else:
                operations.delete_item(e, container, index)
    else:
        raise Unsupported("deletes something other than a variable or an item")


def _loop(e: Emitter, node: ast.For | ast.While) -> None:
    frame, done, ended = e.frame, e.join(), e.join()

    def body(item: Value | None = None) -> None:
        if isinstance(node, ast.While):
            require_truth(e, node.test, True, ended)
        elif item:
            assign(e, node.target, item)
        following = e.join()
        frame.loops.append((done, following))
        try:
            e.run_into(following, lambda: execute(e, node.body))
        finally:
            frame.loops.pop()
        e.land(following)

    def emit() -> None:
        if isinstance(node, ast.For):
            e.iterate(evaluate(e, node.iter), body)
        else:
            e.loop(body)
            e.land(ended)
        execute(e, node.orelse)

    e.run_into(done, emit)
    e.land(done)


def _caught_classes(e: Emitter, handler: ast.ExceptHandler) -> tuple[type, ...]:
    if handler.type is None:
        return (BaseException,)
    # The classes are evaluated ahead of time, so doing that must have no effect.
    if not all(
        isinstance(n, ast.Name | ast.Attribute | ast.Tuple | ast.Load)
        for n in ast.walk(handler.type)
    ):
        raise Unsupported("computes the class that it catches")
    caught = builtin_functions.classes_in(e, evaluate(e, handler.type))
    if not all(issubclass(cls, BaseException) for cls in caught):
        raise Unsupported("catches something other than an exception")
    return caught


def _try(e: Emitter, node: ast.Try) -> None:
    caught = [(_caught_classes(e, handler), e.join()) for handler in node.handlers]
    handlers, done = e.frame.handlers, e.join()

    def attempt() -> None:
        handlers.extend(reversed(caught))
        try:
            execute(e, node.body)
        finally:
            del handlers[-len(caught) :]
        execute(e, node.orelse)

    def handle(handler: ast.ExceptHandler, join: Join) -> None:
        e.land(join)
        if handler.name:  # There is no exception object, so reading it falls back.
            variables.store(e, handler.name, Value(MISSING))
        execute(e, handler.body)
        if handler.name:
            variables.store(e, handler.name, Value(MISSING))

    e.run_into(done, attempt)
    for handler, (_, join) in zip(node.handlers, caught, strict=True):
        e.run_into(done, functools.partial(handle, handler, join))
    e.land(done)


def _raise(e: Emitter, node: ast.Raise) -> None:
    """Jumps to a handler in the compiled code. Any other exception is CPython's to raise."""
    call = node.exc if isinstance(node.exc, ast.Call) else None
    named = call.func if call else node.exc
    if not isinstance(named, ast.Name | ast.Attribute) or node.cause or (call and call.keywords):
        e.fall_back()
    type = evaluate(e, named).type
    cls = type.object if isinstance(type, Static) else None
    if not (cls and _is_plain_exception(cls) and e.frame.handler_of(cls)):
        e.fall_back()
    for argument in call.args if call else ():
        evaluate(e, argument)
    e.throw(cls)


def _is_plain_exception(cls: type) -> bool:
    """Tests for an exception class that takes any arguments, and runs no code of the user's."""
    return (
        type(cls) is type
        and issubclass(cls, Exception)
        and not issubclass(cls, OSError | UnicodeError | SyntaxError | ExceptionGroup)
        and not any(
            isinstance(getattr(cls, name, None), FunctionType)
            for name in ("__init__", "__new__", "__del__")
        )
    )


def _fail_assertion(e: Emitter, node: ast.Assert) -> None:
    if node.msg and e.frame.handler_of(AssertionError):
        evaluate(e, node.msg)
    e.throw(AssertionError)
