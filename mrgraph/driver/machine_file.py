"""Reads and writes the calibration file, which holds the cost model's constants as JSON.

Every release must read the files that earlier releases wrote.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from mrgraph.errors import InputError
from mrgraph.lowering.cost.machine import Machine

CALIBRATION_ENV_VAR = "MRGRAPH_CALIBRATION"

_FORMAT, _VERSION = "mrgraph calibration", 1
# This bound on a constant is far above any real machine's, and keeps estimates from overflowing.
_MAX_SECONDS = 1e3


def machine_path() -> Path:
    """Returns the path in MRGRAPH_CALIBRATION, or else one in the user's configuration folder."""
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(os.environ.get(CALIBRATION_ENV_VAR) or Path(folder, "mrgraph", "calibration.json"))


def save_machine(seconds: Mapping[str, float], ranks: int, hosts: int, path: Path) -> None:
    """Replaces the file atomically, so a job that starts meanwhile sees the old or the new file."""
    document = {"format": _FORMAT, "version": _VERSION, "ranks": ranks, "hosts": hosts}
    document["seconds"] = {name: float(f"{value:.4g}") for name, value in seconds.items()}
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    temporary.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    temporary.replace(path)


def load_machine() -> Machine:
    """Returns the stored constants, with defaults for those that are not stored.

    The file may be missing, unless the environment variable names it.
    """
    path = machine_path()
    if not (os.environ.get(CALIBRATION_ENV_VAR) or os.path.exists(path)):
        return Machine()
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != _FORMAT:
            raise ValueError(f"its format is {document['format']!r:.80}")
        if (version := document["version"]) != _VERSION:
            raise ValueError(f"it has version {version!r:.20}, and this release reads {_VERSION}")
        seconds = {n: value for n, value in document["seconds"].items() if n in Machine._fields}
        for name, value in seconds.items():
            if not (isinstance(value, int | float) and 0 < value < _MAX_SECONDS):
                raise ValueError(
                    f"{name} is {value!r:.20}, which is not a plausible time in seconds"
                )
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}: cannot use this calibration: {getattr(error, 'strerror', cause)}."
            " `mrgraph calibrate` writes a new one."
        ) from None
    return Machine(**seconds)
