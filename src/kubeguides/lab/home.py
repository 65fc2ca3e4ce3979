"""The lab's folder in the user's cache, and locks on files in it."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from kubeguides.errors import KubeguidesError


def cache_folder(name: str) -> Path:
    """A private folder below `KUBEGUIDES_CACHE`, or else below the user's cache folder."""
    folder = Path(os.environ.get("KUBEGUIDES_CACHE") or user_cache_path("kubeguides")) / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise KubeguidesError(
            f"cannot create {folder}: {error.strerror}. Set KUBEGUIDES_CACHE to a writable folder"
        ) from error
    return folder.resolve()


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """Hold the lock, and yield its file descriptor."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()


def is_locked(path: Path) -> bool:
    """Whether a live process holds the lock. Unlike a process id, this cannot go stale."""
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
