"""Emits expressions, and assignments to their targets."""

import ast
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from mrgraph.lowering.python import (
    arguments,
    arithmetic,
    attributes,
    comparisons,
    formatting,
    iteration,
    operations,
    records,
    sequences,
    tables,
    texts,
    variables,
)
from mrgraph.lowering.python.emitter import Emitter, boolean
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.frames import Consumer, Frame, Join
from mrgraph.lowering.python.prelude import dicts, lists
from mrgraph.lowering.python.source import Comprehension, Definition, targets_of
from mrgraph.lowering.python.value_types import NONE, Union, Value, lazy, tuple_of

BINARY: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_UNARY: dict[type, Any] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
_COMPARISONS: dict[type, Any] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def evaluate(e: Emitter, node: ast.expr) -> Value:
    e.frame.line = node.lineno
    if isinstance(node, ast.Name):
        return variables.load(e, node.id)
    if isinstance(node, ast.Constant):
        return e.constant(node.value)
    with e.at(node):
        return _evaluate(e, node)


def _evaluate_all(e: Emitter, nodes: Sequence[ast.expr], whole: ast.expr) -> list[Value]:
    values = [evaluate(e, node) for node in nodes]
    e.frame.line = whole.lineno
    return values


def _evaluate(e: Emitter, node: ast.expr) -> Value:
    match node:
        case ast.Call():
            return _call(e, node)
        case ast.Attribute():
            return attributes.get_attribute(e, evaluate(e, node.value), node.attr)
        case ast.BinOp():
            left, right = _evaluate_all(e, [node.left, node.right], node)
            return operations.binary(e, BINARY[type(node.op)], left, right)
        case ast.Compare():
            return _compare(e, node)
        case ast.Subscript():
            return subscript(e, evaluate(e, node.value), index_of(e, node.slice))
        case ast.UnaryOp(op=ast.Not()):
            return boolean(e.negate(e.truth(evaluate(e, node.operand))))
        case ast.UnaryOp():
            emit = functools.partial(arithmetic.unary, e, _UNARY[type(node.op)])
            return e.dispatch(evaluate(e, node.operand), emit)
        case ast.BoolOp():
            return _and_or(e, node)
        case ast.IfExp():
            return branch(
                e, node.test, lambda: evaluate(e, node.body), lambda: evaluate(e, node.orelse)
            )
        case ast.Tuple() | ast.List():
            return _sequence(e, node.elts, is_tuple=isinstance(node, ast.Tuple))
        case ast.Set():
            return _set(e, node)
        case ast.Dict():
            return _dict(e, node)
        case ast.JoinedStr():
            return texts.concatenated(e, _evaluate_all(e, node.values, node))
        case ast.FormattedValue():
            value = evaluate(e, node.value)
            spec = evaluate(e, node.format_spec) if node.format_spec else None
            conversion = chr(node.conversion) if node.conversion > 0 else None
            return formatting.formatted(e, formatting.converted(e, value, conversion), spec)
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return _comprehension(e, node)
        case ast.Lambda():
            return closure(e, node)
        case ast.NamedExpr():
            assign(e, node.target, value := evaluate(e, node.value))
            return value
        case ast.Yield():
            consumer_of(e)(evaluate(e, node.value) if node.value else Value(NONE))
            return Value(NONE)
    raise Unsupported(f"uses the syntax {type(node).__name__}")


def consumer_of(e: Emitter) -> Consumer:
    """Returns what takes a generator's items. A consumer that stops early never closes it."""
    frame = e.frame
    may_stop_early = frame.caller and frame.caller.function
    if may_stop_early and any(
        issubclass(GeneratorExit, caught) for caught, join in frame.handlers if join
    ):
        raise Unsupported("yields under a handler of all exceptions: catch Exception instead")
    assert frame.on_yield
    return frame.on_yield


def index_of(e: Emitter, node: ast.expr) -> Value:
    if not isinstance(node, ast.Slice):
        return evaluate(e, node)
    bounds = (node.lower, node.upper, node.step)
    return lazy("slice", *(evaluate(e, bound) if bound else Value(NONE) for bound in bounds))


def subscript(e: Emitter, container: Value, index: Value) -> Value:
    if index.type.cls != "slice":
        return operations.get_item(e, container, index)
    return e.dispatch_all([container, *index.items], functools.partial(sequences.sliced, e))


def store_subscript(e: Emitter, container: Value, index: Value, value: Value) -> None:
    if index.type.cls == "slice":
        change_slice(e, lists.assign_slice, container, *index.items, value)
    else:
        operations.set_item(e, container, index, value)


def change_slice(
    e: Emitter, function: Callable[..., None], container: Value, *values: Value
) -> None:
    def emit(items: Value) -> None:
        if items.type.cls is not list:
            e.refuse("changes a slice of a {}", items)
        e.apply(function, items, *values)

    e.dispatch(container, emit)


