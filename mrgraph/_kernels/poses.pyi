"""Parses files of docking poses."""

import numpy as np
from numpy.typing import NDArray

class Parser:
    """A streaming parser, in which a pose may span several calls."""

    def parse(self, lines: bytes, /) -> tuple[list[NDArray[np.float64]], tuple[int, str] | None]:
        """Returns the three slopes and the energy of each pose that ends in `lines`, or an error.

        Empty `lines` signal the end of the input. A missing value is not finite. An error is the
        offending line's offset in all the text given so far, and a message.
        """

def parser_for(format: str, starts_file: bool = True, ends_file: bool = True) -> Parser:
    """Returns a new parser for the format pdb, pdbqt, dlg, sdf, mol2 or rows.

    The flags say which ends of its file the input has. A receptor is skipped if it starts a file
    and a scored pose follows it, perhaps in another range of the file.
    """
