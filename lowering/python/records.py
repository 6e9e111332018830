"""Emits operations on records: dataclass instances, and dicts whose keys are constant text."""

from collections.abc import Callable, Mapping

from mrgraph.lowering.python import tables
from mrgraph.lowering.python.emitter import Emitter, boolean
from mrgraph.lowering.python.value_types import MISSING, Record, Value, tuple_of


def type_of(record: Value) -> Record:
    assert isinstance(record.type, Record)
    return record.type


def is_dict(value: Value) -> bool:
    return isinstance(value.type, Record) and value.type.cls is dict


def new_record(e: Emitter, cls: type, fields: Mapping[str, Value]) -> Value:
    cells = [e.cell((cls, name)) for name in fields]
    values = tuple_of(list(map(e.for_cell, cells, fields.values())))
    pointer = e.allocate(1 + len(values.parts))
    e.store_word("null", pointer, 0, "ptr")
    e.store(values, pointer, 1)
    return Value(Record(cls, list(fields), cells), (pointer,))


def new_dict(e: Emitter, fields: Mapping[str, Value]) -> Value:
    """Makes a dict with these keys, which is a hash table if its keys may change."""
    if fields and e.site not in e.hints.dynamic_dicts:
        return new_record(e, dict, fields)
    table = tables.new_table(e, dict)
    for name, value in fields.items():
        tables.put(e, table, e.constant(name), value)
    return table


def key_name(e: Emitter, record: Value, key: Value) -> str:
    name = e.specialize(key)
    if not isinstance(name, str):
        e.make_dynamic(type_of(record))
    return name


def _offset(type: Record, position: int) -> int:
    return 1 + sum(len(cell.type.parts) for cell in type.cells[:position])


def get_field(e: Emitter, record: Value, name: str, if_missing: Callable[[], Value]) -> Value:
    type = type_of(record)
    if not type.is_borrowed and name not in type.names:
        return if_missing()
    position = e.inference.field(type, name) if type.is_borrowed else type.names.index(name)
    value = e.load(type.cells[position].type, record.operand, _offset(type, position))
    if MISSING not in value.type.alternatives:
        return value
    return e.dispatch(value, lambda found: if_missing() if found.type is MISSING else found)


def has_field(e: Emitter, record: Value, name: str) -> str:
    join = e.join()
    e.run_into(
        join,
        lambda: get_field(e, record, name, lambda: e.jump(join, boolean(False))) and boolean(True),
    )
    return e.land(join).operand


def set_field(e: Emitter, record: Value, name: str, value: Value) -> None:
    e.check_changeable(record)
    type = type_of(record)
    if name not in type.names:
        if type.cls is dict:
            e.make_dynamic(type)
        e.refuse(f"sets {name}, which is not a field of {type}")
    position = type.names.index(name)
    value = e.for_cell(type.cells[position], value)
    e.store(value, record.operand, _offset(type, position))
    if "ptr" in value.type.parts:
        e.keep_memory(record)


def size_of_original(e: Emitter, record: Value) -> str:
    """Returns the length of a borrowed dict."""
    return e.call("dict_size", e.load_word(record.operand, 0, "ptr"))[0]
