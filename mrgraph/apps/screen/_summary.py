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

    def missing_energies(self) -> str | None:
        """Returns a sentence about the poses that have no energy, if there are any."""
        if not self.poses_without_energy:
            return None
        text = f"{self.poses_without_energy:,} of the poses had no energy, and come last"
        ligands = f". So do the ligands with no other pose: {self.ligands_without_energy:,} of them"
        return text + ligands if self.ligands_without_energy else text


def format_energy(value: float, decimals: int = 2) -> str:
    return f"{value:.{decimals}f}" if abs(value) < 1e6 else f"{value:.3g}"
