"""Read the files, folders and standard input that `-f` names."""

import os
import re
import sys
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn

from kubeguides.kube.dumps import Entry, Partial, Unreadable, Unrelated, as_utf8, entries
from kubeguides.text import printable

MAX_BYTES = 8 << 30
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_KIND = re.compile(rb"""\bkind["']?: *["']?(\w+?)(?:List)?\b""")


class Broken(NamedTuple):
    """A file that cannot be read."""

    message: str
    mentions: frozenset[str] | None = None
    """The kinds or plurals that it seems to be about; None if it matters to every question."""


def label(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else printable(path)


def read_path(path: str | Path) -> Iterator[Entry | Broken]:
    """Everything in one file or under one folder."""
    try:
        if str(path) == "-":
            yield from entries(as_utf8(_read(sys.stdin.buffer)), label(path))
        elif path and Path(path).is_dir():
            for each in _files_under(Path(path)):
                yield from _read_found(each)
        else:
            yield from entries(_read_file(path), label(path))
    except Unreadable as error:
        yield Broken(f"{label(path)}, {error}")
    except OSError as error:
        yield Broken(f"cannot read {label(error.filename or path)}: {error.strerror}")


def _files_under(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> NoReturn:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            if name.lower().endswith(_SUFFIXES) and not name.startswith(".") and path.is_file():
                yield path


def _read_found(path: Path) -> list[Entry] | list[Broken]:
    """A folder holds all sorts, so a broken file counts only for the kinds that it mentions."""
    data = b""
    try:
        data = _read_file(path)
        return entries(data, label(path))
    except Unrelated:
        return []
    except Partial as error:
        return [Broken(f"{label(path)}, {error}")]
    except Unreadable as error:
        words = re.findall("[a-z]+", path.stem.lower())
        if b"apiVersion" in data:
            words += [kind.decode() for kind in _KIND.findall(data)]
        return [Broken(f"{label(path)}, {error}", frozenset(words))]


def _read_file(path: str | Path) -> bytes:
    with open(path, "rb") as file:  # noqa: PTH123 (Path would read "" as ".")
        return as_utf8(_read(file, os.fstat(file.fileno()).st_size))


def _read(file: BinaryIO, size: int = 0) -> bytes:
    """All of a file, or of a pipe, whose size is not known beforehand."""
    if 0 < size <= MAX_BYTES:
        return file.read()
    data = BytesIO()
    while size <= MAX_BYTES and (chunk := file.read(1 << 20)):
        size += data.write(chunk)
    if size > MAX_BYTES:
        raise Partial(f"as a whole: it is larger than the limit of {MAX_BYTES >> 30} GiB a file")
    return data.getvalue()
