"""Calls a user's function on pandas DataFrames, so that the columns keep their nulls and types.

pandas takes NaN for a missing value, so a NaN that the function returns becomes null. A NaN that
the column really has is therefore given bits of its own, which copying and arithmetic pass on.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mrgraph.data import arrays, columns
from mrgraph.data.function_results import has_several_batches

# The bits of a NaN that is not null, by the float's size in bytes. A cast between sizes turns each
# into the others.
_NAN_BITS = {2: 0x7E5A, 4: 0x7FCB_4000, 8: 0x7FF9_6800_0000_0000}


@dataclass(frozen=True, eq=False)
class OnDataFrames:
    """A function on Arrow batches that calls `fn` on DataFrames.

    It is a dataclass so that the planner looks inside, and finds `fn` as it finds any function.
    """

    fn: Callable[[Any], Any]

    def __post_init__(self) -> None:
        # Plans show a function under this name.
        vars(self)["__qualname__"] = getattr(self.fn, "__qualname__", type(self.fn).__name__)

    def __call__(self, batch: pa.RecordBatch) -> Any:
        pandas = _pandas()
        given = dict(zip(batch.schema.names, batch.columns, strict=True))
        converted = {name: _to_pandas(column) for name, column in given.items()}
        originals = {name: (converted[name].dtype, column) for name, column in given.items()}
        result = self.fn(pandas.DataFrame(converted, copy=False))
        if has_several_batches(result):
            return (from_pandas(each, originals) for each in result)
        return from_pandas(result, originals)


# The dtype that the function was given for each column, and the column itself.
_Originals = Mapping[str, tuple[Any, pa.Array]]


def from_pandas(result: Any, originals: _Originals | None = None) -> Any:
    """Converts one batch of a function's result, as far as pandas' conventions are concerned."""
    pandas = _pandas()
    if isinstance(result, pandas.Series):
        result = _as_column_or_row(result)
    if isinstance(result, pandas.DataFrame):
        result = _columns_of(result)
    if not isinstance(result, Mapping):
        return result
    named = {name: _from_pandas(name, value, originals or {}) for name, value in result.items()}
    are_arrays = all(type(k) is str and isinstance(v, pa.Array) for k, v in named.items())
    if are_arrays and len(set(map(len, named.values()))) == 1:
        return pa.record_batch(named)  # Many small results are joined fastest in this form.
    return named


def _pandas() -> Any:
    import pandas  # It is slow to import, and need not be installed.

    return pandas


def _bits(floats: NDArray[Any]) -> NDArray[Any]:
    return floats.view(f"u{floats.itemsize}")


def _to_pandas(column: pa.Array) -> Any:
    """Returns values that the function may change, in pandas' usual dtype where that is exact."""
    pandas, type, types = _pandas(), column.type, pa.types
    if types.is_floating(type):
        floats = columns.numpy_view(column).copy()
        _bits(floats)[np.isnan(floats)] = _NAN_BITS[floats.itemsize]
        if column.null_count:
            floats[column.is_null().to_numpy(zero_copy_only=False)] = np.nan
        return floats
    if types.is_integer(type) or types.is_boolean(type):
        if not column.null_count:
            return column.to_numpy(zero_copy_only=False, writable=True)
        name = "boolean" if types.is_boolean(type) else str(type).title().replace("Ui", "UI")
        return pandas.api.types.pandas_dtype(name).__from_arrow__(column).copy()
    if types.is_dictionary(type):  # Older versions of Arrow cannot convert unsigned indices.
        column = column.cast(pa.dictionary(pa.int32(), type.value_type, type.ordered))
    if types.is_timestamp(type) or types.is_duration(type) or types.is_dictionary(type):
        return column.to_pandas().array.copy()
    if types.is_string(type) or types.is_large_string(type):
        return column.to_pandas().array
    return pandas.arrays.ArrowExtensionArray(column)


def _as_column_or_row(series: Any) -> Any:
    """A Series with a name or with group keys is a column. `frame.mean()` gives a row."""
    if isinstance(series.name, str) or any(series.index.names):
        return series.to_frame()
    is_scalar = _pandas().api.types.is_scalar
    return {name: value if is_scalar(value) else [value] for name, value in series.items()}


def _columns_of(frame: Any) -> dict[Any, Any]:
    """Returns a DataFrame's columns, after the named levels of its index, such as group keys."""
    if not frame.columns.is_unique:
        raise ValueError(f"column names must differ, but they are {list(frame.columns)}")
    levels = (name for name in frame.index.names if name is not None and name not in frame.columns)
    return {name: frame.index.get_level_values(name) for name in levels} | dict(frame.items())


def _from_pandas(name: str, value: Any, originals: _Originals) -> Any:
    """Converts a column or a scalar of a result, as far as pandas' conventions are concerned."""
    pandas = _pandas()
    if value is pandas.NA or value is pandas.NaT:
        return None
    if isinstance(value, float | np.floating) and value != value:
        return _from_floats(np.array([value]))
    if type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "fO":
        value = pandas.Series(value, dtype=value.dtype, copy=False)
    if not isinstance(value, pandas.Series | pandas.Index | pandas.api.extensions.ExtensionArray):
        return value
    if not isinstance(value.dtype, np.dtype):
        return _with_original_type(name, value, originals)
    plain = np.asarray(value)
    if plain.dtype == object:
        objects = plain.copy()
        objects[pandas.isna(plain)] = None
        is_text = pandas.api.types.infer_dtype(objects) == "string"  # As pandas 2 holds text.
        return pa.array(objects, _text_type(name, originals)) if is_text else objects.tolist()
    return _from_floats(plain) if plain.dtype.kind == "f" else arrays.to_arrow(plain)


def _from_floats(floats: NDArray[Any]) -> pa.Array:
    floats = floats.copy()
    is_nan = np.isnan(floats)
    if not is_nan.any():
        return columns.from_numbers(floats)
    with np.errstate(all="ignore"):
        valid = ~is_nan | (_bits(np.abs(floats)) == _NAN_BITS[floats.itemsize])
    floats[is_nan] = np.nan
    buffers = [pa.py_buffer(np.packbits(valid, bitorder="little")), pa.py_buffer(floats)]
    return pa.Array.from_buffers(pa.from_numpy_dtype(floats.dtype), len(floats), buffers)


def _text_type(name: str, originals: _Originals) -> pa.DataType:
    is_large = name in originals and originals[name][1].type == pa.large_string()
    return pa.large_string() if is_large else pa.string()


def _with_original_type(name: str, value: Any, originals: _Originals) -> Any:
    """Converts values of one of pandas' own dtypes, which may stand for several Arrow types."""
    pandas, dtype = _pandas(), value.dtype
    # Arrow may share the memory of a copy, which the function cannot change later.
    array = pa.array(getattr(value, "array", value).copy())
    if isinstance(dtype, pandas.StringDtype):
        array = array.cast(_text_type(name, originals))
    elif isinstance(dtype, pandas.CategoricalDtype | pandas.DatetimeTZDtype):
        candidates = [originals[name]] if name in originals else []
        for given, original in [*candidates, *originals.values()]:
            if type(given) is type(dtype) and given == dtype:
                return array.cast(original.type)
    is_chunked = isinstance(array, pa.ChunkedArray)
    return array.chunk(0) if is_chunked and array.num_chunks == 1 else array
