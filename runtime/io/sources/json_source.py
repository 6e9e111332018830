"""JSON Lines: a value a line."""

import json
from collections.abc import Iterator

from mrgraph.data.batch import Batch
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.stream import shown

# Python's objects take about this many times the bytes of their text.
_OBJECT_GROWTH = 6


@frozen
class JsonSource(EncodedSource):
    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_json

    def bytes_in_memory(self, rows: float, text_bytes: int, request: ScanRequest) -> float:
        return _OBJECT_GROWTH * text_bytes

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, decode = self.open(part, request), json.JSONDecoder().decode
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

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        blocks = self.open(part, request).blocks()
        return sum(len(list(filter(str.strip, text.decode().split("\n")))) for text, _ in blocks)


def _explain(line: str, error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return f"cannot read {shown(line)}: {error}"
    return (
        f"{shown(line)} is not JSON ({error.msg}, column {error.colno}); read_json takes one value"
        " a line, and read_files(...).map(...) can load whole documents"
    )
