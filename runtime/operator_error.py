"""Tags an exception with its origin: the API call, and its place in the user's script."""

from mrgraph.ir.node import Origin


class OperatorError(BaseException):
    """An exception together with its origin.

    It derives from BaseException, so that an `except Exception` in a user's function does not catch
    it.
    """

    def __init__(self, origin: Origin, error: BaseException) -> None:
        self.origin = origin
        self.error = error


def with_origin(origin: Origin, error: BaseException) -> OperatorError:
    """Tags an error with `origin`. An error that is already tagged keeps its innermost origin."""
    return error if isinstance(error, OperatorError) else OperatorError(origin, error)
