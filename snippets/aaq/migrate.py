from datetime import timedelta

from kubeguides.kube import connect
from kubeguides.kubevirt.vms import Migration
from kubeguides.waiting import wait_for

cluster = connect()
metadata = {"name": "second-try", "namespace": "team-a"}
cluster.apply(Migration.KIND, {"metadata": metadata, "spec": {"vmiName": "web"}})


def outcome() -> str | None:
    phases = {m.name: m.status.phase for m in cluster.list(Migration, namespace="team-a")}
    return phases["second-try"] if phases["second-try"] in ("Succeeded", "Failed") else None


print("migration:", wait_for("the migration to end", outcome, timeout=timedelta(minutes=10)))
