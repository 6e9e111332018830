"""Docking poses, each reduced to its three slopes and its energy."""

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
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.paths import files_of
from mrgraph.runtime.io.sources.stream import Block, TextStream, compression_of

POSE_FORMATS = ("pdbqt", "dlg", "pdb", "sdf", "mol2", "rows")
_COLUMNS = ("x", "y", "z", "energy")
_TYPICAL_LINES_A_POSE = 50

# Ranks cut a file where these end: there, a parser is in the state in which it starts.
_PDB_END = rb"END(?:MDL.*|[ \t]*\r?)\n"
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
    # One of POSE_FORMATS. None leaves it to each file's name.
    format: str | None = None

    def infer_schema(self) -> Self:
        """Returns the source with its columns. Raises if the first file's format is unknown."""
        self.kind_of(next(files_of(self.paths)))
        return self.with_schema(pa.schema([(name, pa.float64()) for name in _COLUMNS]))

    def kind_of(self, path: str) -> str:
        name = os.path.splitext(path)[0] if compression_of(path) else path
        kind = self.format or os.path.splitext(name)[1][1:].lower()
        if kind not in POSE_FORMATS:
            raise InputError(
                Message(f"the name of {path} does not tell its format; pass ", Option("format"))
            )
        return kind

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        listing = super().list_files(files, request)
        is_a_line = set(map(self.kind_of, files)) == {"rows"}
        rows = listing.rows / (1 if is_a_line else _TYPICAL_LINES_A_POSE)
        return listing._replace(rows=rows, bytes=rows * 8 * len(request.schema))

    def head(self, path: str) -> TextStream:
        # AutoDock's logs hold stray bytes.
        return replace(super().head(path), validate=False)

    def _next_record(self, part: SplitRange, position: int) -> int:
        kind = self.kind_of(part.path)
        with (
            open(part.path, "rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text,
        ):
            match = re.compile(_BOUNDARIES[kind]).search(text, position)
            if match is None:
                return part.split.stop
            return _before_comments(text, match.end()) if kind == "mol2" else match.end()

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        is_empty = True
        for batch in self._parse(self.open(part, request), request):
            is_empty = False
            yield batch
        whole_file = self._parse(self.head(part.path), request)
        if is_empty and not part.start and next(whole_file, None) is None:
            raise InputError(
                Message(
                    f"{part.path} holds no poses in the {self.kind_of(part.path)} format; leave it"
                    " out, or check ",
                    Option("format"),
                    " and ",
                    Option("encoding"),
                )
            )

    def _parse(self, stream: TextStream, request: ScanRequest) -> Iterator[Batch]:
        parser = kernel.parser_for(self.kind_of(stream.path))
        for text, offset in chain(stream.blocks(), [Block(b"", 0)]):
            stream.refuse_lone_cr(Block(text, offset))
            columns, fault = parser.parse(text if text[-1:] in b"\n" else text + b"\n")
            if fault:
                raise stream.error(*fault)
            if rows := len(columns[0]):
                named = dict(zip(_COLUMNS, columns, strict=True))
                yield Batch({name: _finite(named[name]) for name in request.schema.names}, rows)


def _before_comments(text: mmap.mmap, position: int) -> int:
    """Comments before a molecule hold its score, so they go with it."""
    while position:
        start = text.rfind(b"\n", 0, position - 1) + 1
        line = text[start:position].removeprefix(codecs.BOM_UTF8)
        if line.strip() and not line.startswith(b"#"):
            break
        position = start
    return position


def _finite(values: NDArray[Any]) -> pa.Array:
    """Null for a value that is not finite."""
    finite = np.isfinite(values)
    if finite.all():
        return from_numbers(values)
    buffers = [pa.py_buffer(np.packbits(finite, bitorder="little")), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.float64(), len(values), buffers)
