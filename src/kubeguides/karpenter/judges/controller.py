"""The controller's Deployment, where its pods can run, and their DNS."""

from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery.objects import Controller, Deployment
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings
from kubeguides.karpenter.model.charts import CHART
from kubeguides.kube import Node, Pod, PodSpec
from kubeguides.kube.objects import Toleration
from kubeguides.kube.scheduling import demand, free_room, how_many_fit, obstacle
from kubeguides.text import plural

_COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
_CHART_REPLICAS = 2
_CHART_POD = PodSpec(tolerations=(Toleration("CriticalAddonsOnly", "Exists"),))


def deployment(setup: Setup) -> Findings:
    if setup.blind:
        raise setup.blind
    check, controller = checks.CONTROLLER, setup.controller
    if not controller:
        yield check.ok("controller", "not installed yet", f"Install {CHART} {setup.version}")
        return
    subject, named = controller.path, controller.setting("CLUSTER_NAME")
    ready, wanted = controller.status.ready_replicas, controller.spec.replicas
    if named != setup.name and (named or not controller.program.env_from):
        message = f"is set up for the cluster {named!r}"
        yield check.fail(subject, message, f"Set settings.clusterName={setup.name}")
    elif not wanted:
        yield check.fail(subject, "is scaled to zero", "Scale it up")
    elif ready < wanted:
        fix = f"kubectl logs -n {controller.namespace} deployment/{controller.name}"
        yield check.warn(subject, f"{ready} of {plural(wanted, 'replica')} ready", fix)
    else:
        yield check.ok(subject, f"{plural(ready, 'replica')} ready")
    if setup.on_fargate and not any(map(controller.sets, ("AWS_REGION", "AWS_DEFAULT_REGION"))):
        message = "sets no AWS_REGION, and Fargate has no instance metadata to fall back on"
        yield check.warn(subject, message, "Set it in controller.env")


def placement(setup: Setup) -> Findings:
    check, controller = checks.PLACEMENT, setup.controller
    if setup.blind or (controller and controller.status.ready_replicas >= controller.spec.replicas):
        return
    if setup.on_fargate:
        yield check.ok("placement", "a Fargate profile selects the controller's pods")
        return
    wanted = controller.spec.replicas if controller else _CHART_REPLICAS
    hosts = _hosts(setup, controller)
    apart = not controller or controller.pod.affinity.pod_anti_affinity.required
    message = f"{plural(len(hosts), 'node')} can take the controller's {plural(wanted, 'replica')}"
    if len(hosts) >= (wanted if apart else 1):
        yield check.ok("placement", message)
    else:
        fix = "Add a node outside Karpenter, or a Fargate profile; with one node, set replicas=1"
        yield check.finding("fail" if controller else "warn", "placement", message, fix)


def dns(setup: Setup) -> Findings:
    controller = setup.controller
    if not controller or not controller.pod.dns_policy.startswith("ClusterFirst"):
        return
    coredns = setup.object(Deployment, "coredns", "kube-system")
    waiting = coredns and coredns.spec.replicas and not coredns.status.ready_replicas
    if not waiting or dns_on_fargate(setup):
        return
    yield checks.DNS.fail(
        controller.path,
        "resolves names through CoreDNS, which has no ready pod",
        "Set dnsPolicy=Default, or run CoreDNS on Fargate or on a node group",
    )


def dns_on_fargate(setup: Setup) -> bool:
    coredns = setup.object(Deployment, "coredns", "kube-system")
    if not coredns:
        return False
    pods = coredns.spec.template.metadata
    kept_off = pods.annotations.get(_COMPUTE_TYPE) == "ec2"
    return not kept_off and setup.fargate_selects(coredns.namespace, pods.labels)


def _hosts(setup: Setup, controller: Controller | None) -> list[Node]:
    """The nodes that have a replica, or could take one."""
    spec = controller.pod if controller else _CHART_POD
    selector = None if controller else "!karpenter.sh/nodepool"
    nodes = [
        node
        for node in setup.objects(Node, selector=selector)
        if node.labels.get(_COMPUTE_TYPE) != "fargate" and not obstacle(spec, node)
    ]
    if not controller or not nodes:
        return nodes
    ours = controller.spec.template.metadata.labels.items()
    others = [pod for pod in setup.objects(Pod) if not ours <= pod.labels.items()]
    room, wanted = free_room(nodes, others), demand(Pod(spec=spec))
    return [node for node in nodes if how_many_fit(wanted, room[node.name])]
