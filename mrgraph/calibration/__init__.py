"""Measures the cost model's constants by running small jobs and fitting the model to them."""

from pathlib import Path

from mrgraph.calibration.fit import Observation, fit, make_observation
from mrgraph.calibration.probes import run_probes
from mrgraph.driver.context import Context
from mrgraph.driver.current import current_engine
from mrgraph.lowering.cost.machine import Machine


def calibrate(folder: Path, rows: int, repeats: int) -> dict[str, float]:
    """Collective. Returns the constants that could be measured, by name.

    `folder` must be empty and visible to all ranks. `rows` is the number of rows for each rank.
    """
    passes: list[list[Observation]] = []
    with Context(progress=False):
        engine = current_engine()
        # Plan with the default constants, because the stored calibration may be broken.
        engine.machine = Machine()
        engine.observe = lambda plan, measures: passes[-1].append(make_observation(plan, measures))
        for _ in range(repeats):
            passes.append([])
            run_probes(folder, rows)
    # For each run, use the pass with the median time. Other passes may have met cold caches or
    # competed with other work.
    by_time = (sorted(runs, key=lambda run: run.seconds) for runs in zip(*passes, strict=True))
    return fit([runs[(repeats - 1) // 2] for runs in by_time])
