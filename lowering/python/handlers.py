"""The form of the library's entries.

An entry is a function of the prelude, which is inlined, or a `Native`, which emits code itself.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from mrgraph.lowering.python.emitter import Emitter, Keywords
from mrgraph.lowering.python.errors import Unsupported
from mrgraph.lowering.python.value_types import Type, Value

_signature_of = functools.cache(inspect.signature)


class Native:
    """`emit(e, *arguments, **keywords)` has the signature of the function that it stands for."""

    def __init__(self, emit: Callable[..., Value | None], splits_unions: bool = True) -> None:
        """With `splits_unions`, `emit` is called for each combination of its arguments' types."""
        self.emit, self.splits_unions = emit, splits_unions

    def call(self, e: Emitter, name: str, arguments: Sequence[Value], keywords: Keywords) -> Value:
        try:
            _signature_of(self.emit).bind(e, *arguments, **keywords)
        except TypeError:
            raise Unsupported(
                f"calls {name} with arguments that the compiler does not know"
            ) from None

        def emit(*values: Value) -> Value | None:
            named = dict(zip(keywords, values[len(arguments) :], strict=True))
            return self.emit(e, *values[: len(arguments)], **named)

        values = [*arguments, *keywords.values()]
        return (
            e.dispatch_all(values, emit)
            if self.splits_unions
            else emit(*values) or e.constant(None)
        )


Handler = Native | Callable[..., Any]


def with_keywords(function: Callable[..., Any], names: tuple[str, ...], *values: Any) -> Any:
    """Calls a function, and passes the last values under these names."""
    split = len(values) - len(names)
    return function(*values[:split], **dict(zip(names, values[split:], strict=True)))


def ask_python(
    e: Emitter, function: Callable[..., Any], result: Type, /, *values: Value, **named: Value
) -> Value:
    if named:
        function = functools.partial(with_keywords, function, tuple(named))
    return e.call_python(function, result, *values, *named.values())


def by_python(function: Callable[..., Any], result: Type) -> Native:
    """Returns an entry that lets CPython call the function."""
    return Native(
        lambda e, /, *values, **named: ask_python(e, function, result, *values, **named), False
    )
