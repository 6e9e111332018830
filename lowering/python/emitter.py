"""The emitter, which all operations take. It adds captured values and calls of CPython to `Flow`.

Operations on values and calls of functions need each other. So this class declares `call_value`,
`iterate` and `truth`, and `calls.py` supplies them.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

from mrgraph.lowering.python import classes
from mrgraph.lowering.python.builder import CAPTURED, LIMIT, TOP, UNKNOWN
from mrgraph.lowering.python.captures import Capture, Captures, is_passed_as_data
from mrgraph.lowering.python.descriptors import TypeNumbers
from mrgraph.lowering.python.errors import Restart, SideEffect, Unsupported
from mrgraph.lowering.python.flow import Flow
from mrgraph.lowering.python.frames import Consumer, Frame
from mrgraph.lowering.python.hints import Hints
from mrgraph.lowering.python.inference import Inference
from mrgraph.lowering.python.value_types import (
    BOOL,
    INT,
    NONE,
    POINTER,
    Array,
    Atom,
    Cell,
    Container,
    Lazy,
    Opaque,
    Record,
    Static,
    Table,
    Tuple,
    Type,
    Value,
    is_data,
    lazy,
    tuple_of,
)

Keywords = dict[str, Value]
# The exceptions that `call_python` in `kernels/jit_objects.cpp` reports, numbered from 1.
_REPORTED_EXCEPTIONS = (ValueError, OverflowError, ZeroDivisionError)


def integer(operand: str | int) -> Value:
    return Value(INT, (str(operand),))


def boolean(operand: str | bool) -> Value:
    return Value(BOOL, (str(operand).lower() if isinstance(operand, bool) else operand,))


class Emitter(Flow):
    """Emits one pass over the functions that are compiled together."""

    def __init__(self, hints: Hints, captures: Captures, inference: Inference) -> None:
        super().__init__(hints)
        self.captures, self.inference = captures, inference
        self.frame = Frame(next(self.serial_numbers), self.site, None)
        self.types = TypeNumbers()
        # The functions of CPython that the code calls.
        self.constants: list[Any] = []
        self._captures_by_value: dict[Value, Capture] = {}
        # The names of the LLVM functions of recursive functions, and the depth of the current one.
        self.outlined: dict[Hashable, tuple[str, Capture]] = {}
        self.depth = "0"
        # The definitions of the users' functions that have been inlined.
        self.definitions: set[Any] = set()
        # Whether the code reads an attribute of a captured instance, class or module as data.
        self.reads_attributes = False
        # The most frames of the user's code that a recursive call has been made from.
        self.max_frames = 1

    def call_value(self, callee: Value, arguments: Sequence[Value], keywords: Keywords) -> Value:
        """Emits a call of any callable value."""
        raise NotImplementedError

    def iterate(self, iterable: Value, consume: Consumer) -> None:
        """Emits `consume` for each item. It may be emitted several times, or not at all."""
        raise NotImplementedError

    def truth(self, value: Value) -> str:
        """Returns the condition that a value is true."""
        raise NotImplementedError

    def apply(self, function: Callable[..., Any], *arguments: Value) -> Value:
        """Emits a call of a built-in function, or of one from the prelude."""
        return self.call_value(self.constant(function), arguments, {})

    def define(self, header: str, step: int, emit: Callable[[], None]) -> None:
        """Emits a function of LLVM, which shares no variable, loop or handler with any other."""
        saved = self.variables, self.open_loops, self.fuel, self.frame
        outer = self.begin_function()
        self.variables, self.open_loops = {}, []
        self.frame = Frame(next(self.serial_numbers), self.site, None)
        self.frame.step = step
        self.start_fuel()
        done = self.join()
        self.run_into(done, emit)
        for self.block, _, _ in done.edges:
            self.close("ret void")
        self.end_function(header, outer)
        self.variables, self.open_loops, self.fuel, self.frame = saved

    def outline(self, name: str, key: Hashable, emit: Callable[[], None]) -> None:
        """Defines a recursive function. Its exceptions fall back."""
        saved, self.site, self.depth = (self.site, self.depth), self.hints.root.child(key), "%depth"
        header = f"internal void {name}(ptr %context, ptr %arguments, ptr %result, i64 %depth)"
        self.define(header, self.frame.step, emit)
        self.site, self.depth = saved

    def refuse(self, action: str, *operands: Value) -> NoReturn:
        """Gives up on an operation. `action` has a `{}` for each operand's type.

        None stands for a missing value, and using it is an error in the data and not in the code.
        """
        if any(operand.type is NONE for operand in operands):
            self.fall_back()
        raise Unsupported(action.format(*(operand.type for operand in operands)))

    # Captured values

    def constant(self, value: Any) -> Value:
        """Returns the value of an object that never changes."""
        return self.literal(value) or self.value_of(self.captures.constant(value))

    def read(self, parent: Capture, key: Hashable, read: Callable[[Any], Any]) -> Value:
        """Returns the value of `read(parent.value)`, which is read again in each run."""
        return self.value_of(self.captures.child(parent, key, read))

    def value_of(self, capture: Capture) -> Value:
        value = capture.value
        if capture.is_constant and (literal := self.literal(value)):
            return literal
        if value is NotImplemented or (type(value) is int and not self.literal(value)):
            self.captures.guard(capture)
            self.fall_back()
        is_short = type(value) is tuple and len(value) <= 16
        if is_passed_as_data(value) and not (capture.is_constant and is_short):
            return self._data_of(capture)
        self.captures.guard(capture)
        if type(value) is tuple:
            positions = range(len(value))
            return tuple_of([self.read(capture, n, operator.itemgetter(n)) for n in positions])
        if type(value) is range:
            names = ("start", "stop", "step")
            return self.apply(
                range, *(self.read(capture, n, operator.attrgetter(n)) for n in names)
            )
        return Value(Static(capture))

    def _data_of(self, capture: Capture) -> Value:
        if not capture.layout:
            place = ("captured", id(capture.value))
            self.captures.add_data(capture, self.inference.type_of([capture.value], place))
        assert capture.layout
        value = self.load(
            capture.layout[0], self.load_word("%context", CAPTURED, "ptr"), capture.layout[1]
        )
        self._captures_by_value[value] = capture
        return value

    def capture_of(self, value: Value) -> Capture | None:
        """Returns the capture that a value was read from, if it was."""
        return self._captures_by_value.get(value) if value.parts else None

    def specialize(self, value: Value) -> Any:
        """Like `known`, but a captured integer or text counts too, and is then guarded."""
        capture = self.capture_of(value)
        if capture is None or type(capture.value) not in (bool, int, str, bytes):
            return self.known(value)
        if len(repr(capture.value)) > 1000:
            return UNKNOWN
        self.captures.guard(capture)
        return capture.value

    # Containers

    def allocate(self, words: int) -> str:
        """Returns the address of a new container in the arena."""
        start = self.load_word("%context", TOP, "ptr")
        end = self.address(start, words)
        self.require(self.op(f"icmp ule ptr {end}, {self.load_word('%context', LIMIT, 'ptr')}"))
        self.store_word(end, "%context", TOP, "ptr")
        self.allocations += 1
        self.loops_around[start] = list(self.open_loops)
        return start

    def cell(self, key: Hashable) -> Cell:
        return self.hints.cell(self.site, key)

    def for_cell(self, cell: Cell, value: Value) -> Value:
        """Widens a cell to hold a value, and returns the value as the cell's type."""
        if not is_data(value.type):
            raise Unsupported("puts a function, an iterator or another object in a container")
        cell.widen(value.type)
        return self.convert(value, cell.type)

    def check_changeable(self, container: Value) -> None:
        type = container.type
        if isinstance(type, Atom | Tuple | Lazy):
            self.refuse("changes a {}", container)
        if not isinstance(type, Container) or type.is_borrowed:
            raise SideEffect(f"changes a {type} that it has not made")

    def make_dynamic(self, record: Record) -> NoReturn:
        """Starts again with a hash table for a dict, whose keys turn out not to be constant."""
        places = {record.borrowed_from} if record.is_borrowed else record.cells[0].root.sites
        self.hints.dynamic_dicts |= places
        raise Restart

    def require_order(self, table: Table) -> None:
        """Makes sure that inserting a set's items, one by one, gives the order that Python has."""
        if table.cls is dict or not table.cells[0].root.is_unordered:
            return
        if self.hints.keeps_set_order:
            raise Unsupported("depends on the order of a set of constants")
        self.hints.keeps_set_order = True
        raise Restart

    # Python objects

    def check_boxable(self, type: Type, for_call: bool = False) -> None:
        """Checks that values of a type can become objects.

        The argument of a call must also be free of users' classes, whose methods could run.
        """
        if is_data(type):
            self.types.number(type)  # This refuses a type that contains itself.
        if isinstance(type, Lazy | Static) or (isinstance(type, Array) and type.is_row):
            raise Unsupported(f"gives a {type} to the interpreter")
        if for_call and isinstance(type, Record) and type.is_borrowed and type.cls is dict:
            self.make_dynamic(type)
        is_instance = isinstance(type, Record) and type.cls is not dict
        is_instance |= isinstance(type, Tuple) and classes.has_own_repr(type.cls)
        if for_call and (is_instance or isinstance(type, Opaque | Array)):
            raise Unsupported(f"formats or converts a {type}")
        if isinstance(type, Table):
            self.require_order(type)
        if for_call or not (isinstance(type, Container) and type.is_borrowed):
            for child in type.children:
                self.check_boxable(child, for_call)

    def call_python(self, function: Callable[..., Any], result: Type, *arguments: Value) -> Value:
        """Calls one of CPython's own functions, which must have no side effects.

        This is for operations that are rare, or whose exact result only CPython knows. If the
        result has another type, the record falls back.
        """
        packed = tuple_of(arguments)
        self.check_boxable(packed.type, for_call=True)
        self.constants.append(function)
        output = self.stack_words(len(result.parts))
        (failed,) = self.call(
            "call_python",
            len(self.constants) - 1,
            self.types.number(packed.type),
            self.spill([packed]),
            self.types.number(result),
            output,
        )
        self.allocations += 1
        if isinstance(result, Container):
            self.keep_memory()  # The arena's size then limits the objects that are kept alive.
        for number, exception in enumerate(_REPORTED_EXCEPTIONS, 1):
            if handler := self.frame.handler_of(exception):
                self.jump_if(self.compare("eq", failed, number), handler)
        self.require(self.compare("eq", failed, 0))
        return self.load(result, output)

    def one_shot(self, kind: str, *items: Value, detail: Any = None) -> Value:
        """Returns an iterator. Its first item is a flag that says whether it has been used."""
        flag = self.stack_words(1)
        self.store_word(0, flag)
        return lazy(kind, Value(POINTER, (flag,)), *items, detail=detail)
