"""Calibration files with made-up constants."""

import json


def stored(folder, seconds, **changes):
    """Writes a calibration file with these constants, and returns its path."""
    document = {"format": "mrgraph calibration", "version": 1, "seconds": seconds} | changes
    (folder / "machine.json").write_text(json.dumps(document))
    return str(folder / "machine.json")
