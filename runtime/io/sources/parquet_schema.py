"""Finds the types of the columns of Parquet files, and checks that each file fits them.

Every rank infers the schema when the reader is called, so it opens only a sample of the files. Rank
0 checks all of them before each run.
"""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

import pyarrow as pa

from mrgraph.data import categories, promotion
from mrgraph.data.batch import BATCH_ROWS
from mrgraph.data.decoding import decoded, decoded_type
from mrgraph.errors import InputError, Message, Option
from mrgraph.runtime.io import parquet_types
from mrgraph.runtime.io.sources.base import spread
from mrgraph.runtime.io.sources.parquet_file import ParquetFile, translate_errors
from mrgraph.runtime.io.sources.parquet_int96 import exact_times

# The number of files to sample, and the number if some column has categories or still no type.
_SAMPLE_FILES, _LARGE_SAMPLE_FILES = 8, 256
# The rows of each sampled file in which to look for INT96 times that nanoseconds cannot hold.
_INT96_SAMPLE_ROWS = 1 << 18
# The row groups of a file, and the rows of each, to read for a column's ordered categories.
_SAMPLE_ROW_GROUPS, _CATEGORY_SAMPLE_ROWS = 8, 256
# The types in each group hold the same values, so files may differ among them.
_EQUIVALENT_TYPES = (
    (pa.string(), pa.large_string(), pa.string_view()),
    (pa.binary(), pa.large_binary(), pa.binary_view()),
)


def infer_schema(
    paths: Sequence[str],
    names: Sequence[str] | None,
    types: Mapping[str, pa.DataType],
    optional: Collection[str],
) -> pa.Schema:
    """Returns the columns of the first file that has rows, or only `names`.

    A type widens to fit the other sampled files, unless `types` gives it. A column in `types` may
    also come from a later file. Names in `optional` are left out if the first file lacks them.
    """
    start, first = _first_with_rows(paths)
    stored = Counter(first.schema.names)
    added = [name for name in types if name not in stored and name not in optional]
    names = [n for n in names or [*stored, *added] if n in stored or n not in optional]
    if unknown := [name for name in names if name not in stored and name not in types]:
        raise InputError(
            Message(Option("columns"), f" names {unknown}, but the columns are {list(stored)}")
        )
    for name in names:
        if stored[name] > 1:
            raise InputError(f"{first.path} has more than one column named {name!r}")
    sample = _Sample(first, [name for name in names if name not in types])
    for path in spread(paths[start:], _SAMPLE_FILES):
        sample.add(path)
    for path in spread(paths[start:], _LARGE_SAMPLE_FILES):
        if sample.columns.issuperset(added) and not any(map(_is_open, sample.types.values())):
            break
        sample.add(path)
    if unknown := [name for name in added if name not in sample.columns]:
        raise InputError(
            Message(Option("types"), f" names {unknown}, but the columns are {list(stored)}")
        )
    found = sample.types | {name: decoded_type(type) for name, type in types.items()}
    return pa.schema([(name, found[name]) for name in names])


def recorded_keys(paths: Sequence[str]) -> dict[str, parquet_types.PartitionKey]:
    """Returns what the first file with rows records of the columns that its folders stand for."""
    _, first = _first_with_rows(paths)
    with translate_errors(first.path):
        return parquet_types.keys_from_metadata(first.metadata.metadata)


class _Sample:
    """The types of some columns, which widen to fit each file that is added."""

    def __init__(self, first: ParquetFile, names: Sequence[str]) -> None:
        self.types = {name: _column_type(first, name) for name in names}
        # The names of all the columns that were seen.
        self.columns = set(first.leaves)
        self._paths = {first.path}
        # The file that gave each column's type.
        self._origins = dict.fromkeys(names, first)

    def add(self, path: str) -> None:
        if path in self._paths:
            return
        self._paths.add(path)
        # A run that needs a bad file reports it, and a filter may skip it.
        with contextlib.suppress(InputError, OSError):
            file = ParquetFile(path)
            self.columns.update(file.leaves)
            for name, known in self.types.items() if file.has_rows() else ():
                if file.schema.get_field_index(name) >= 0:
                    type = _column_type(file, name)
                    if type != known and (fitted := self._fitted(file, name, type)) != known:
                        self.types[name], self._origins[name] = fitted, file

    def _fitted(self, file: ParquetFile, name: str, type: pa.DataType) -> pa.DataType:
        """Returns the type that also fits a file's, or the known type if none does without loss."""
        known = self.types[name]
        if file.has_int96(name) and _kinds(type) == _kinds(known):
            # Microseconds win, because only they can hold every date.
            return known if in_nanoseconds(type) else type
        if categories.are_in(known) and can_widen(type, known):
            if file.has_only_nulls(name):
                return known
            is_guess = self._origins[name].has_only_nulls(name)
            common = promotion.common_type(name, [known, type])
            return type if is_guess and can_widen(known, type) else common
        if can_widen(type, known):
            return known
        wider = _unified(known, type)
        if wider is not None and _kinds(known) <= _kinds(wider):
            return wider
        # A writer guesses the type of a column of nulls, as pandas does with float64.
        is_guess = self._origins[name].has_only_nulls(name)
        return type if is_guess and not file.has_only_nulls(name) else known


