"""Collections read from files.

Building one is not collective: it checks the arguments and paths, and a Table's columns are taken
from the head of its first files. The files are listed anew for each run.
"""

from __future__ import annotations

import codecs
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from mrgraph.api.bag_and_table import Bag, Table
from mrgraph.api.checkpoints import open_checkpoint
from mrgraph.api.lazy import File
from mrgraph.functions.constants import arrow_type
from mrgraph.ir import scan
from mrgraph.ir.node import caller_origin
from mrgraph.runtime.io.sources.paths import absolute, files_of

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"
Errors: TypeAlias = Literal["strict", "replace", "ignore", "backslashreplace"]

_ERRORS = ("strict", "replace", "ignore", "backslashreplace")


def read_text(
    paths: Paths,
    *,
    delimiter: str = "\n",
    lines_per_record: int = 1,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Bag[Any]:
    """The lines of text files, without their endings.

    `paths` is a file, a folder, a glob or a list of these. A record ends at each `delimiter`, or is
    `lines_per_record` lines. CRLF is read as LF, unless the delimiter has a CR. `encoding` and
    `errors` are as for `open`. With `include_path` or `include_position`, a record becomes the
    tuple `(record, path, position)`, with only the parts asked for.
    """
    if not isinstance(delimiter, str) or not delimiter:
        raise ValueError(f"delimiter must be text that is not empty, not {delimiter!r}")
    lines = _at_least(1, "lines_per_record", lines_per_record)
    if lines > 1 and delimiter != "\n":
        raise ValueError("pass delimiter= or lines_per_record=, not both")
    format = scan.Text(delimiter=delimiter, lines_per_record=lines, **_decoding(encoding, errors))
    return Bag(_scan("read_text", format, _found(paths), include_path, include_position))


def read_json(
    paths: Paths,
    *,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Bag[Any]:
    """The values of JSON Lines files, one a line. Blank lines are skipped."""
    format = scan.Json(**_decoding(encoding, errors))
    return Bag(_scan("read_json", format, _found(paths), include_path, include_position))


def read_files(paths: Paths) -> Bag[str]:
    """The absolute paths of files, shared among the ranks by size, for a reader of your own."""
    return Bag(_scan("read_files", scan.Files(), _found(paths), False, False))


def read_csv(
    paths: Paths,
    *,
    types: Any = None,
    delimiter: str | None = None,
    header: bool | None = None,
    columns: Sequence[str] | None = None,
    skip_rows: int = 0,
    decimal: str = ".",
    quote: str | None = '"',
    nulls: Sequence[str] | None = None,
    keep_empty_rows: bool = False,
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """The rows of CSV files.

    `types` is one type for all columns, or a dict for some; the others are inferred from the first
    megabyte. The delimiter is a comma unless given. Each file starts with a header, after
    `skip_rows` lines, unless `columns` gives the names or `header` is False. `nulls` lists what
    marks a missing value when unquoted; by default text is never null, and in other columns an
    empty field, NA, N/A and NULL are. `include_path` and `include_position` add the columns `path`
    and `position`, or a column of the name given.
    """
    from mrgraph.runtime.io.sources.csv_schema import describe

    separator = "," if delimiter is None else delimiter
    for option, mark in ("delimiter", separator), ("quote", '"' if quote is None else quote):
        if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii()) or mark in "\0\r\n":
            raise ValueError(f"{option} must be one ASCII character within a line, not {mark!r}")
    if separator == quote:
        raise ValueError("delimiter and quote must differ")
    if header not in (None, True, False) or isinstance(header, int) != isinstance(header, bool):
        raise ValueError(f"header is True or False, not {header!r}; skip_rows= passes over lines")
    format = scan.Csv(
        fields=_names(columns) if columns is not None else (),
        renamed=columns is not None,
        header=columns is None if header is None else header,
        delimiter=separator,
        quote=quote,
        decimal=_decimal_mark(decimal),
        skip_rows=_at_least(0, "skip_rows", skip_rows),
        nulls=None if nulls is None else (nulls,) if isinstance(nulls, str) else tuple(nulls),
        keep_empty_rows=keep_empty_rows,
        **_decoding(encoding, errors),
    )
    if types is None or isinstance(types, Mapping | pa.Schema):
        pairs = (
            zip(types.names, types.types, strict=True) if isinstance(types, pa.Schema) else types
        )
        types = {name: arrow_type(type) for name, type in dict(pairs or {}).items()}
    else:
        types = arrow_type(types)
    found = _found(paths)
    format = describe(
        format,
        files_of(found),
        types,
        delimiter_given=delimiter is not None,
        header_given=header is not None,
    )
    return Table(_scan("read_csv", format, found, include_path, include_position))


def read_numbers(
    paths: Paths,
    *,
    columns: Sequence[str | None] | None = None,
    comment: str | None = "#",
    skip_rows: int = 0,
    decimal: str = ".",
    encoding: str = "utf-8",
    errors: Errors = "strict",
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """Columns of float64, from lines of numbers between spaces or tabs.

    `columns` names the leading fields of a line (None skips one), and the rest are ignored. A first
    line without numbers is a header: if it has all the names, in any letter case, it says which
    fields they are. Each character of `comment` starts a comment. Blank lines are skipped.
    """
    from mrgraph.runtime.io.sources.numbers_source import describe

    marks = comment or ""
    if not marks.isascii() or any(c.isalnum() or c.isspace() or c in "+-.," for c in marks):
        raise ValueError(f"comment must be punctuation that no number has, not {comment!r}")
    format = scan.Numbers(
        fields=_names(columns, gaps=True) if columns is not None else (),
        comment=marks,
        decimal=_decimal_mark(decimal),
        skip_rows=_at_least(0, "skip_rows", skip_rows),
        **_decoding(encoding, errors),
    )
    found = _found(paths)
    format = describe(format, files_of(found))
    return Table(_scan("read_numbers", format, found, include_path, include_position))


def read_parquet(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """The rows of Parquet files. Only the columns and row groups that the job needs are read."""
    from mrgraph.runtime.io.sources.parquet import describe

    found = _found(paths)
    format = describe(files_of(found), None if columns is None else _names(columns))
    return Table(_scan("read_parquet", format, found, include_path, include_position))


def read_npy(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """The rows of NumPy .npy files.

    `columns` has a name for each column of a 2-D array, or one name for a vector column of them
    all. By default the one column is `value`. A structured array gives a column for each field.
    """
    from mrgraph.runtime.io.sources.npy import describe

    found = _found(paths)
    format = describe(next(files_of(found)), None if columns is None else _names(columns))
    return Table(_scan("read_npy", format, found, include_path, include_position))


def read_poses(
    paths: Paths,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """A row for each pose in the output of docking programs: `x`, `y`, `z` and `energy`.

    `x`, `y` and `z` are the least-squares slopes, over the ligand's atoms, of y on x, z on y and z
    on x. A slope that is not defined is null, and so is an energy that the file does not give.
    `format` is "pdbqt", "dlg", "pdb", "sdf", "mol2" or "rows"; by default each file's name says.
    """
    from mrgraph.runtime.io.sources.poses import describe

    if format is not None and format not in scan.POSE_FORMATS:
        raise ValueError(f"format must be one of {scan.POSE_FORMATS}, not {format!r}")
    found = _found(paths)
    poses = describe(scan.Poses(kind=format, **_decoding(encoding, "strict")), files_of(found))
    return Table(_scan("read_poses", poses, found, include_path, include_position))


def read_checkpoint(path: File) -> Any:
    """The Bag or Table that `checkpoint` stored, in its order, on any number of ranks.

    Python objects in a Bag are unpickled, so trust a checkpoint as you would a script.
    """
    node, is_table = open_checkpoint(path)
    return Table(node) if is_table else Bag(node)


def _found(paths: Paths) -> tuple[str, ...]:
    listed = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    if not listed or "" in listed:
        raise ValueError(f"expected one or more paths, not {paths!r}")
    found = tuple(absolute(os.fsdecode(path)) for path in listed)
    for path in found:
        next(files_of([path]))
    return found


def _scan(
    verb: str, format: scan.Format, paths: tuple[str, ...], path: bool | str, position: bool | str
) -> scan.Scan:
    taken = list(format.names or ())

    def added(default: str, option: bool | str) -> str | None:
        if not option:
            return None
        name = option if isinstance(option, str) else default
        if name in taken:
            raise ValueError(f"there is a column {name!r} already; pass include_{default}='NAME'")
        taken.append(name)
        return name

    return scan.Scan(
        origin=caller_origin(verb),
        format=format,
        paths=paths,
        path_column=added("path", path),
        position_column=added("position", position),
    )


def _decoding(encoding: str, errors: str) -> dict[str, Any]:
    if errors not in _ERRORS:
        raise ValueError(f"errors must be one of {_ERRORS}, not {errors!r}")
    "".encode(encoding)  # Refuses codecs that are unknown, or not for text.
    return {"encoding": codecs.lookup(encoding).name.removesuffix("-sig"), "errors": errors}


def _names(columns: Sequence[str | None], gaps: bool = False) -> tuple[Any, ...]:
    listed = (columns,) if isinstance(columns, str) else tuple(columns)
    names = [name for name in listed if name is not None or not gaps]
    if not names or not all(isinstance(name, str) for name in names) or len({*names}) < len(names):
        raise ValueError(f"columns must be one or more names that differ, not {columns!r}")
    return listed


def _decimal_mark(decimal: str) -> str:
    if decimal not in (".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}")
    return decimal


def _at_least(least: int, option: str, value: int) -> int:
    if operator.index(value) < least:
        raise ValueError(f"{option} must be {least} or more, not {value}")
    return operator.index(value)
