"""Turns folders named `key=value`, as Hive, Spark and Arrow write them, into columns.

`HiveSource` adds those columns to any source of files that gives a Table.
"""

from __future__ import annotations

import contextlib
import copy
import datetime
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mrgraph.data import columns
from mrgraph.data.batch import Batch
from mrgraph.errors import InputError, Message, Option
from mrgraph.functions.values import Mask, true_rows
from mrgraph.ir.expr import Expr
from mrgraph.ir.expr_analysis import columns_of
from mrgraph.ir.node import frozen
from mrgraph.ir.scan import Listing, Scan, ScanRequest, SplitRange
from mrgraph.lowering.cost.machine import Machine
from mrgraph.runtime.algorithms.evaluation import evaluate
from mrgraph.runtime.io import hive_names
from mrgraph.runtime.io.parquet_types import PartitionKey
from mrgraph.runtime.io.sources.bad_files import map_good_files, skipping
from mrgraph.runtime.io.sources.base import FileSource
from mrgraph.runtime.io.sources.paths import expand_good_paths, expand_paths, named_folder
from mrgraph.runtime.io.sources.pruning import may_pass
from mrgraph.runtime.io.sources.schema_files import try_reading

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
# A float as programs print it. A version such as 1.10 does not match.
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)(\.0|\.[0-9]*[1-9])?([eE][-+]?[0-9]{1,2})?")
_EXACT_DIGITS = 17


def _is_integer(text: str) -> bool:
    return bool(_INTEGER.fullmatch(text)) and -(2**63) <= int(text) < 2**63


def _is_float(text: str) -> bool:
    if _INTEGER.fullmatch(text):
        return float(text) == int(text)
    # A code such as 1e5 or 12E3 has neither a point nor a sign in its exponent.
    has_mark = "." in text or not text.lstrip("-").isalnum()
    digits = text.lower().partition("e")[0].replace(".", "").lstrip("-0")
    return bool(_FLOAT.fullmatch(text)) and has_mark and len(digits) <= _EXACT_DIGITS


def _is_date(text: str) -> bool:
    try:
        return datetime.date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


# The types that a key can be found to have, in order of preference, and the values that each takes.
_ACCEPTS: dict[pa.DataType, Callable[[str], bool]] = {
    pa.int64(): _is_integer,
    pa.float64(): _is_float,
    pa.date32(): _is_date,
    pa.bool_(): ("true", "false", "True", "False").__contains__,
    pa.string(): lambda text: True,
}


class FolderKeys(NamedTuple):
    """The files that some paths match, and the keys that their folders give."""

    files: list[str]
    # The deepest folder that holds all the paths. Only the folders below it give keys.
    root: str
    # Each key's values that are not null.
    values: dict[str, set[str]]

    @staticmethod
    def find(paths: Sequence[str], skips_bad_files: bool) -> FolderKeys:
        """Lists the paths.

        A folder that the user named gives no key, unless it lies below the root and every path has
        such a folder, as in `["sales/year=2023", "sales/year=2024"]`.
        """
        folders = list(map(named_folder, paths))
        root = os.path.commonpath(folders)
        # The run's own listing reports the bad files.
        ignored = dict[str, str]() if skips_bad_files else None
        found = []
        for path, folder in zip(paths, folders, strict=True):
            listed = expand_good_paths([path], {}) if skips_bad_files else expand_paths([path])
            with skipping(path, ignored):
                found.append((list(listed), _keys(root, folder).keys()))
        named = [own for matches, own in found if matches]
        shared = set(named[0]).intersection(*named) if named else set()
        files: list[str] = []
        values: dict[str, set[str]] = {}
        for matches, own in found:
            files += matches
            parents = dict.fromkeys(map(_folder_of, matches))
            for _, keys in map_good_files(partial(_keys, root), parents, ignored):
                for key, value in keys.items():
                    if key in shared or key not in own:
                        values.setdefault(key, set()).update([] if value is None else [value])
        return FolderKeys(files, root, values)

    def without_bad_files(self, source: FileSource, named: Collection[str]) -> FolderKeys:
        """Drops the keys, and the types of value, that only files which the source skips have.

        One good file vouches for all of a key's values of one type, so few files are opened. The
        `named` keys remain in any case, and so do all keys if no file is good.
        """
        if not (source.skips_bad_files and self.values):
            return self
        type_of = cache(lambda value: None if value is None else _infer_type([value]))
        keys_of = cache(partial(_keys, self.root))
        good: set[tuple[str, pa.DataType | None]] = set()
        for file, keys in map_good_files(lambda file: keys_of(_folder_of(file)), self.files, {}):
            kinds = {(key, type_of(value)) for key, value in keys.items()}
            if not kinds <= good and try_reading(source, file) >= 0:
                good |= kinds
        good_keys = {key for key, _ in good}
        values = {
            key: {value for value in own if key not in good_keys or (key, type_of(value)) in good}
            for key, own in self.values.items()
            if key in good_keys or key in named
        }
        if not good and all(try_reading(source, file) < 0 for file in self.files):
            return self
        return self._replace(values=values)

    def add_to(
        self,
        source: FileSource,
        types: Mapping[str, pa.DataType],
        names: Sequence[str] | None = None,
        recorded: Mapping[str, PartitionKey] | None = None,
    ) -> FileSource:
        """Returns the source with a column for each key that its files do not store themselves.

        `types` gives the types of some keys. `names` selects the columns, and gives their order.
        Otherwise a key has the type and the position that a file has `recorded` for it, if any.
        """
        assert source.schema is not None
        keys = [k for k in self.values if k not in source.schema.names and k in (names or [k])]
        if not keys:
            return source
        fields, order = {field.name: field.type for field in source.schema}, source.schema.names
        types, absent = dict(types), 0
        for key, (position, type) in (recorded or {}).items():
            if key in keys:
                order.insert(position - absent, key)
                if key not in types and _are_written_from(self.values[key], type):
                    types[key] = type
            else:
                absent += 1
        order += [key for key in keys if key not in order]
        fields |= {key: types.get(key) or _infer_type(self.values[key]) for key in keys}
        return HiveSource(
            schema=Batch.empty(pa.schema([(name, fields[name]) for name in names or order])).schema,
            paths=source.paths,
            skips_bad_files=source.skips_bad_files,
            inner=source,
            root=self.root,
            keys=tuple(keys),
            explicit=tuple(key for key in keys if key in types),
        )


