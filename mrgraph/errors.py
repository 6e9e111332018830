"""The exceptions that mrgraph raises, and the messages that mention options.

An option is spelled `skip_rows=1` in Python and `--skip-rows 1` on the command line. An error that
mentions an option therefore carries a `Message`, which keeps the option as data, instead of plain
text.
"""

from __future__ import annotations

from typing import Any, NamedTuple, Self


class MrgraphError(Exception):
    """The base class of mrgraph's own exceptions."""


class InputError(MrgraphError, ValueError):
    """A file cannot be read as requested. The message gives the file, position and cause."""


class CollectiveError(MrgraphError):
    """The ranks made different collective calls, or a rank timed out waiting for the others."""


class TaskError(MrgraphError):
    """A run failed on some rank. Every rank raises this error, and the context stays usable.

    `__cause__` is the original exception, if that exception can be pickled. `record` is the start
    of the `repr` of the record that a function failed on, or None.
    """

    def __init__(
        self,
        rank: int,
        node: str,
        line: str,
        reason: str,
        traceback: str,
        record: str | None = None,
    ) -> None:
        super().__init__(rank, node, line, reason, traceback)
        self.rank = rank
        self.node = node
        self.line = line
        self.reason = reason
        self.traceback = traceback
        self.record = record

    def __str__(self) -> str:
        summary = f"{self.node} (made at {self.line}) failed on rank {self.rank}: {self.reason}"
        if self.record is not None:
            summary += f"\nrecord: {self.record}"
        return f"{summary}\n\n{self.traceback}".rstrip()


class InputTaskError(TaskError, InputError):
    """A rank found bad input during a run. Either base class catches this error.

    The message is that of the original `InputError`, which is the `__cause__`.
    """

    def __str__(self) -> str:
        return str(self.reason)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, vars(self) | {"__cause__": self.__cause__}


# Checkpoints name the next two classes, so they must stay in this module.
class FailedRecord(NamedTuple):
    """A record for which the function of a `try_map` raised, with the error of its last try."""

    # A record that cannot be pickled is replaced by the start of its `repr`.
    record: Any
    # The name of the exception's class, such as "ValueError".
    error: str
    message: str
    traceback: str


class FailedOutcome(NamedTuple):
    """Marks a failure among the results of a `try_map`, which may be FailedRecords themselves."""

    failure: FailedRecord


class Option:
    """An option that a message mentions. `value` is the suggested value, or `...` for none."""

    def __init__(self, name: str, value: Any = ...) -> None:
        self.name = name
        self.value = value

    def __str__(self) -> str:
        return f"{self.name}=" if self.value is ... else f"{self.name}={self.value!r}"


class PythonOnly:
    """A part of a message that applies only to the Python API, so the command line omits it."""

    def __init__(self, *parts: str | Option) -> None:
        self.message = Message(*parts)

    def __str__(self) -> str:
        return str(self.message)


class CommandLineOnly:
    """A part of a message that only the command line shows."""

    def __init__(self, *parts: str | Option) -> None:
        self.message = Message(*parts)

    def __str__(self) -> str:
        return ""


class Message(str):
    """An error's text as Python users see it, which also keeps the parts that it was joined from.

    It is a `str`, so any exception type can carry it, including OSError as its `strerror`. To
    extend a message, make it a part of another Message, because an f-string would keep only its
    text.
    """

    parts: tuple[str | Option | PythonOnly | CommandLineOnly, ...]

    def __new__(cls, *parts: str | Option | PythonOnly | CommandLineOnly) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts

    @property
    def options(self) -> list[Option]:
        """The options that the Python text mentions, in order."""
        options = []
        for part in self.parts:
            inner = part.message if isinstance(part, PythonOnly) else part
            if isinstance(inner, Option):
                options.append(inner)
            elif isinstance(inner, Message):
                options += inner.options
        return options


def message_of(error: BaseException) -> Message:
    """Returns an exception's message. For an OSError, it omits the error number and file name."""
    if isinstance(error, OSError) and error.strerror:
        return Message(error.strerror)
    if isinstance(error, InputTaskError) and error.__cause__:
        return message_of(error.__cause__)
    if len(error.args) == 1 and isinstance(error.args[0], Message):
        return error.args[0]
    return Message(str(error))
