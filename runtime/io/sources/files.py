"""The paths themselves, shared out by the sizes of their files."""

import os
from collections.abc import Iterator, Sequence

from mrgraph.data.batch import Batch
from mrgraph.ir.expr import Expr
from mrgraph.ir.scan import Extent, Files, Listing
from mrgraph.runtime.io.sources.base import Reader
from mrgraph.runtime.io.sources.paths import Part


class FilesReader(Reader[Files]):
    def inspect(self, files: Sequence[str], predicate: Expr | None) -> Listing:
        extents = tuple(Extent(path, 0, 1, os.path.getsize(path)) for path in files)
        return Listing(extents, len(files), sum(map(len, files)))

    def read(self, part: Part) -> Iterator[Batch]:
        yield Batch.of_records([part.path])
