"""The kind backend, when the lab itself creates the cluster."""

import os
import signal

import pytest

from kubeguides.lab import find_lab
from kubeguides.waiting import wait_for
from tests.support import kubeguides, run

pytestmark = pytest.mark.kind


def test_a_kind_lab_has_only_simulated_nodes_and_down_removes_it_even_after_sigkill(labs):
    up = kubeguides("lab", "up", "--backend", "kind")
    assert up.returncode == 0, up.stderr
    lab = find_lab()
    cluster = f"kubeguides-{lab.name}"
    try:
        seen = run("kubectl", "get", "nodes,pods", "-A", "-o", "name", lab=lab).stdout
        assert seen.split() == ["node/worker-1", "node/worker-2", "node/worker-3"]
        os.kill(lab.state.pid, signal.SIGKILL)
        wait_for("the supervisor to end", lambda: not lab.alive)
        assert cluster in run("kind", "get", "clusters").stdout
    finally:
        kubeguides("lab", "down")
    assert cluster not in run("kind", "get", "clusters").stdout
    assert not lab.folder.exists()
