"""Builds the collection that `mr.read_poses` returns."""

from __future__ import annotations

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    Paths,
    checked_paths,
    decoding_options,
    scan_node,
)
from mrgraph.runtime.io.sources.poses import POSE_FORMATS, PosesSource


def read_poses(
    paths: Paths,
    *,
    format: str | None = None,
    encoding: str = "utf-8",
    include_path: bool | str = False,
    include_position: bool | str = False,
) -> Table:
    """Returns a Table with one row for each pose in the output files of docking programs.

    The columns are `x`, `y`, `z` and `energy`. The first three are the least-squares slopes, over
    the ligand's atoms, of y on x, z on y and z on x. An undefined slope is null, and so is an
    energy that the file does not give. Waters, pseudo-atoms and flexible side chains are left out.
    Ligands that were docked together get a row each, and a receptor is an error.

    `format` is "pdbqt", "dlg", "pdb", "sdf", "mol2" or "rows". By default it is inferred from each
    file's name.
    """
    if format is not None and format not in POSE_FORMATS:
        raise ValueError(f"format must be one of {POSE_FORMATS}, not {format!r}")
    source = PosesSource(
        paths=checked_paths(paths), format=format, **decoding_options(encoding, "strict")
    ).infer_schema()
    return Table(scan_node("read_poses", source, include_path, include_position))
