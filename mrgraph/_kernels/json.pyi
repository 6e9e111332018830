"""Helps Python's `json` module: finds where values end in text, and named tuples in objects."""

from typing import Any

def complete_length(text: bytes, in_array: bool, /) -> int:
    """Returns the length of the complete JSON values at the start of the text.

    If `in_array`, the values are an array's elements, and the length includes the comma or the
    closing bracket after the last one. It may instead end just after a syntax error.
    """

def has_tuple_subclass(value: Any, /) -> bool:
    """Returns whether the value, or anything in its lists, tuples and dicts, is an instance of a
    subclass of `tuple`.
    """
