"""A made-up cluster with the bulk and variety of a real one. Each object is seeded by its number,
so a larger cluster is a smaller one with more objects."""

import json
from functools import cache
from random import Random
from uuid import UUID

from kubeguides.lab.kubevirt.hosts import host_labels

PODS_A_NODE = 10
"""Of every five pods, one runs a VM."""
NODES_A_NAMESPACE = 10
_HOSTS = {
    "labels-ivybridge-2022": 6,
    "labels-cooperlake-name-2022": 6,
    "labels-skylake-client-notsx": 6,
    "labels-haswell-2026": 4,
    "qemu-cascadelake": 3,
    "qemu-epyc-rome": 2,
}
_SIZES = [("p5.48xlarge", 192, 2048)] * 4 + [("p4d.24xlarge", 96, 1152)]
_CLOUD_INIT = "#cloud-config\nuser: fedora\nssh_pwauth: no\nchpasswd: { expire: False }\n"
_labels_of = cache(host_labels)


def _hex(random, digits):
    return f"{random.getrandbits(4 * digits):0{digits}x}"


def _time(random):
    month, day, minute = random.randint(1, 12), random.randint(1, 28), random.randrange(60)
    return f"2025-{month:02}-{day:02}T08:{minute:02}:00Z"


def _object(random, api_version, kind, name, **metadata):
    identity = {
        "name": name,
        "uid": str(UUID(_hex(random, 32))),
        "creationTimestamp": _time(random),
        "resourceVersion": str(random.randrange(10**8)),
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": identity | metadata}


def _conditions(random, statuses, **more):
    return [
        {"type": name, "status": status, "lastTransitionTime": _time(random), **more}
        for name, status in statuses.items()
    ]


def node_name(number):
    return f"ip-10-{number // 250}-{number % 250}-17.us-west-2.compute.internal"


def node(number):
    random = Random(f"node {number}")
    leaf = (number + random.randrange(9)) // 14
    switches = [f"nn-{_hex(Random(f'{size} {leaf // size}'), 17)}" for size in (54, 9, 1)]
    zone = "aaab"[leaf // 54 % 4]
    instance_type, cores, gibibytes = Random(leaf).choice(_SIZES)
    labels = _labels_of(random.choices(list(_HOSTS), _HOSTS.values())[0]) | {
        "kubernetes.io/hostname": node_name(number),
        "kubernetes.io/os": "linux",
        "kubevirt.io/schedulable": "true",
        "node-role.kubernetes.io/worker": "",
        "node.kubernetes.io/instance-type": instance_type,
        "topology.kubernetes.io/region": "us-west-2",
        "topology.kubernetes.io/zone": f"us-west-2{zone}",
        **{f"topology.k8s.aws/network-node-layer-{n}": id for n, id in enumerate(switches, 1)},
    }
    if random.random() < 0.2:  # Microcode and firmware differ.
        del labels[random.choice([key for key in labels if key.startswith("cpu-feature")])]
    capacity = {
        "cpu": str(cores),
        "memory": f"{gibibytes * 2**20 - random.randrange(10**6)}Ki",
        "devices.kubevirt.io/kvm": "1k",
        "ephemeral-storage": "523700204Ki",
        "nvidia.com/gpu": "8",
        "pods": "110",
    }
    annotations = {"kubevirt.io/heartbeat": _time(random), "node.alpha.kubernetes.io/ttl": "0"}
    pressures = dict.fromkeys(["MemoryPressure", "DiskPressure", "PIDPressure"], "False")
    return _object(
        random, "v1", "Node", node_name(number), labels=labels, annotations=annotations
    ) | {
        "spec": {"providerID": f"aws:///us-west-2{zone}/i-{_hex(random, 17)}"},
        "status": {
            "capacity": capacity,
            "allocatable": capacity | {"cpu": f"{cores * 1000 - 550}m"},
            "conditions": _conditions(
                random, pressures | {"Ready": "True"}, message="kubelet is posting its status"
            ),
            "images": [
                {"names": [_image(random)], "sizeBytes": random.randrange(10**9)}
                for _ in range(random.randint(12, 50))
            ],
            "nodeInfo": {"architecture": "amd64", "kubeletVersion": "v1.34.3"},
        },
    }


def _image(random):
    return f"registry.example/team/app-{random.randrange(300)}@sha256:{_hex(random, 64)}"


def _container(random, name, requests):
    return {
        "name": name,
        "image": _image(random),
        "imagePullPolicy": "IfNotPresent",
        "env": [
            {"name": f"SETTING_{n}", "value": random.choice(["true", "8080", _hex(random, 12)])}
            for n in range(random.randrange(8))
        ],
        "resources": {"requests": requests, "limits": {"memory": requests["memory"]}},
        "terminationMessagePath": "/dev/termination-log",
        "volumeMounts": [{"mountPath": "/var/run/scratch", "name": "scratch"}],
    }


def _pod(random, name, namespace, node_number, containers, owner, labels):
    """A running pod or, with no node, one that waits at AAQ's gate."""
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
    }
    spec = {
        "containers": containers,
        "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always",
        "tolerations": [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute"}
            for key in ("not-ready", "unreachable")
        ],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }
    if node_number is None:
        spec["schedulingGates"] = [{"name": "ApplicationAwareQuotaGate"}]
        status = {"phase": "Pending"}
    else:
        spec["nodeName"] = node_name(node_number)
        stages = ["Initialized", "Ready", "ContainersReady", "PodScheduled"]
        status = {
            "phase": "Running",
            "qosClass": "Burstable",
            "conditions": _conditions(random, dict.fromkeys(stages, "True"), lastProbeTime=None),
            "containerStatuses": [
                {key: each[key] for key in ("name", "image", "resources")}
                | {"containerID": f"containerd://{_hex(random, 64)}", "ready": True}
                | {"restartCount": 0, "state": {"running": {"startedAt": _time(random)}}}
                for each in containers
            ],
        }
    metadata = {"namespace": namespace, "labels": labels, "ownerReferences": [reference]}
    return _object(random, "v1", "Pod", name, **metadata) | {"spec": spec, "status": status}


def workload(number):
    """A pod, after its VM if it has one. One in a hundred waits for quota."""
    random = Random(f"workload {number}")
    namespace = f"team-{number // (PODS_A_NODE * NODES_A_NAMESPACE)}"
    home = None if random.random() < 0.01 else number // PODS_A_NODE
    if number % 5:
        app = f"app-{number // 20}"
        containers = [
            _container(random, name, _requests(random))
            for name in ["app", "proxy", "logs"][: random.choice([1, 1, 1, 2, 3])]
        ]
        owner = _object(Random(app), "apps/v1", "ReplicaSet", app)
        name = f"{app}-{_hex(random, 10)}"
        return [_pod(random, name, namespace, home, containers, owner, {"app": app})]
    cores, gibibytes = random.choice([1, 2, 4, 8]), random.choice([2, 4, 8, 16])
    spec = {
        "architecture": "amd64",
        "domain": {
            "cpu": {"cores": cores, "sockets": 1, "threads": 1, "model": "host-model"},
            "memory": {"guest": f"{gibibytes}Gi"},
            "devices": {"disks": [{"name": "cloud-init", "disk": {"bus": "virtio"}}]},
        },
        "evictionStrategy": "LiveMigrate",
        "volumes": [{"name": "cloud-init", "cloudInitNoCloud": {"userData": _CLOUD_INIT}}],
    }
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(spec) + "\n"}
    kind, name = "VirtualMachineInstance", f"vm-{number // 5}"
    vmi = _object(random, "kubevirt.io/v1", kind, name, namespace=namespace, annotations=applied)
    vmi |= {"spec": spec, "status": {"phase": "Scheduling"}}
    if home is not None:
        conditions = _conditions(random, {"Ready": "True", "LiveMigratable": "True"})
        vmi["status"] = {"phase": "Running", "nodeName": node_name(home), "conditions": conditions}
    requests = {"cpu": f"{cores * 100}m", "memory": f"{gibibytes * 1024 + 260 + 8 * cores}Mi"}
    containers = [_container(random, "compute", requests)]
    labels = {"kubevirt.io": "virt-launcher"}
    return [vmi, _pod(random, f"virt-launcher-{name}", namespace, home, containers, vmi, labels)]


