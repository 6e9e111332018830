"""The definition of an expression function: all that the API, planner and runtime know of it."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import pyarrow as pa

from mrgraph.functions.values import Mask, Operand, arrow


class Nulls(enum.Enum):
    """How a function treats null arguments."""

    # The result is null wherever an argument is null. The kernel never gets an argument of Arrow's
    # null type, because the evaluator then makes the column of nulls itself.
    PROPAGATE = enum.auto()
    # The result is never null.
    NEVER = enum.auto()
    # The kernel decides, as `fill_null` and three-valued logic do.
    CUSTOM = enum.auto()


class Function(NamedTuple):
    """One entry in the table of expression functions, which is in `ir/expr.py`.

    The typing rule and the kernel both take a call's arguments and then its options. A constant
    argument is a `pyarrow.Scalar`, but at least one argument is always a column. The kernel gets a
    column as an array, and the typing rule gets it as a `pyarrow.Field`.
    """

    name: str
    # Returns the type of the kernel's result, or raises TypeError for unsupported arguments.
    typing_rule: Callable[..., pa.DataType]
    nulls: Nulls
    kernel: Callable[..., pa.Array]
    # Whether some values make it raise. The planner moves only filters that cannot raise.
    can_raise: bool = True
    # The share of rows that the planner expects a filter on this function to keep.
    selectivity: float = 0.5
    # The field of `Machine` that gives its seconds per row in the cost model.
    cost: str = "row"
    # Whether plans show it as `x.name(y)` or as `name(x, y)`. Operators are shown as in Python.
    is_method: bool = True
    # Whether it gets ordered categories as they are. Other functions get their plain values.
    takes_categories: bool = False
    # For a function that short-circuits: takes the first argument, and returns for each later
    # argument the rows that need it. Other rows must not raise in that argument.
    needed_rows: Callable[[pa.Array], list[Mask]] | None = None


def returns(
    type: pa.DataType, accepts: Callable[[Operand], bool] | None = None
) -> Callable[..., pa.DataType]:
    """Makes a typing rule with a fixed result. Each argument must be accepted, or be all null."""

    def typing_rule(*operands: Any) -> pa.DataType:
        for operand in operands:
            is_argument = isinstance(operand, pa.Field | pa.Scalar)
            if accepts and is_argument and not (pa.types.is_null(operand.type) or accepts(operand)):
                raise TypeError("these types are not supported")
        return type

    return typing_rule


def arrow_kernel(name: str, *option_names: str) -> Callable[..., pa.Array]:
    """Makes a kernel of a `pyarrow.compute` function, which gets the options under these names."""

    def kernel(*operands: Any) -> pa.Array:
        count = len(operands) - len(option_names)
        options = dict(zip(option_names, operands[count:], strict=True))
        return arrow(name, *operands[:count], **options)

    return kernel
