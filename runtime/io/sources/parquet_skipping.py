"""Skips row groups during a scan, on grounds that the listing could not know.

One ground is a runtime filter whose keys lie outside a row group's statistics. The other is that no
row passes the scan's filters, which is found by reading only the columns that they test.
"""

import functools
import operator
from collections.abc import Callable, Iterable

import pyarrow as pa

from mrgraph.data.batch import Batch
from mrgraph.data.columns import Rows
from mrgraph.ir.expr_analysis import columns_of, conjuncts
from mrgraph.ir.scan import ScanRequest
from mrgraph.runtime.algorithms.filtering import Predicate
from mrgraph.runtime.io.sources.parquet_file import ParquetFile
from mrgraph.runtime.io.sources.parquet_statistics import Statistics

# A smaller batch in which no row passes says little about whole row groups.
_MIN_TELLING_ROWS = 4096
# Reading the tested columns first goes on until it has failed this much more often than succeeded.
_PATIENCE = 2


class RowGroupSkipper:
    def __init__(self, request: ScanRequest) -> None:
        names = set(request.schema.names)
        key_sets = [(keys, s) for keys, s in request.key_sets if names.issuperset(keys)]
        fields = [request.schema.field(keys[0]) for keys, _ in key_sets]
        bounded = [
            (field, condition)
            for field, (keys, key_set) in zip(fields, key_sets, strict=True)
            if len(keys) == 1 and (condition := key_set.condition(field)) is not None
        ]
        self._bounded_fields = [field for field, _ in bounded]
        self._bounds = [condition for _, condition in bounded]
        self._in_bounds = functools.lru_cache(1)(self._groups_in_bounds)

        predicate = request.predicate
        terms = [] if predicate is None else conjuncts(predicate)
        terms = [term for term in terms if columns_of(term) <= names]
        self._tests: list[Callable[[Batch], Rows]] = [
            functools.partial(key_set.matching_rows, keys) for keys, key_set in key_sets
        ]
        if terms:
            self._tests.append(Predicate(functools.reduce(operator.and_, terms)).matching_rows)
        tested = set().union(*map(columns_of, terms), *(keys for keys, _ in key_sets))
        self.tested_schema = pa.schema([field for field in request.schema if field.name in tested])
        self._saves_columns = 0 < len(tested) < len(names)
        self._batches_seen = self._credit = 0

    def is_out_of_bounds(self, file: ParquetFile, group: int) -> bool:
        return bool(self._bounds) and group not in self._in_bounds(file)

    def _groups_in_bounds(self, file: ParquetFile) -> set[int]:
        statistics = Statistics(self._bounded_fields)
        groups = file.row_groups(file.leaves.keys() & {f.name for f in self._bounded_fields})
        numbers = [number for number, group in enumerate(groups) if group.rows]
        statistics.add(file, [groups[number] for number in numbers])
        may_match = statistics.may_match(functools.reduce(operator.and_, self._bounds))
        return {number for number, flag in zip(numbers, may_match, strict=True) if flag}

    def observe(self, batch: Batch) -> None:
        """Looks at ever fewer of the batches that are read, for one in which no row passes."""
        if self._saves_columns and not self._credit and batch.rows >= _MIN_TELLING_ROWS:
            self._batches_seen += 1
            if self._batches_seen.bit_count() == 1 and not self._has_match(batch):
                self._credit = _PATIENCE

    def has_no_match(self, tested: Iterable[Batch]) -> bool:
        """Reads a row group's tested columns if that may pay, and says whether no row passes."""
        if not self._credit:
            return False
        has_match = any(map(self._has_match, tested))
        self._credit = self._credit - 1 if has_match else min(self._credit + 1, 2 * _PATIENCE)
        return not has_match

    def _has_match(self, batch: Batch) -> bool:
        batch = batch.select(self.tested_schema.names)
        for test in self._tests:
            batch = batch.take(test(batch))
        return batch.rows > 0