def _folder_of(file: str) -> str:
    return file.rpartition(os.sep)[0]


def _keys(root: str, folder: str) -> dict[str, str | None]:
    """Returns the keys and values in the names of the folders between `root` and the files."""
    keys: dict[str, str | None] = {}
    below = folder[len(root) :] if folder.startswith(root) else os.path.relpath(folder, root)
    for key, value in filter(None, map(hive_names.parse_folder_name, below.split(os.sep))):
        if keys.setdefault(key, value) != value:
            raise InputError(f"the folders of {folder} give two values for the key {key!r}")
    return keys


def _are_written_from(values: Collection[str], type: pa.DataType) -> bool:
    """Tests whether a column of this type gives just these texts. Other writes may add folders."""
    texts = list(values)
    try:
        return hive_names.to_texts(hive_names.from_texts(texts, type)) == texts
    except hive_names.CONVERSION_ERRORS:
        return False


def _infer_type(values: Collection[str]) -> pa.DataType:
    type = next(type for type, accepts in _ACCEPTS.items() if all(map(accepts, values)))
    # Folders such as 1 and 1.0, or true and True, must stay apart.
    meanings: dict[pa.DataType, Callable[[str], Any]] = {pa.float64(): float, pa.bool_(): str.lower}
    is_lossy = len(set(map(meanings.get(type, str), values))) < len(values)
    return pa.string() if is_lossy or not values else type


