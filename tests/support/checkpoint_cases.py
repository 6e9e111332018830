"""The first release's checkpoints, and the message that refuses a bad one."""

import pytest
from locations import STORED

import mrgraph as mr

# Written on 2 ranks by the first release. Never write these again: every release must open them.
VERSION_1 = STORED / "checkpoints-v1"


def refusal(folder):
    with pytest.raises((mr.InputError, mr.TaskError), match=str(folder)) as caught:
        mr.read_checkpoint(folder).compute()
    return str(caught.value)
