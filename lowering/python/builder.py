"""Writes LLVM IR as text, which needs no LLVM and is quicker than building llvmlite's objects."""

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

from mrgraph._kernels import jit
from mrgraph.lowering.python.errors import OutOfTime, Unsupported
from mrgraph.lowering.python.value_types import BOOL, BYTES, FLOAT, INT, NONE, STR, Type, Value

# The words of `Context` in `kernels/jit_context.hpp`.
TOP, LIMIT, CAPTURED, ROWS, ROW_LIMIT, COLUMNS, STEP = range(7)
MIN_INT, MAX_INT = -(1 << 63), (1 << 63) - 1
# The readable bytes on either side of any text.
_PADDING = "[64 x i8]"
_MAX_INSTRUCTIONS = 40_000
# The time that all passes of the front end, and then LLVM, take for one instruction.
_SECONDS_PER_INSTRUCTION = 1e-4
_LLVM_TYPES = {"v": "void", "c": "ptr", "p": "ptr", "i": "i64", "d": "double", "t": "{ptr, i64}"}
ZEROS = {"i1": "false", "i64": "0", "double": "0x0000000000000000", "ptr": "null"}
# What `known` returns for a value that is not a constant.
UNKNOWN: Any = object()

library_functions = functools.cache(jit.functions)


def real(number: float) -> str:
    return "0x" + struct.pack(">d", number).hex().upper()


class Block:
    """A basic block. One that is never closed falls back at its end."""

    __slots__ = ("is_closed", "is_discarded", "label", "lines")

    def __init__(self, label: str) -> None:
        self.label = label
        self.lines: list[str] = []
        self.is_closed = self.is_discarded = False


