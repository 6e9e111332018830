import os
from pathlib import Path

# A stored calibration would change the plans that tests expect.
os.environ["MRGRAPH_CALIBRATION"] = str(Path(__file__).parent / "data" / "uncalibrated.json")
