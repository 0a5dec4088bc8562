#!/usr/bin/env python3
"""Writes Jane Austen's six novels as plain text: a paragraph a line, a blank line between chapters.

The source is Debian's package of the R library janeaustenr, which need not be installed:

    apt-get download r-cran-janeaustenr
    scripts/extract_austen.py --package r-cran-janeaustenr_*.deb --output austen.txt
"""

import argparse
import io
import re
import struct
import subprocess
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path

DATABASE = "./usr/lib/R/site-library/janeaustenr/data/Rdata.rdb"
STRING_VECTOR = 16  # R's STRSXP
LATIN1_FLAG = 1 << 14

CHAPTER_HEADING = re.compile(r"^chapter [0-9ivxlc]+\.?$", re.IGNORECASE | re.MULTILINE)
# Matches the first line of the end matter that may follow a chapter.
END_MATTER = re.compile(
    r"^\s*(\W?end (of )?volume.*|volume [a-z]+|the end|finis|\W*vide a letter.*|a note on the text)$",
    re.IGNORECASE | re.MULTILINE,
)


def read_database(package: Path) -> bytes:
    archive = subprocess.run(["dpkg-deb", "--fsys-tarfile", package], check=True, stdout=subprocess.PIPE)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        database = files.extractfile(DATABASE)
        if database is None:
            raise SystemExit(f"{DATABASE} in {package} is not a file")
        return database.read()


def serialized_objects(database: bytes) -> Iterator[bytes]:
    """A lazy-load database is a run of zlib streams, each after four bytes of length."""
    while database:
        stream = zlib.decompressobj()
        yield stream.decompress(database[4:])
        database = stream.unused_data


def parse_lines(serialized: bytes) -> list[str]:
    """Reads a character vector in version 3 of R's big-endian serialisation."""
    reader = io.BytesIO(serialized)
    magic, version, encoding_size = struct.unpack(">2si8xi", reader.read(18))
    reader.read(encoding_size)
    kind, count = struct.unpack(">ii", reader.read(8))
    if (magic, version, kind) != (b"X\n", 3, STRING_VECTOR):
        raise SystemExit("the database holds something other than character vectors")
    lines = []
    for _ in range(count):
        flags, size = struct.unpack(">ii", reader.read(8))
        lines.append(reader.read(size).decode("latin-1" if flags & LATIN1_FLAG else "utf-8"))
    return lines


def unwrap(chapter: str) -> str:
    # Underscores mark italics.
    body = END_MATTER.split(chapter)[0].replace("_", "")
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", body))
    return "\n".join(paragraph for paragraph in paragraphs if paragraph)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--package", type=Path, required=True, help="the .deb file")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()

    chapters = [
        unwrap(chapter)
        for novel in serialized_objects(read_database(arguments.package))
        for chapter in CHAPTER_HEADING.split("\n".join(parse_lines(novel)))[1:]
    ]
    arguments.output.write_text("\n\n".join(chapters) + "\n", encoding="utf-8")
    print(f"{arguments.output}: {len(chapters)} chapters, {sum(map(len, chapters)):,} characters")


if __name__ == "__main__":
    main()
