"""From a live cluster

The same objects in an embedded lab, which shares the machine with what is timed. The lab grows
through the three sizes, and holds about 12 GB at the last.
"""

import json
import shlex
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

from kubeguides.aaq.quotas import Arq
from kubeguides.kube import Pod
from kubeguides.kubevirt.vms import Vmi
from kubeguides.lab import Settings, start_lab
from kubeguides.lab.crds import install_crds, small_crd
from kubeguides.lab.nodes import add_namespace, add_nodes
from kubeguides.waiting import wait_for
from tests.benchmarks import jobs, objects
from tests.benchmarks.dumps import SIZES
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Growth, Row, measure, shell

_TIMED = ["cpu recommend", "cpu migrations", "aaq usage", "aaq explain", "topology place"]


def rows():
    lab = start_lab(Settings(scenario="empty"))
    try:
        cluster, env = lab.cluster(), lab.environment()
        install_crds(cluster, [small_crd(Vmi.KIND, status=False), small_crd(Arq.KIND)])
        runs = defaultdict(list)
        for start, size in zip((0, *SIZES), SIZES, strict=False):
            _grow(cluster, size, start)
            for name in _TIMED:
                runs[name].append(JOBS[name].run(size, env=env, repeats=2))
        yield from _beside_kubectl({name: each[-1] for name, each in runs.items()}, env)
        yield from (Growth(f"`{name}`", each) for name, each in runs.items())
    finally:
        lab.close()


def _beside_kubectl(ours, env):
    def piped(resource, program):
        return measure(
            *shell(f"kubectl get {resource} -o json | jq {shlex.quote(program)}"), env=env
        )

    size, beside = SIZES[-1], "kubectl piped to jq"
    jq = piped("nodes", jobs.COUNT_LABELS)
    jobs.check_recommendation(ours["cpu recommend"], jq, size)
    jobs.check_placement(ours["topology place"], size)
    yield Row("`cpu recommend`", ours["cpu recommend"], beside, jq, 1 / 8, megabytes_under=150)
    jq = piped("pods -A", jobs.SUM_REQUESTS)
    assert len(json.loads(ours["aaq usage"].output)["pods"]) == size * objects.PODS_A_NODE
    for name in ("aaq usage", "aaq explain"):
        yield Row(f"`{name}`", ours[name], beside, jq, 1 / 4)


def _grow(cluster, size, start):
    add_nodes(cluster, map(_new, objects.nodes(size, start)))
    for each in map(_new, objects.tenants(size, start)):
        if each["kind"] == "Namespace":
            add_namespace(cluster, each["metadata"]["name"], each["metadata"]["labels"])
        else:
            cluster.create(Arq.KIND, each)
    with ThreadPoolExecutor(4) as pool:
        numbers = range(start * objects.PODS_A_NODE, size * objects.PODS_A_NODE)
        list(pool.map(partial(_add_workload, cluster), numbers))
    pending = "/api/v1/pods?limit=1&fieldSelector=status.phase=Pending,spec.nodeName!=&"
    wait_for(
        "the pods to run",
        lambda: not cluster.fetch(pending)["items"],
        timeout=timedelta(minutes=10),
        interval=timedelta(seconds=1),
    )


def _add_workload(cluster, number):
    *vmis, pod = map(_new, objects.workload(number))
    # The garbage collector would delete a pod whose owner does not exist.
    owner = pod["metadata"].pop("ownerReferences")[0]
    for vmi in vmis:
        uid = cluster.create(Vmi.KIND, vmi)["metadata"]["uid"]
        pod["metadata"]["ownerReferences"] = [owner | {"uid": uid}]
    cluster.create(Pod.KIND, pod | {"status": {}})


def _new(each):
    for key in ("uid", "resourceVersion", "creationTimestamp"):
        del each["metadata"][key]
    return each
