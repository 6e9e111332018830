"""The join spec: which rows of a join match and what is emitted, given the input types.

A `Merge` is the logical node of a join, whichever algorithm runs it. It joins two Tables, or two
Bags of `(key, value)` records. It *emits pairs* unless it is a semi or anti join. A side *emits by
match* if its rows are emitted according to whether they matched: a preserved side of an outer join,
or the left side of a semi or anti join. A *band* join (`within=`) matches its last key by distance.
The *residual condition* (`where=`) is tested on pairs whose keys match.

If rows of a side that emits by match are replicated, no single rank can tell that one has no match.
There are two ways around that:

- If any row may be replicated, all carry ids. The join yields only the ids that matched, and the
  `EmitUnmatched` operator later emits the rows on the ranks that they came from.
- If only hot keys are replicated, the routing lists them in `replicated_keys`. It replicates only
  keys that it has seen on the other side, so their rows are never unmatched.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import columns, encoded, keys, tables
from mrgraph.data.batch import KEY, VALUE, Batch
from mrgraph.data.columns import Column, Rows, rows_where
from mrgraph.ir.merge import EITHER, LEFT, SIDES, Merge, Output, schema_of
from mrgraph.runtime.algorithms.filtering import Predicate
from mrgraph.runtime.algorithms.joining.band import Band
from mrgraph.runtime.algorithms.joining.masks import Mask, null_rows

# The column of row ids, and for each side the column of a batch of ids that matched. The NUL keeps
# these names apart from users' columns.
ROW_ID = "\0row id"
MATCHED_IDS = ("\0left matched", "\0right matched")

# A batch and row numbers in it. None selects all rows.
Selection = tuple[Batch, Rows | None]


class JoinSpec:
    """A `Merge` bound to its input schemas. It extracts keys and builds the output batches."""

    def __init__(
        self,
        merge: Merge,
        schemas: Sequence[pa.Schema | None],
        has_row_ids: Sequence[bool] = (False, False),
    ) -> None:
        """Resolves the output columns and checks the key types.

        A Table side has no schema only if it has no rows and never declared its types.
        `has_row_ids` says which sides carry the ROW_ID column.
        """
        self.has_row_ids = has_row_ids
        self.band: Band | None = None
        # For each side, the hot keys whose rows are replicated. The `Join` operator sets these.
        self.replicated_keys: list[keys.KeyIndex | None] = [None, None]
        self.merge = merge
        # The schemas of the two inputs. The list stays empty for Bags.
        self.schemas: list[pa.Schema] = []
        if merge.tabular:
            self._resolve_types(schemas)

    def _resolve_types(self, schemas: Sequence[pa.Schema | None]) -> None:
        """Sets the schemas, the output columns and the band of a merge of Tables."""
        merge = self.merge
        if any(schema is None for schema in schemas):
            # The condition cannot be typed without both schemas. That side is empty, so there are
            # no pairs to test either.
            merge = merge.replace(where=None)
        for side, schema in enumerate(schemas):
            # Without a schema, a side gets null columns: all that the merge reads if those are
            # known, and otherwise its keys.
            untyped = [
                (name, pa.null()) for name in merge.required_columns(side) or merge.keys[side]
            ]
            self.schemas.append(pa.schema(untyped) if schema is None else schema)
            # This raises if a key column is missing.
            Batch.empty(self.schemas[side]).select(merge.keys[side])
        if merge.outputs is None:
            merge = merge.with_outputs(*([n for n in s.names if n != ROW_ID] for s in self.schemas))
        self.merge = merge
        merge.check_keys(self.schemas)
        if merge.within is not None:
            fields = (self.schemas[side].field(merge.keys[side][-1]) for side in SIDES)
            self.band = Band(merge.within, *fields)
        # An output is (name, side, input column). Its side is EITHER if it is an outer join's key,
        # which takes its value from whichever side has a row.
        outputs = (*(merge.outputs or ()), *merge.where_inputs)
        shared = {source: (source, side, source) for _, side, source in outputs if side == EITHER}
        self._shared_key_schema = schema_of(list(shared.values()), self.schemas)

    def emits_by_match(self, side: int) -> bool:
        """Returns whether this side's rows are emitted according to whether they matched."""
        return self.merge.emits_by_match(side)

    def equality_columns(self, side: int, batch: Batch) -> list[Column]:
        """Returns the key columns that must be equal, which are all but a band key."""
        return [encoded.plain(batch[name]) for name in self.merge.equality_keys(side)]

    def null_key_mask(self, side: int, batch: Batch) -> Mask | None:
        """Marks the rows that cannot match because a key is null, or returns None if none is.

        In a Bag, None is an ordinary key.
        """
        key_columns = [batch[name] for name in self.merge.equality_keys(side)]
        return null_rows(key_columns) if self.merge.tabular else None

    def band_values(self, side: int, batch: Batch) -> tuple[NDArray[Any], Mask | None]:
        """Returns the band key in a unit common to both sides, and the rows that cannot match."""
        assert self.band
        values, unmatchable = self.band.values(batch[self.merge.keys[side][-1]])
        null_keys = self.null_key_mask(side, batch)
        if unmatchable is None or null_keys is None:
            return values, null_keys if unmatchable is None else unmatchable
        return values, unmatchable | null_keys

    def filter_pairs(self, selections: Sequence[Selection]) -> Rows:
        """Returns the positions of the pairs that satisfy the residual condition."""
        # Neither side has null padding here, so either could be the unpadded one.
        return self._where.matching_rows(self._table(self.merge.where_inputs, selections, LEFT))

    @functools.cached_property
    def _where(self) -> Predicate:
        assert self.merge.where is not None
        return Predicate(self.merge.where)

    def output_rows(self, selections: Sequence[Selection], unpadded_side: int) -> Batch:
        """Builds output rows from a selection of each side, paired by position.

        `unpadded_side` has a row in every pair. The other side may have NO_ROW, which yields nulls.
        """
        if self.merge.tabular:
            return self._table(self.merge.outputs or (), selections, unpadded_side)
        values = (columns.to_list(_column(selection, VALUE)) for selection in selections)
        return Batch(
            {KEY: _column(selections[unpadded_side], KEY), VALUE: list(zip(*values, strict=True))}
        )

    def empty_output(self) -> Iterator[Batch]:
        """Yields an empty batch with the output schema, if the output is a Table."""
        if self.merge.tabular:
            selections = [(Batch.empty(schema), None) for schema in self.schemas]
            if self.merge.where is not None:
                self.filter_pairs(selections)  # An invalid condition must raise even with no rows.
            yield self.output_rows(selections, LEFT)

    def unmatched_mask(self, side: int, batch: Batch, matched: Mask) -> Mask:
        """Marks the rows that have no match on any rank, given those that matched on this one."""
        if (replicated := self.replicated_keys[side]) is None:
            return ~matched
        unmatched: Mask = ~matched & (
            replicated.find(self.equality_columns(side, batch)) == columns.NO_ROW
        )
        return unmatched

    def emit_by_match(self, side: int, batch: Batch, matched: Mask) -> Iterator[Batch]:
        """Emits the unmatched rows of an outer or anti join, or the matched rows of a semi join.

        `matched` must be final for this rank. A side with row ids emits only the ids that matched.
        """
        if self.has_row_ids[side]:
            if matched.any():
                yield Batch({MATCHED_IDS[side]: columns.take(batch[ROW_ID], rows_where(matched))})
            return
        rows = rows_where(
            matched if self.merge.how == "semi" else self.unmatched_mask(side, batch, matched)
        )
        if not len(rows):
            return
        if not (self.merge.tabular or self.merge.emits_pairs):
            yield batch.select((KEY, VALUE)).take(rows)
            return
        empty_side = Batch.empty(self.schemas[1 - side]) if self.schemas else Batch({VALUE: []})
        null_padding = np.full(len(rows), columns.NO_ROW, np.uint32)
        selection = batch, None if len(rows) == batch.rows else rows
        yield self.output_rows(by_side(side, selection, (empty_side, null_padding)), side)

    def _table(
        self, outputs: Sequence[Output], selections: Sequence[Selection], unpadded_side: int
    ) -> Batch:
        """Gathers the columns in `outputs`. A key shared by both sides is cast to a common type."""
        gathered = {}
        for name, side, source in outputs:
            if side == EITHER:
                column = _column(selections[unpadded_side], source)
                gathered[name] = tables.to_array(column, self._shared_key_schema.field(source).type)
            else:
                gathered[name] = _column(selections[side], source)
        batch, rows = selections[unpadded_side]
        return Batch(gathered, batch.rows if rows is None else len(rows))


def by_side(side: int, own: Any, other: Any) -> tuple[Any, Any]:
    """Returns (left, right), where `own` belongs to `side` and `other` to the opposite side."""
    return (own, other) if side == LEFT else (other, own)


def _column(selection: Selection, name: str) -> Column:
    batch, rows = selection
    return encoded.plain(batch[name] if rows is None else columns.take(batch[name], rows))
