"""What the read functions share: checking their arguments, and building the scan node."""

from __future__ import annotations

import codecs
import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

from mrgraph.ir.node import caller_origin
from mrgraph.ir.scan import Scan, Source
from mrgraph.runtime.io.sources.paths import absolute, files_of

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"
Errors: TypeAlias = Literal["strict", "replace", "ignore", "backslashreplace"]

_ERRORS = ("strict", "replace", "ignore", "backslashreplace")


def checked_paths(paths: Paths) -> tuple[str, ...]:
    """Returns the paths in absolute form. Raises if one of them matches no file."""
    listed = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    if not listed or "" in listed:
        raise ValueError(f"expected one or more paths, not {paths!r}")
    found = tuple(absolute(os.fsdecode(path)) for path in listed)
    for path in found:
        next(files_of([path]))
    return found


def scan_node(
    verb: str,
    source: Source,
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Scan:
    """Returns the node that reads a source for the public function named `verb`."""
    taken = list(source.column_names or ())

    def added(default: str, option: bool | str) -> str | None:
        if not option:
            return None
        name = option if isinstance(option, str) else default
        if name in taken:
            raise ValueError(f"there is a column {name!r} already; pass include_{default}='NAME'")
        taken.append(name)
        return name

    return Scan(
        origin=caller_origin(verb),
        source=source,
        path_column=added("path", include_path),
        position_column=added("position", include_position),
    )


def decoding_options(encoding: str, errors: str) -> dict[str, Any]:
    if errors not in _ERRORS:
        raise ValueError(f"errors must be one of {_ERRORS}, not {errors!r}")
    "".encode(encoding)  # Refuses codecs that are unknown, or not for text.
    return {"encoding": codecs.lookup(encoding).name.removesuffix("-sig"), "errors": errors}


def checked_names(columns: Sequence[str | None], gaps: bool = False) -> tuple[Any, ...]:
    listed = (columns,) if isinstance(columns, str) else tuple(columns)
    names = [name for name in listed if name is not None or not gaps]
    if not names or not all(isinstance(name, str) for name in names) or len({*names}) < len(names):
        raise ValueError(f"columns must be one or more names that differ, not {columns!r}")
    return listed


def checked_decimal(decimal: str) -> str:
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    return decimal


def at_least(least: int, option: str, value: int) -> int:
    if operator.index(value) < least:
        raise ValueError(f"{option} must be {least} or more, not {value}")
    return operator.index(value)
