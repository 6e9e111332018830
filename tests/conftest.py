import os
import signal
from pathlib import Path

import pytest

pytest_plugins = ["workers"]
pytest.register_assert_rewrite("drawn_jobs", "octree_cases")

# A stored calibration would change the plans that tests expect.
os.environ["MRGRAPH_CALIBRATION"] = str(Path(__file__).parent / "data" / "uncalibrated.json")
# A shell starts background jobs with SIGINT ignored, and their children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
