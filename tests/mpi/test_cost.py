"""The cost model in runs on several ranks."""

import pytest
from calibrations import stored

import mrgraph as mr
from harness import on_ranks
from mrgraph.driver.machine_file import CALIBRATION_ENV_VAR


@on_ranks(3)
def test_all_ranks_use_the_calibration_of_rank_0(tmp_path):
    folder = tmp_path / str(mr.rank())
    folder.mkdir()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(CALIBRATION_ENV_VAR, stored(folder, {"operator": 100 + mr.rank()}))
        with mr.Context():
            mr.from_sequence([1]).compute()
            assert mr.last_run().predicted_seconds == pytest.approx(200, abs=0.1)
        patch.setenv(CALIBRATION_ENV_VAR, str(folder / "absent.json"))
        with mr.Context(), pytest.raises(mr.InputError, match=r"0/absent.json: .*No such file"):
            mr.from_sequence([1]).compute()
