"""Runs jobs with compile="always", and compares them strictly with plain Python.

A job is a list of steps. A step is a Bag's method and its arguments, such as `("map", fn)`. Only
the last step may be a fold, a grouping or a sort.
"""

import contextlib
import dataclasses
import functools
import importlib.util
import itertools
import struct
import sys
import tempfile
import types
import warnings
from pathlib import Path

import captured_values
import numpy as np

import mrgraph as mr
from mrgraph.runtime.jit.executables import COMPILER_FAULT

MAPPING_VERBS = ("map", "starmap", "flat_map", "filter", "map_values")
_KEYED_VERBS = ("combine", "foldby", "groupby")
_CONTAINERS = (list, tuple, dict, set, frozenset)
_module_numbers = itertools.count()


class Mismatch(AssertionError):
    """A job differed from plain Python. `record` is `...` if no single record is to blame."""

    def __init__(self, problem, record, expected, got):
        lines = [problem] if record is ... else [problem, f"record:   {_show(record)}"]
        super().__init__(
            "\n".join([*lines, f"expected: {_show(expected)}", f"got:      {_show(got)}"])
        )
        self.problem, self.record = problem, record


@dataclasses.dataclass
class Outcome:
    """How a job ran on the records for which plain Python does not raise."""

    functions: list
    records: int

    @property
    def fallbacks(self):
        return max((function.fallbacks for function in self.functions), default=0)


def _show(value):
    try:
        return ascii(value)[:3000]
    except ValueError:
        return "a value with a huge integer"


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="mrgraph-functions-")


@contextlib.contextmanager
def loaded(source):
    """Writes `source` to a file, and yields it as a module that also has `captured_values`."""
    name = f"generated_{next(_module_numbers)}"
    path = Path(_folder().name, f"{name}.py")
    path.write_text(f"from captured_values import *\n{source}\n", encoding="utf-8")
    module = importlib.util.module_from_spec(importlib.util.spec_from_file_location(name, path))
    sys.modules[name] = module
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
        yield module
    finally:
        del sys.modules[name]
        path.unlink()


def describe(value, seen=None):
    """Returns a form that is equal only for the same types, bits, orders and aliasing."""
    kind = type(value)
    if value is None or kind in (int, bool, str, bytes):
        return kind, value
    if isinstance(value, float | np.floating):
        return kind, "nan" if value != value else struct.pack("d", value)
    if isinstance(value, np.ndarray):
        return kind, value.dtype.str, value.shape, value.tobytes()
    is_dataclass = dataclasses.is_dataclass(kind)
    if not is_dataclass and not isinstance(value, _CONTAINERS):
        return kind, repr(value)
    seen = {} if seen is None else seen
    if kind.__hash__ is None:
        if id(value) in seen:
            return "alias", seen[id(value)]
        seen[id(value)] = len(seen)
    if is_dataclass:
        items = [getattr(value, field.name) for field in dataclasses.fields(value)]
    else:
        items = itertools.chain(*value.items()) if isinstance(value, dict) else value
    return kind, tuple([describe(item, seen) for item in items])


