from functools import partial

from kubeguides.kube import Pod, connect
from kubeguides.kubevirt.vms import Migration
from kubeguides.waiting import wait_for

cluster, namespace = connect(), "cpu-demo"


def outcome(name: str, uid: str) -> str | None:
    target = f"kubevirt.io/migrationJobUID={uid}"
    for pod in cluster.list(Pod, namespace=namespace, selector=target):
        if refused := [c.message for c in pod.status.conditions if c.reason == "Unschedulable"]:
            return "stuck. " + refused[0].split(". ")[0]
    job = cluster.get(Migration.KIND, name, namespace=namespace) or {}
    return {"Succeeded": "moved", "Failed": "failed"}.get(job.get("status", {}).get("phase"))


for vm, node in [("born-on-old", "cooper-1"), ("born-on-new", "sandy-1")]:
    spec = {"vmiName": vm, "addedNodeSelector": {"kubernetes.io/hostname": node}}
    name = f"{vm}-to-{node}"
    body = {"metadata": {"name": name, "namespace": namespace}, "spec": spec}
    uid = cluster.apply(Migration.KIND, body)["metadata"]["uid"]
    print(f"{vm} to {node}:", wait_for(name, partial(outcome, name, uid)))
    cluster.delete(Migration.KIND, name, namespace=namespace)
