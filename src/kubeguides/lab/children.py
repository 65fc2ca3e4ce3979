"""Child processes that cannot outlive the supervisor."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from kubeguides.errors import KubeguidesError
from kubeguides.waiting import wait_for

_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


class Died(Exception):
    """A part of the lab ended by itself."""


def _die_with_parent() -> None:
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class Children:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, program: Path, *arguments: str, env: dict[str, str] | None = None) -> None:
        """Call this on the main thread: the parent-death signal follows the starting thread."""
        with (self._folder / f"{program.name}.log").open("w") as log:
            try:
                self._running[program.name] = subprocess.Popen(
                    [program, *arguments],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=self._folder,
                    env=env,
                    preexec_fn=_die_with_parent,
                )
            except OSError as error:
                raise Died(
                    f"cannot start {program.name}: {error.strerror}. "
                    f"Delete {program.parent}, so that the next run installs it again"
                ) from error

    def check(self) -> None:
        for name, process in self._running.items():
            if (status := process.poll()) is not None:
                lines = (self._folder / f"{name}.log").read_text(errors="replace").splitlines()
                how = f"by signal {-status}" if status < 0 else f"with status {status}"
                last = f" after logging: {lines[-1][:300]}" if lines and status >= 0 else ""
                raise Died(
                    f"{name} ended {how}{last}. Check free memory and disk (a lab needs 1 GB of "
                    "each), then start it again"
                )

    def wait_for(self, what: str, probe: Callable[[], object]) -> None:
        """Wait for a condition, but not for a child that has died."""

        def checked() -> object:
            self.check()
            return probe()

        wait_for(what, checked, timeout=timedelta(minutes=2), retry_on=(KubeguidesError, OSError))

    def kill(self) -> None:
        # Their state is throwaway, and the API server takes many seconds to obey SIGTERM.
        for process in self._running.values():
            process.kill()
        for process in self._running.values():
            process.wait()
