"""Clusters the poses of all the ligands in a batch at once.

The poses are put in order by ligand and then by energy. A *place* is an index into that order, so
a ligand's best pose has its first place, and its clusters' leaders come in the order of their
numbers.
"""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pyarrow as pa

import mrgraph as mr
from mrgraph._kernels import rmsd as kernel
from mrgraph.apps.screen import _dense_cells
from mrgraph.apps.screen._arrays import (
    Floats,
    Integers,
    run_bounds,
    run_numbers,
    sort_order,
    sorted_codes,
    take,
    to_arrow,
    to_numpy,
)
from mrgraph.apps.screen._options import Options

_LEADER = pa.struct(
    {"file": pa.string(), "position": pa.int64(), "energy": pa.float64()}
    | {"offset": pa.int64(), "length": pa.int64(), "size": pa.int64()}
)
# The result has a row for each pose. Only a ligand's best pose has values from `poses` on. A ligand
# that cannot be clustered has just a row for each of its files, with the `reason`.
SCHEMA = pa.schema(
    {"ligand": pa.string(), "file": pa.string(), "position": pa.int64(), "energy": pa.float64()}
    | {"heavy_atoms": pa.int64(), "cluster": pa.int64(), "rmsd": pa.float64()}
    | {"reason": pa.string(), "poses": pa.int64(), "clusters": pa.int64()}
    | {"cluster_size": pa.int64(), "largest_size": pa.int64(), "largest_energy": pa.float64()}
    | {"largest_position": pa.int64(), "leaders": pa.list_(_LEADER)}
)
_MAX_THREADS = 8
_LISTS = ("types", "coordinates")
_PACKED_FIELDS = {"composition": pa.string(), "atoms": pa.large_binary(), "is_usable": pa.uint8()}


def packed_schema(schema: Any) -> pa.Schema:
    """Returns the columns that `pack_atoms` gives for these."""
    kept = [field for field in schema if field.name not in _LISTS]
    return pa.schema([*kept, *_PACKED_FIELDS.items()])


def pack_atoms(poses: pa.RecordBatch) -> dict[str, pa.Array]:
    """Replaces the lists of types and coordinates by the flat columns that the kernel takes."""
    atom_offsets = to_numpy(poses["types"].offsets, np.int32)
    atom_offsets = atom_offsets - atom_offsets[0]
    coordinates = to_numpy(poses["coordinates"].flatten().flatten(), np.float64)
    offsets, text, atoms, is_usable = kernel.pack(
        atom_offsets, poses["types"].flatten(), coordinates
    )
    byte_offsets = (atom_offsets + np.arange(len(atom_offsets))) * 3 * atoms.itemsize
    packed = {name: poses[name] for name in poses.column_names if name not in _LISTS}
    for name, buffers in ("composition", (offsets, text)), ("atoms", (byte_offsets, atoms)):
        parts = [None, *map(pa.py_buffer, buffers)]
        packed[name] = pa.Array.from_buffers(_PACKED_FIELDS[name], len(poses), parts)
    return packed | {"is_usable": to_arrow(is_usable.view(np.uint8))}


def no_rows() -> dict[str, pa.Array]:
    return {field.name: pa.nulls(0, field.type) for field in SCHEMA}


def cluster_files(options: Options, poses: pa.RecordBatch) -> dict[str, pa.Array]:
    """Clusters a batch of whole files, each with its poses in order."""
    # Two names that are not UTF-8 may look alike, so a file is told by its first pose.
    files = np.cumsum(to_numpy(poses["position"], np.int64) == 0)
    assert (np.bincount(files)[files] == to_numpy(poses["poses_in_file"], np.int64)).all()
    return _cluster(poses, files << 32 | sorted_codes(poses["ligand"]), files, options)


def cluster_groups(options: Options, poses: pa.RecordBatch) -> dict[str, pa.Array]:
    """Clusters a batch of whole ligands, with their poses in any order."""
    files = sorted_codes(poses["file"])
    ligands = np.zeros_like(files) if options.pool == "all" else sorted_codes(poses["ligand"])
    return _cluster(poses, ligands if options.pool else files << 32 | ligands, files, options)


def _cluster(
    poses: pa.RecordBatch, ligands: Integers, files: Integers, options: Options
) -> dict[str, pa.Array]:
    """Clusters the poses that have equal numbers in `ligands`. `files` breaks ties in energy."""
    energies = to_numpy(poses["energy"], np.float64, np.nan)
    order = sort_order(ligands, energies, files, to_numpy(poses["position"], np.int64))
    bounds = run_bounds(ligands[order])
    reasons = _reasons_to_skip(poses, order, bounds, files)
    if reasons:
        if options.strict:
            row, reason = min(reasons.items())
            raise mr.InputError(f"{poses['file'][row].as_py()}: {reason}")
        order = order[~np.isin(ligands[order], ligands[list(reasons)])]
        bounds = run_bounds(ligands[order])

    atoms = poses["composition"], poses["atoms"], order, bounds
    if options.threshold:
        leaders = _dense_cells.leaders(poses, order, bounds, options.threshold, options.shifts)
        distances = kernel.distances(*atoms, leaders)
    else:
        leaders, distances = kernel.cluster(*atoms, options.tolerance, _threads())
    return _describe(poses, order, bounds, leaders, distances, reasons)


def _threads() -> int:
    """Returns the threads for a ligand with very many poses. Other ranks mostly wait for it."""
    return min(len(os.sched_getaffinity(0)), _MAX_THREADS)


