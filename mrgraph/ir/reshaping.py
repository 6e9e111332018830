"""The map steps of `Table.drop` and `Table.explode`."""

import pyarrow as pa

from mrgraph.functions import lists
from mrgraph.ir.map import Names, Step
from mrgraph.ir.node import frozen


@frozen
class Drop(Step):
    """Removes columns from a Table whose full list of columns is unknown before the run."""

    names: tuple[str, ...]
    # Whether it is an error if one of them does not exist.
    strict: bool

    def label(self) -> str:
        return f"drop {', '.join(self.names)}"


@frozen
class Explode(Step):
    """Gives a row for each element of the lists in some columns, and repeats the other columns."""

    names: tuple[str, ...]
    # Whether an empty list, and whether a null list, gives one row with a null.
    empty_as_null: bool
    keep_nulls: bool

    def label(self) -> str:
        return f"explode {', '.join(self.names)}"

    def columns(self, names: Names) -> Names:
        return names

    def output_schema(self, schema: pa.Schema | None) -> pa.Schema | None:
        if schema is None:
            return None
        return pa.schema(
            (field.name, _element_type(field) if field.name in self.names else field.type)
            for field in schema
        )


def _element_type(field: pa.Field) -> pa.DataType:
    try:
        return lists.value_type(field)
    except TypeError as error:
        raise TypeError(f"cannot explode: {error}; column {field.name!r} is {field.type}") from None
