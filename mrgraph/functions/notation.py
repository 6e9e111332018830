"""Writes expressions as text for plans and messages, with as few parentheses as Python needs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mrgraph.functions.function import Function

# Python's operators, from the lowest precedence to the highest.
_LEVELS = ["== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / // %", "negate invert", "**"]
_PRECEDENCE = {name: level for level, names in enumerate(_LEVELS) for name in names.split()}
_PREFIXES = {"negate": "-", "invert": "~"}
_SUBSCRIPTS = ("element", "field")
_MAX_LENGTH = 400
_MAX_OPTIONS = 6


class Notation(NamedTuple):
    """An expression's text, and the precedence of its outermost operator if it has one."""

    text: str
    precedence: int = len(_LEVELS)

    def as_operand(self, min_precedence: int) -> str:
        return self.text if self.precedence >= min_precedence else f"({self.text})"


def format_column(name: str) -> Notation:
    return Notation(name if name.isidentifier() else f"col({name!r})")


def format_constant(value: Any) -> Notation:
    text = repr(value) if isinstance(value, str) else str(value)
    return Notation(text, _PRECEDENCE["negate"]) if text.startswith("-") else Notation(text)


def format_call(
    function: Function, arguments: Sequence[Notation], options: Sequence[Any]
) -> Notation:
    """Long text is cut in the middle, so that a huge expression takes linear time."""
    name, (first, *others) = function.name, arguments
    level = _PRECEDENCE.get(name, len(_LEVELS))
    if name in _PREFIXES:
        text = _PREFIXES[name] + first.as_operand(level)
    elif name in _PRECEDENCE:
        is_left_associative = name != "**" and level != _PRECEDENCE["=="]
        left = first.as_operand(level if is_left_associative else level + 1)
        text = f"{left} {name} {others[0].as_operand(level + 1)}"
    elif name in _SUBSCRIPTS or function.is_method:
        rest = ", ".join([*(part.text for part in others), *_format_options(function, options)])
        text = first.as_operand(level) + (
            f"[{rest}]" if name in _SUBSCRIPTS else f".{name}({rest})"
        )
    else:
        text = f"{name}({', '.join(argument.text for argument in arguments)})"
    if len(text) > _MAX_LENGTH:
        text = f"{text[: _MAX_LENGTH // 2]} ... {text[-_MAX_LENGTH // 4 :]}"
    return Notation(text, level)


def _format_options(function: Function, options: Sequence[Any]) -> list[str]:
    positional = len(options) - len(function.keywords)
    texts = [format_constant(value).text for value in options[: min(positional, _MAX_OPTIONS)]]
    texts += ["..."] * (positional > _MAX_OPTIONS)
    for (name, default), value in zip(function.keywords, options[positional:], strict=True):
        if value != default:
            texts.append(f"{name}={format_constant(value).text}")
    return texts
