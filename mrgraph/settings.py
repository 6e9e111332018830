"""The settings of a context, and the parsers for their values.

Each setting comes from an argument of `Context`, or else from the environment variable
`MRGRAPH_<NAME>`, or else from the default in `Settings`.
"""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
# These sizes determine the default send buffer.
_MIN_BUFFER_BYTES, _MAX_BUFFER_BYTES = 8 << 20, 64 << 20
_BUFFER_BYTES_PER_HOST = 128 << 20
_BUFFER_BYTES_PER_DESTINATION = 64 << 10
_BOOLEAN_WORDS = dict.fromkeys(["1", "true", "yes", "on"], True) | dict.fromkeys(
    ["0", "false", "no", "off"], False
)


class Settings(NamedTuple):
    """The resolved settings of a context, which `docs/api.md` describes.

    Sizes are in bytes and times are in seconds. None leaves the choice to the runtime.
    """

    memory: int | None = None
    buffer: int | None = None
    block: int = 1 << 20
    combiner: Literal["pipeline", "naive", "off"] = "pipeline"
    garbage: int = 2 * 4096
    spill_dir: str | None = None
    timeout: float | None = None
    progress: bool | None = None
    compile: Literal["auto", "always", "off"] = "auto"
    balance: Literal["auto", "off"] = "auto"


def send_buffer(settings: Settings, hosts: Sequence[int], memory: int) -> int:
    """Returns the size of each rank's send buffer, which is at most an eighth of `memory`.

    `hosts` has the host of each rank. By default, the ranks of a host split a fixed total, because
    they share its CPU caches. But the buffer must also hold a reasonably large message for each
    destination.
    """
    preferred = max(
        _BUFFER_BYTES_PER_HOST // hosts.count(0), _BUFFER_BYTES_PER_DESTINATION * len(hosts)
    )
    default = min(max(preferred, _MIN_BUFFER_BYTES), _MAX_BUFFER_BYTES)
    return max(min(settings.buffer or default, memory // 8), 1)


def parse_size(size: int | float | str, min_bytes: int = 1) -> int:
    """Returns the bytes in a number or in text such as `256MB`. Units are powers of 1024."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?)\s*([kmgt]?)(?:i?b)?", str(size).strip().lower())
    if not match or float(match[1]) * _UNITS[match[2]] < min_bytes:
        raise ValueError(f"expected {min_bytes} or more bytes, as a number or text such as '256MB'")
    return int(float(match[1]) * _UNITS[match[2]])


def _one_of(*modes: str) -> Callable[[str], str]:
    def parse(mode: str) -> str:
        if mode not in modes:
            raise ValueError(f"expected {', '.join(map(repr, modes[:-1]))} or {modes[-1]!r}")
        return mode

    return parse


def _parse_seconds(seconds: float | str) -> float:
    if not float(seconds) > 0:
        raise ValueError("expected a positive number of seconds")
    return float(seconds)


def _parse_boolean(value: bool | str) -> bool:
    if str(value).lower() not in _BOOLEAN_WORDS:
        raise ValueError("expected on or off")
    return _BOOLEAN_WORDS[str(value).lower()]


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "memory": parse_size,
    "buffer": parse_size,
    "block": parse_size,
    "combiner": _one_of("pipeline", "naive", "off"),
    "garbage": lambda size: parse_size(size, min_bytes=0),
    "spill_dir": os.path.abspath,
    "timeout": _parse_seconds,
    "progress": _parse_boolean,
    "compile": _one_of("auto", "always", "off"),
    "balance": _one_of("auto", "off"),
}


def resolve_settings(**arguments: Any) -> Settings:
    """Returns the settings. For an argument that is None, the environment or a default is used."""
    parsed = {}
    for name, parse in _PARSERS.items():
        source, value = name, arguments.get(name)
        if value is None:
            source = f"MRGRAPH_{name.upper()}"
            value = os.environ.get(source) or None
        if value is not None:
            try:
                parsed[name] = parse(value)
            except ValueError as error:
                raise ValueError(f"{source}={value!r}: {error}") from None
    return Settings(**parsed)
