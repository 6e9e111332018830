"""Reads chosen fields from Thrift's compact protocol, in which a Parquet footer is written."""

from typing import Any

def read_struct(data: bytes, wanted: dict[int, Any]) -> dict[int, Any]:
    """Returns the wanted fields of the struct at the start of `data`, by their ids.

    `wanted` gives each field's form: `int`, `bytes`, another such dict, or a list of forms that a
    list's items take in rotation. A field of any other form is left out, and such an item becomes
    None. The form `slice` gives the place of any value in `data`. Damaged data raises ValueError.
    """

def struct_length(data: bytes) -> int:
    """Returns the length in bytes of the struct at the start of `data`, or raises ValueError."""