def _requests(random):
    return {
        "cpu": random.choice(["1", "2", f"{random.randrange(10, 990, 10)}m"]),
        "memory": random.choice(["1Gi", "512M", f"{random.randrange(32, 1000)}Mi"]),
    }


def tenant(number):
    """A namespace and its quota, which is full in about half of them."""
    random, name = Random(f"tenant {number}"), f"team-{number}"
    gated = {"application-aware-quota/enable-gating": ""}
    kind = "ApplicationAwareResourceQuota"
    hard = {"requests.cpu": str(random.randint(100, 200)), "requests.memory/vmi": "160Gi"}
    quota = _object(random, "aaq.kubevirt.io/v1alpha1", kind, "budget", namespace=name)
    return [
        _object(random, "v1", "Namespace", name, labels=gated),
        quota | {"spec": {"hard": hard}},
    ]


def nodes(stop, start=0):
    return map(node, range(start, stop))


def tenants(stop, start=0):
    """The namespaces and quotas that go with a range of nodes."""
    for number in range(start // NODES_A_NAMESPACE, stop // NODES_A_NAMESPACE):
        yield from tenant(number)


def workloads(stop, start=0):
    """The pods and VMs that go with a range of nodes, a list for each pod."""
    return map(workload, range(start * PODS_A_NODE, stop * PODS_A_NODE))
