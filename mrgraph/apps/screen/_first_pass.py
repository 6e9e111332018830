"""The part of a screen that works on the poses where they are read, before any shuffle.

It sorts the rows into three kinds: errors, the clustered poses of small files, and the packed poses
that must first be brought together.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import mrgraph as mr
from mrgraph import col
from mrgraph.apps.screen import _clustering
from mrgraph.apps.screen._earlier_outputs import without_outputs
from mrgraph.apps.screen._options import Options

# `read_poses` starts the error of a receptor or a note with these words.
NOT_A_RESULT = "is not a docking result"

_ERRORS = pa.schema(
    {"file": pa.string(), "position": pa.int64(), "is_large": pa.bool_(), "reason": pa.string()}
)


class FirstPass(NamedTuple):
    errors: mr.Table
    # This is not used if the poses are pooled.
    clustered: mr.Table
    packed: mr.Table


def in_branches(rows: mr.Table, named: list[str], options: Options) -> FirstPass:
    """Returns a branch of the graph for each kind of row."""
    is_in_large_file = col("poses_in_file").is_null()
    errors = rows.filter(~col("error").is_null())
    errors = errors.select("file", "position", is_large=is_in_large_file, reason=col("error"))
    poses = rows.filter(col("error").is_null()).drop("error")
    schema = _clustering.packed_schema(poses.schema)
    return FirstPass(
        errors.map_batches(partial(without_outputs, named), format="arrow", schema=_ERRORS),
        # Only the first function after the reader sees whole files, since its result may be cut.
        poses.filter(~is_in_large_file).map_batches(
            partial(_cluster_small_files, named, options), format="arrow", schema=_clustering.SCHEMA
        ),
        (poses if options.pool else poses.filter(is_in_large_file)).map_batches(
            partial(_pack_poses, named), format="arrow", schema=schema
        ),
    )


def in_one_chain(
    rows: mr.Table, named: list[str], options: Options, keep: Callable[[mr.Table], mr.Table]
) -> FirstPass:
    """Returns what `in_branches` does, by way of one Table that `keep` stores.

    That Table has the columns of all kinds, and a row has nulls in those of the others.
    """
    schemas = _ERRORS, _clustering.SCHEMA, _clustering.packed_schema(rows.drop("error").schema)
    types = {field.name: field.type for schema in schemas for field in schema}
    schema = pa.schema(types | {"kind": pa.int8()})
    # Each option is a keyword, so that a refusal to resume names the one that has changed.
    function = partial(screen_poses, named, schema, **options._asdict())
    stored = keep(rows.map_batches(function, format="arrow", schema=schema))
    return FirstPass(
        *(stored.filter(col("kind") == kind).select(s.names) for kind, s in enumerate(schemas))
    )


def screen_poses(named: list[str], schema: pa.Schema, rows: pa.RecordBatch, **given: Any) -> Any:
    options = Options(**given)
    is_error, is_large = pc.is_valid(rows["error"]), pc.is_null(rows["poses_in_file"])
    columns = [rows["file"], rows["position"], is_large, rows["error"]]
    errors = without_outputs(named, pa.record_batch(columns, schema=_ERRORS).filter(is_error))
    if options.strict:
        raise_for_results(errors.filter(pc.invert(errors["is_large"])))
    poses = rows.drop_columns("error")
    poses = poses.filter(pc.invert(is_error)) if pc.any(is_error).as_py() else poses
    is_moved = pc.or_(pc.is_null(poses["poses_in_file"]), bool(options.pool))
    moved = poses.filter(is_moved)
    staying = poses.filter(pc.invert(is_moved)) if len(moved) else poses
    kinds = [
        dict(zip(errors.column_names, errors.columns, strict=True)),
        _cluster_small_files(named, options, staying) if len(staying) else {},
        _pack_poses(named, moved) if len(moved) else {},
    ]
    return pa.Table.from_batches([_widened(*each, schema) for each in enumerate(kinds)])


def _widened(kind: int, columns: dict[str, pa.Array], schema: pa.Schema) -> pa.RecordBatch:
    rows = len(columns.get("file", ()))
    columns = columns | {"kind": pa.array(np.full(rows, kind, np.int8))}
    arrays = [columns[f.name] if f.name in columns else pa.nulls(rows, f.type) for f in schema]
    return pa.record_batch(arrays, schema=schema)


def _pack_poses(named: list[str], poses: pa.RecordBatch) -> dict[str, pa.Array]:
    return _clustering.pack_atoms(without_outputs(named, poses))


def _cluster_small_files(named: list[str], options: Options, poses: pa.RecordBatch) -> Any:
    packed = _pack_poses(named, poses)
    batch = pa.RecordBatch.from_arrays(list(packed.values()), list(packed))
    return _clustering.cluster_files(options, batch) if len(batch) else _clustering.no_rows()


def raise_for_results(errors: pa.RecordBatch) -> pa.RecordBatch:
    """Raises the first error that is a docking result's. Returns the errors if there is none."""
    for error in errors.to_pylist():
        if not error["reason"].startswith(NOT_A_RESULT):
            raise mr.InputError(f"{error['file']}: {error['reason']}")
    return errors
