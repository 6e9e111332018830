"""Builds the graph of a screen.

Most results are small files, whose poses arrive in one batch and are clustered where they were
read. The poses of a large file, and all poses if they are pooled, are first shuffled by ligand.
"""

from __future__ import annotations

import os
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

import mrgraph as mr
from mrgraph import col
from mrgraph.apps.screen import _clustering, _dense_cells
from mrgraph.apps.screen._earlier_outputs import named_folders, without_outputs
from mrgraph.apps.screen._options import Options

POSE_COLUMNS = ["ligand", "file", "position", "energy", "cluster", "rmsd"]
LIGAND_COLUMNS = [
    *("ligand", "file", "poses", "heavy_atoms", "clusters"),
    *("energy", "efficiency", "position", "cluster_size"),
    *("largest_size", "largest_energy", "largest_position"),
]
# A null energy sorts last.
RANKING = ["energy", "ligand", "file", "position"]
SKIPPED_ORDER = ["file", "reason"]
# `read_poses` starts the error of a receptor or a note with these words.
NOT_A_RESULT = "is not a docking result"

_READ_COLUMNS = [
    *("ligand", "file", "position", "energy", "heavy_atoms"),
    *("offset", "length", "poses_in_file"),
]
_KEYS_BY_POOL = {None: ["file", "ligand"], "name": ["ligand"], "all": ["pool"]}


class Graph(NamedTuple):
    """The lazy results of a screen. Only the poses are in a defined order.

    A list stands for its Tables one after the other. Writing them apart needs no shuffle.
    """

    # Besides LIGAND_COLUMNS, these have `leaders`, which describes each cluster.
    ligands: list[mr.Table]
    poses: list[mr.Table]
    skipped: mr.Table


def build_graph(paths: Any, options: Options, format: str | None, encoding: str) -> Graph:
    paths = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    slopes = ["x", "y", "z"] if options.threshold else []
    rows = mr.read_poses(
        paths,
        columns=[*_READ_COLUMNS, "types", "coordinates", *slopes],
        format=format,
        encoding=encoding,
        pseudo_atoms=True,
        include_error=True,
    )
    named, is_in_large_file = named_folders(paths), col("poses_in_file").is_null()
    errors = rows.filter(~col("error").is_null())
    errors = errors.select("file", "position", is_large=is_in_large_file, reason=col("error"))
    errors = errors.map_batches(
        partial(without_outputs, named), format="arrow", schema=errors.schema
    )
    # Several ranks may each find an error in one large file, and may have read poses from it too.
    bad_files = errors.filter(col("is_large")).reduce(
        "file", _first_error, format="arrow", schema={"file": str, "reason": str}
    )
    unread = [errors.filter(~col("is_large")).select(SKIPPED_ORDER), bad_files]
    if options.strict:
        unread = [
            table.map_batches(_raise_for_results, format="arrow", schema=table.schema)
            for table in unread
        ]
        # Every result must depend on this check, and they all depend on the bad files.
        bad_files = mr.concat(unread)

    keys = _dense_cells.key_columns(options.shifts) if options.threshold else {}
    poses = rows.filter(col("error").is_null())
    poses = poses.select(*_READ_COLUMNS, "types", "coordinates", **keys)
    parts, pose_parts = [], []
    if not options.pool:
        # Only the first function after the reader sees whole files, since its result may be cut.
        in_place = poses.filter(~is_in_large_file).map_batches(
            partial(_cluster_in_place, named, options), format="arrow", schema=_clustering.SCHEMA
        )
        parts.append(in_place)
        pose_parts.append(_poses_of(in_place))
        poses = poses.filter(is_in_large_file)
    schema = _clustering.packed_schema(poses.schema)
    poses = poses.map_batches(partial(_pack, named), format="arrow", schema=schema)
    poses = poses.merge(bad_files.select("file"), "file", "anti", strategy="broadcast")
    shuffled = (poses.assign(pool=0) if options.pool == "all" else poses).reduce(
        _KEYS_BY_POOL[options.pool],
        partial(_clustering.cluster_groups, options),
        format="arrow",
        schema=_clustering.SCHEMA,
        batched=True,
    )
    parts.append(shuffled)
    pose_parts.append(_poses_of(shuffled).sort(["file", "position"]))

    refused = [part.filter(~col("reason").is_null()).select(SKIPPED_ORDER) for part in parts]
    return Graph(list(map(_ligands_of, parts)), pose_parts, mr.concat([*unread, *refused]))


def _pack(named: list[str], poses: pa.RecordBatch) -> dict[str, pa.Array]:
    return _clustering.pack_atoms(without_outputs(named, poses))


def _cluster_in_place(named: list[str], options: Options, poses: pa.RecordBatch) -> Any:
    packed = _pack(named, poses)
    batch = pa.RecordBatch.from_arrays(list(packed.values()), list(packed))
    return _clustering.cluster_files(options, batch) if len(batch) else _clustering.no_rows()


def _poses_of(clustered: mr.Table) -> mr.Table:
    return clustered.filter(col("reason").is_null()).select(POSE_COLUMNS)


def _ligands_of(clustered: mr.Table) -> mr.Table:
    efficiency = mr.where(col("heavy_atoms") > 0, col("energy") / col("heavy_atoms"), None)
    best_poses = clustered.filter(~col("poses").is_null())
    return best_poses.assign(efficiency=efficiency).select(*LIGAND_COLUMNS, "leaders")


def _first_error(errors: pa.RecordBatch) -> pa.RecordBatch:
    first = errors.sort_by([("position", "ascending"), ("reason", "ascending")]).slice(0, 1)
    return first.select(SKIPPED_ORDER)


def _raise_for_results(errors: pa.RecordBatch) -> pa.RecordBatch:
    """Raises the first error that is a docking result's. Returns the errors if there is none."""
    for error in errors.to_pylist():
        if not error["reason"].startswith(NOT_A_RESULT):
            raise mr.InputError(f"{error['file']}: {error['reason']}")
    return errors
