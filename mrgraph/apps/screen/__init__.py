"""Analyses a virtual screen: clusters the poses of each ligand, and ranks the ligands."""

from __future__ import annotations

import os
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

import mrgraph as mr
from mrgraph.apps.screen._graph import LIGAND_COLUMNS, RANKING, SKIPPED_ORDER, build_graph
from mrgraph.apps.screen._options import Options

__all__ = ["Screen", "screen"]


class Screen(NamedTuple):
    """The results of a screen, as lazy Tables. Computing them together reads the files once."""

    # A row for each ligand, with the best energy first.
    ligands: mr.Table
    # A row for each pose, with its cluster.
    poses: mr.Table
    # The `file` and `reason` of each file or ligand that was left out.
    skipped: mr.Table


def screen(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    method: Literal["rmsd", "octree"] = "rmsd",
    tolerance: float | None = None,
    pool: Literal["name", "all"] | None = None,
    density: float | Fraction | Decimal | None = None,
    min_count: int | None = None,
    shifts: int = 1,
    strict: bool = False,
    format: str | None = None,
    encoding: str = "utf-8",
) -> Screen:
    """Returns the ligands, poses and skipped files of docking results. It is not collective.

    Each path is a file, a folder, a glob or a tar archive. A ligand is the poses of one name in one
    file. With `pool="name"` it is those of one name in all files, and with `pool="all"` all poses.

    The `"rmsd"` method takes the poses by rising energy. Each joins the first cluster whose leader
    is nearer than `tolerance`, by default 2, or else leads a new one. With the `"octree"` method,
    the clusters are the dense cells, by `density` or `min_count`, of the best of `shifts` grids.

    With `strict`, a result that cannot be read or clustered raises InputError instead of being
    skipped. `format` and `encoding` are as in `read_poses`.
    """
    options = Options.of(method, tolerance, pool, density, min_count, shifts, strict)
    graph = build_graph(paths, options, format, encoding)
    return Screen(
        mr.concat(graph.ligands).select(LIGAND_COLUMNS).sort(RANKING),
        graph.poses[0] if len(graph.poses) == 1 else mr.concat(graph.poses),
        graph.skipped.sort(SKIPPED_ORDER),
    )
