"""Copies Parquet files, and hides the Arrow schema that their footers store.

    python hide_arrow_schema.py FILE... OUT_DIR

A reader then takes text for `string` instead of `string_view`. Only the name of one entry in the
footer changes, so the copies take the same work to decode.
"""

import os
import shutil
import sys
from pathlib import Path

KEY, UNKNOWN_KEY = b"ARROW:schema", b"ARROW:hidden"
# A file ends with the length of its footer, and four magic bytes.
TRAILER_BYTES = 8


def hide_schema(path):
    with open(path, "r+b") as file:
        end = file.seek(-TRAILER_BYTES, os.SEEK_END)
        start = file.seek(end - int.from_bytes(file.read(4), "little"))
        footer = file.read()
        file.seek(start)
        file.write(footer.replace(KEY, UNKNOWN_KEY))


if __name__ == "__main__":
    *files, out = map(Path, sys.argv[1:])
    out.mkdir(exist_ok=True)
    for file in files:
        hide_schema(shutil.copyfile(file, out / file.name))
