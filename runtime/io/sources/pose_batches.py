"""Collects the poses of several files, and makes them into batches of `read_poses`'s columns."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import poses as kernel
from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.functions.values import bitmap, from_numpy
from mrgraph.ir.scan import ScanRequest
from mrgraph.runtime.io.sources.paths import storable_path

_POINT = pa.list_(pa.float64(), 3)
# The source's own columns. The scan's path and position columns give `file` and `position`.
COLUMN_TYPES = dict.fromkeys(("x", "y", "z", "energy"), pa.float64()) | {
    "ligand": pa.string(),
    "heavy_atoms": pa.int64(),
    "formula": pa.string(),
    "types": pa.list_(pa.string()),
    "coordinates": pa.list_(_POINT),
    "text": pa.string(),
    "offset": pa.int64(),
    "length": pa.int64(),
    "poses_in_file": pa.int64(),
}
ERROR = "error"


class _Run(NamedTuple):
    """Adjacent rows of one file."""

    path: str
    first_position: int
    rows: int
    # The number of poses in the file if these are all of them, and otherwise -1.
    poses_in_file: int
    # Where in the file the parser's text starts, or -1 unless that text is the file's own bytes.
    start: int = -1
    # A run with an error is one row that stands for no pose.
    error: str | None = None


class PoseBatcher:
    """The rows that have been parsed, but not yet yielded. Parsers add to `rows`."""

    def __init__(self, request: ScanRequest, pseudo_atoms: bool) -> None:
        self._names: list[str] = request.schema.names
        self._path_column, self._position_column = request.path_column, request.position_column
        self.rows = kernel.Rows(self._names, pseudo_atoms)
        self._runs: list[_Run] = []
        self._rows_in_runs = 0

    @property
    def unassigned_rows(self) -> int:
        """The number of rows that have been parsed since the last call of `assign`."""
        return len(self.rows) - self._rows_in_runs

    def assign(self, path: str, first_position: int, is_whole_file: bool, start: int) -> int:
        """Says which file the latest rows came from, and returns their number."""
        if rows := self.unassigned_rows:
            poses_in_file = rows if is_whole_file else -1
            self._runs.append(_Run(path, first_position, rows, poses_in_file, start))
            self._rows_in_runs += rows
        return rows

    def drop_unassigned(self) -> None:
        """Removes all that has been parsed since the last call of `assign`."""
        self.rows.truncate(self._rows_in_runs)

    def add_error(self, path: str, position: int, is_whole_file: bool, error: str) -> None:
        """Replaces the unassigned rows by one that has only a file's error."""
        self.drop_unassigned()
        self.rows.add_blank()
        poses_in_file = 0 if is_whole_file else -1
        self._runs.append(_Run(path, position, 1, poses_in_file, error=storable_path(error)))
        self._rows_in_runs += 1

    def take(self) -> Batch:
        """Removes all rows, which must have been assigned, and returns them."""
        runs, rows, buffers = self._runs, self._rows_in_runs, self.rows.take()
        self._runs, self._rows_in_runs = [], 0
        counts = [run.rows for run in runs]
        is_pose = None
        if any(run.error for run in runs):
            is_pose = np.repeat([not run.error for run in runs], counts)

        def for_each_row(texts: list[str]) -> pa.Array:
            run_of_row = np.repeat(np.arange(len(runs), dtype=np.uint32), counts)
            return columns.take(columns.pack(texts), run_of_row)

        named = {}
        for name in self._names:
            if name == ERROR:
                errors = for_each_row([run.error or "" for run in runs])
                named[name] = _only(errors, np.zeros(rows, bool) if is_pose is None else ~is_pose)
            elif name == "poses_in_file":
                poses = np.repeat([run.poses_in_file for run in runs], counts)
                named[name] = from_numpy(poses, _unless_all(poses >= 0))
            elif name in ("offset", "length"):
                starts = np.repeat([run.start for run in runs], counts)
                values = buffers[name] + starts if name == "offset" else buffers[name]
                named[name] = from_numpy(values, _unless_all(starts >= 0))
            else:
                named[name] = _parsed_column(name, buffers, is_pose)
        if self._path_column:
            named[self._path_column] = for_each_row([storable_path(run.path) for run in runs])
        if self._position_column:
            shifts = [run.first_position for run in runs] - (np.cumsum(counts) - counts)
            positions = np.repeat(shifts, counts) + np.arange(rows)
            named[self._position_column] = columns.from_numbers(positions)
        return Batch(named, rows)


def _parsed_column(
    name: str, buffers: dict[str, Any], is_pose: NDArray[np.bool_] | None
) -> pa.Array:
    type, values = COLUMN_TYPES[name], buffers[name]
    if type == pa.float64():
        # The row of an error has no finite value.
        return from_numpy(values, _unless_all(np.isfinite(values)))
    if type == pa.int64():
        return from_numpy(values, is_pose)
    if type == pa.string():
        return _only(_valid_strings(*values), is_pose)
    if name == "types":
        atoms = columns.from_buffers(pa.string(), len(values[0]) - 1, *values)
    else:
        numbers = columns.from_numbers(values)
        atoms = pa.Array.from_buffers(_POINT, len(values) // 3, [None], children=[numbers])
    offsets = buffers["atom_offsets"]
    lists = [bitmap(is_pose), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(type, len(offsets) - 1, lists, children=[atoms])


def _valid_strings(offsets: NDArray[np.int32], data: NDArray[np.uint8]) -> pa.Array:
    """Returns the strings, with an escape such as `\\xe9` for each byte that is not UTF-8."""
    strings = columns.from_buffers(pa.string(), len(offsets) - 1, offsets, data)
    if data.max(initial=0) < 0x80:
        return strings
    values = columns.to_list(strings.view(pa.binary()))
    return columns.pack([value.decode(errors="backslashreplace") for value in values])


def _unless_all(is_valid: NDArray[np.bool_]) -> NDArray[np.bool_] | None:
    """Returns None if all values are valid, so that their array needs no bitmap."""
    return None if is_valid.all() else is_valid


def _only(strings: pa.Array, is_valid: NDArray[np.bool_] | None) -> pa.Array:
    """Returns strings without nulls, with those made null that are not valid."""
    buffers = [bitmap(is_valid), *strings.buffers()[1:]]
    return pa.Array.from_buffers(strings.type, len(strings), buffers)
