"""Reads files of molecular docking poses, for `read_poses`.

A pose is one placement of a molecule. The kernel reduces it to three slopes, which become the
columns x, y and z, and to its energy.
"""

import codecs
import mmap
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph._kernels import poses as kernel
from mrgraph.data.batch import Batch
from mrgraph.data.columns import from_numbers
from mrgraph.errors import InputError, Message, Option
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, ScanRequest, SplitRange
from mrgraph.runtime.io.sources.compression import compression_of
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.paths import expand_paths
from mrgraph.runtime.io.sources.stream import Block, LoneCr, TextStream

POSE_FORMATS = ("pdbqt", "dlg", "pdb", "sdf", "mol2", "rows")
# Other suffixes that programs give to the same formats.
_OTHER_SUFFIXES = {
    "ent": "pdb",
    "dok": "pdb",
    "sd": "sdf",
    "mol": "sdf",
    "mdl": "sdf",
    "ml2": "mol2",
    "sy2": "mol2",
}
_COLUMNS = ("x", "y", "z", "energy")
_TYPICAL_LINES_PER_POSE = 50

_PDB_END = rb"END(?:MDL.*|[ \t]*\r?)\n"
# A file may be cut at the end of a match of its format's pattern, where the parser is back in its
# initial state.
_BOUNDARIES = {
    "pdb": rb"\n" + _PDB_END,
    "pdbqt": rb"\n" + _PDB_END,
    "dlg": rb"\nDOCKED: " + _PDB_END,
    "sdf": rb"\n\$\$\$\$.*\n",
    "mol2": rb"\n(?=@<TRIPOS>MOLECULE)",
    "rows": rb"\n",
}


@frozen
class PosesSource(EncodedSource):
    """Yields one row for each pose. The files may have different formats."""

    # One of POSE_FORMATS, or None to infer each file's format from its extension.
    format: str | None = None

    @property
    def lone_cr(self) -> LoneCr:
        return "auto"

    def infer_schema(self) -> Self:
        """Returns the source with its columns. Raises if the first file's format is unknown."""
        self.format_of(next(expand_paths(self.paths)))
        return self.with_schema(pa.schema([(name, pa.float64()) for name in _COLUMNS]))

    def format_of(self, path: str) -> str:
        """Returns a file's format. Raises if neither `format` nor the extension gives one."""
        name = os.path.splitext(path)[0] if compression_of(path) else path
        suffix = os.path.splitext(name)[1][1:].lower()
        pose_format = self.format or _OTHER_SUFFIXES.get(suffix, suffix)
        if pose_format not in POSE_FORMATS:
            raise InputError(
                Message(f"cannot infer the format of {path} from its name; pass ", Option("format"))
            )
        return pose_format

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        listing = super().list_files(files, request)
        one_line_per_pose = set(map(self.format_of, files)) == {"rows"}
        rows = listing.rows / (1 if one_line_per_pose else _TYPICAL_LINES_PER_POSE)
        return listing._replace(rows=rows, bytes=rows * 8 * len(request.schema))

    def open_head(self, path: str) -> TextStream:
        # AutoDock's logs contain stray bytes that are not valid UTF-8.
        return replace(super().open_head(path), validate=False)

    def _next_record_start(self, part: SplitRange, position: int) -> int:
        pose_format = self.format_of(part.path)
        with (
            open(part.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text,
        ):
            match = re.compile(_BOUNDARIES[pose_format]).search(text, position)
            if match is None:
                return part.split.stop
            return _before_comments(text, match.end()) if pose_format == "mol2" else match.end()

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        is_empty = True
        for batch in self._parse(self.open(part, request), request, part.stop == part.split.stop):
            is_empty = False
            yield batch
        # A range may have no poses, but a file must have some. The first range checks this.
        whole_file = self._parse(self.open_head(part.path), request, ends_file=True)
        if is_empty and not part.start and next(whole_file, None) is None:
            raise InputError(
                Message(
                    f"{part.path} contains no poses in the {self.format_of(part.path)} format;"
                    " leave it out if it is a receptor's file or a failed run's, or check ",
                    Option("format"),
                    " and ",
                    Option("encoding"),
                )
            )

    def _parse(self, stream: TextStream, request: ScanRequest, ends_file: bool) -> Iterator[Batch]:
        parser = kernel.parser_for(self.format_of(stream.path), not stream.start, ends_file)
        # The final empty block tells the parser that the input has ended.
        for text, offset in chain(stream.blocks(), [Block(b"", 0)]):
            stream.reject_lone_cr(Block(text, offset))
            columns, error = parser.parse(text if text[-1:] in b"\n" else text + b"\n")
            if error:
                raise stream.error(*error)
            if rows := len(columns[0]):
                by_name = dict(zip(_COLUMNS, columns, strict=True))
                yield Batch(
                    {name: _non_finite_to_null(by_name[name]) for name in request.schema.names},
                    rows,
                )


def _before_comments(text: mmap.mmap, position: int) -> int:
    """Moves a cut in a MOL2 file back over the comments and blank lines before a molecule.

    These comments contain the molecule's score, so they must be in the same range as the molecule.
    """
    # After a comment in Open Babel's style, all lines up to the molecule belong to the comments.
    section = text.rfind(b"\n@", 0, position - 1)
    if section < 0 and text[:4].removeprefix(codecs.BOM_UTF8)[:1] != b"@":
        return 0
    position = text.find(b"\n##########\t", max(section, 0), position) + 1 or position
    while position:
        start = text.rfind(b"\n", 0, position - 1) + 1
        line = text[start:position].removeprefix(codecs.BOM_UTF8)
        if line.strip() and not line.startswith(b"#"):
            break
        position = start
    return position


def _non_finite_to_null(values: NDArray[Any]) -> pa.Array:
    """Converts floats to an Arrow array in which NaN and infinite values are null."""
    finite = np.isfinite(values)
    if finite.all():
        return from_numbers(values)
    buffers = [pa.py_buffer(np.packbits(finite, bitorder="little")), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)
