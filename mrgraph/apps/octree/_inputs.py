"""From files of any format to one Table of points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import mrgraph as mr
from mrgraph.apps.octree._cube import AXES
from mrgraph.apps.octree._formats import FORMATS, POSE_FORMATS, format_of
from mrgraph.errors import Message, Option


@dataclass(frozen=True)
class Dialect:
    """How files are written. `columns` are names, or numbers from 1."""

    format: str | None = None
    columns: Sequence[str] | None = None
    delimiter: str | None = None
    decimal: str = "."
    skip_rows: int = 0
    header: bool | None = None
    comment: str = "#"
    nulls: Sequence[str] | None = None
    encoding: str = "utf-8"


class Inputs:
    def __init__(self, paths: Sequence[str], dialect: Dialect) -> None:
        """Collective."""
        self.dialect = dialect
        self.files: list[str] = mr.read_files(paths).compute()
        runs = [(format, list(files)) for format, files in groupby(self.files, self._format_of)]
        # A folder or a glob is cheaper for ranks to check than each of its files.
        self._groups = {runs[0][0]: list(paths)} if len(runs) == 1 else _by_format(runs)
        kinds = {format in POSE_FORMATS for format in self._groups}
        if len(kinds) > 1:
            formats = ", ".join(self._groups)
            raise ValueError(f"poses and points cannot be clustered together: {formats}")
        self.are_poses = kinds.pop()

    def _format_of(self, path: str) -> str:
        if format := self.dialect.format or format_of(path):
            return format
        raise mr.InputError(
            Message(
                f"the name of {path} does not tell its format; leave it out, or pass ",
                Option("format"),
                f" with one of {', '.join(FORMATS)}",
            )
        )

    def points(self, *, with_places: bool = False) -> mr.Table:
        """`x`, `y` and `z`; with places, also `file`, `position` and `energy`."""
        tables = [self._read(format, paths, with_places) for format, paths in self._groups.items()]
        return tables[0] if len(tables) == 1 else mr.concat(tables)

    def _read(self, format: str, paths: list[str], with_places: bool) -> mr.Table:
        # Names that no file is likely to use.
        places = {"include_path": " file", "include_position": " position"} if with_places else {}
        if format in POSE_FORMATS:
            table = mr.read_poses(paths, format=format, encoding=self.dialect.encoding, **places)
            axes: Sequence[str] = AXES
        elif format == "csv" or (format in ("xyz", "txt") and self.dialect.delimiter):
            table, axes = self._read_csv(paths, places)
        elif format in ("xyz", "txt"):
            table, axes = self._read_numbers(paths, places)
        else:
            table, axes = self._read_binary(format, paths, places)
        kept = {axis: mr.col(name).cast(float) for axis, name in zip(AXES, axes, strict=True)}
        if with_places:
            energy = _named("energy", table.columns or ())
            kept |= {"file": mr.col(" file"), "position": mr.col(" position")}
            kept["energy"] = (mr.col(energy) if energy else mr.lit(None)).cast(float)
        return table.select(**kept)

    def _read_csv(self, paths: list[str], places: Any) -> tuple[mr.Table, list[str]]:
        dialect = self.dialect
        options = ("delimiter", "decimal", "skip_rows", "header", "nulls", "encoding")
        given = {option: getattr(dialect, option) for option in options}
        names = mr.read_csv(paths, types=str, **given).columns or []
        axes = self._choose(names, paths, by_place=dialect.header is False)
        numeric = [*axes, _named("energy", names) if places else None]
        types = {name: float if name in numeric else str for name in names}
        return mr.read_csv(paths, types=types, **given, **places), axes

    def _read_numbers(self, paths: list[str], places: Any) -> tuple[mr.Table, Sequence[str]]:
        options = ("comment", "decimal", "skip_rows", "encoding")
        given = {option: getattr(self.dialect, option) for option in options}
        columns = self.dialect.columns
        if columns is None:
            return mr.read_numbers(paths, columns=AXES, **given, **places), AXES
        if all(map(str.isdecimal, columns)):
            names = [f"field {number}" for number in range(1, max(map(int, columns)) + 1)]
        else:
            names = mr.read_numbers(paths, **given).columns or []
        axes = self._choose(names, paths)
        fields = [name if name in axes else None for name in names]
        return mr.read_numbers(paths, columns=fields, **given, **places), axes

    def _read_binary(
        self, format: str, paths: list[str], places: Any
    ) -> tuple[mr.Table, list[str]]:
        read = mr.read_parquet if format == "parquet" else mr.read_npy
        schema: Any = read(paths).schema
        width = getattr(schema.types[0], "list_size", 0) if schema.names == ["value"] else 0
        if format == "npy" and width:
            names = [f"column {number + 1}" for number in range(width)]
            return read(paths, columns=names, **places), self._choose(names, paths, by_place=True)
        return read(paths, **places), self._choose(schema.names, paths)

    def _choose(self, names: Sequence[str], paths: list[str], by_place: bool = False) -> list[str]:
        """The columns that hold x, y and z."""
        wanted = self.dialect.columns or (("1", "2", "3") if by_place else AXES)
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        chosen = []
        for column in wanted:
            if not (name := _named(column, names) or numbered.get(column)):
                raise mr.InputError(
                    Message(
                        f"{paths[0]} has no column {column!r}, but {list(names)!r:.200}; name or"
                        " number those of x, y and z with ",
                        Option("columns"),
                        ", and pass over any title lines with ",
                        Option("skip_rows"),
                    )
                )
            chosen.append(name)
        return chosen


def _by_format(runs: list[tuple[str, list[str]]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for format, files in runs:
        groups.setdefault(format, []).extend(files)
    return groups


def _named(wanted: str, names: Sequence[str]) -> str | None:
    """That name; else the only one that differs from it just in letter case or outer blanks."""
    alike = [name for name in names if name.strip().casefold() == wanted.casefold()]
    return wanted if wanted in names else alike[0] if len(alike) == 1 else None
