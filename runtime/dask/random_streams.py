"""Keeps the tasks of different ranks from drawing the same random numbers.

A script that calls `random.seed` or `numpy.random.seed` does so on every rank. Tasks that use those
global generators, as `dask.bag.random` does, would then repeat each other's draws.
"""

import contextlib
import random
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any


@contextlib.contextmanager
def separate_random_streams(rank: int, size: int) -> Iterator[None]:
    """Seeds the global generators from their own states and the rank, and restores them after.

    A generator that tasks have used is advanced by one draw, so that the next run differs.
    """
    with contextlib.ExitStack() as stack:
        if size > 1:
            stack.enter_context(_reseeded(random, random.getstate, random.setstate, rank))
            # If the script has not loaded this module, then it has not seeded it.
            if numpy := sys.modules.get("numpy.random"):
                get_state = partial(numpy.get_state, legacy=False)
                stack.enter_context(_reseeded(numpy, get_state, numpy.set_state, rank))
        yield


@contextlib.contextmanager
def _reseeded(generator: Any, get_state: Any, set_state: Any, rank: int) -> Iterator[None]:
    original = get_state()
    seed = (int(generator.random() * 2**32) + rank) % 2**32
    advanced = get_state()
    generator.seed(seed)
    first_draw = generator.random()
    generator.seed(seed)
    try:
        yield
    finally:
        set_state(original if generator.random() == first_draw else advanced)
