"""Checkpoints written by the first release, and a helper for testing invalid checkpoints."""

import pytest
from locations import STORED

import mrgraph as mr

# The first release wrote these on 2 ranks. Never regenerate them: every release must open them.
VERSION_1 = STORED / "checkpoints-v1"


def refusal(folder):
    """Asserts that reading the checkpoint fails, and returns the error message."""
    with pytest.raises((mr.InputError, mr.TaskError), match=str(folder)) as caught:
        mr.read_checkpoint(folder).compute()
    return str(caught.value)
