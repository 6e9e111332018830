"""The canonical key encoding, and the type tags that the Python fallback encoder needs."""

from collections.abc import Callable
from typing import Any

INTEGER_PART_BITS: int
HUGE: bytes
COMPLEX: bytes
DATE: bytes
NAIVE: bytes
AWARE: bytes
TIME: bytes
DURATION: bytes
TUPLE: bytes
SET: bytes
INSTANCE: bytes

def encode_value(value: Any, fallback: Callable[[Any, int], bytes], depth: int, /) -> bytes:
    """Encodes one value at nesting level `depth`, calling `fallback` for what C++ cannot encode."""

def encode_integer_part(high: int, low: int, has_fraction: bool, /) -> bytes:
    """Encodes the integer part `high << 64 | low`, which must be below `2**INTEGER_PART_BITS`."""
