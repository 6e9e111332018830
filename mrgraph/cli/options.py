"""Types of arguments that several commands take."""

import argparse
import os
from collections.abc import Callable


def at_least(least: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be {least} or more, not {text}")
        return int(text)

    return integer


def output_file(path: str) -> str:
    """Refuses before a long job what could not be written after it."""
    if not path or os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"expected the name of a file, not the folder {path!r}")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise argparse.ArgumentTypeError(f"there is no folder {folder!r}")
    return path


def encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not an encoding of text") from None
    return name
