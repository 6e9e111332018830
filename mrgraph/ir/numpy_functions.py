"""Turns NumPy's ufuncs, and a few of its other functions, into calls of expression functions."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from mrgraph.functions import extremes, rounding, ufuncs
from mrgraph.functions.function import checked
from mrgraph.ir.function_table import FUNCTIONS, ExprT, defines
from mrgraph.ir.node import post_order

# The ufuncs that are other names for operators, and so keep their types, nulls and errors.
_OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "floor_divide": "//",
    "remainder": "%",
    "power": "**",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
    "left_shift": "<<",
    "right_shift": ">>",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "negative": "negate",
    "invert": "invert",
    "absolute": "abs",
}
_EQUALITIES = {"equal": operator.eq, "not_equal": operator.ne}
_LOGICAL = {"logical_and": "&", "logical_or": "|", "logical_xor": "^", "logical_not": "invert"}
_ALWAYS_BOOLEAN = {"==", "!=", "<", "<=", ">", ">=", "isin", "is_null", "bool"}
# These ask only about an object's shape, and an expression is a single object.
_SHAPES: dict[Any, Any] = {np.ndim: 0, np.shape: (), np.size: 1}


def _define_ufuncs() -> set[str]:
    """Adds an entry for each ufunc that is a function of its own, and returns their names."""
    safe = partial(checked, can_raise=False, is_method=False)
    entries = [
        safe(name, partial(ufuncs.numeric_type, type), partial(ufuncs.on_floats, name))
        for names, type in ((ufuncs.FLOAT_UFUNCS, pa.float64()), (ufuncs.TESTS, pa.bool_()))
        for name in names
    ]
    entries += [
        safe(name, rounding.whole_type, partial(rounding.to_whole, name))
        for name in rounding.WHOLE_UFUNCS
    ]
    entries += [
        checked(
            name,
            extremes.extreme_type,
            partial(extremes.extreme, name),
            is_method=False,
            takes_categories=True,
        )
        for name in ("minimum", "maximum", "fmin", "fmax")
    ]
    entries.append(safe("sign", ufuncs.sign_type, ufuncs.sign))
    FUNCTIONS.update((entry.name, entry) for entry in entries)
    return {entry.name for entry in entries}


_UFUNCS = _define_ufuncs()


def call_ufunc(
    call: Callable[..., ExprT],
    ufunc: np.ufunc,
    method: str,
    inputs: Sequence[Any],
    options: Mapping[str, Any],
) -> ExprT:
    """Implements `Expr.__array_ufunc__`. `call` builds a call from a name and arguments."""
    name = ufunc.__name__
    # Other libraries have ufuncs too, whose names may be NumPy's.
    if getattr(np, name, None) is not ufunc:
        raise _unsupported(f"the ufunc {name}")
    if method != "__call__":
        raise _unsupported(f"np.{name}.{method}")
    _refuse_options(name, options)
    if name in _OPERATORS or name in _UFUNCS:
        return call(_OPERATORS.get(name, name), *inputs)
    if name in _LOGICAL:
        return call(_LOGICAL[name], *(_as_condition(call, value) for value in inputs))
    if name in _EQUALITIES:
        # The operator refuses None. With NumPy's value on its left, it would come back here.
        left, right = inputs if _is_expression(inputs[0]) else reversed(inputs)
        equality: ExprT = _EQUALITIES[name](left, right)
        return equality
    if name == "square":
        return call("*", inputs[0], inputs[0])
    if name == "reciprocal":
        return call("/", 1, inputs[0])
    raise _unsupported(f"np.{name}")


def call_function(
    call: Callable[..., Any], function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Implements `Expr.__array_function__`."""
    if function in _SHAPES:
        return _SHAPES[function]
    if function is np.where and len(args) == 3:
        return call("where", _as_condition(call, args[0]), *args[1:])
    if function is np.clip:
        return _clip(call, *args, **kwargs)
    if function in (np.round, np.around):
        return _round(*args, **kwargs)
    raise _unsupported(f"{function.__module__}.{function.__name__}")


def _clip(
    call: Callable[..., Any], a: Any, a_min: Any = None, a_max: Any = None, **options: Any
) -> Any:
    """NumPy defines this by `maximum` and `minimum`, so unlike `Expr.clip` it passes NaN on."""
    bounds = {"maximum": options.pop("min", a_min), "minimum": options.pop("max", a_max)}
    _refuse_options("clip", options)
    for name, bound in bounds.items():
        a = a if bound is None else call(name, a, bound)
    return a


def _round(a: Any, decimals: int = 0, **options: Any) -> Any:
    _refuse_options("round", options)
    return a.round(decimals)


def _is_expression(value: Any) -> bool:
    return hasattr(value, "inputs")


@defines(
    checked(
        "bool",
        partial(ufuncs.numeric_type, pa.bool_()),
        ufuncs.is_nonzero,
        can_raise=False,
        is_method=False,
    )
)
def _as_condition(call: Callable[..., Any], value: Any) -> Any:
    """Tests for non-zero, as NumPy's logic does.

    Comparisons are left as they are, so that the planner and the readers still recognize them.
    """

    def name_of(part: Any) -> str:
        return getattr(part, "function", "")

    def operands(part: Any) -> Sequence[Any]:
        return part.inputs if name_of(part) in _LOGICAL.values() else ()

    leaves = (part for part in post_order([value], operands) if not operands(part))
    if _is_expression(value) and all(name_of(leaf) in _ALWAYS_BOOLEAN for leaf in leaves):
        return value
    return call("bool", value)


def _refuse_options(name: str, options: Mapping[str, Any]) -> None:
    for option, value in options.items():
        if value is not None:
            raise TypeError(f"np.{name} does not take {option}= with an expression")


def _unsupported(function: str) -> TypeError:
    return TypeError(
        f"{function} does not take expressions: use an aggregate such as mr.sum to combine rows,"
        " or map_batches to call any function on NumPy arrays"
    )
