from functools import partial

from kubeguides.cpu import read_hosts
from kubeguides.kube import Pod, connect
from kubeguides.waiting import wait_for

cluster, namespace = connect(), "cpu-demo"
IMAGE = "registry.k8s.io/pause:3.10"


def verdict(name: str) -> str | None:
    pod = cluster.get(Pod.KIND, name, namespace=namespace) or {}
    conditions = pod.get("status", {}).get("conditions", [])
    return next((each["status"] for each in conditions if each["type"] == "PodScheduled"), None)


for model in ["SandyBridge-IBRS", "Cascadelake-Server-noTSX"]:
    lands: dict[str, list[str]] = {"True": [], "False": []}
    for node in [host.name for host in read_hosts(cluster) if host.runs_vms]:
        name = f"probe-{model}-{node}".lower()
        selector = {f"cpu-model.node.kubevirt.io/{model}": "true", "kubernetes.io/hostname": node}
        spec = {"nodeSelector": selector, "containers": [{"name": "probe", "image": IMAGE}]}
        cluster.apply(Pod.KIND, {"metadata": {"name": name, "namespace": namespace}, "spec": spec})
        lands[wait_for(name, partial(verdict, name))].append(node)
        cluster.delete(Pod.KIND, name, namespace=namespace, at_once=True)
    print(model)
    print("  lands on:", *lands["True"])
    print("  refused: ", *lands["False"] or ["none"])
