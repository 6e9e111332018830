"""Writes the leaders of the best ligands' clusters, as files that a viewer opens.

Keeping the text of every pose would take several times the memory, so the few files that have
these poses are read again.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

import mrgraph as mr
from mrgraph.apps.octree._formats import format_of
from mrgraph.apps.octree._resume import on_one_rank
from mrgraph.apps.screen._summary import Hit

_MAX_NAME_BYTES = 100
_MIN_RANK_DIGITS = 3
# The lines that open or close a model.
_MODEL_MARK = re.compile(r"^(?:MODEL|ENDMDL|END *$).*\n", re.MULTILINE)
_WANTED = {"file": str, "position": int, "name": str, "cluster": int}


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


def write_best(hits: Sequence[Hit], folder: Path, format: str | None, encoding: str) -> None:
    """Collective. Writes a file for each of the hits into a folder that exists."""
    wanted = [
        (pose["file"], pose["position"], name, cluster)
        for hit, names in zip(hits, file_names(hits, format), strict=True)
        for cluster, (pose, name) in enumerate(zip(_shown_poses(hit), names, strict=True))
    ]
    if not wanted:
        return
    files = sorted({file for file, *_ in wanted})
    poses = mr.read_poses(
        on_one_rank(lambda: _containers(files)),
        columns=["file", "position", "text"],
        format=format,
        encoding=encoding,
        include_error=True,
    )
    texts = poses.filter(mr.col("file").isin(files)).merge(
        mr.from_sequence(wanted).to_table(schema=_WANTED),
        ["file", "position"],
        strategy="broadcast",
    )
    written = texts.filter(mr.col("error").is_null()).reduce(
        "name", partial(_write_file, folder), format="arrow", schema={"poses": int}
    )
    if written.aggregate(poses=mr.sum("poses")).compute()["poses"] != len(wanted):
        raise mr.InputError("the files of the best ligands changed while the job was running")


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
