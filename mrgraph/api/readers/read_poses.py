"""Builds the collection that `mr.read_poses` returns."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from mrgraph.api.bag_and_table import Table
from mrgraph.api.readers.common import (
    OnError,
    Paths,
    checked_names,
    checked_on_error,
    checked_paths,
    decoding_options,
    file_options,
    scan_node,
)
from mrgraph.ir.expr import col
from mrgraph.runtime.io.sources.paths import check_exists
from mrgraph.runtime.io.sources.pose_batches import COLUMN_TYPES, ERROR
from mrgraph.runtime.io.sources.pose_formats import POSE_FORMATS
from mrgraph.runtime.io.sources.poses import PosesSource

_COLUMNS = (*COLUMN_TYPES, "file", "position")


def read_poses(
    paths: Paths,
    *,
    columns: Sequence[str] | None = None,
    format: str | None = None,
    encoding: str = "utf-8",
    pseudo_atoms: bool = False,
    include_path: bool | str = False,
    include_position: bool | str = False,
    include_error: bool = False,
    on_error: OnError = "raise",
) -> Table:
    """Returns a Table with one row for each pose in the output files of docking programs.

    The default columns are `x`, `y`, `z` and `energy`. The first three are the least-squares
    slopes, over the ligand's atoms, of y on x, z on y and z on x. An undefined slope is null, and
    so is an energy that the file does not give. `columns` may also name `ligand`, `file`,
    `position`, `heavy_atoms`, `formula`, `types`, `coordinates`, `text`, `offset`, `length` and
    `poses_in_file`.

    Waters, pseudo-atoms and flexible side chains are left out. With `pseudo_atoms`, those of the
    first two that are in the torsion tree of an AutoDock log stay in `types` and `coordinates`.
    Ligands that were docked together get a row each, and a receptor is an error.

    `format` is "pdbqt", "dlg", "pdb", "sdf", "mol2" or "rows". By default it is inferred from each
    file's name. A tar archive stands for the pose files in it.

    With `include_error`, a file that cannot be read gives a row with the cause in the column
    `error`, and files of no pose format are passed over.

    With `on_error="skip"`, a bad file is left out whole, and listed in `mr.last_run().skipped`.
    So is a bad member of an archive.
    """
    if format is not None and format not in POSE_FORMATS:
        raise ValueError(f"format must be one of {POSE_FORMATS}, not {format!r}")
    names = ("x", "y", "z", "energy") if columns is None else checked_names(columns)
    if unknown := [name for name in names if name not in _COLUMNS]:
        raise ValueError(f"poses have no column {unknown[0]!r}; there are {', '.join(_COLUMNS)}")
    fields = [(name, COLUMN_TYPES[name]) for name in names if name in COLUMN_TYPES]
    if include_error and checked_on_error(on_error):
        raise ValueError("pass include_error=True or on_error='skip', not both")
    source = PosesSource(
        **(
            {"paths": checked_paths(paths, check_exists)}
            if include_error
            else file_options(paths, on_error)
        ),
        schema=pa.schema(fields + [(ERROR, pa.string())] * bool(include_error)),
        format=format,
        pseudo_atoms=bool(pseudo_atoms),
        keeps_errors=bool(include_error),
        **decoding_options(encoding, "strict"),
    )
    source.check_first_format()
    # The scan adds each of these once, under its name in `columns` if it has one.
    path = "file" if "file" in names else include_path
    position = "position" if "position" in names else include_position
    table = Table(scan_node("read_poses", source, path, position))

    outputs = {name: name for name in names}
    for default, option, scanned in (
        ("path", include_path, path),
        ("position", include_position, position),
        (ERROR, bool(include_error), True),
    ):
        if option:
            name, origin = (
                text if isinstance(text, str) else default for text in (option, scanned)
            )
            if outputs.setdefault(name, origin) != origin:
                raise ValueError(
                    f"there is a column {name!r} already; pass include_{default}='NAME'"
                )
    if list(outputs) == table.columns:
        return table
    copies = {name: col(origin) for name, origin in outputs.items()}
    return table._project(table._node.origin, copies, keeps_others=False)
