"""Parses files of docking poses."""

from collections.abc import Sequence
from typing import Any

# The message of the error for a record that is a receptor.
receptor_error: str

class Rows:
    """The poses that parsers have found. Only the named columns of `read_poses` are filled."""

    def __init__(self, columns: Sequence[str], pseudo_atoms: bool = False) -> None: ...
    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    def add_blank(self) -> None:
        """Adds a row that has no atoms, name or energy."""

    def truncate(self, count: int, /) -> None:
        """Keeps only the first `count` rows."""

    def take(self) -> dict[str, Any]:
        """Removes all rows, and returns each column as an array, or as offsets and UTF-8 bytes.

        A missing number is not finite. The text is not validated. `atom_offsets` divides `types`
        and `coordinates` among the rows.
        """

class Parser:
    """A streaming parser, in which a pose may span several calls."""

    @property
    def has_other_molecules(self) -> bool:
        """Whether a record had atoms but no ligand, as a file of flexible side chains does."""

    def parse(self, lines: bytes, rows: Rows, /) -> tuple[int, str] | None:
        """Adds the poses that end in `lines` to `rows`, or returns an error.

        Empty `lines` signal the end of the input. An error is the offending line's offset in all
        the text given so far, and a message.
        """

def parser_for(
    format: str,
    starts_file: bool = True,
    ends_file: bool = True,
    checks_ending: bool = False,
    default_name: str = "",
) -> Parser:
    """Returns a new parser for the format pdb, pdbqt, dlg, sdf, mol2 or rows.

    The first two flags say which ends of its file the input has. A receptor is skipped if it starts
    a file and a scored pose follows it, perhaps in another range of the file. `checks_ending` makes
    it an error if the file was evidently cut off after a whole pose.
    """
