"""Applies a function of numbers to vector columns, element by element."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from mrgraph.data import arrays, columns
from mrgraph.functions import values
from mrgraph.functions.values import Operand, Value, from_numpy, valid_rows


def are_among(*operands: Operand) -> bool:
    return any(map(values.is_vector, operands))


def _width(*operands: Operand) -> int:
    widths: set[int] = {operand.type.list_size for operand in operands if values.is_vector(operand)}
    if len(widths) > 1:
        raise TypeError("the vectors differ in length")
    return widths.pop()


def type_by_element(typing_rule: Callable[..., pa.DataType], *operands: Operand) -> pa.DataType:
    """Returns the type that `by_element` gives for a function with this typing rule."""
    width = _width(*operands)
    elements = (values.column_of(x.type.value_type) if values.is_vector(x) else x for x in operands)
    return pa.list_(typing_rule(*elements), width)


def by_element(
    function: Callable[..., pa.Array], *operands: Value, required: int | None = None
) -> pa.Array:
    """Applies a function to vectors element by element. A scalar applies to its whole row.

    A row is null where an operand is, or with `required` where one of that many first operands is.
    """
    width, rows = _width(*operands), values.rows_of(*operands)
    valid = valid_rows(*operands[:required])

    def elements(operand: Value) -> Value:
        if not values.is_vector(operand):
            if values.is_constant(operand):
                return operand
            return columns.take(operand, np.arange(rows, dtype=np.uint32).repeat(width))
        flat = arrays.elements(values.as_array(operand, rows))
        used = valid_rows(operand, *operands[:required])
        if used is None:
            return flat
        # The elements under a null vector are arbitrary, so they are nulled and cannot raise.
        return flat.take(from_numpy(np.arange(len(flat), dtype=np.uint32), used.repeat(width)))

    flat = function(*map(elements, operands))
    type = pa.list_(flat.type, width)
    return pa.Array.from_buffers(type, rows, [values.bitmap(valid)], children=[flat])
