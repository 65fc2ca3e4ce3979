"""The status that KubeVirt reports for VMs and their instances."""

from kubeguides.kube import Cluster, Kind
from kubeguides.kube.source import Json
from kubeguides.lab.kubevirt.pods import unschedulable


def set_status(cluster: Cluster, kind: Kind, owner: Json, status: Json) -> None:
    """Write the fields of `status` that differ, to the cluster and to `owner`."""
    known, meta = owner.setdefault("status", {}), owner["metadata"]
    if changes := {key: value for key, value in status.items() if known.get(key) != value}:
        # The uid keeps this off a new object of the same name.
        patch = {"metadata": {"uid": meta["uid"]}, "status": changes}
        cluster.patch(kind, meta["name"], patch, namespace=meta["namespace"], subresource="status")
        known.update(changes)


def condition(name: str, holds: bool, **details: str) -> Json:
    return {"type": name, "status": str(holds), **details}


def refused_status(message: str) -> Json:
    said = f"failed to create virtual machine pod: {message}"
    conditions = [
        condition("Ready", False, reason="PodNotExists"),
        condition("Synchronized", False, reason="FailedCreate", message=said),
    ]
    return {"phase": "Pending", "conditions": conditions}


def vmi_status(pod: Json) -> Json:
    if pod["status"]["phase"] == "Running":
        conditions = [condition("Ready", True), condition("LiveMigratable", True)]
        return {"phase": "Running", "nodeName": pod["spec"]["nodeName"], "conditions": conditions}
    conditions = [condition("Ready", False, reason="GuestNotRunning")]
    conditions += [
        condition("PodScheduled", False, reason=each["reason"], message=each.get("message", ""))
        for each in pod["status"].get("conditions", ())
        if (each["type"], each["status"]) == ("PodScheduled", "False")
    ]
    return {"phase": "Scheduling", "conditions": conditions}


def vm_status(vmi: Json | None) -> Json:
    if vmi is None:
        absent = [condition("Ready", False, reason="VMINotExists")]
        return {"printableStatus": "Stopped", "created": None, "ready": None, "conditions": absent}
    running = vmi["status"].get("phase") == "Running"
    waiting = "ErrorUnschedulable" if unschedulable(vmi) else "Starting"
    return {
        "printableStatus": "Running" if running else waiting,
        "created": True,
        "ready": running or None,
        "conditions": vmi["status"].get("conditions"),
    }
