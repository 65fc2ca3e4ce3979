from kubeguides import aaq
from kubeguides.kube import connect
from kubeguides.kubevirt.vms import Vm
from kubeguides.waiting import wait_for

cluster = connect()
domain = {"cpu": {"sockets": 1}, "memory": {"guest": "1Gi"}, "devices": {}}
cluster.apply(
    Vm.KIND,
    {
        "metadata": {"name": "trial", "namespace": "research-sandbox"},
        "spec": {"runStrategy": "Always", "template": {"spec": {"domain": domain}}},
    },
)

waiting = wait_for("a gated pod", lambda: aaq.explain(cluster, namespace="research-sandbox"))
for each in waiting:
    print(each.subject, each.summary)
    for block in each.blocks:
        print(f"  {block.quota.title}, over {', '.join(sorted(block.quota.namespaces))}")
        for short in block.shortfalls:  # amounts are in thousandths
            print(f"  {short.key}: {short.used // 1000} of {short.hard // 1000} used")
