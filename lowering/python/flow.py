"""Emits control flow: branches, joins, loops and exceptions, with the variables' types along them.

Every call is inlined, so one table holds the variables of all frames. A variable may have another
type on each path. Where paths meet it gets a union, and an operation on a union is emitted once for
each alternative.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count
from typing import Any, NoReturn

from mrgraph.lowering.python.builder import TOP, ZEROS, Block, Builder
from mrgraph.lowering.python.errors import SideEffect, Unreachable, Unsupported
from mrgraph.lowering.python.frames import Frame, Join, Variable
from mrgraph.lowering.python.hints import Hints, Site
from mrgraph.lowering.python.value_types import (
    MISSING,
    NONE,
    Compound,
    Lazy,
    Sequence as SequenceType,
    Type,
    Union,
    Value,
    joined,
    types_within,
    widened,
)

# A loop looks at the clock after this many iterations. One that calls the library, which may take
# long on a long text, counts as several.
_ITERATIONS_PER_POLL, _ITERATIONS_PER_CALL = 512, 16
_MAX_LOOP_ATTEMPTS = 16


class _Loop:
    """Memory that an iteration takes is freed at its end, unless the loop `keeps_memory`."""

    keeps_memory = False


class Flow(Builder):
    """A builder that knows the current frame and the values of the variables."""

    frame: Frame

    def __init__(self, hints: Hints) -> None:
        super().__init__()
        self.hints, self.site = hints, hints.root
        self.variables: dict[Variable, Value] = {}
        # Code that cannot be compiled falls back for now, as wider types may yet make it valid.
        self.errors: list[Unsupported] = []
        # The keys of the sites whose code has been emitted to its end.
        self.completed: set[Hashable] = set()
        self.serial_numbers = count()
        self.open_loops: list[_Loop] = []
        # For each new container, the loops that were open when it was made.
        self.loops_around: dict[str, list[_Loop]] = {}
        self._loop_sites: list[Site] = []
        # The address of the number of iterations until the next poll.
        self.fuel = ""

    def as_sequence(self, value: Value, type: Type) -> Value:
        """Converts a tuple to a sequence type that holds its items."""
        raise NotImplementedError

    def start_fuel(self) -> None:
        self.fuel = self.stack_words(1)
        self.store_word(_ITERATIONS_PER_POLL, self.fuel)

    @contextlib.contextmanager
    def at(self, key: Hashable, frame: Frame | None = None) -> Iterator[None]:
        """Emits the block's code at a site within the current one, and in `frame` if given."""
        outer = self.site, self.frame
        self.site, self.frame = self.site.child(key), frame or self.frame
        try:
            yield
            self.completed.add(key)
        except Unsupported as error:
            self.frame.blame(error)
            raise
        finally:
            self.site, self.frame = outer

    def fall_back(self) -> NoReturn:
        self.close("br label %fall_back")
        raise Unreachable

    def require(self, condition: str) -> None:
        """Falls back unless the condition holds."""
        if condition == "false":
            self.fall_back()
        if condition != "true":
            following = self.new_block()
            self.close(f"br i1 {condition}, label %{following.label}, label %fall_back, !prof !0")
            self.block = following

    def throw(self, exception: type[BaseException]) -> NoReturn:
        """Jumps to the handler of an exception, or falls back so that CPython raises it."""
        if handler := self.frame.handler_of(exception):
            self.jump(handler)
        self.fall_back()

    def throw_unless(self, condition: str, exception: type[BaseException]) -> None:
        if handler := self.frame.handler_of(exception):
            self.jump_if(self.negate(condition), handler)
        else:
            self.require(condition)

    @contextlib.contextmanager
    def without_handlers(self, exception: type[BaseException] = BaseException) -> Iterator[None]:
        """Makes an exception in the block's code fall back."""
        handlers = self.frame.handlers
        handlers.append(((exception,), None))
        try:
            yield
        finally:
            handlers.pop()

    def join(self) -> Join:
        return Join(next(self.serial_numbers))

    def jump(self, join: Join, value: Value | None = None) -> NoReturn:
        join.edges.append((self.block, self.variables, value or Value(NONE)))
        raise Unreachable

    def jump_if(self, condition: str, join: Join, value: Value | None = None) -> None:
        if condition == "true":
            self.jump(join, value)
        if condition != "false":
            taken, self.block = self._fork(condition)
            join.edges.append((taken, dict(self.variables), value or Value(NONE)))

    def _fork(self, condition: str, is_likely: bool = False) -> tuple[Block, Block]:
        blocks = self.new_block(), self.new_block()
        targets = ", ".join(f"label %{block.label}" for block in blocks)
        self.close(f"br i1 {condition}, {targets}{', !prof !0' * is_likely}")
        return blocks

    def run_into(self, join: Join, emit: Callable[[], Value | None]) -> None:
        """Emits one path, which goes on to `join` with its value unless it ends otherwise."""
        try:
            value = emit()
            join.edges.append((self.block, self.variables, value or Value(NONE)))
        except Unreachable:
            pass
        except Unsupported as error:
            self.frame.blame(error)
            self.errors.append(error)

    def land(self, join: Join) -> Value:
        """Goes on where the join's edges meet, and returns the value that they bring."""
        edges = [edge for edge in join.edges if not edge[0].is_discarded]
        if not edges:
            raise Unreachable
        keys = [
            key
            for key in {key: None for _, variables, _ in edges for key in variables}
            if key[0].escapes
            or (key[0].number < join.number and all(key in edge[1] for edge in edges))
        ]
        if len(edges) == 1:
            self.block, variables, value = edges[0]
            self.variables = {key: variables[key] for key in keys}
            return value
        rows = [[*(v.get(key) or Value(MISSING) for key in keys), value] for _, v, value in edges]
        types = [_joined_type(column) for column in zip(*rows, strict=True)]
        target, labels = self.new_block(), []
        for (self.block, _, _), row in zip(edges, rows, strict=True):
            self.variables = {}
            row[:] = map(self.convert, row, types)
            labels.append(self.block.label)
            self.close(f"br label %{target.label}")
        self.block = target
        *values, result = (self._phi(column, labels) for column in zip(*rows, strict=True))
        self.variables = dict(zip(keys, values, strict=True))
        return result

    def _phi(self, values: Sequence[Value], labels: list[str]) -> Value:
        first = values[0]
        if values.count(first) == len(values):
            return first
        parts = zip(first.type.parts, *(value.parts for value in values), strict=True)
        return Value(
            first.type,
            tuple(
                self.op(_phi_text(part, words, labels)) if len(set(words)) > 1 else words[0]
                for part, *words in parts
            ),
        )

    def choose(
        self,
        condition: str,
        if_true: Callable[[], Value | None],
        if_false: Callable[[], Value | None] = lambda: None,
        is_likely: bool = False,
    ) -> Value:
        """Emits two branches, and returns the value of the one that is taken."""
        if condition in ("true", "false"):
            return (if_true if condition == "true" else if_false)() or Value(NONE)
        join, variables = self.join(), self.variables
        for block, emit in zip(self._fork(condition, is_likely), (if_true, if_false), strict=True):
            self.block, self.variables = block, dict(variables)
            self.run_into(join, emit)
        return self.land(join)

    def dispatch(self, value: Value, emit: Callable[[Value], Value | None]) -> Value:
        """Emits code for each type that a value may have.

        An alternative that cannot be compiled falls back, provided that another one can.
        """
        if not isinstance(value.type, Union):
            return emit(value) or Value(NONE)
        join, variables, tag = self.join(), self.variables, value.operand
        cases = [
            (number, alternative, self.new_block())
            for number, alternative in enumerate(value.items)
            if tag[0] == "%" or tag == str(number)
        ]
        labels = " ".join(f"i64 {number}, label %{block.label}" for number, _, block in cases)
        self.close(f"switch i64 {tag}, label %fall_back [{labels}]")
        errors: list[Unsupported] = []
        for _, alternative, self.block in cases:
            self.variables = dict(variables)
            try:
                with self.at(str(alternative.type)):
                    self.jump(join, emit(alternative))
            except Unreachable:
                pass
            except Unsupported as error:
                (self.errors if isinstance(error, SideEffect) else errors).append(error)
        if errors and not join.edges:
            raise errors[0]
        return self.land(join)

    def dispatch_all(self, values: Sequence[Value], emit: Callable[..., Value | None]) -> Value:
        """Calls `emit(*values)` for each combination of the values' types."""
        for at, value in enumerate(values):
            if isinstance(value.type, Union):
                self.check_size()
                before, after = values[:at], values[at + 1 :]
                return self.dispatch(value, lambda v: self.dispatch_all([*before, v, *after], emit))  # noqa: B023
        return emit(*values) or Value(NONE)

    def convert(self, value: Value, type: Type) -> Value:
        """Returns a value as a wider type, which `joined` or `widened` has given."""
        if value.type is type:
            return value
        if not isinstance(value.type, Union) and not isinstance(type, Union):
            if value.type.key != type.key:
                return self.as_sequence(value, type)
            if not isinstance(type, Compound):
                return Value(type, value.parts)
            items = map(self.convert, value.items, type.items)
            return Value(type, tuple(part for item in items for part in item.parts))
        keys = [alternative.key for alternative in type.alternatives]
        sources = value.items if isinstance(value.type, Union) else [value]
        if len(sources) == 1 or not (sources and all(v.type.key in keys for v in sources)):
            if isinstance(value.type, Union):
                if not sources:
                    return Value(type, tuple(ZEROS[part] for part in type.parts))
                return Value(type, self.dispatch(value, lambda v: self.convert(v, type)).parts)
            if value.type.key not in keys:
                sequence = next(t for t in type.alternatives if t.key == (SequenceType, tuple))
                sources = [self.as_sequence(value, sequence)]
        numbers = [keys.index(source.type.key) for source in sources]
        tag = str(numbers[0])
        if len(numbers) > 1 and numbers == list(range(len(numbers))):
            tag = value.operand
        else:
            for old, new in enumerate(numbers[1:], 1):
                tag = self.select(self.compare("eq", value.operand, old), "i64", str(new), tag)
        parts, by_number = [tag], dict(zip(numbers, sources, strict=True))
        for number, alternative in enumerate(type.alternatives):
            if number in by_number:
                parts += self.convert(by_number[number], alternative).parts
            else:
                parts += map(ZEROS.__getitem__, alternative.parts)
        return Value(type, tuple(parts))

    def loop(self, iteration: Callable[[], Any]) -> None:
        """Emits an endless loop, which `iteration` leaves by jumping to joins outside it.

        The loop is emitted again until the types at its start hold those at its end.
        """
        site = next(s for s in map(self.site.child, count()) if s not in self._loop_sites)
        self._loop_sites.append(site)
        carried = self.hints.carried.setdefault(site, {})
        entry, variables, outer_site = self.block, self.variables, self.site
        checkpoint, errors, sites = self.checkpoint(), len(self.errors), len(self._loop_sites)
        try:
            for _ in range(_MAX_LOOP_ATTEMPTS):
                self.block, self.variables, self.site = self.new_block(), dict(variables), site
                first = self.block
                if self._try_loop(iteration, carried):
                    entry.lines.append(f"br label %{first.label}")
                    entry.is_closed = True
                    return
                self.discard_since(checkpoint)
                del self.errors[errors:], self._loop_sites[sites:]
            raise Unsupported("has a variable whose type keeps changing in a loop")
        except Unsupported:
            self.discard_since(checkpoint)
            raise
        finally:
            self.site = outer_site

    def _try_loop(
        self, iteration: Callable[[], Any], carried: dict[tuple[Site, str], Type]
    ) -> bool:
        initial: dict[Variable, Value] = {}
        for key, value in list(self.variables.items()):
            if (hint := (key[0].site, key[1])) in carried:
                carried[hint] = _carried_type(carried[hint], value.type)
                initial[key] = self.convert(value, carried[hint])
        mark, allocations = self.load_word("%context", TOP, "ptr"), self.allocations
        calls = self.library_calls
        labels, header = [self.block.label], self.new_block()
        self.close(f"br label %{header.label}")
        self.block = self.new_block()
        header.lines, header.is_closed = [f"br label %{self.block.label}"], True
        for key, value in initial.items():
            self.variables[key] = Value(value.type, tuple(self.name() for _ in value.parts))
        at_start, latch, loop = dict(self.variables), self.join(), _Loop()
        self.open_loops.append(loop)
        try:
            self.run_into(latch, iteration)
        finally:
            self.open_loops.pop()
        rows = [list(initial.values())]
        with contextlib.suppress(Unreachable):
            self.land(latch)
            final = {key: self.variables.get(key) or Value(MISSING) for key in at_start}
            is_settled = True
            for key, value in at_start.items():
                if final[key] != value:
                    type = _carried_type(value.type, final[key].type)
                    is_settled &= key in initial and type is value.type
                    hint = key[0].site, key[1]
                    carried[hint] = _carried_type(carried.get(hint, type), type)
                    loop.keeps_memory |= "ptr" in type.parts
            if not is_settled:
                return False
            rows.append([self.convert(final[key], value.type) for key, value in initial.items()])
            if self.allocations > allocations and not loop.keeps_memory:
                self.store_word(mark, "%context", TOP, "ptr")
            self._poll(_ITERATIONS_PER_CALL if self.library_calls > calls else 1)
            labels.append(self.block.label)
            self.close(f"br label %{header.label}")
        for key, *values in zip(initial, *rows, strict=True):
            for name, part, *words in zip(
                at_start[key].parts, values[0].type.parts, *(v.parts for v in values), strict=True
            ):
                header.lines.insert(0, f"{name} = {_phi_text(part, words, labels)}")
        return True

    def _poll(self, iterations: int) -> None:
        fuel = self.op(f"sub i64 {self.load_word(self.fuel)}, {iterations}")
        self.store_word(fuel, self.fuel)

        def poll() -> None:
            self.call("poll")
            self.store_word(_ITERATIONS_PER_POLL, self.fuel)

        self.variables = {}
        self.choose(self.compare("sgt", fuel, 0), lambda: None, poll, is_likely=True)

    def keep_memory(self, container: Value | None = None) -> None:
        """Notes that a container may now point to new memory, which the loops around must keep.

        That does not hold for a loop in whose current iteration the container was made.
        """
        exempt = self.loops_around.get(container.operand, ()) if container else ()
        for loop in self.open_loops:
            loop.keeps_memory |= loop not in exempt


def _joined_type(values: Sequence[Value]) -> Type:
    type = values[0].type
    for value in values:
        type = joined(type, value.type)
    return type


def _carried_type(first: Type, second: Type) -> Type:
    type = widened(first, second)
    if any(isinstance(t, Lazy) and t.cls != "range" for t in types_within(type)):
        raise Unsupported("keeps a function or an iterator from one iteration to the next")
    return type


def _phi_text(part: str, words: Sequence[str], labels: Sequence[str]) -> str:
    incoming = (f"[{word}, %{label}]" for word, label in zip(words, labels, strict=True))
    return f"phi {part} {', '.join(incoming)}"