class Builder:
    """Appends instructions to the current block of the current function."""

    def __init__(self) -> None:
        self._count = 0
        self.max_seconds = math.inf
        self._declarations: dict[str, str] = {}
        self._definitions: list[str] = []
        self._literals: dict[tuple[type, str | bytes], Value] = {}
        self._literal_values: dict[tuple[str, ...], bytes] = {}
        self._blocks: list[Block] = []
        self._allocas: list[str] = []
        self.block = Block("")
        # The number of emitted operations that may take memory from the arena.
        self.allocations = self.library_calls = 0

    def begin_function(self) -> tuple[list[Block], list[str], Block]:
        """Starts a function, and returns what `end_function` needs to go back to the last one."""
        outer = self._blocks, self._allocas, self.block
        self._blocks, self._allocas = [], []
        self.block = self.new_block()
        return outer

    def end_function(self, header: str, outer: tuple[list[Block], list[str], Block]) -> None:
        lines = [f"define {header} nounwind {{"]
        self._blocks[0].lines[:0] = self._allocas
        self.block = self.new_block()
        self.block.label = "fall_back"
        self.call("fall_back")
        self.close("unreachable")
        for block in self._blocks:
            lines += [
                f"{block.label}:",
                *block.lines,
                *["br label %fall_back"] * (not block.is_closed),
            ]
        self._definitions.append("\n".join([*lines, "}"]))
        self._blocks, self._allocas, self.block = outer

    def module(self) -> str:
        weights = '!0 = !{!"branch_weights", i32 2000, i32 1}'
        return "\n".join([*self._declarations.values(), *self._definitions, weights])

    def name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def check_size(self) -> None:
        if self._count * _SECONDS_PER_INSTRUCTION > self.max_seconds:
            raise OutOfTime
        if self._count > _MAX_INSTRUCTIONS:
            raise Unsupported("is too large once its calls are inlined")

    def new_block(self) -> Block:
        self._blocks.append(block := Block(self.name()[1:]))
        return block

    def checkpoint(self) -> tuple[int, int]:
        return len(self._blocks), self._count

    def discard_since(self, checkpoint: tuple[int, int]) -> None:
        for block in self._blocks[checkpoint[0] :]:
            block.is_discarded = True
        del self._blocks[checkpoint[0] :]

    def op(self, instruction: str) -> str:
        """Appends an instruction that has a result, and returns the result's name."""
        name = self.name()
        self.block.lines.append(f"{name} = {instruction}")
        return name

    def do(self, instruction: str) -> None:
        self.block.lines.append(instruction)

    def close(self, terminator: str) -> None:
        self.block.lines.append(terminator)
        self.block.is_closed = True

    def select(self, condition: str, part: str, if_true: str, if_false: str) -> str:
        if condition in ("true", "false") or if_true == if_false:
            return if_true if condition == "true" else if_false
        return self.op(f"select i1 {condition}, {part} {if_true}, {part} {if_false}")

    def compare(self, predicate: str, left: str, right: str | int) -> str:
        """Compares two integers."""
        return self.op(f"icmp {predicate} i64 {left}, {right}")

    def negate(self, condition: str) -> str:
        constant = {"true": "false", "false": "true"}.get(condition)
        return constant or self.op(f"xor i1 {condition}, true")

    def intrinsic(self, name: str, result: str, *arguments: str) -> str:
        """Calls an LLVM intrinsic. Each argument has its type in front."""
        types = ", ".join(argument.partition(" ")[0] for argument in arguments)
        self._declarations[name] = f"declare {result} @llvm.{name}({types})"
        return self.op(f"call {result} @llvm.{name}({', '.join(arguments)})")

    def call(self, name: str, *operands: str | int) -> tuple[str, ...]:
        """Calls a function of the C++ library, and returns the parts of its result.

        The context is passed to a function that takes it.
        """
        result, *parameters = list(library_functions()[name][1])
        if parameters[:1] == ["c"]:
            operands = ("%context", *operands)
            self.allocations += result in "tp"
            self.library_calls += name != "poll"
        result_type, types = _LLVM_TYPES[result], [_LLVM_TYPES[p] for p in parameters]
        traits = " noreturn cold" if name == "fall_back" else ""
        symbol = f"{result_type} @mrgraph.{name}"
        self._declarations[name] = f"declare {symbol}({', '.join(types)}) nounwind{traits}"
        arguments = ", ".join(f"{t} {operand}" for t, operand in zip(types, operands, strict=True))
        if result == "v":
            self.do(f"call {symbol}({arguments})")
            return ()
        value = self.op(f"call {symbol}({arguments})")
        if result != "t":
            return (value,)
        return tuple(self.op(f"extractvalue {result_type} {value}, {n}") for n in (0, 1))

    def stack_words(self, count: int) -> str:
        name = self.name()
        self._allocas.append(f"{name} = alloca [{max(count, 1)} x i64]")
        return name

    def address(self, pointer: str, words: str | int) -> str:
        return self.op(f"getelementptr i64, ptr {pointer}, i64 {words}") if words else pointer

    def load_word(self, pointer: str, offset: str | int = 0, part: str = "i64") -> str:
        if part == "i1":
            return self.op(f"trunc i64 {self.load_word(pointer, offset)} to i1")
        return self.op(f"load {part}, ptr {self.address(pointer, offset)}")

    def store_word(
        self, word: str | int, pointer: str, offset: str | int = 0, part: str = "i64"
    ) -> None:
        if part == "i1":
            word, part = self.op(f"zext i1 {word} to i64"), "i64"
        self.do(f"store {part} {word}, ptr {self.address(pointer, offset)}")

    def load(self, type: Type, pointer: str, offset: int = 0) -> Value:
        parts = enumerate(type.parts, offset)
        return Value(type, tuple(self.load_word(pointer, at, part) for at, part in parts))

    def store(self, value: Value, pointer: str, offset: int = 0) -> None:
        for at, (part, word) in enumerate(zip(value.type.parts, value.parts, strict=True), offset):
            self.store_word(word, pointer, at, part)

    def spill(self, values: Sequence[Value]) -> str:
        """Stores values one after another on the stack, and returns their address."""
        pointer, offset = self.stack_words(sum(len(value.parts) for value in values)), 0
        for value in values:
            self.store(value, pointer, offset)
            offset += len(value.parts)
        return pointer

    def literal(self, constant: object) -> Value | None:
        """Returns the value of a number, text or None, if it can be written into the code."""
        cls = type(constant)
        if constant is None:
            return Value(NONE)
        if isinstance(constant, bool):
            return Value(BOOL, ("true" if constant else "false",))
        if isinstance(constant, int) and cls is int and MIN_INT <= constant <= MAX_INT:
            return Value(INT, (str(constant),))
        if isinstance(constant, float) and cls is float:
            return Value(FLOAT, (real(constant),))
        if not isinstance(constant, str | bytes) or cls not in (str, bytes):
            return None
        if (cls, constant) not in self._literals:
            try:
                data = constant.encode() if isinstance(constant, str) else constant
            except UnicodeEncodeError:
                return None
            name, array = f"@text{len(self._literals)}", f"[{len(data)} x i8]"
            escaped = "".join(f"\\{byte:02X}" for byte in data)
            self._declarations[name] = (
                f"{name} = private constant {{{_PADDING}, {array}, {_PADDING}}} "
                f'{{{_PADDING} zeroinitializer, {array} c"{escaped}", {_PADDING} zeroinitializer}}'
            )
            meta = 2 * len(data) + (len(data) > len(constant))
            parts = f"getelementptr (i8, ptr {name}, i64 64)", str(meta)
            self._literals[cls, constant] = Value(STR if cls is str else BYTES, parts)
            self._literal_values[parts] = data
        return self._literals[cls, constant]

    def known(self, value: Value) -> Any:
        """Returns the Python value of a literal, or else UNKNOWN."""
        type = value.type
        if type is NONE:
            return None
        if type in (STR, BYTES):
            data = self._literal_values.get(value.parts)
            return UNKNOWN if data is None else data.decode() if type is STR else data
        if type not in (BOOL, INT, FLOAT) or value.operand[0] == "%":
            return UNKNOWN
        if type is FLOAT:
            return struct.unpack(">d", bytes.fromhex(value.operand[2:]))[0]
        return int(value.operand) if type is INT else value.operand == "true"
