from collections.abc import Callable
from typing import Any

WHOLE_BITS: int
HUGE: bytes
COMPLEX: bytes
DATE: bytes
NAIVE: bytes
AWARE: bytes
TIME: bytes
DURATION: bytes
SET: bytes
INSTANCE: bytes

def encode_value(value: Any, rare: Callable[[Any, int], bytes], depth: int, /) -> bytes: ...
def encode_whole(high: int, low: int, has_fraction: bool, /) -> bytes: ...
