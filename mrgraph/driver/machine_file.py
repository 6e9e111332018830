"""The cost model's constants as JSON. Every release must read what earlier ones wrote."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from mrgraph.errors import InputError
from mrgraph.lowering.cost.machine import Machine

VARIABLE = "MRGRAPH_CALIBRATION"

_FORMAT, _VERSION = "mrgraph calibration", 1
# Far beyond any machine, and small enough that no estimate overflows.
_MOST_SECONDS = 1e3


def machine_path() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(os.environ.get(VARIABLE) or Path(folder, "mrgraph", "calibration.json"))


def save_machine(seconds: Mapping[str, float], ranks: int, hosts: int, path: Path) -> None:
    """Jobs that start meanwhile see the old file or the new one."""
    document = {"format": _FORMAT, "version": _VERSION, "ranks": ranks, "hosts": hosts}
    document["seconds"] = {name: float(f"{value:.4g}") for name, value in seconds.items()}
    staged = path.with_name(f".{path.name}.{os.getpid()}")
    staged.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
    staged.replace(path)


def load_machine() -> Machine:
    """Constants that are not stored keep their defaults. A file that was named must exist."""
    path = machine_path()
    if not (os.environ.get(VARIABLE) or os.path.exists(path)):
        return Machine()
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != _FORMAT:
            raise ValueError(f"its format is {document['format']!r:.80}")
        if (version := document["version"]) != _VERSION:
            raise ValueError(f"it has version {version!r:.20}, and this release reads {_VERSION}")
        seconds = {n: value for n, value in document["seconds"].items() if n in Machine._fields}
        for name, value in seconds.items():
            if not (isinstance(value, int | float) and 0 < value < _MOST_SECONDS):
                raise ValueError(f"{name} is {value!r:.20}, which is no plausible time in seconds")
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path}: cannot use this calibration: {getattr(error, 'strerror', cause)}."
            " `mrgraph calibrate` writes a new one."
        ) from None
    return Machine(**seconds)
