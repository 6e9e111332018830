"""The table of the functions and methods that compiled code may call, besides users' own."""

import functools
import operator
from functools import partial
from typing import Any

from mrgraph.lowering.python import (
    arithmetic,
    builtin_functions as functions,
    comparisons,
    formatting,
    iteration,
    math_functions,
    operations,
    sequences,
    tables,
)
from mrgraph.lowering.python.emitter import Emitter, boolean, integer
from mrgraph.lowering.python.handlers import Handler, Native, by_python
from mrgraph.lowering.python.prelude import dicts, intrinsics, iterables, lists, numeric
from mrgraph.lowering.python.set_methods import SET_METHODS
from mrgraph.lowering.python.text_methods import TEXT_METHODS
from mrgraph.lowering.python.value_types import MISSING, NUMBERS, STR, Static, Value


def _operator(emit: Any, function: Any) -> Native:
    return Native(lambda e, left, right, /: emit(e, function, left, right), splits_unions=False)


def _unary(function: Any) -> Native:
    return Native(lambda e, value, /: arithmetic.unary(e, function, value))


def _ask_python(e: Emitter, cls: Value, function: Value, *arguments: Value) -> Value:
    assert isinstance(cls.type, Static) and isinstance(function.type, Static)
    if cls.type.object not in NUMBERS:
        e.refuse(f"calls {function.type.object.__name__} on a {{}}", arguments[0])
    return e.call_python(function.type.object, NUMBERS[cls.type.object], *arguments)


_BUILTINS: dict[Any, Handler] = {
    abs: _unary(abs),
    all: iterables.all_true,
    any: iterables.any_true,
    **{function: by_python(function, STR) for function in (ascii, bin, hex, oct)},
    bool: Native(functions.new_bool),
    bytes: Native(functions.new_bytes),
    chr: Native(functions.character_of),
    dict: Native(functions.new_dict, splits_unions=False),
    divmod: numeric.quotient_and_remainder,
    enumerate: Native(functions.new_enumerate),
    filter: Native(functions.new_filter),
    float: Native(functions.new_float),
    format: Native(lambda e, value, spec=None, /: formatting.formatted(e, value, spec)),
    int: Native(functions.new_int),
    isinstance: Native(functions.is_instance),
    iter: Native(iteration.new_iterator),
    len: Native(operations.length),
    list: Native(iteration.to_list),
    map: Native(functions.new_map),
    max: iterables.largest,
    min: iterables.smallest,
    next: Native(iteration.next_item),
    ord: Native(functions.code_of),
    pow: numeric.power,
    range: Native(sequences.new_range, splits_unions=False),
    repr: Native(lambda e, value, /: formatting.to_repr(e, value)),
    reversed: Native(functions.new_reversed),
    round: numeric.rounded,
    sorted: iterables.sorted_list,
    str: Native(functions.new_str),
    sum: iterables.total,
    tuple: Native(iteration.to_tuple),
    type: Native(functions.class_of),
    zip: Native(functions.new_zip),
    functools.partial: Native(functions.new_partial, splits_unions=False),
    functools.reduce: iterables.reduce,
}
_OPERATORS: dict[Any, Handler] = {
    **{
        f: _operator(operations.binary, f)
        for f in (*operations.IN_PLACE, *operations.IN_PLACE.values())
    },
    **{f: _operator(comparisons.comparison, f) for f in arithmetic.PREDICATES},
    **{f: _unary(f) for f in (operator.neg, operator.pos, operator.invert)},
    operator.abs: _unary(abs),
    operator.inv: _unary(operator.invert),
    operator.attrgetter: Native(partial(functions.new_getter, "attrgetter")),
    operator.itemgetter: Native(partial(functions.new_getter, "itemgetter")),
    operator.methodcaller: Native(partial(functions.new_getter, "methodcaller")),
    operator.concat: lists.concat,
    operator.countOf: lists.count,
    operator.contains: Native(lambda e, a, b, /: operations.contains(e, a, b), False),
    operator.getitem: Native(lambda e, a, b, /: operations.get_item(e, a, b), False),
    operator.index: Native(lambda e, value, /: integer(arithmetic.to_index(e, value))),
    operator.is_: Native(lambda e, a, b, /: comparisons.is_identical(e, a, b)),
    operator.is_not: Native(
        lambda e, a, b, /: boolean(e.negate(comparisons.is_identical(e, a, b).operand))
    ),
    operator.not_: Native(lambda e, value, /: boolean(e.negate(e.truth(value)))),
    operator.truth: Native(lambda e, value, /: boolean(e.truth(value))),
}
_CONTAINER_METHODS: dict[Any, Handler] = {
    **{getattr(cls, n): getattr(lists, n) for cls in (list, tuple) for n in ("index", "count")},
    **{
        getattr(list, n): getattr(lists, n)
        for n in ("extend", "insert", "pop", "remove", "reverse", "copy", "clear")
    },
    list.append: Native(sequences.append, splits_unions=False),
    list.sort: iterables.sort,
    **{getattr(dict, n): getattr(dicts, n) for n in ("copy", "pop", "popitem", "setdefault")},
    **{getattr(dict, n): Native(partial(functions.view, n)) for n in ("keys", "values", "items")},
    dict.clear: Native(functions.as_table(tables.clear)),
    dict.fromkeys: dicts.from_keys,
    dict.get: Native(functions.dict_get, splits_unions=False),
    dict.update: Native(functions.update_dict, splits_unions=False),
    **{
        vars(cls)["__contains__"]: _OPERATORS[operator.contains]
        for cls in (list, tuple, dict, set, frozenset, str)
    },
    **{vars(cls)["__getitem__"]: _OPERATORS[operator.getitem] for cls in (list, tuple, dict, str)},
}
_INTRINSICS: dict[Any, Handler] = {
    intrinsics.ask_python: Native(_ask_python),
    intrinsics.discard: Native(functions.as_table(tables.discard), splits_unions=False),
    intrinsics.exact: Native(math_functions.call_exact),
    intrinsics.fall_back: Native(Emitter.fall_back),
    intrinsics.in_any_order: Native(functions.in_any_order),
    intrinsics.is_same: Native(comparisons.is_same),
    intrinsics.last_item: Native(functions.as_table(functions.last_item)),
    intrinsics.lose_order: Native(tables.lose_order),
    intrinsics.move: Native(sequences.move),
    intrinsics.native: Native(math_functions.call_native),
    intrinsics.shrink: Native(sequences.shrink),
    intrinsics.sort_by: Native(comparisons.sort_by),
    intrinsics.to_float: Native(
        lambda e, number: arithmetic.floating(arithmetic.to_float(e, number))
    ),
    intrinsics.unbound: Native(lambda e: Value(MISSING)),
}
_LIBRARY = (
    _BUILTINS
    | _OPERATORS
    | _CONTAINER_METHODS
    | SET_METHODS
    | TEXT_METHODS
    | math_functions.MATH_FUNCTIONS
    | _INTRINSICS
)
_ENTRY_CLASSES = set(map(type, _LIBRARY))


def handler_for(function: Any) -> Handler | None:
    """Returns a function's entry. It never hashes a user's object."""
    return _LIBRARY.get(function) if type(function) in _ENTRY_CLASSES else None
