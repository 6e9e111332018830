"""Reads the input files of `mrgraph octree`, in any mix of formats, as one Table of points."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import mrgraph as mr
from mrgraph.apps.octree._cube import AXES
from mrgraph.apps.octree._formats import FORMATS, POSE_FORMATS, format_of, is_archive
from mrgraph.apps.octree._hdf5 import list_datasets, points_dataset
from mrgraph.errors import Message, Option

_TEXT_OPTIONS = ("decimal", "thousands", "skip_rows", "skip_footer", "encoding")


@dataclass(frozen=True)
class Dialect:
    """The options for reading the files. `columns` holds names, or numbers that count from 1.

    The field names are those of the command's options, and are keys in a checkpoint's manifest.
    """

    format: str | None = None
    columns: Sequence[str] | None = None
    delimiter: str | None = None
    decimal: str = "."
    thousands: str | None = None
    skip_rows: int = 0
    skip_footer: int = 0
    header: bool | None = None
    comment: str = "#"
    nulls: Sequence[str] | None = None
    encoding: str = "utf-8"
    dataset: str | None = None


class Inputs:
    """The input files, grouped by format. They hold either poses or points, but not both."""

    def __init__(self, paths: Sequence[str], dialect: Dialect) -> None:
        """Collective. Lists the files, and determines their formats."""
        self.dialect = dialect
        self.files: list[str] = mr.read_files(paths).compute()
        runs = [(format, list(files)) for format, files in groupby(self.files, self._format_of)]
        # With a single format, the paths are kept as they were given, because the ranks can check a
        # folder or a glob faster than each of its files.
        self._paths_by_format = (
            {runs[0][0]: list(paths)} if len(runs) == 1 else _group_by_format(runs)
        )
        is_pose_format = {format in (*POSE_FORMATS, "tar") for format in self._paths_by_format}
        if len(is_pose_format) > 1:
            formats = ", ".join(self._paths_by_format)
            raise ValueError(f"poses and points cannot be clustered together: {formats}")
        self.are_poses = is_pose_format.pop()

    def _format_of(self, path: str) -> str:
        if format := self.dialect.format or format_of(path):
            return format
        if is_archive(path):
            return "tar"
        raise mr.InputError(
            Message(
                f"cannot infer the format of {path} from its name; leave the file out, or pass ",
                Option("format"),
                f" with one of {', '.join(FORMATS)}",
            )
        )

    def points(self, *, with_member_columns: bool = False) -> mr.Table:
        """Returns a Table with the columns `x`, `y` and `z`, and for poses also `formula`.

        `with_member_columns` adds `file`, `position` and `energy`, which `--members` writes.
        """
        tables = [
            self._read(format, paths, with_member_columns)
            for format, paths in self._paths_by_format.items()
        ]
        return tables[0] if len(tables) == 1 else mr.concat(tables)

    def _read(self, format: str, paths: list[str], with_member_columns: bool) -> mr.Table:
        """Reads the files of one format, with the columns that `points` returns."""
        # The leading spaces make a clash with a file's own column names unlikely.
        include_options: Any = (
            {"include_path": " file", "include_position": " position"}
            if with_member_columns
            else {}
        )
        if self.are_poses:
            table = mr.read_poses(
                paths,
                columns=[*AXES, "energy", "formula"],
                format=None if format == "tar" else format,
                encoding=self.dialect.encoding,
                **include_options,
            )
            axes: Sequence[str] = AXES
        elif format == "csv" or (format in ("xyz", "txt") and self.dialect.delimiter):
            table, axes = self._read_csv(paths, include_options)
        elif format in ("xyz", "txt"):
            table, axes = self._read_numbers(paths, include_options)
        elif format == "hdf5":
            table, axes = self._read_hdf5(paths, include_options)
        else:
            table, axes = self._read_binary(format, paths, include_options)
        selected = {axis: mr.col(name).cast(float) for axis, name in zip(AXES, axes, strict=True)}
        if self.are_poses:
            selected["formula"] = mr.col("formula")
        if with_member_columns:
            energy = _find_column("energy", table.columns or ())
            selected |= {"file": mr.col(" file"), "position": mr.col(" position")}
            selected["energy"] = (mr.col(energy) if energy else mr.lit(None)).cast(float)
        return table.select(**selected)

    def _read_csv(self, paths: list[str], include_options: Any) -> tuple[mr.Table, list[str]]:
        """Returns a Table of delimited text files, and the names of its coordinate columns."""
        dialect = self.dialect
        options = ("delimiter", "header", "nulls", *_TEXT_OPTIONS)
        read_options = {option: getattr(dialect, option) for option in options}
        names = mr.read_csv(paths, types=str, **read_options).columns or []
        axes = self._axis_columns(names, paths, by_position=dialect.header is False)
        numeric = [*axes, _find_column("energy", names) if include_options else None]
        types = {name: float if name in numeric else str for name in names}
        return mr.read_csv(paths, types=types, **read_options, **include_options), axes

    def _read_numbers(
        self, paths: list[str], include_options: Any
    ) -> tuple[mr.Table, Sequence[str]]:
        """Returns a Table of whitespace-separated numbers, and its coordinate columns' names."""
        options = ("comment", *_TEXT_OPTIONS)
        read_options = {option: getattr(self.dialect, option) for option in options}
        columns = self.dialect.columns
        if columns is None:
            return mr.read_numbers(paths, columns=AXES, **read_options, **include_options), AXES
        if all(map(str.isdecimal, columns)):
            names = [f"field {number}" for number in range(1, max(map(int, columns)) + 1)]
        else:
            names = mr.read_numbers(paths, **read_options).columns or []
        axes = self._axis_columns(names, paths)
        fields = [name if name in axes else None for name in names]
        return mr.read_numbers(paths, columns=fields, **read_options, **include_options), axes

    def _read_binary(
        self, format: str, paths: list[str], include_options: Any
    ) -> tuple[mr.Table, list[str]]:
        """Returns a Table of Parquet or .npy files, and the names of its coordinate columns."""
        read = mr.read_parquet if format == "parquet" else mr.read_npy
        schema: Any = read(paths).schema
        width = getattr(schema.types[0], "list_size", 0) if schema.names == ["value"] else 0
        if format == "npy" and width:
            names = [f"column {number + 1}" for number in range(width)]
            return read(paths, columns=names, **include_options), self._axis_columns(
                names, paths, by_position=True
            )
        return read(paths, **include_options), self._axis_columns(schema.names, paths)

    def _read_hdf5(self, paths: list[str], include_options: Any) -> tuple[mr.Table, list[str]]:
        """Returns a Table of HDF5 files, and the names of its coordinate columns."""
        files = [file for file in self.files if self._format_of(file) == "hdf5"]
        name, requested = self.dialect.dataset, self.dialect.columns or AXES
        first, datasets = files[0], list_datasets(files, name)
        if name not in datasets:
            prefix = f"{name.rstrip('/')}/" if name else ""
            found = [_find_column(prefix + axis.lstrip("/"), list(datasets)) for axis in requested]
            if all(found):
                separate = dict(zip(AXES, map(str, found), strict=True))
                return mr.read_hdf5(paths, separate, **include_options), list(AXES)
            name = points_dataset(first, datasets, requested)
        table, row = mr.read_hdf5(paths, {" row": name}, **include_options), mr.col(" row")
        schema: Any = table.schema
        width = getattr(schema.types[0], "list_size", 0)
        parts = {f"column {number + 1}": row[number] for number in range(width)}
        parts = parts or {field: row[field] for field in datasets[name][1] or ()}
        if len(parts) < len(AXES):
            raise mr.InputError(
                f"{first}, dataset {name!r} has the shape {datasets[name][0]}, but needs three or"
                " more numbers in each row"
            )
        axes = self._axis_columns(list(parts), paths, by_position=bool(width))
        needed = filter(None, [*axes, _find_column("energy", list(parts))])
        return table.assign(**{column: parts[column] for column in needed}), axes

    def _axis_columns(
        self, names: Sequence[str], paths: list[str], by_position: bool = False
    ) -> list[str]:
        """Returns the names of the columns that hold x, y and z.

        Unless the dialect selects them, they are the columns with those names, or the first three
        columns if `by_position` is true.
        """
        requested = self.dialect.columns or (("1", "2", "3") if by_position else AXES)
        name_by_number = {str(number): name for number, name in enumerate(names, 1)}
        axis_columns = []
        for column in requested:
            if not (name := _find_column(column, names) or name_by_number.get(column)):
                raise mr.InputError(
                    Message(
                        f"{paths[0]} has no column {column!r}, only {list(names)!r:.200}; select"
                        " the x, y and z columns by name or number with ",
                        Option("columns"),
                        ", and skip any title lines with ",
                        Option("skip_rows"),
                    )
                )
            axis_columns.append(name)
        return axis_columns


def _group_by_format(runs: list[tuple[str, list[str]]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for format, files in runs:
        groups.setdefault(format, []).extend(files)
    return groups


def _find_column(requested: str, names: Sequence[str]) -> str | None:
    """Returns the name in `names` that matches `requested`, or None.

    An exact match wins. Otherwise, exactly one name must match when letter case and surrounding
    whitespace are ignored.
    """
    matches = [name for name in names if name.strip().casefold() == requested.casefold()]
    return requested if requested in names else matches[0] if len(matches) == 1 else None
