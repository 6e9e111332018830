"""The formats of docking poses: how a file's name gives its format, and where it may be cut."""

import codecs
import mmap
import re

POSE_FORMATS = ("pdbqt", "dlg", "pdb", "sdf", "mol2", "rows")
# Programs also give other suffixes to the same formats.
_FORMAT_BY_SUFFIX = {format: format for format in POSE_FORMATS} | {
    "ent": "pdb",
    "dok": "pdb",
    "sd": "sdf",
    "mol": "sdf",
    "mdl": "sdf",
    "ml2": "mol2",
    "sy2": "mol2",
}
# A file with `xz` has a format too, so that it is reported as unreadable and not passed over.
_COMPRESSION_SUFFIXES = ("gz", "bgz", "bz2", "zst", "lz4", "xz")

_PDB_END = rb"END(?:MDL.*|[ \t]*\r?)\n"
# A file may be cut at the end of a match of its format's pattern, where the parser is back in its
# initial state.
_BOUNDARIES = {
    "pdb": rb"\n" + _PDB_END,
    "pdbqt": rb"\n" + _PDB_END,
    "dlg": rb"\nDOCKED: " + _PDB_END,
    "sdf": rb"\n\$\$\$\$.*\n",
    "mol2": rb"\n(?=@<TRIPOS>MOLECULE)",
    "rows": rb"\n",
}


def split_name(path: str) -> tuple[str, str | None]:
    """Returns a file's name without its suffixes, and the format that they give, if any."""
    name = path.rpartition("/")[2]
    stem, _, suffix = name.rpartition(".")
    if stem and suffix.lower() in _COMPRESSION_SUFFIXES:
        name = stem
        stem, _, suffix = name.rpartition(".")
    return (stem, _FORMAT_BY_SUFFIX.get(suffix.lower())) if stem else (name, None)


def next_record_start(path: str, format: str, position: int) -> int | None:
    """Returns the first place from `position` on where a file may be cut, if there is one."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text:
        match = re.compile(_BOUNDARIES[format]).search(text, position)
        if match is None:
            return None
        return _before_comments(text, match.end()) if format == "mol2" else match.end()


def _before_comments(text: mmap.mmap, position: int) -> int:
    """Moves a cut in a MOL2 file back over the comments and blank lines before a molecule.

    These comments contain the molecule's score, so they must be in the same range as the molecule.
    """
    # After a comment in Open Babel's style, all lines up to the molecule belong to the comments.
    section = text.rfind(b"\n@", 0, position - 1)
    if section < 0 and text[:4].removeprefix(codecs.BOM_UTF8)[:1] != b"@":
        return 0
    position = text.find(b"\n##########\t", max(section, 0), position) + 1 or position
    while position:
        start = text.rfind(b"\n", 0, position - 1) + 1
        line = text[start:position].removeprefix(codecs.BOM_UTF8)
        if line.strip() and not line.startswith(b"#"):
            break
        position = start
    return position
