import signal

import pytest

from kubeguides.lab import binaries
from kubeguides.lab.home import cache_folder


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def labs(tmp_path, monkeypatch):
    """The folder of a private set of labs, which share only the installed programs."""
    if binaries.supported():
        binaries.install()
    cache = tmp_path / "cache"
    cache.mkdir()
    (cache / "programs").symlink_to(cache_folder("programs"))
    monkeypatch.setenv("KUBEGUIDES_CACHE", str(cache))
    return cache_folder("labs")
