"""Formats sizes, counts, durations and labels for people to read."""

from collections.abc import Sequence

_MAX_NAMED_FUNCTIONS = 4
_BYTE_UNITS = ("B", "KB", "MB", "GB", "TB", "PB")
_COUNT_UNITS = ("", "k", "M", "G", "T", "P")


def _scaled(value: float, base: int, units: tuple[str, ...]) -> str:
    """Formats a value to three significant digits, in the first unit that keeps it below 1000."""
    power = 0
    while value >= 999.5 and power + 1 < len(units):
        value, power = value / base, power + 1
    return f"{value:.3g} {units[power]}".rstrip()


def size(count: float) -> str:
    """Formats a number of bytes. Units are powers of 1024, as they are in the settings."""
    return _scaled(round(count), 1024, _BYTE_UNITS)


def number(count: float) -> str:
    """Formats a count: in full below 100,000, and with a unit such as k or M from there on."""
    return f"{count:,.0f}" if count < 100_000 else _scaled(count, 1000, _COUNT_UNITS)


def counted(count: float, noun: str) -> str:
    """Formats a count with its noun, such as "1 rank" or "2 ranks"."""
    return f"{number(count)} {noun}{'' if round(count) == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e3:.2f} ms"
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def prediction(seconds: float, functions: Sequence[str]) -> str:
    """Formats a predicted time, or names the first few functions that it would leave out."""
    if not functions:
        return f"predicted {duration(seconds)}"
    others = ["more"] if len(functions) > _MAX_NAMED_FUNCTIONS else []
    *first, last = map(printable, [*functions[:_MAX_NAMED_FUNCTIONS], *others])
    return f"time depends on {', '.join(first)} and {last}" if first else f"time depends on {last}"


def printable(text: str) -> str:
    """Escapes control characters as Python does, since XML forbids them and terminals obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
