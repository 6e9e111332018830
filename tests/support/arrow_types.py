"""Random columns of every Arrow type, and a form of their values that can be compared exactly."""

import numpy as np
import pyarrow as pa

UNITS = ("s", "ms", "us", "ns")
WORDS = ["", "low", "high", "é日", "007", 'a,"b"\n', "a word of more than twelve bytes"]


class Label(pa.ExtensionType):
    """A user's extension type, which is not registered and cannot be hashed."""

    def __init__(self, storage_type):
        super().__init__(storage_type, "tests.label")

    def __arrow_ext_serialize__(self):
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type, serialized):
        return cls(storage_type)


SIMPLE_TYPES = [
    pa.null(),
    pa.bool_(),
    *(pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(pa.float16(), pa.float32(), pa.float64()),
    *(pa.decimal32(7, 2), pa.decimal64(16, 0), pa.decimal128(38, 20), pa.decimal256(60, 3)),
    *(pa.date32(), pa.date64()),
    *(pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns")),
    *(pa.timestamp("s"), pa.timestamp("ns")),
    *(pa.timestamp("ms", "+05:30"), pa.timestamp("ns", "Europe/Paris")),
    *(pa.duration("s"), pa.duration("ns"), pa.month_day_nano_interval()),
    *(pa.string(), pa.large_string(), pa.string_view()),
    *(pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(3)),
    *(pa.uuid(), pa.json_(), Label(pa.int16()), pa.fixed_shape_tensor(pa.float32(), [2, 1])),
    pa.dictionary(pa.int8(), pa.string(), ordered=True),
    pa.dictionary(pa.uint8(), pa.string_view(), ordered=True),
    pa.dictionary(pa.int32(), pa.int64(), ordered=True),
]
# Each function makes a type around the type that it is given.
WRAPPERS = [
    *(pa.list_, pa.large_list, pa.list_view, pa.large_list_view),
    lambda type: pa.list_(type, 2),
    lambda type: pa.struct({"a": type, "b": pa.int64()}),
    lambda type: pa.map_(pa.string(), type),
    lambda type: pa.dictionary(pa.int16(), type),
    lambda type: pa.run_end_encoded(pa.int32(), type),
    lambda type: pa.sparse_union([pa.field("a", type), pa.field("b", pa.string())], [3, 7]),
    lambda type: pa.dense_union([pa.field("a", type), pa.field("b", pa.string())], [3, 7]),
]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def wrapped(random, wrapper, depth):
    """Returns a type with `depth` levels of nesting, of which `wrapper` makes the outermost."""
    while True:
        inner = wrapped(random, pick(random, WRAPPERS), depth - 1) if depth > 1 else None
        inner = pick(random, SIMPLE_TYPES) if inner is None else inner
        # Arrow's format has no dictionary of dictionaries, and no runs of runs.
        if is_encoded(inner) and is_encoded(wrapper(pa.int8())):
            continue
        # Arrow cannot join or copy nested runs of an extension type, so `from_table` refuses them.
        runs = filter(pa.types.is_run_end_encoded, types_within(inner))
        if not any(isinstance(t, pa.BaseExtensionType) for run in runs for t in types_within(run)):
            return wrapper(inner)


def is_encoded(type):
    return pa.types.is_dictionary(type) or pa.types.is_run_end_encoded(type)


def fields(type):
    return [type.field(child) for child in range(type.num_fields)]


def types_within(type):
    """Returns the type, and every type within it."""
    if isinstance(type, pa.BaseExtensionType):
        return [type, *types_within(type.storage_type)]
    if pa.types.is_dictionary(type):
        return [type, *types_within(type.value_type)]
    return [type, *(inner for field in fields(type) for inner in types_within(field.type))]


def draw(random, type, rows, nulls):
    """Returns a slice of a random array with many equal values. `nulls` is the share of nulls."""
    skipped = int(random.integers(3))
    return _draw(random, type, rows + skipped, nulls).slice(skipped)


def _draw(random, type, rows, nulls):
    types = pa.types
    missing = random.random(rows) < nulls
    validity = pa.py_buffer(np.packbits(~missing, bitorder="little"))
    if types.is_null(type):
        return pa.nulls(rows)
    if isinstance(type, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(type, draw(random, type.storage_type, rows, nulls))
    if types.is_dictionary(type):
        is_ordered = type.ordered
        values = categories(type) if is_ordered else draw(random, type.value_type, 4, nulls)
        indices = pa.array(random.integers(4, size=rows), type.index_type, mask=missing)
        return pa.DictionaryArray.from_arrays(indices, values, ordered=is_ordered)
    if types.is_run_end_encoded(type):
        ends = pa.array([*range(2, rows, 2), rows][:rows], type.run_end_type)
        values = _draw(random, type.value_type, len(ends), nulls)
        return pa.RunEndEncodedArray.from_arrays(ends, values)
    if not types.is_nested(type):
        choices = _choices(type)
        return pa.concat_arrays(
            [choices[:0]]
            + [
                pa.nulls(1, type) if gap else choices[random.integers(len(choices)) :][:1]
                for gap in missing
            ]
        )
    if types.is_union(type):
        buffers = [None, pa.py_buffer(random.choice(np.int8(type.type_codes), rows))]
        buffers += [pa.py_buffer(np.arange(rows, dtype=np.int32))] * (type.mode == "dense")
        length = rows
    elif types.is_struct(type) or types.is_fixed_size_list(type):
        buffers, length = [validity], rows * getattr(type, "list_size", 1)
    else:
        is_large = types.is_large_list(type) or types.is_large_list_view(type)
        sizes = (random.integers(3, size=rows) * ~missing).astype("i8" if is_large else "i4")
        offsets = np.cumsum([0, *sizes], dtype=sizes.dtype)
        buffers, length = [validity, pa.py_buffer(offsets)], int(offsets[-1])
        if type.num_buffers == 3:
            buffers.append(pa.py_buffer(sizes))
    if types.is_map(type):
        parts = [
            _draw(random, type.key_type, length, 0),
            _draw(random, type.item_type, length, nulls),
        ]
        children = [pa.StructArray.from_arrays(parts, fields=fields(type.field(0).type))]
    else:
        children = [draw(random, field.type, length, nulls) for field in fields(type)]
    return pa.Array.from_buffers(type, rows, buffers, children=children)


def categories(type):
    """Returns the categories of an ordered dictionary type, whose order is not their values'."""
    is_number = pa.types.is_integer(type.value_type)
    return pa.array([5, 9, -1, 7] if is_number else ["low", "mid", "high", "é"], type.value_type)


def _choices(type):
    """Returns the values that a column of a simple type may have, among them the awkward ones."""
    types = pa.types
    if types.is_boolean(type):
        return pa.array([True, False])
    if types.is_integer(type):
        limits = np.iinfo(str(type))
        return pa.array([limits.min, 0, 1, 7, limits.max - 1, limits.max], type)
    if types.is_floating(type):
        return pa.array(np.array([-np.inf, -2.5, 0.1, 3, np.nan], f"f{type.byte_width}"))
    if types.is_decimal(type):
        unscaled = [0, -1, 125, 10**type.precision - 1]
        data = b"".join(
            number.to_bytes(type.byte_width, "little", signed=True) for number in unscaled
        )
        return pa.Array.from_buffers(type, len(unscaled), [None, pa.py_buffer(data)])
    if types.is_interval(type):
        return pa.array([(0, 0, 0), (1, -2, 1001)], type)
    if types.is_temporal(type):
        ticks = [0, 1, 1001, 86_399] + [-1, 10**18 + 1] * (
            type.bit_width == 64 and type in _NANOSECONDS
        )
        step = 86_400_000 if type == pa.date64() else 1
        return pa.array([tick * step for tick in ticks], f"int{type.bit_width}").view(type)
    if types.is_fixed_size_binary(type):
        return pa.array([bytes([byte]) * type.byte_width for byte in (0, 65, 255)], type)
    return pa.array(WORDS + [b"\0\xff"] * ("binary" in str(type)), type)


_NANOSECONDS = [pa.timestamp("ns"), pa.timestamp("ns", "Europe/Paris"), pa.duration("ns")]


def exact_values(column):
    """Returns a column's values in a hashable form that loses nothing, and sorts as Tables do."""
    return [_exact(scalar) for scalar in column]


NULL, NAN = (2,), (1,)


def _exact(scalar):
    type, types = scalar.type, pa.types
    if types.is_union(type) or types.is_run_end_encoded(type):
        return NULL if scalar.value is None else _exact(scalar.value)
    if not scalar.is_valid:
        return NULL
    if types.is_dictionary(type) and type.ordered:
        return 0, categories(type).to_pylist().index(scalar.value.as_py())
    if types.is_dictionary(type) or isinstance(type, pa.BaseExtensionType):
        return _exact(scalar.value)
    if types.is_struct(type):
        return 0, tuple(_exact(scalar[child]) for child in range(type.num_fields))
    if types.is_nested(type):
        return 0, tuple(exact_values(scalar.values))
    if types.is_date(type):
        return 0, scalar.as_py()
    if hasattr(type, "unit"):
        return 0, scalar.value * 1000 ** UNITS[::-1].index(type.unit)
    value = scalar.as_py()
    return NAN if value != value else (0, value)


def as_stored(type):
    """Returns the type that a Table gives for a column of this type. See docs/types.md."""
    types = pa.types
    if types.is_dictionary(type) and type.ordered:
        return pa.dictionary(type.index_type, as_stored(type.value_type), ordered=True)
    if is_encoded(type):
        return as_stored(type.value_type)
    if types.is_map(type):
        return pa.map_(type.key_type, as_stored(type.item_type))
    stored = [field.with_type(as_stored(field.type)) for field in fields(type)]
    if types.is_union(type):
        return pa.union(stored, type.mode, type.type_codes)
    if types.is_struct(type):
        return pa.struct(stored)
    if types.is_fixed_size_list(type):
        return pa.list_(stored[0], type.list_size)
    if stored:
        return next(wrap(stored[0]) for wrap in WRAPPERS[:4] if wrap(pa.int8()).id == type.id)
    return {pa.string_view().id: pa.string(), pa.binary_view().id: pa.binary()}.get(type.id, type)
