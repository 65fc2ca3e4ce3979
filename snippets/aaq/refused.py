from textwrap import fill

from kubeguides.kube import connect
from kubeguides.kube.objects import condition
from kubeguides.kubevirt.vms import Vmi
from kubeguides.waiting import wait_for

cluster = connect()


def refusal() -> str | None:
    for vmi in cluster.list(Vmi, namespace="team-a"):
        if vmi.name == "web" and (found := condition(vmi.status.conditions, "Synchronized")):
            return found.message
    return None


print(fill(wait_for("KubeVirt to report the refusal", refusal), width=90))
