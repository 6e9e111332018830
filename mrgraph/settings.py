"""A context's settings: given as arguments, else as MRGRAPH_<NAME>, else the defaults here."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_LEAST_BUFFER, _LARGEST_BUFFER, _BUFFERS_A_HOST = 8 << 20, 64 << 20, 128 << 20
_BUFFER_A_DESTINATION = 64 << 10
_SWITCHES = dict.fromkeys(["1", "true", "yes", "on"], True) | dict.fromkeys(
    ["0", "false", "no", "off"], False
)


@dataclass(frozen=True)
class Settings:
    """Sizes are bytes and times are seconds. None leaves the choice to the runtime."""

    memory: int | None = None
    buffer: int | None = None
    block: int = 1 << 20
    combiner: Literal["pipeline", "naive", "off"] = "pipeline"
    garbage: int = 2 * 4096
    spill_dir: str | None = None
    timeout: float | None = None
    progress: bool | None = None


def send_buffer(settings: Settings, hosts: Sequence[int], memory: int) -> int:
    """The `buffer` setting as it applies.

    Ranks that share a host share its caches too, but each destination needs a message's worth.
    """
    wanted = max(_BUFFERS_A_HOST // hosts.count(0), _BUFFER_A_DESTINATION * len(hosts))
    default = min(max(wanted, _LEAST_BUFFER), _LARGEST_BUFFER)
    return max(min(settings.buffer or default, memory // 8), 1)


def parse_size(size: int | float | str, least: int = 1) -> int:
    """Bytes, from a number or from text such as `256MB`. Units are powers of 1024."""
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?)\s*([kmgt]?)(?:i?b)?", str(size).strip().lower())
    if not match or float(match[1]) * _UNITS[match[2]] < least:
        raise ValueError(f"expected {least} or more bytes, as a number or text such as '256MB'")
    return int(float(match[1]) * _UNITS[match[2]])


def _parse_combiner(mode: str) -> str:
    if mode not in ("pipeline", "naive", "off"):
        raise ValueError("expected 'pipeline', 'naive' or 'off'")
    return mode


def _parse_seconds(seconds: float | str) -> float:
    if not float(seconds) > 0:
        raise ValueError("expected a positive number of seconds")
    return float(seconds)


def _parse_switch(switch: bool | str) -> bool:
    if str(switch).lower() not in _SWITCHES:
        raise ValueError("expected on or off")
    return _SWITCHES[str(switch).lower()]


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "memory": parse_size,
    "buffer": parse_size,
    "block": parse_size,
    "combiner": _parse_combiner,
    "garbage": lambda size: parse_size(size, least=0),
    "spill_dir": os.path.abspath,
    "timeout": _parse_seconds,
    "progress": _parse_switch,
}


def resolve_settings(**given: Any) -> Settings:
    chosen = {}
    for name, parse in _PARSERS.items():
        source, value = name, given.get(name)
        if value is None:
            source = f"MRGRAPH_{name.upper()}"
            value = os.environ.get(source) or None
        if value is not None:
            try:
                chosen[name] = parse(value)
            except ValueError as error:
                raise ValueError(f"{source}={value!r}: {error}") from None
    return Settings(**chosen)