def _captured(steps):
    """Returns the global values, closure cells and defaults that the steps' functions can reach."""
    values = [value for name, value in vars(captured_values).items() if name.isupper()]
    waiting, visited = [argument for step in steps for argument in step[1:]], set()
    while waiting:
        value = waiting.pop()
        if id(value) in visited:
            continue
        visited.add(id(value))
        if isinstance(value, functools.partial):
            waiting += [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, types.FunctionType):
            waiting += [cell.cell_contents for cell in value.__closure__ or ()]
            waiting += [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
            waiting += [value.__globals__.get(name) for name in _names(value.__code__)]
        elif isinstance(value, (*_CONTAINERS, np.ndarray)):
            values.append(value)
    return values


def _names(code):
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _apply(verb, fn, records):
    match verb:
        case "map":
            return (fn(record) for record in records)
        case "starmap":
            return (fn(*record) for record in records)
        case "flat_map":
            return (item for record in records for item in fn(record))
        case "filter":
            return (record for record in records if fn(record))
    return ((key, fn(value)) for key, value in records)


def _mapped(steps, records, lazily=False):
    for verb, *arguments in steps:
        if verb in MAPPING_VERBS:
            records = _apply(verb, *arguments, records)
            records = records if lazily else list(records)
    return list(records)


def run_plainly(steps, records, lazily=False):
    """Returns the list of results that plain Python gives."""
    items, states = _mapped(steps, records, lazily), {}
    match steps[-1]:
        case "combine", fn:
            for key, value in items:
                states[key] = fn(states[key], value) if key in states else value
        case "foldby", key_of, binop, initial, _:
            for item in items:
                key = key_of(item)
                states[key] = binop(states.get(key, initial), item)
        case "groupby", key_of:
            for item in items:
                states.setdefault(key_of(item), []).append(item)
        case "fold", fn:
            return [functools.reduce(fn, items)] if items else []
        case "fold", binop, _, initial:
            return [functools.reduce(binop, items, initial)]
        case "sort", key_of, descending:
            return sorted(items, key=key_of, reverse=descending)
        case "topk", k, key_of:
            return sorted(items, key=key_of, reverse=True)[:k]
        case _:
            return items
    return list(states.items())


def _run(steps, records):
    collection = mr.from_sequence(records)
    for verb, *arguments in steps:
        collection = getattr(collection, verb)(*arguments)
    result = collection.compute()
    return [result] if steps[-1][0] == "fold" else result


def _error_of(steps, records, lazily=False):
    try:
        run_plainly(steps, records, lazily)
    except Exception as error:
        return type(error), str(error)
    return None


def _keys(steps, records):
    items = _mapped(steps, records)
    match steps[-1]:
        case "combine", _:
            return [key for key, _ in items]
        case ("foldby" | "groupby" | "sort", key_of, *_) | ("topk", _, key_of):
            return [key_of(item) for item in items]
    return []


def _is_plain_key(key):
    """Returns whether Python and a Bag agree on how `key` compares, which they do not for NaN."""
    if isinstance(key, tuple):
        return all(map(_is_plain_key, key))
    return key == key and not isinstance(key, np.generic | complex)


def split_records(steps, records):
    """Returns the records that plain Python accepts, and those on which it raises."""
    good, bad = [], []
    verb = steps[-1][0]
    with warnings.catch_warnings(action="ignore"):
        # Whether a fold raises may depend on the earlier records.
        cumulative = verb not in MAPPING_VERBS and _error_of(steps, records)
        for record in records:
            if _error_of(steps, [*good, record] if cumulative else [record]):
                bad.append(record)
            elif verb in MAPPING_VERBS or all(map(_is_plain_key, _keys(steps, [record]))):
                good.append(record)
    return good, bad


def _check_results(steps, records):
    verb = steps[-1][0]
    expected = run_plainly(steps, records)
    if verb == "fold" and not expected:
        return Outcome([], 0)
    try:
        got = _run(steps, records)
    except mr.TaskError as error:
        raise Mismatch("the job raised", ..., "no error", error.__cause__) from error
    outcome = Outcome(list(mr.last_run().functions), len(records))
    for function in outcome.functions:
        if COMPILER_FAULT in (function.reason or ""):
            raise Mismatch("the compiler failed", ..., "no fault", function.reason)
    if verb in _KEYED_VERBS:
        got = _align_groups(expected, got, _keys(steps, records))
    for position, (wanted, found) in enumerate(itertools.zip_longest(expected, got, fillvalue=...)):
        if describe(wanted) != describe(found):
            raise Mismatch("a result differs", _origin(steps, records, position), wanted, found)
    return outcome


def _align_groups(expected, got, keys):
    """Orders groups as expected. Any one of several equal keys of the input may name a group."""
    places = {key: place for place, (key, _) in enumerate(expected)}
    forms = {describe(key) for key in keys}
    if not all(type(pair) is tuple and describe(pair[0]) in forms for pair in got):
        return got
    ordered = sorted(got, key=lambda pair: places[pair[0]])
    return [(expected[places[key]][0], value) for key, value in ordered]


def _origin(steps, records, position):
    """Returns the record that gives the result at `position`."""
    if steps[-1][0] in MAPPING_VERBS:
        for record in records:
            position -= len(_mapped(steps, [record]))
            if position < 0:
                return record
    return ...


def _check_error(steps, good, record):
    # The records before the bad one show the compiler the usual types.
    records = [*good[:100], record]
    expected = _error_of(steps, records)
    # If two steps raise on the items of one record, either error may come first.
    allowed = [expected, _error_of(steps, records, lazily=True)]
    if expected is None:
        return
    try:
        got = _run(steps, records)[-1:]
    except mr.TaskError as error:
        got = type(error.__cause__), str(error.__cause__)
    if got not in allowed:
        raise Mismatch("an error differs", record, expected, got)


def _varied_errors(steps, bad, group):
    """Returns the records in an order that takes each kind of error in turn."""
    kinds = {}
    for record in bad:
        kind, message = _error_of(steps, [record]) or (None, "")
        kinds.setdefault((group(record), kind, message[:12]), []).append(record)
    # The last records are the most unusual, so each kind gives its first and its last.
    picks = [records[0] for records in kinds.values()]
    return picks + [records[-1] for records in kinds.values() if len(records) > 1]


def compare(steps, *inputs, errors=4, group=lambda record: None):
    """Compares a job with plain Python on each list of records, and returns an Outcome for each.

    Up to `errors` of the records on which Python raises are checked too, each in a job of its own.
    They are spread over the kinds of error, and over the values of `group(record)`.
    """
    watched = [*itertools.chain(*inputs), *_captured(steps)]
    before = [describe(value) for value in watched]
    goods, bads = zip(*(split_records(steps, records) for records in inputs), strict=True)
    with mr.Context(compile="always"), warnings.catch_warnings(action="ignore"):
        outcomes = [_check_results(steps, good) for good in goods]
        for record in _varied_errors(steps, itertools.chain(*bads), group)[:errors]:
            _check_error(steps, goods[0], record)
    for value, form in zip(watched, before, strict=True):
        if describe(value) != form:
            raise Mismatch("an input or a captured value was modified", ..., form, value)
    return outcomes


def check_job(steps, ordinary, edges=(), **options):
    """Asserts that a job is right on all records, compiles, and redoes no ordinary record."""
    ordinary, edges = list(ordinary), list(edges)
    inputs = [ordinary, ordinary[:100] + edges] if edges else [ordinary]
    outcome = compare(steps, *inputs, **options)[0]
    assert outcome.records, "plain Python raises on every ordinary record"
    # One rank may never need the function that merges partial states, which tests name `merge`.
    called = [function for function in outcome.functions if function.name != "merge"]
    refused = [(function.name, function.reason) for function in called if not function.compiled]
    assert called, "not compiled: the run lists no functions"
    assert not refused, f"not compiled: {refused}"
    assert not outcome.fallbacks, f"{outcome.fallbacks} of {outcome.records} records fell back"


def check(fn, ordinary, edges=(), verb="map"):
    """Applies `check_job` to a job of one step."""
    check_job([(verb, fn)], ordinary, edges, errors=12)


def expressions_in(text):
    """Splits text into the expressions that line ends and " ; " separate."""
    lines = [line.strip() for line in text.strip().splitlines()]
    return [expression for line in lines for expression in line.split(" ; ")]


def check_expressions(parameters, expressions, ordinary, edges=()):
    """Applies `check_job` to one function that holds all the expressions.

    `ordinary` and `edges` hold tuples of arguments. Each record selects one expression, so that
    one which raises or falls back hides no other. A result that needs more than 64 bits, or is
    complex, makes its record an edge case.
    """
    if isinstance(expressions, str):
        expressions = expressions_in(expressions)
    choices = "".join(
        f"        ({expression}) if which == {which} else None,\n"
        for which, expression in enumerate(expressions)
    )
    source = f"def evaluate(which, {parameters}):\n    return (\n{choices}    )"

    def records(arguments):
        return [(which, *values) for values in arguments for which in range(len(expressions))]

    with loaded(source) as module:
        steps = [("starmap", module.evaluate)]
        usual, unusual = [], []
        for record in records(ordinary):
            (unusual if _is_unusual(module.evaluate, record) else usual).append(record)
        untested = set(range(len(expressions))) - {record[0] for record in usual}
        assert not untested, f"no ordinary result: {[expressions[which] for which in untested]}"
        try:
            check_job(steps, usual, unusual + records(edges), errors=60, group=lambda r: r[0])
        except Mismatch as mismatch:
            if mismatch.record is not ...:
                mismatch.add_note(f"in {expressions[mismatch.record[0]]} of (which, {parameters})")
            raise


def _is_unusual(fn, arguments):
    def is_wide(value):
        if isinstance(value, tuple | list):
            return any(map(is_wide, value))
        return type(value) is complex or (type(value) is int and not -(2**63) <= value < 2**63)

    try:
        with warnings.catch_warnings(action="ignore"):
            return is_wide(fn(*arguments)[arguments[0]])
    except Exception:
        return True
