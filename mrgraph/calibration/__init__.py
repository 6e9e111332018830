"""Measures the cost model's constants, by running small jobs and fitting the model to them."""

from pathlib import Path

from mrgraph.calibration.fit import Observation, fit, observed
from mrgraph.calibration.probes import run_probes
from mrgraph.driver.context import Context
from mrgraph.driver.current import current_engine
from mrgraph.lowering.cost.machine import Machine


def calibrate(folder: Path, rows: int, repeats: int) -> dict[str, float]:
    """Collective. The constants that could be measured. All ranks must see the empty `folder`."""
    passes: list[list[Observation]] = []
    with Context(progress=False):
        engine = current_engine()
        # What is stored may be the very thing to mend.
        engine.machine = Machine()
        engine.observe = lambda plan, measures: passes[-1].append(observed(plan, measures))
        for _ in range(repeats):
            passes.append([])
            run_probes(folder, rows)
    # Of each run, the pass with the median time: others met cold caches or other work.
    by_time = (sorted(runs, key=lambda run: run.seconds) for runs in zip(*passes, strict=True))
    return fit([runs[(repeats - 1) // 2] for runs in by_time])
