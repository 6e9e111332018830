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
    """One entry in the table of expression functions, `ir.function_table.FUNCTIONS`.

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
    # Takes a call's options, and says whether they keep it from raising in spite of `can_raise`.
    is_safe_with: Callable[..., bool] | None = None
    # Takes the types of the arguments, and answers in place of `can_raise` where they are known.
    can_raise_on: Callable[..., bool] | None = None
    # The share of rows that the planner expects a filter on this function to keep.
    selectivity: float = 0.5
    # The field of `Machine` that gives its seconds per row in the cost model.
    cost: str = "row"
    # Whether plans show it as `x.name(y)` or as `name(x, y)`. Operators are shown as in Python.
    is_method: bool = True
    # The names and defaults of its last options. Plans show those that differ, as keywords.
    keywords: tuple[tuple[str, Any], ...] = ()
    # Whether it gets ordered categories as they are. Other functions get their plain values.
    takes_categories: bool = False
    # For a function that short-circuits: takes the first argument, and returns for each later
    # argument the rows that need it. Other rows must not raise in that argument.
    needed_rows: Callable[[pa.Array], list[Mask]] | None = None


def checked(
    name: str,
    typing_rule: Callable[..., pa.DataType],
    kernel: Callable[..., pa.Array],
    nulls: Nulls = Nulls.PROPAGATE,
    **traits: Any,
) -> Function:
    """Makes an entry whose kernel may assume that the typing rule has accepted its arguments.

    Where a schema is known only at run time, nothing else applies the rule.
    """

    def checked_kernel(*operands: Any) -> pa.Array:
        typing_rule(*operands)
        return kernel(*operands)

    return Function(name, typing_rule, nulls, checked_kernel, **traits)


def require(operand: Operand, accepts: Callable[[Operand], bool], expected: str) -> None:
    """Raises TypeError unless the operand is accepted, or has only nulls."""
    if not (pa.types.is_null(operand.type) or accepts(operand)):
        raise TypeError(f"expected {expected}")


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
