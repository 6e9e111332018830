"""Writes the leaders of the best ligands' clusters, as files that a viewer opens.

Keeping the text of every pose would take several times the memory, so these poses are read again.
One with an offset is cut straight out of its file. For the others, their files are parsed again.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import filterfalse
from pathlib import Path

import pyarrow as pa

import mrgraph as mr
from mrgraph import col
from mrgraph.apps._one_rank import on_one_rank
from mrgraph.apps.octree._formats import format_of
from mrgraph.apps.screen._summary import Hit

_MAX_NAME_BYTES = 100
_MIN_RANK_DIGITS = 3
# The lines that open or close a model.
_MODEL_MARK = re.compile(r"^(?:MODEL|ENDMDL|END *$).*\n", re.MULTILINE)
_LOG_LINE = re.compile(r"^DOCKED: (.*\n)", re.MULTILINE)
_WANTED = {"name": str, "cluster": int, "file": str, "position": int, "energy": float}


def file_names(hits: Sequence[Hit], format: str | None) -> list[list[str]]:
    """Returns the name of the file for each leader of each hit. Only pooling mixes formats."""
    digits = max(len(str(len(hits))), _MIN_RANK_DIGITS)
    names = []
    for rank, hit in enumerate(hits, 1):
        safe = re.sub(r"[^\w+.-]+", "_", hit["ligand"]).encode()[:_MAX_NAME_BYTES]
        stem = f"{rank:0{digits}}_{safe.decode(errors='ignore')}"
        formats = (format or format_of(pose["file"]) for pose in _shown_poses(hit))
        names.append([f"{stem}.{'pdbqt' if suffix == 'dlg' else suffix}" for suffix in formats])
    return names


def write_best(
    hits: Sequence[Hit], folder: Path, format: str | None, encoding: str, started_at: float
) -> None:
    """Collective. Writes a file for each of the hits into a folder that exists.

    An offset is not trusted if its file was written to after the time `started_at`.
    """
    wanted: list[Hit] = [
        {"offset": None} | pose | {"name": name, "cluster": cluster}
        for hit, names in zip(hits, file_names(hits, format), strict=True)
        for cluster, (pose, name) in enumerate(zip(_shown_poses(hit), names, strict=True))
    ]
    files = sorted({pose["file"] for pose in wanted if pose["offset"] is not None})
    unchanged = on_one_rank(lambda: {file for file in files if _is_older(file, started_at)})

    def is_located(pose: Hit) -> bool:
        return pose["offset"] is not None and pose["file"] in unchanged

    located, others = list(filter(is_located, wanted)), list(filterfalse(is_located, wanted))
    cut_out = mr.from_sequence(located).map(partial(_cut_out, format))
    texts = cut_out.to_table(schema={"name": str, "cluster": int, "text": str})
    if others:
        texts = mr.concat([texts, _parsed_again(others, format, encoding)])
    written = texts.reduce(
        "name", partial(_write_file, folder), format="arrow", schema={"poses": int}
    )
    if (written.aggregate(poses=mr.sum("poses")).compute()["poses"] or 0) != len(wanted):
        raise mr.InputError("the files of the best ligands changed while the job was running")


def _is_older(file: str, time: float) -> bool:
    return os.path.isfile(file) and os.stat(file).st_ctime < time


def _cut_out(format: str | None, pose: Hit) -> tuple[str, int, str]:
    with open(pose["file"], "rb") as file:
        file.seek(pose["offset"])
        text = file.read(pose["length"]).decode(errors="backslashreplace").removesuffix("\n") + "\n"
    if (format or format_of(pose["file"])) == "dlg":
        text = "".join(_LOG_LINE.findall(text))
    return pose["name"], pose["cluster"], text


def _parsed_again(wanted: list[Hit], format: str | None, encoding: str) -> mr.Table:
    """Collective. Returns the `name`, `cluster` and `text` of those poses that are still there."""
    files = sorted({pose["file"] for pose in wanted})
    poses = mr.read_poses(
        on_one_rank(lambda: _containers(files)),
        columns=["file", "position", "energy", "text"],
        format=format,
        encoding=encoding,
        include_error=True,
    )
    rows = mr.from_sequence([tuple(pose[name] for name in _WANTED) for pose in wanted])
    found = poses.filter(col("file").isin(files) & col("error").is_null()).merge(
        rows.to_table(schema=_WANTED), ["file", "position"], strategy="broadcast"
    )
    energy, expected = col("energy"), col("energy_right")
    is_same = mr.where(expected.is_null(), energy.is_null(), energy == expected)
    return found.filter(is_same).select("name", "cluster", "text")


def _shown_poses(hit: Hit) -> list[Hit]:
    """Returns a hit's leaders, or its best pose if the octree found no cluster."""
    return hit["leaders"] or [hit]


def _containers(files: Iterable[str]) -> list[str]:
    """Returns paths that lead to the files. A file in an archive has no path of its own."""
    paths = set()
    for path in files:
        while not os.path.lexists(path):
            path = os.path.dirname(path)
        paths.add(path)
    return sorted(paths)


def _write_file(folder: Path, poses: pa.RecordBatch) -> dict[str, int]:
    name = poses["name"][0].as_py()
    by_cluster = dict(sorted((pose["cluster"], pose["text"]) for pose in poses.to_pylist()))
    with open(folder / name, "w", encoding="utf-8", newline="") as file:
        for number, text in enumerate(by_cluster.values(), 1):
            if name.endswith((".pdb", ".pdbqt")):
                text = f"MODEL {number:8}\n{_MODEL_MARK.sub('', text)}ENDMDL\n"
            elif name.endswith(".sdf") and "\n$$$$" not in text:
                text += "$$$$\n"
            file.write(text)
    return {"poses": len(by_cluster)}
