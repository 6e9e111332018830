"""Runs a job whose functions have given statuses, whatever the compiler would have done."""

from unittest import mock

import mrgraph as mr
from mrgraph.runtime.execution.dataflow import Dataflow


def run_with(*statuses):
    """Returns the record of a run in which this rank's functions have these statuses."""
    build = Dataflow.build

    def build_and_add(dataflow):
        build(dataflow)
        dataflow._env.functions.update(enumerate(statuses))

    with mock.patch.object(Dataflow, "build", build_and_add):
        mr.from_sequence(range(10)).compute()
    return mr.last_run()