def _reasons_to_skip(
    poses: pa.RecordBatch, order: Integers, bounds: Integers, files: Integers
) -> dict[int, str]:
    """Returns why each ligand cannot be clustered, if so, by a row from each of its files."""

    def value(name: str, row: int) -> Any:
        return poses[name][row].as_py()

    def describe(row: int, with_file: bool) -> str:
        place = f"the pose at position {value('position', row)}"
        return f"{place} of {value('file', row)}" if with_file else place

    faults = kernel.mismatches(poses["composition"], poses["atoms"], order, bounds)
    unusable = np.flatnonzero(to_numpy(poses["is_usable"], np.uint8)[order] == 0)
    ligands, first = np.unique(np.searchsorted(bounds, unusable, "right") - 1, return_index=True)
    faults[ligands] = unusable[first]
    reasons: dict[int, str] = {}
    for ligand in np.flatnonzero(faults >= 0):
        row, best = int(order[faults[ligand]]), int(order[bounds[ligand]])
        rows = order[bounds[ligand] : bounds[ligand + 1]]
        row_of_each_file = rows[np.unique(files[rows], return_index=True)[1]].tolist()
        pose = describe(row, is_pooled := len(row_of_each_file) > 1)
        if value("is_usable", row):
            fault = (
                f"its poses do not have the same atoms: {pose} has {value('composition', row)},"
                f" but {describe(best, is_pooled)} has {value('composition', best)}"
            )
        elif value("composition", row):
            fault = f"{pose} is not finite, is over 2000 across, or lies beyond 1e9"
        else:
            fault = f"{pose} has no atoms"
        reason = f"the ligand {value('ligand', best)} is left out, because {fault}"
        reasons |= dict.fromkeys(row_of_each_file, reason)
    return reasons


def _describe(
    poses: pa.RecordBatch,
    order: Integers,
    bounds: Integers,
    leaders: Integers,
    distances: Floats,
    reasons: dict[int, str],
) -> dict[str, Any]:
    """Returns the columns of SCHEMA, with the rows in their order in `poses`.

    `leaders` has the place of each pose's leader, or -1 for a pose that is in no cluster.
    """

    # Each array below has a last item for "none", which an index of -1 picks.
    def or_none(values: Any, none: Any = -1) -> Any:
        return np.append(values, none)

    firsts, ligand_at = bounds[:-1], run_numbers(bounds)
    # The clusters of all ligands are numbered together at first.
    is_leader = leaders == np.arange(len(order))
    leader_places = np.flatnonzero(is_leader)
    cluster_bounds = np.searchsorted(leader_places, bounds)
    cluster_at = or_none(np.cumsum(is_leader) - 1)[leaders]
    sizes = np.bincount(cluster_at[cluster_at >= 0], minlength=len(leader_places))
    # A stable sort leaves the better of two clusters of one size first.
    by_size = np.lexsort((-sizes, ligand_at[leader_places]))
    largest = np.where(np.diff(cluster_bounds) > 0, or_none(by_size)[cluster_bounds[:-1]], -1)

    place_of_row = np.full(len(poses), -1)
    place_of_row[order] = np.arange(len(order))
    reason_of_row = np.full(len(poses), -1)
    reason_of_row[list(reasons)] = np.arange(len(reasons))
    rows = np.flatnonzero((place_of_row >= 0) | (reason_of_row >= 0))
    places = place_of_row[rows]
    ligands = or_none(ligand_at)[places]
    is_best = (places >= 0) & (or_none(firsts)[ligands] == places)
    best_of = to_arrow(ligands, is_best)

    def for_best(values: Integers) -> pa.Array:
        return to_arrow(values, values >= 0).take(best_of)

    def of_largest(name: str) -> pa.Array:
        return take(poses[name], or_none(leader_rows)[largest], largest >= 0).take(best_of)

    leader_rows = order[leader_places]
    described = [take(poses[name], leader_rows) for name in _LEADER.names[:-1]]
    leader_lists = pa.ListArray.from_arrays(
        to_arrow(cluster_bounds.astype(np.int32)),
        pa.StructArray.from_arrays([*described, to_arrow(sizes)], fields=list(_LEADER)),
    )
    clusters = or_none(cluster_at)[places]
    texts = pa.array(list(reasons.values()), pa.string()) if reasons else pa.nulls(0, pa.string())
    kept = poses.select(["file", "position", "energy", "heavy_atoms"])
    if len(rows) < len(poses):
        kept = kept.take(to_arrow(rows))
    return dict(zip(kept.column_names, kept.columns, strict=True)) | {
        # Pooled poses take the name of the best.
        "ligand": take(poses["ligand"], or_none(order[firsts], 0)[ligands]),
        "cluster": to_arrow(clusters - cluster_bounds[ligands] + 1, clusters >= 0),
        "rmsd": to_arrow(or_none(distances, np.nan)[places]),
        "reason": take(texts, reason_of_row[rows], places < 0),
        "poses": for_best(np.diff(bounds)),
        "clusters": for_best(np.diff(cluster_bounds)),
        "cluster_size": for_best(or_none(sizes)[cluster_at[firsts]]),
        "largest_size": for_best(or_none(sizes)[largest]),
        "largest_energy": of_largest("energy"),
        "largest_position": of_largest("position"),
        "leaders": leader_lists.take(best_of),
    }
