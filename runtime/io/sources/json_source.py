"""Reads JSON Lines files, which have one JSON value per line."""

import json
from collections.abc import Iterator

from mrgraph.data.batch import Batch
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.io.sources.encoded import EncodedSource
from mrgraph.runtime.io.sources.stream import LoneCr, excerpt

# Parsed Python objects take about this many times as much memory as their JSON text.
_OBJECT_BYTES_PER_TEXT_BYTE = 6


@frozen
class JsonSource(EncodedSource):
    """The source of `read_json`. Each line that is not blank becomes one record."""

    @property
    def lone_cr(self) -> LoneCr:
        return "auto"

    def seconds_per_weight(self, machine: Machine) -> float:
        return machine.read_json

    def bytes_in_memory(self, rows: float, text_bytes: int, request: ScanRequest) -> float:
        return _OBJECT_BYTES_PER_TEXT_BYTE * text_bytes

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        stream, decode = self.open(part, request), json.JSONDecoder().decode
        for text, offset in stream.blocks():
            records = []
            lines = text.decode().split("\n")
            for line in filter(str.strip, lines):
                try:
                    records.append(decode(line))
                except (ValueError, RecursionError) as error:
                    line_start = sum(
                        len(earlier.encode()) + 1 for earlier in lines[: lines.index(line)]
                    )
                    raise stream.error(
                        offset + line_start, _describe_bad_line(line, error)
                    ) from None
            yield Batch.of_records(records)

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        blocks = self.open(part, request).blocks()
        return sum(len(list(filter(str.strip, text.decode().split("\n")))) for text, _ in blocks)


def _describe_bad_line(line: str, error: Exception) -> str:
    """Returns the error message for a line that could not be parsed."""
    if not isinstance(error, json.JSONDecodeError):
        return f"cannot read {excerpt(line)}: {error}"
    return (
        f"{excerpt(line)} is not JSON ({error.msg}, column {error.colno}); read_json takes one"
        " value per line, and read_files(...).map(...) can load whole documents"
    )
