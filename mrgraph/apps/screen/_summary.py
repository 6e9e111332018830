"""What a screen found, in brief, for its report and for the terminal."""

from typing import Any, NamedTuple

# A row of the ligands, with `leaders`.
Hit = dict[str, Any]


class Summary(NamedTuple):
    """The totals of a screen, and its best ligands in order."""

    ligands: int
    poses: int
    ligands_without_energy: int
    poses_without_energy: int
    # These count the rows of skipped.csv: the results that were lost, and the other files.
    skipped: int
    other_files: int
    hits: list[Hit]
