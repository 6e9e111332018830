"""Ties an exception to the verb that it came from."""

from mrgraph.ir.node import Origin


class OperatorError(BaseException):
    """An error, tied to the verb that it came from. Users' `except Exception` lets it pass."""

    def __init__(self, origin: Origin, error: BaseException) -> None:
        self.origin = origin
        self.error = error


def with_origin(origin: Origin, error: BaseException) -> OperatorError:
    """The innermost verb to see an error keeps the blame."""
    return error if isinstance(error, OperatorError) else OperatorError(origin, error)
