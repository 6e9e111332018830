"""Builds the graph of a screen.

Most results are small files, whose poses arrive in one batch and are clustered where they were
read. The poses of a large file, and all poses if they are pooled, are first shuffled by ligand.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

import mrgraph as mr
from mrgraph import col
from mrgraph.apps.screen import _clustering, _dense_cells, _first_pass
from mrgraph.apps.screen._earlier_outputs import named_folders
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


def build_graph(
    paths: Any,
    options: Options,
    format: str | None,
    encoding: str,
    keep: Callable[[mr.Table], mr.Table] | None = None,
) -> Graph:
    """Returns a screen's graph. `keep` may store its first pass, which is then a chain of maps."""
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
    keys = _dense_cells.key_columns(options.shifts) if options.threshold else {}
    rows = rows.select(*_READ_COLUMNS, "types", "coordinates", "error", **keys)
    named = named_folders(paths)
    errors, in_place, poses = (
        _first_pass.in_one_chain(rows, named, options, keep)
        if keep
        else _first_pass.in_branches(rows, named, options)
    )
    # Several ranks may each find an error in one large file, and may have read poses from it too.
    bad_files = errors.filter(col("is_large")).reduce(
        "file", _first_error, format="arrow", schema={"file": str, "reason": str}
    )
    unread = [errors.filter(~col("is_large")).select(SKIPPED_ORDER), bad_files]
    if options.strict:
        unread = [
            table.map_batches(_first_pass.raise_for_results, format="arrow", schema=table.schema)
            for table in unread
        ]
        # Every result must depend on this check, and they all depend on the bad files.
        bad_files = mr.concat(unread)

    parts = [] if options.pool else [in_place]
    pose_parts = list(map(_poses_of, parts))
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


def _poses_of(clustered: mr.Table) -> mr.Table:
    return clustered.filter(col("reason").is_null()).select(POSE_COLUMNS)


def _ligands_of(clustered: mr.Table) -> mr.Table:
    efficiency = mr.where(col("heavy_atoms") > 0, col("energy") / col("heavy_atoms"), None)
    best_poses = clustered.filter(~col("poses").is_null())
    return best_poses.assign(efficiency=efficiency).select(*LIGAND_COLUMNS, "leaders")


def _first_error(errors: pa.RecordBatch) -> pa.RecordBatch:
    first = errors.sort_by([("position", "ascending"), ("reason", "ascending")]).slice(0, 1)
    return first.select(SKIPPED_ORDER)
