"""The cost model's predictions, and the calibration files that it reads."""

import json
import re

import numpy as np
import pytest
from calibrations import stored
from locations import STORED

import mrgraph as mr
from mrgraph.calibration.fit import Observation, fit
from mrgraph.driver.current import current_engine
from mrgraph.driver.machine_file import CALIBRATION_ENV_VAR, load_machine
from mrgraph.lowering.cost.machine import Machine

VERSION_1 = STORED / "calibration-v1.json"


def costs(lazy, ranks):
    return current_engine().outline([lazy._node], "physical", ranks).costs


def shuffle(rows=1_000_000):
    return mr.from_table({"k": np.zeros(rows, np.int64)}).repartition("k")


def test_the_prediction_is_the_bsp_sum(tmp_path, monkeypatch):
    constants = dict.fromkeys(Machine._fields, 1e-30) | {"route": 1e-6, "byte": 1e-7, "barrier": 2}
    monkeypatch.setenv(CALIBRATION_ENV_VAR, stored(tmp_path, constants))
    with mr.Context(buffer=1_000_000):
        (cost,) = costs(shuffle(), 4)
    # A rank routes 250,000 rows, and sends 3/4 of their 2 MB in 2 rounds of 2 levels each.
    assert cost == pytest.approx((0.25, 1.5e6, 0.25 + 0.15 + 8))


def test_explain_gives_work_bytes_and_time_for_any_number_of_ranks():
    text = shuffle().explain(ranks=1536)
    assert "on 1,536 ranks, predicted " in text
    assert re.search(r"superstep 1: w = \S+ ms, h = 5.08 KB, predicted \S+ ms", text)
    few, many = (costs(shuffle(), ranks)[0] for ranks in (2, 64))
    assert few.work > many.work and few.bytes > many.bytes
    assert costs(shuffle(), 1)[0].bytes == 0


def test_more_ranks_do_not_read_one_compressed_file_faster(tmp_path):
    for name in "a.txt", "a.txt.gz":
        (tmp_path / name).write_bytes(b"line\n" * 100_000)
    plain, packed = mr.read_text(tmp_path / "a.txt"), mr.read_text(tmp_path / "a.txt.gz")
    assert costs(plain, 8)[0].work < costs(plain, 1)[0].work
    assert costs(packed, 8)[0].work == costs(packed, 1)[0].work


def test_the_fit_recovers_the_constants():
    rng = np.random.default_rng(0)
    true = Machine(*(np.array(Machine()) * rng.uniform(0.2, 5, len(Machine._fields))))
    amounts = (rng.random((60, len(true))) < 0.15) * rng.uniform(0.1, 1, (60, len(true))) / true
    amounts[:, [Machine._fields.index(name) for name in ("byte", "barrier", "operator")]] = 0
    seconds, moving = amounts @ true, 1e9 * true.byte
    busy = Observation(seconds.sum() + moving, amounts, seconds, False, 1e9, 0, moving, 0)
    waits = 7 * true.barrier
    idle = Observation(5 * true.operator + waits, amounts[:5] * 0, [], True, 0, 7, 0, waits)
    assert fit([idle, busy]) == pytest.approx(true._asdict(), rel=0.01)


def test_version_1_is_read(monkeypatch):
    monkeypatch.setenv(CALIBRATION_ENV_VAR, str(VERSION_1))
    assert load_machine()._asdict().items() >= json.loads(VERSION_1.read_text())["seconds"].items()


def test_constants_may_be_missing_or_unknown(tmp_path, monkeypatch):
    monkeypatch.setenv(
        CALIBRATION_ENV_VAR, stored(tmp_path, {"byte": 0.5, "of a later release": 1})
    )
    assert load_machine() == Machine(byte=0.5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "it has version 2, and this release reads 1"),
        ({"format": "mrgraph run"}, "its format is 'mrgraph run'"),
        ({"seconds": []}, "cannot use this calibration"),
        *(({"seconds": {"byte": bad}}, "byte is") for bad in (0, -1, "1", None, float("nan"))),
    ],
)
def test_a_bad_calibration_is_refused(tmp_path, monkeypatch, changes, cause):
    monkeypatch.setenv(CALIBRATION_ENV_VAR, stored(tmp_path, **{"seconds": {}} | changes))
    with pytest.raises(mr.InputError, match=f"machine.json: .*{cause}"):
        load_machine()
