"""The exceptions that mrgraph raises."""


class MrgraphError(Exception):
    """The base of mrgraph's own exceptions."""


class InputError(MrgraphError, ValueError):
    """A file cannot be read as asked. The message names the file, the place and the cause."""


class CollectiveError(MrgraphError):
    """The ranks fell out of step: they made different collective calls, or one timed out."""


class TaskError(MrgraphError):
    """A run failed on some rank. Every rank raises it, and the context stays usable.

    `__cause__` is the first exception itself, where that survives pickling.
    """

    def __init__(self, rank: int, node: str, line: str, reason: str, traceback: str) -> None:
        super().__init__(rank, node, line, reason, traceback)
        self.rank = rank
        self.node = node
        self.line = line
        self.reason = reason
        self.traceback = traceback

    def __str__(self) -> str:
        summary = f"{self.node} (made at {self.line}) failed on rank {self.rank}: {self.reason}"
        return f"{summary}\n\n{self.traceback}".rstrip()
