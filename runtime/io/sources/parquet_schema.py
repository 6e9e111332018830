"""Finds the types of the columns of Parquet files, and checks that each file fits them.

Every rank infers the schema when the reader is called, so it opens only a sample of the files. Rank
0 checks all of them before each run.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa

from mrgraph.data.batch import BATCH_ROWS, Batch
from mrgraph.errors import InputError, Message, Option
from mrgraph.runtime.io.sources.parquet_file import ParquetFile
from mrgraph.runtime.io.sources.parquet_int96 import exact_times

# The number of files to sample, and the number if some column still has no type after those.
_SAMPLE_FILES, _LARGE_SAMPLE_FILES = 8, 256
# The rows of each sampled file in which to look for INT96 times that nanoseconds cannot hold.
_INT96_SAMPLE_ROWS = 1 << 18
# The types in each set hold the same values, so files may differ among them.
_EQUIVALENT_TYPES = (
    {pa.string(), pa.large_string(), pa.string_view()},
    {pa.binary(), pa.large_binary(), pa.binary_view()},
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
    stored = first.schema.names
    added = [name for name in types if name not in stored and name not in optional]
    names = [n for n in names or [*stored, *added] if n in stored or n not in optional]
    if unknown := [name for name in names if name not in stored and name not in types]:
        raise InputError(
            Message(Option("columns"), f" names {unknown}, but the columns are {stored}")
        )
    for name in names:
        if stored.count(name) > 1:
            raise InputError(f"{first.path} has more than one column named {name!r}")
    found = _column_types(first, [name for name in names if name not in types])
    sampled = {first.path}
    for count in _SAMPLE_FILES, _LARGE_SAMPLE_FILES:
        for path in _spread(paths[start:], count):
            if (
                count == _LARGE_SAMPLE_FILES
                and not added
                and not any(map(_has_null, found.values()))
            ):
                break
            if path not in sampled:
                sampled.add(path)
                present = _widen_to_fit(found, path)
                added = [name for name in added if name not in present]
    if added:
        raise InputError(Message(Option("types"), f" names {added}, but the columns are {stored}"))
    found |= {name: plain_type(type) for name, type in types.items()}
    return pa.schema([(name, found[name]) for name in names])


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


def _spread(paths: Sequence[str], count: int) -> Sequence[str]:
    """Returns at most `count` paths at even distances, including the first and the last."""
    if len(paths) <= count:
        return paths
    return [paths[n * (len(paths) - 1) // (count - 1)] for n in range(count)]


def _widen_to_fit(found: dict[str, pa.DataType], path: str) -> Collection[str]:
    """Widens the types in `found` to fit a file where that is lossless. Returns its columns."""
    try:
        file = ParquetFile(path)
        names = [name for name in found if file.schema.get_field_index(name) >= 0]
        types = _column_types(file, names) if file.has_rows() else {}
    except (InputError, OSError):
        return ()  # A run that needs the file reports this, and a filter may skip it.
    for name, type in types.items():
        if type == found[name]:
            continue
        if file.has_int96(name) and _kinds(type) == _kinds(found[name]):
            # Microseconds win, because only they can hold every date.
            found[name] = found[name] if in_nanoseconds(type) else type
        elif not can_widen(type, found[name]):
            wider = _unified(found[name], type)
            if wider is not None and _kinds(found[name]) <= _kinds(wider):
                found[name] = wider
    return file.leaves


def _column_types(file: ParquetFile, names: Sequence[str]) -> dict[str, pa.DataType]:
    types = {name: plain_type(file.schema.field(name).type) for name in names}
    for name in names:
        if in_nanoseconds(types[name]) and file.has_int96(name):
            types[name] = _int96_type(file, name) or types[name]
    return types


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
                    return plain_type(exact_times(fine[0], coarse[0], "us", truncates=True).type)
                if (rows := rows + len(fine)) >= _INT96_SAMPLE_ROWS:
                    return None
    except (InputError, OverflowError):
        pass  # A run that needs the column reports this.
    return None


def check_column(file: ParquetFile, field: pa.Field, is_explicit: bool) -> None:
    """Raises unless a file's column can be read with the field's type."""
    name, expected = field.name, field.type
    index = file.schema.get_field_index(name)
    if index < 0 and name in file.leaves:
        raise InputError(f"{file.path} has more than one column named {name!r}")
    if is_explicit:
        return
    if index < 0:
        raise InputError(
            Message(
                f"{file.path} lacks the first file's column {name!r}; to read nulls there, pass ",
                Option("types", {name: str(expected)}),
            )
        )
    actual = file.schema.field(index).type
    if can_widen(actual, expected) or (file.has_int96(name) and _kinds(actual) == _kinds(expected)):
        return
    wider = _unified(expected, plain_type(actual))
    raise InputError(
        Message(
            f"{file.path}: column {name!r} is {actual}, but {expected} in the first file; set the"
            " type that all files are read with, as in ",
            Option("types", {name: str(wider or "string")}),
        )
    )


def plain_type(type: pa.DataType) -> pa.DataType:
    """Returns the type that a column of this type has in a batch."""
    return Batch.empty(pa.schema([("", type)]))[""].type  # type: ignore[union-attr]


def can_widen(actual: pa.DataType, expected: pa.DataType) -> bool:
    """Returns whether `expected` can hold the values of `actual`."""
    if actual == expected or (actual := plain_type(actual)) == expected:
        return True
    if any({actual, expected} <= group for group in _EQUIVALENT_TYPES):
        return True
    return bool(_unified(expected, actual) == expected)


def _unified(*types: pa.DataType) -> pa.DataType | None:
    schemas = [pa.schema([("", type)]) for type in types]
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


def _has_null(type: pa.DataType) -> bool:
    return any(pa.types.is_null(leaf) for _, leaf in _leaves(type))


def in_nanoseconds(type: pa.DataType) -> bool:
    """Returns whether a type is, or contains, a timestamp in nanoseconds."""
    return any(pa.types.is_timestamp(leaf) and leaf.unit == "ns" for _, leaf in _leaves(type))
