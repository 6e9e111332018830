"""Quantities and labels as people read them."""

_BYTE_UNITS = ("B", "KB", "MB", "GB", "TB", "PB")
_COUNT_UNITS = ("", "k", "M", "G", "T", "P")


def _scaled(value: float, base: int, units: tuple[str, ...]) -> str:
    """Three significant digits, in the largest unit that leaves a whole part."""
    power = 0
    while value >= 999.5 and power + 1 < len(units):
        value, power = value / base, power + 1
    return f"{value:.3g} {units[power]}".rstrip()


def size(count: float) -> str:
    """Bytes, in powers of 1024 as the settings take them."""
    return _scaled(round(count), 1024, _BYTE_UNITS)


def number(count: float) -> str:
    return f"{count:,.0f}" if count < 100_000 else _scaled(count, 1000, _COUNT_UNITS)


def counted(count: float, noun: str) -> str:
    return f"{number(count)} {noun}{'' if round(count) == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e3:.2f} ms"
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def printable(text: str) -> str:
    """Control characters as Python escapes: XML forbids them, and terminals obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
