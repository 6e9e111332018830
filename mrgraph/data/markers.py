"""Markers, which travel among a scan's batches and say where the rows around them belong.

A map passes a marker on after all the output of the rows before it. Only an operator that
`takes_markers` gets them.
"""

from collections.abc import Mapping

from mrgraph.data.batch import Batch

# The index of one of a source's fixed ranges, and a row of it. The end of range i is `(i + 1, 0)`.
Position = tuple[int, int]
# The rank that lent some work to another, and a number that it uses only once.
LoanId = tuple[int, int]


class Marker(Batch):
    """A batch with no columns and no rows."""

    def __init__(self) -> None:
        super().__init__({}, 0)


class Finished(Marker):
    """The batches since the last such marker are all the output of these rows of the source."""

    def __init__(
        self, start: Position, stop: Position, skipped: Mapping[str, str] | None = None
    ) -> None:
        super().__init__()
        self.start, self.stop = start, stop
        # The reason for each bad file that was left out.
        self.skipped = dict(skipped or {})


class Lent(Marker):
    """The output of a loan belongs here."""

    def __init__(self, loan: LoanId) -> None:
        super().__init__()
        self.loan = loan


class Borrowed(Marker):
    """The output of a loan follows. `owner` is the rank that had those rows at the start."""

    def __init__(self, loan: LoanId, owner: int) -> None:
        super().__init__()
        self.loan, self.owner = loan, owner


class Repaid(Marker):
    """The output of the latest loan ends here."""