@frozen
class HiveSource(FileSource):
    """Another source's rows, with columns that hold the values in the names of their folders.

    A file that is not in a folder for some key has nulls there.
    """

    inner: FileSource
    root: str
    keys: tuple[str, ...]
    # The keys whose types the user gave, or a file recorded.
    explicit: tuple[str, ...]

    uses_predicate = True

    @cached_property
    def offsets_are_rows(self) -> bool:  # type: ignore[override]
        return self.inner.offsets_are_rows

    @cached_property
    def is_cheap_to_read(self) -> bool:  # type: ignore[override]
        return self.inner.is_cheap_to_read

    @cached_property
    def split_overhead(self) -> int:  # type: ignore[override]
        return self.inner.split_overhead

    @cached_property
    def files_may_grow(self) -> bool:  # type: ignore[override]
        return self.inner.files_may_grow

    @cached_property
    def small_split_weight(self) -> int:  # type: ignore[override]
        return self.inner.small_split_weight

    @property
    def needs_earlier_ranges(self) -> bool:
        return self.inner.needs_earlier_ranges

    def list_files(self, files: Sequence[str], request: ScanRequest) -> Listing:
        if self.skips_bad_files:
            files = self._in_good_folders(files, request.skipped)
        if not files:
            return Listing((), 0, 0)
        predicate = request.predicate
        tested = frozenset() if predicate is None else columns_of(predicate)
        folders = list(dict.fromkeys(map(_folder_of, files)))
        keys = [key for key in self.keys if key in tested or key in request.schema.names]
        values = self._values(folders, keys)

        def test(condition: Expr) -> Mask | None:
            if not columns_of(condition).issubset(keys):
                return None
            return true_rows(evaluate(condition, values))

        if predicate is not None:
            kept = dict(zip(folders, may_pass(predicate, len(folders), test), strict=True))
            files = [file for file in files if kept[_folder_of(file)]]
        listing = self.inner.list_files(files, self._inner_request(request))
        return listing._replace(bytes=listing.bytes + listing.rows * values.nbytes / values.rows)

    def _in_good_folders(self, files: Sequence[str], skipped: dict[str, str]) -> list[str]:
        """Returns the files whose folders give a value of the right type for each key."""
        reasons: dict[str, str] = {}
        for folder in dict.fromkeys(map(_folder_of, files)):
            with skipping(folder, reasons):
                self._values([folder], self.keys)
        skipped |= {file: reasons[f] for file in files if (f := _folder_of(file)) in reasons}
        return [file for file in files if file not in skipped]

    def _values(self, folders: Sequence[str], keys: Sequence[str]) -> Batch:
        """Returns a batch with the values of some keys, which has one row for each folder."""
        assert self.schema is not None
        found = [_keys(self.root, folder) for folder in folders]
        values = {}
        for key in keys:
            type, texts = self.schema.field(key).type, [each.get(key) for each in found]
            # Each distinct value is converted once.
            distinct = dict(zip(texts, folders, strict=True))
            values[key] = self._convert(key, distinct, type)
            if len(distinct) < len(texts):
                numbers = {text: number for number, text in enumerate(distinct)}
                rows = np.array([numbers[text] for text in texts], np.uint32)
                values[key] = columns.take(values[key], rows)
        return Batch(values, len(folders))

    def _convert(self, key: str, folders: dict[str | None, str], type: pa.DataType) -> pa.Array:
        """Returns a key's values, given a folder for each of its texts."""
        # A folder may have appeared since the type was found.
        if key in self.explicit or all(_ACCEPTS[type](t) for t in folders if t is not None):
            with contextlib.suppress(*hive_names.CONVERSION_ERRORS):
                return hive_names.from_texts(list(folders), type)
        if len(folders) > 1:
            return columns.concat([self._convert(key, {t: f}, type) for t, f in folders.items()])
        ((text, folder),) = folders.items()
        raise InputError(
            Message(
                f"{folder}: the key {key!r} is read as {type}, but {text!r} is not of that type;"
                " set its type, as in ",
                Option("types", {key: "string"}),
            )
        )

    def read(self, part: SplitRange, request: ScanRequest) -> Iterator[Batch]:
        names = request.schema.names
        values = self._values([_folder_of(part.path)], [key for key in self.keys if key in names])
        for batch in self.inner.read(part, self._inner_request(request)):
            # A batch with no columns of its own is a whole row group, so its length is limited.
            for piece in batch.pieces(batch.nbytes + 1) if values.columns else [batch]:
                added = values.take(np.zeros(piece.rows, np.uint32))
                yield Batch(piece.columns | added.columns, piece.rows).select(names)

    def read_together(
        self, parts: Sequence[SplitRange], request: ScanRequest
    ) -> tuple[Batch, list[int]]:
        batch, counts = self.inner.read_together(parts, self._inner_request(request))
        names = request.schema.names
        folders = [_folder_of(part.path) for part in parts]
        values = self._values(folders, [key for key in self.keys if key in names])
        added = values.take(np.arange(len(parts), dtype=np.uint32).repeat(counts))
        return Batch(batch.columns | added.columns, batch.rows).select(names), counts

    def _inner_request(self, request: ScanRequest) -> ScanRequest:
        """Returns the request without the keys. It shares the counts of the whole request."""
        if request.state is None:
            inner = copy.copy(request)
            inner.schema = pa.schema([f for f in request.schema if f.name not in self.keys])
            request.state = inner
        state: ScanRequest = request.state
        return state

    def align(self, part: SplitRange, earlier: Sequence[Any], own: Any) -> SplitRange:
        return self.inner.align(part, earlier, own)

    def summarize(self, part: SplitRange, request: ScanRequest) -> Any:
        return self.inner.summarize(part, self._inner_request(request))

    def count(self, part: SplitRange, request: ScanRequest) -> int:
        return self.inner.count(part, self._inner_request(request))

    def seconds_per_weight(self, machine: Machine) -> float:
        return self.inner.seconds_per_weight(machine)

    def scan_counts(self, request: ScanRequest) -> Mapping[str, int]:
        return self.inner.scan_counts(self._inner_request(request))

    def plan_label(self, scan: Scan) -> str:
        label = self.inner.plan_label(scan)
        if scan.predicate is None or columns_of(scan.predicate).isdisjoint(self.keys):
            return label
        return f"{label}\nfolders that may have {scan.predicate!r}"

    def identity(self) -> tuple[Any, ...]:
        assert self.schema is not None
        inner = type(self.inner).__name__, *self.inner.identity()
        return self.schema.serialize().to_pybytes(), self.root, self.explicit, *inner
