"""What both backends set, so that a guide prints the same on either."""

import json
from pathlib import Path
from typing import Any

CONTEXT = "kubeguides-lab"

API_SERVER_FLAGS = {
    # An admission policy stands in for AAQ's webhook, so nothing has to call back to the host.
    "feature-gates": "MutatingAdmissionPolicy=true",
    "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
}
CONTROLLER_MANAGER_FLAGS = {
    # Simulated nodes send no heartbeat, and a lab must survive a laptop's sleep.
    "node-monitor-grace-period": "8760h",
    "kube-api-qps": "200",
    "kube-api-burst": "400",
    "leader-elect": "false",
}
SCHEDULER_FLAGS = {"leader-elect": "false"}


def write_kubeconfig(path: Path, *, cluster: dict[str, Any], user: dict[str, Any]) -> None:
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": CONTEXT, "user": user}],
    }
    path.touch(0o600)
    path.write_text(json.dumps(config, indent=2))
