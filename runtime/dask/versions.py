"""The versions of Dask that the scheduler has been tested with. pyproject.toml repeats them."""

import functools
import re
import warnings

import dask

# Dask 2025.3 and older store arrays through a function that `contents` does not look for.
OLDEST_TESTED = (2025, 5)
NEWEST_TESTED = (2026, 11)


@functools.cache
def warn_if_untested() -> None:
    """Warns once if Dask's version is not one of those tested.

    An error would stop a working program just because Dask was upgraded.
    """
    version = dask.__version__
    year_and_month = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if not OLDEST_TESTED <= year_and_month <= NEWEST_TESTED:
        oldest, newest = ("{}.{}".format(*bound) for bound in (OLDEST_TESTED, NEWEST_TESTED))
        warnings.warn(
            f"mr.dask_get has been tested with Dask {oldest} to {newest}, but Dask {version} is"
            f" installed. Install a tested version with pip install 'dask=={newest}.*', or check"
            " the results against those of scheduler='sync'",
            RuntimeWarning,
            stacklevel=2,
        )