def assign(e: Emitter, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        variables.store(e, target.id, value)
        return
    with e.at(target):
        match target:
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                star = next((n for n, t in enumerate(targets) if isinstance(t, ast.Starred)), None)
                for inner, item in zip(
                    targets, iteration.unpack(e, value, len(targets), star), strict=True
                ):
                    assign(e, inner.value if isinstance(inner, ast.Starred) else inner, item)
            case ast.Subscript():
                store_subscript(e, evaluate(e, target.value), index_of(e, target.slice), value)
            case ast.Attribute():
                attributes.set_attribute(e, evaluate(e, target.value), target.attr, value)


def branch(
    e: Emitter,
    test: ast.expr,
    if_true: Callable[[], Value | None],
    if_false: Callable[[], Value | None],
) -> Value:
    is_true, is_false, done = e.join(), e.join(), e.join()
    e.run_into(is_true, lambda: require_truth(e, test, True, is_false))
    e.run_into(done, lambda: e.land(is_true) and if_true())
    e.run_into(done, lambda: e.land(is_false) and if_false())
    return e.land(done)


def require_truth(e: Emitter, test: ast.expr, wanted: bool, otherwise: Join) -> None:
    """Goes on if a condition has the wanted truth, and else jumps."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        require_truth(e, test.operand, not wanted, otherwise)
    elif isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) == wanted:
        for operand in test.values:
            require_truth(e, operand, wanted, otherwise)
    elif isinstance(test, ast.BoolOp):
        holds = e.join()

        def fail() -> None:
            for operand in test.values:
                require_truth(e, operand, not wanted, holds)
            e.jump(otherwise)

        e.run_into(holds, fail)
        e.land(holds)
    else:
        _test_each_type(e, test, wanted, otherwise)


def _test_each_type(e: Emitter, test: ast.expr, wanted: bool, otherwise: Join) -> None:
    """A test of a variable's type is emitted for each type, so that it narrows the variable."""

    def emit() -> None:
        holds = e.truth(evaluate(e, test))
        e.jump_if(e.negate(holds) if wanted else holds, otherwise)

    def emit_narrowed(name: str, value: Value) -> None:
        variables.store(e, name, value)
        emit()

    match test:
        case (
            ast.Name(id=name)
            | ast.Compare(left=ast.Name(id=name), ops=[ast.Is() | ast.IsNot()])
            | ast.Compare(left=ast.Call(func=ast.Name(id="type"), args=[ast.Name(id=name)]))
            | ast.Call(func=ast.Name(id="isinstance"), args=[ast.Name(id=name), _])
        ) if (
            (owner := e.frame.owner_of(name))
            and (value := e.variables.get((owner, name)))
            and isinstance(value.type, Union)
        ):
            e.dispatch(value, functools.partial(emit_narrowed, name))
        case _:
            emit()


def _and_or(e: Emitter, node: ast.BoolOp) -> Value:
    done = e.join()

    def stop_early(value: Value) -> None:
        holds = e.truth(value)
        e.jump_if(holds if isinstance(node.op, ast.Or) else e.negate(holds), done, value)

    def emit() -> Value:
        for operand in node.values[:-1]:
            e.dispatch(evaluate(e, operand), stop_early)
        return evaluate(e, node.values[-1])

    e.run_into(done, emit)
    return e.land(done)


def _compare(e: Emitter, node: ast.Compare) -> Value:
    left, done = evaluate(e, node.left), e.join()

    def emit() -> Value:
        nonlocal left
        for position, (op, operand) in enumerate(zip(node.ops, node.comparators, strict=True), 1):
            is_search = isinstance(op, ast.In | ast.NotIn) and position == len(node.ops)
            right = _searched(e, operand) if is_search else evaluate(e, operand)
            with e.at(position):
                result, left = _compare_pair(e, op, left, right), right
            if position < len(node.ops):
                e.jump_if(e.negate(e.truth(result)), done, result)
        return result

    if len(node.ops) == 1:
        return emit()
    e.run_into(done, emit)
    return e.land(done)


def _searched(e: Emitter, node: ast.expr) -> Value:
    """Evaluates the right side of `in`, without building a container for each record."""
    if isinstance(node, ast.List):
        with e.at(node):
            return _sequence(e, node.elts, is_tuple=True)
    if isinstance(node, ast.Set) and all(isinstance(item, ast.Constant) for item in node.elts):
        return e.read(e.captures.constant(node), "value", ast.literal_eval)
    return evaluate(e, node)


def _compare_pair(e: Emitter, op: ast.cmpop, left: Value, right: Value) -> Value:
    if type(op) in _COMPARISONS:
        return comparisons.comparison(e, _COMPARISONS[type(op)], left, right)
    is_identity = isinstance(op, ast.Is | ast.IsNot)
    result = (
        comparisons.is_identical(e, left, right)
        if is_identity
        else operations.contains(e, right, left)
    )
    return boolean(e.negate(result.operand)) if isinstance(op, ast.IsNot | ast.NotIn) else result


def _sequence(e: Emitter, nodes: Sequence[ast.expr], is_tuple: bool) -> Value:
    """Emits a tuple or a list. It is built item by item from the first starred item that varies."""
    known: list[Value] = []
    items = None
    for node in nodes:
        is_starred = isinstance(node, ast.Starred)
        value = evaluate(e, node.value if isinstance(node, ast.Starred) else node)
        if not items and not is_starred:
            known.append(value)
        elif not items and iteration.has_static_items(value):
            with e.at(node):
                known += iteration.static_items(e, value)
        else:
            items = items or sequences.new_list(e, known)
            with e.at(node):
                e.apply(list.extend if is_starred else list.append, items, value)
    if items:
        return sequences.as_tuple(e, items) if is_tuple else items
    return tuple_of(known) if is_tuple else sequences.new_list(e, known)


def _set(e: Emitter, node: ast.Set) -> Value:
    values = [evaluate(e, n.value if isinstance(n, ast.Starred) else n) for n in node.elts]
    if any(isinstance(inner, ast.Name) for inner in ast.walk(node)):
        items = e.apply(set)
    else:  # CPython makes a set of constants ahead of time, in an order of its own.
        items = tables.new_table(e, set)
        tables.type_of(items).cells[0].lose_order()
    for item, value in zip(node.elts, values, strict=True):
        with e.at(item):
            e.apply(set.update if isinstance(item, ast.Starred) else set.add, items, value)
    return items


def _dict(e: Emitter, node: ast.Dict) -> Value:
    names = [
        key.value for key in node.keys if isinstance(key, ast.Constant) and type(key.value) is str
    ]
    if len(set(names)) == len(node.keys):
        return records.new_dict(
            e, dict(zip(map(str, names), _evaluate_all(e, node.values, node), strict=True))
        )
    mapping = tables.new_table(e, dict)
    for key, value in zip(node.keys, node.values, strict=True):
        with e.at(value):
            if key:
                tables.put(e, mapping, *_evaluate_all(e, [key, value], node))
            else:
                e.apply(dicts.update_from_dict, mapping, evaluate(e, value))
    return mapping


def _comprehension(e: Emitter, node: Comprehension) -> Value:
    source, frame = iteration.started(e, evaluate(e, node.generators[0].iter)), e.frame
    if isinstance(node, ast.GeneratorExp):
        frame.has_closures = True
        return e.one_shot("genexpr", source, detail=(node, frame))
    if isinstance(node, ast.ListComp):
        return iteration.to_list(e, e.one_shot("genexpr", source, detail=(node, frame)))
    table = e.apply(dict if isinstance(node, ast.DictComp) else set)

    def add(item: Value) -> None:
        tables.put(e, table, *(item.items if isinstance(node, ast.DictComp) else [item]))

    generate(e, node, frame, source, add)
    return table


def generate(
    e: Emitter, node: Comprehension, parent: Frame, source: Value, consume: Consumer
) -> None:
    """Emits a comprehension's loops, of which the first runs over `source`."""

    def run(clauses: Sequence[ast.comprehension], iterable: Value) -> None:
        clause, *inner = clauses

        def body(item: Value) -> None:
            assign(e, clause.target, item)
            for test in clause.ifs:
                require_truth(e, test, True, skipped[-1])
            if inner:
                with e.at(inner[0]):
                    run(inner, evaluate(e, inner[0].iter))
            elif isinstance(node, ast.DictComp):
                consume(tuple_of([evaluate(e, node.key), evaluate(e, node.value)]))
            else:
                consume(evaluate(e, node.elt))

        def filtered(item: Value) -> None:
            skipped.append(join := e.join())
            e.run_into(join, lambda: body(item))
            skipped.pop()
            e.land(join)

        skipped: list[Join] = []
        e.iterate(iterable, filtered if clause.ifs else body)

    with (
        e.at(node),
        e.at("frame", variables.new_frame(e, targets_of(node), parent.function, parent)),
    ):
        run(node.generators, source)


def closure(e: Emitter, node: Definition) -> Value:
    """Returns a nested function. Its items are its default values."""
    e.frame.has_closures = True
    defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    return lazy("closure", *(evaluate(e, default) for default in defaults), detail=(node, e.frame))


def _call(e: Emitter, node: ast.Call) -> Value:
    callee = evaluate(e, node.func)
    if not any(isinstance(argument, ast.Starred) for argument in node.args):
        positional = tuple_of([evaluate(e, argument) for argument in node.args])
    elif len(node.args) == 1 and isinstance(starred := node.args[0], ast.Starred):
        positional = evaluate(e, starred.value)  # Its items are taken after the keywords.
    else:
        positional = _sequence(e, node.args, is_tuple=True)
    keywords: dict[str, Value] = {}
    for keyword in node.keywords:
        value = evaluate(e, keyword.value)
        given = {keyword.arg: value} if keyword.arg else arguments.keywords_in(e, value, callee)
        if keywords.keys() & given.keys():
            e.fall_back()
        keywords |= given
    e.frame.line = node.lineno
    return arguments.call_with_sequence(e, callee, positional, keywords)
