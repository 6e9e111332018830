"""What happened to each of the user's functions in a run: whether it was compiled, or why not."""

from dataclasses import dataclass


@dataclass(slots=True)
class FunctionStatus:
    """The state of one of the user's functions. Operators update it as they run."""

    name: str
    file: str
    line: int
    compiled: bool = False
    # Why the function is not compiled, such as "calls re.match, line 14".
    reason: str | None = None
    # The number of records that the compiled code left for the interpreter to redo.
    fallbacks: int = 0
    # Whether the reason is a real obstacle, and not merely too little work to repay compiling.
    is_refused: bool = False
    # Whether its machine code shows that it changes nothing, even for a record that falls back.
    is_pure: bool = False