def _first_with_rows(paths: Sequence[str]) -> tuple[int, ParquetFile]:
    """Passes over empty files, because their writer may not have known the types."""
    fallback = None
    for index, file in enumerate(map(ParquetFile, paths)):
        if file.has_rows():
            return index, file
        if fallback is None or not fallback.schema.names:
            fallback = file
    assert fallback
    return len(paths), fallback


def _column_type(file: ParquetFile, name: str) -> pa.DataType:
    type = decoded_type(file.schema.field(name).type)
    if name in file.recorded_types:
        return file.recorded_types[name]
    if categories.are_in(type):
        return _type_with_categories(file, name) or type
    if in_nanoseconds(type) and file.has_int96(name):
        return _int96_type(file, name) or type
    return type


def _type_with_categories(file: ParquetFile, name: str) -> pa.DataType | None:
    """Returns a column's type with the ordered categories that a sample of its row groups lists.

    The list is a row group's dictionary. Without one, Arrow would list values as they occur.
    """
    types = []
    with contextlib.suppress(InputError):  # A run that needs the column reports this.
        groups = [
            number
            for number, group in enumerate(file.row_groups([name]))
            if any(chunk.has_dictionary for chunk in group.chunks.values())
        ]
        for group in spread(groups, _SAMPLE_ROW_GROUPS):
            for rows in islice(file.batches(group, [name], _CATEGORY_SAMPLE_ROWS), 1):
                if not categories.lacks_order(type := decoded(rows[0]).type):
                    types.append(type)
    return promotion.common_type(name, types) if types else None


def _int96_type(file: ParquetFile, name: str) -> pa.DataType | None:
    """Returns a column's type in microseconds if its first rows do not fit in nanoseconds."""
    rows = 0
    try:
        for group in range(file.metadata.num_row_groups):
            batches = (file.batches(group, [name], BATCH_ROWS, coarse) for coarse in (False, True))
            for fine, coarse in zip(*batches, strict=False):
                try:
                    exact_times(fine[0], coarse[0], "ns")
                except OverflowError:
                    return decoded_type(exact_times(fine[0], coarse[0], "us", truncates=True).type)
                if (rows := rows + len(fine)) >= _INT96_SAMPLE_ROWS:
                    return None
    except (InputError, OverflowError):
        pass  # A run that needs the column reports this.
    return None


def check_column(file: ParquetFile, field: pa.Field, is_explicit: bool) -> bool:
    """Raises unless a file's column can be read with the field's type.

    Returns whether that follows from the column's Arrow type alone.
    """
    name, expected = field.name, field.type
    index = file.schema.get_field_index(name)
    if index < 0 and name in file.leaves:
        raise InputError(f"{file.path} has more than one column named {name!r}")
    if is_explicit:
        return True
    if index < 0:
        raise InputError(
            Message(
                f"{file.path} lacks the first file's column {name!r}; to read nulls there, pass ",
                Option("types", {name: str(expected)}),
            )
        )
    actual = file.schema.field(index).type
    if can_widen(actual, expected):
        return True
    if name in file.recorded_types and can_widen(file.recorded_types[name], expected):
        return False
    if (file.has_int96(name) and _kinds(actual) == _kinds(expected)) or file.has_only_nulls(name):
        return False
    wider = _unified(expected, decoded_type(actual))
    raise InputError(
        Message(
            f"{file.path}: column {name!r} is {actual}, but {expected} in the first file; set the"
            " type that all files are read with, as in ",
            Option("types", {name: str(wider or "string")}),
        )
    )


def can_widen(actual: pa.DataType, expected: pa.DataType) -> bool:
    """Returns whether `expected` can hold the values of `actual`."""
    if actual == expected:
        return True
    actual, expected = categories.value_type(decoded_type(actual)), categories.value_type(expected)
    if actual == expected or any(actual in g and expected in g for g in _EQUIVALENT_TYPES):
        return True
    return bool(_unified(expected, actual) == expected)


def _unified(*types: pa.DataType) -> pa.DataType | None:
    schemas = [pa.schema([("", categories.value_type(type))]) for type in types]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        return None


def _leaves(
    type: pa.DataType, path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], pa.DataType]]:
    """Yields the flat types in a type, each with the names of the struct fields around it."""
    if not type.num_fields:
        yield path, type
    for field in map(type.field, range(type.num_fields)):
        yield from _leaves(field.type, (*path, field.name) if pa.types.is_struct(type) else path)


def _kinds(type: pa.DataType) -> set[tuple[tuple[str, ...], object]]:
    """Describes a type without its widths, its units and its parts that are always null."""

    def kind(leaf: pa.DataType) -> object:
        tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        if pa.types.is_timestamp(leaf):
            return "timestamp", leaf.tz
        return next((test for test in tests if test(leaf)), leaf.id)

    return {(path, kind(leaf)) for path, leaf in _leaves(type) if not pa.types.is_null(leaf)}


def _is_open(type: pa.DataType) -> bool:
    """Returns whether another file may well fill in a null type, or add ordered categories."""
    if categories.are_in(type) and not categories.lacks_order(type):
        return True
    return any(pa.types.is_null(leaf) for _, leaf in _leaves(type))


def in_nanoseconds(type: pa.DataType) -> bool:
    """Returns whether a type is, or contains, a timestamp in nanoseconds."""
    return any(pa.types.is_timestamp(leaf) and leaf.unit == "ns" for _, leaf in _leaves(type))
