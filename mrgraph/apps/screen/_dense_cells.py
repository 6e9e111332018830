"""The octree method for many ligands at once, each of whose poses are all in memory.

It gives the cells that `mrgraph octree` finds for one ligand. With the keys in order, a cell with
`k` poses is `k` adjacent keys that start alike, so no search over the levels is needed.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa

import mrgraph as mr
from mrgraph.apps.octree._cube import DEFAULT_DEPTH, POSE_BOUNDS, Cube, Grid, grids
from mrgraph.apps.octree._search import Threshold
from mrgraph.apps.screen._arrays import Integers, run_bounds, run_numbers, to_numpy


def _grids(shifts: int) -> list[Grid]:
    cube = Cube.of(POSE_BOUNDS)
    assert cube
    return grids(cube, DEFAULT_DEPTH, shifts)


def key_columns(shifts: int) -> dict[str, mr.Expr]:
    """Returns the columns that `leaders` needs, as expressions of the slopes."""
    return {grid.column: grid.key() for grid in _grids(shifts)}


def leaders(
    poses: pa.RecordBatch, order: Integers, bounds: Integers, threshold: Threshold, shifts: int
) -> Integers:
    """Returns the place of the best pose in each pose's cell, or -1 unless that cell is dense."""
    all_grids, ligand_count = _grids(shifts), len(bounds) - 1
    places = np.flatnonzero(to_numpy(poses[all_grids[0].column], np.int64, -1)[order] >= 0)
    ligands = run_numbers(bounds)[places]
    sizes, size_of = np.unique(np.bincount(ligands, minlength=ligand_count), return_inverse=True)
    min_counts = np.array([_min_count(threshold, size) for size in sizes.tolist()], int)[size_of]

    chosen, best_scores = np.full(len(order), -1), np.full(ligand_count, -1)
    for grid in all_grids if len(places) else ():
        keys = to_numpy(poses[grid.column], np.int64, -1)[order[places]]
        # The ligands are in order already, so this sorts only within each.
        by_key = np.lexsort((keys, ligands))
        keys, grid_places = keys[by_key], places[by_key]
        levels = _deepest_dense_levels(keys, ligands, min_counts, grid.depth)
        cells = run_bounds(ligands, keys >> 3 * (grid.depth - levels[ligands]))
        counts, cell_ligands, cell_at = np.diff(cells), ligands[cells[:-1]], run_numbers(cells)
        is_dense = counts >= min_counts[cell_ligands]
        # A deeper cell wins, then a fuller one, and then the earlier grid.
        scores = np.full(ligand_count, -1)
        cell_scores = (levels[cell_ligands] - grid.extra_levels) << 40 | counts
        np.maximum.at(scores, cell_ligands[is_dense], cell_scores[is_dense])
        wins = (scores > best_scores)[ligands]
        cell_leaders = np.where(is_dense, np.minimum.reduceat(grid_places, cells[:-1]), -1)
        chosen[grid_places[wins]] = cell_leaders[cell_at[wins]]
        best_scores = np.maximum(best_scores, scores)
    return chosen


def _min_count(threshold: Threshold, poses: int) -> int:
    """Returns the count of a dense cell. A density never asks for more poses than there are."""
    return min(threshold.min_count_for(poses), max(poses, 1) if threshold.density else poses + 1)


def _deepest_dense_levels(
    keys: Integers, ligands: Integers, min_counts: Integers, depth: int
) -> Integers:
    """Returns each ligand's deepest level that has a dense cell, or 0 if it has none."""
    first = np.arange(len(keys))
    last = first + min_counts[ligands] - 1
    first, last = first[last < len(keys)], last[last < len(keys)]
    is_one_ligand = ligands[first] == ligands[last]
    first, last = first[is_one_ligand], last[is_one_ligand]
    unequal_digits = np.searchsorted(8 ** np.arange(depth), keys[first] ^ keys[last], "right")
    levels = np.zeros(len(min_counts), np.int64)
    np.maximum.at(levels, ligands[first], depth - unequal_digits)
    return levels
