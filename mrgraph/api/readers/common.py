"""Helpers that the read functions share, to check their arguments and build the scan node."""

from __future__ import annotations

import codecs
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, TypeAlias, get_args

from mrgraph.ir.node import caller_origin
from mrgraph.ir.scan import Scan, Source
from mrgraph.runtime.io.sources.paths import (
    absolute_pattern,
    check_any_has_files,
    check_has_files,
    not_plain_files,
)

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"
Errors: TypeAlias = Literal["strict", "replace", "ignore", "backslashreplace"]
OnError: TypeAlias = Literal["raise", "skip"]

_ERROR_HANDLERS = ("strict", "replace", "ignore", "backslashreplace")


def checked_on_error(on_error: OnError) -> bool:
    """Returns whether bad files are to be skipped."""
    if on_error not in get_args(OnError):
        raise ValueError(f"on_error must be 'raise' or 'skip', not {on_error!r}")
    return on_error == "skip"


def file_options(paths: Paths, on_error: OnError) -> dict[str, Any]:
    """Validates `paths` and `on_error`, and returns them as keyword arguments for a source."""
    if not checked_on_error(on_error):
        return {"paths": checked_paths(paths)}
    absolute_paths = _absolute_paths(paths)
    check_any_has_files(absolute_paths)
    return {"paths": absolute_paths, "skips_bad_files": True}


def checked_paths(paths: Paths, check: Callable[[str], None] = check_has_files) -> tuple[str, ...]:
    """Returns the paths in absolute form. Raises if one of them matches no file."""
    absolute_paths = _absolute_paths(paths)
    for path in not_plain_files(absolute_paths):
        check(path)
    return absolute_paths


def _absolute_paths(paths: Paths) -> tuple[str, ...]:
    items = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    if not items or "" in items:
        raise ValueError(f"expected one or more paths, not {paths!r}")
    return tuple(absolute_pattern(os.fsdecode(path)) for path in items)


def scan_node(
    verb: str,
    source: Source,
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Scan:
    """Returns the node that reads a source for the public function named `verb`."""
    used_names = list(source.column_names or ())

    def add_column(default: str, option: bool | str) -> str | None:
        if not option:
            return None
        name = option if isinstance(option, str) else default
        if name in used_names:
            raise ValueError(f"there is a column {name!r} already; pass include_{default}='NAME'")
        used_names.append(name)
        return name

    return Scan(
        origin=caller_origin(verb),
        source=source,
        path_column=add_column("path", include_path),
        position_column=add_column("position", include_position),
    )


def decoding_options(encoding: str, errors: str) -> dict[str, Any]:
    """Validates `encoding` and `errors`, and returns them as keyword arguments for a source."""
    if errors not in _ERROR_HANDLERS:
        raise ValueError(f"errors must be one of {_ERROR_HANDLERS}, not {errors!r}")
    "".encode(encoding)  # Raises if the codec is unknown, or is not a text encoding.
    return {"encoding": codecs.lookup(encoding).name.removesuffix("-sig"), "errors": errors}


def checked_names(columns: Sequence[str | None], allow_none: bool = False) -> tuple[Any, ...]:
    """Returns column names as a tuple. Raises unless they are one or more distinct strings."""
    items = (columns,) if isinstance(columns, str) else tuple(columns)
    names = [name for name in items if name is not None or not allow_none]
    if not names or not all(isinstance(name, str) for name in names) or len({*names}) < len(names):
        raise ValueError(f"columns must be one or more distinct names, not {columns!r}")
    return items


def checked_decimal(decimal: str) -> str:
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    return decimal


def at_least(minimum: int, option: str, value: int) -> int:
    """Returns an option's value as an int. Raises if the value is below `minimum`."""
    if operator.index(value) < minimum:
        raise ValueError(f"{option} must be {minimum} or more, not {value}")
    return operator.index(value)
