"""Prepares ordered categories for the functions that depend on their order or that keep it.

Every other function gets their plain values.
"""

import contextlib

import pyarrow as pa

from mrgraph.data import categories, promotion
from mrgraph.data.categories import Categories
from mrgraph.functions import values
from mrgraph.functions.values import Operand


def as_values(operand: Operand) -> Operand:
    """Returns the operand with plain values in place of any categories."""
    if not categories.are_in(operand.type):
        return operand
    if isinstance(operand, pa.Field):
        return values.column_of(categories.value_type(operand.type))
    return categories.to_values(operand)


def comparable(left: Operand, right: Operand) -> tuple[Operand, Operand]:
    """Returns operands whose plain order is that of any categories among these two."""
    types = [side.type for side in (left, right) if isinstance(side.type, Categories)]
    has_null_side = pa.types.is_null(left.type) or pa.types.is_null(right.type)
    if has_null_side or all(type.is_ascending for type in types):
        return as_values(left), as_values(right)
    type = categories.common_type(types)
    categories.check_order(type, "the column")
    return _positions(left, type), _positions(right, type)


def _positions(operand: Operand, type: Categories) -> Operand:
    if values.is_constant(operand):
        return categories.to_positions(_as_category(operand, type), "")[0]
    if not isinstance(operand.type, Categories):
        raise TypeError(
            "ordered categories compare only with their like: cast them to"
            f" {type.storage_type} to compare their plain values"
        )
    if isinstance(operand, pa.Field):
        return values.column_of(pa.int32())
    return categories.to_positions(type.wrap_array(operand.storage), "")


def _as_category(constant: pa.Scalar, type: Categories) -> pa.Array:
    """Returns an array of the constant. Raises TypeError unless it is one of the categories."""
    array = values.as_array(constant, 1)
    with contextlib.suppress(ValueError, NotImplementedError):
        promotion.common_type("", [array.type, type.storage_type])
        return promotion.cast(array, type)
    raise TypeError(f"{constant.as_py()!r} is not one of the categories")


def shared_categories(left: Operand, right: Operand) -> Categories | None:
    """Returns the categories that hold every value of two alternatives, if there are such."""
    types = [side.type for side in (left, right) if isinstance(side.type, Categories)]
    if not types or types[0].storage_type != types[-1].storage_type:
        return None
    type = categories.common_type(types)
    for side in (left, right):
        if isinstance(side.type, Categories) or pa.types.is_null(side.type):
            continue
        if not values.is_constant(side):
            return None
        try:
            _as_category(side, type)
        except TypeError:
            return None
    return type
