"""The options that several commands share, and the argument types that validate their values."""

import argparse
import os
from collections.abc import Callable
from decimal import Decimal


def at_least(minimum: int) -> Callable[[str], int]:
    """Returns an argument type for integers of `minimum` or more."""

    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be {minimum} or more, not {text}")
        return int(text)

    return integer


def fraction(text: str) -> Decimal:
    """Parses a number as a Decimal, so that it is not rounded."""
    float(text)  # Raises the ValueError that argparse expects. Decimal raises another type.
    return Decimal(text)


def output_file(path: str) -> str:
    """Checks that a path names a file in an existing folder, so that a long job is not wasted."""
    if not path or os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"expected the name of a file, not the folder {path!r}")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise argparse.ArgumentTypeError(f"there is no folder {folder!r}")
    return path


def add_encoding(add: Callable[..., argparse.Action]) -> None:
    """Adds --encoding, given the `add_argument` of a parser or a group."""
    add(
        "--encoding",
        metavar="NAME",
        type=encoding,
        default="utf-8",
        help="the encoding of the files (default: utf-8)",
    )


def encoding(name: str) -> str:
    """Checks that a name is that of a text encoding."""
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return name
