"""JSON Lines: a value a line."""

import json
from collections.abc import Iterator

from mrgraph.data.batch import Batch
from mrgraph.ir.scan import Json
from mrgraph.runtime.io.sources.encoded import EncodedReader
from mrgraph.runtime.io.sources.paths import Part
from mrgraph.runtime.io.sources.stream import shown

# Python's objects take about this many times the bytes of their text.
_OBJECT_GROWTH = 6


class JsonReader(EncodedReader[Json]):
    def bytes_in_memory(self, rows: float, text_bytes: int) -> float:
        return _OBJECT_GROWTH * text_bytes

    def read(self, part: Part) -> Iterator[Batch]:
        stream, decode = self.open(part), json.JSONDecoder().decode
        for text, offset in stream.blocks():
            records = []
            lines = text.decode().split("\n")
            for line in filter(str.strip, lines):
                try:
                    records.append(decode(line))
                except (ValueError, RecursionError) as error:
                    before = sum(len(good.encode()) + 1 for good in lines[: lines.index(line)])
                    raise stream.error(offset + before, _explain(line, error)) from None
            yield Batch.of_records(records)

    def count(self, part: Part) -> int:
        blocks = self.open(part).blocks()
        return sum(len(list(filter(str.strip, text.decode().split("\n")))) for text, _ in blocks)


def _explain(line: str, error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"cannot read {shown(line)}: {error}"
    return (
        f"{shown(line)} is not JSON ({error.msg}, column {error.colno}); read_json takes one value"
        " a line, and read_files(...).map(...) can load whole documents"
    )
