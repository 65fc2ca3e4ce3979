"""What a pod asks for, by the rules that the scheduler and the quota controller share."""

from collections.abc import Callable

from kubeguides.kube.objects import Container, Pod, Resources
from kubeguides.kube.quantity import Amounts, amounts

_POD_LEVEL = ("cpu", "memory", "hugepages-")


def add(total: Amounts, more: Amounts, *, times: int = 1) -> Amounts:
    """Add `more` into `total`, and return `total`."""
    for name, value in more.items():
        total[name] = total.get(name, 0) + value * times
    return total


def raise_to(total: Amounts, other: Amounts) -> Amounts:
    """Raise each amount of `total` to at least the one in `other`, and return `total`."""
    for name, value in other.items():
        total[name] = max(total.get(name, value), value)
    return total


def pod_requests(pod: Pod) -> Amounts:
    """The pod's effective requests. As in the API server, a lone limit is also the request."""
    total = _containers(pod, lambda each: amounts(each.limits | each.requests))
    for name, value in _pod_level(amounts(pod.spec.resources.limits)).items():
        total.setdefault(name, value)
    total |= _pod_level(amounts(pod.spec.resources.requests))
    return add(total, amounts(pod.spec.overhead))


def pod_limits(pod: Pod) -> Amounts:
    """The pod's effective limits. Overhead is added only to a limit that exists."""
    total = _containers(pod, lambda each: amounts(each.limits))
    total |= _pod_level(amounts(pod.spec.resources.limits))
    overhead = amounts(pod.spec.overhead)
    return add(total, {name: value for name, value in overhead.items() if total.get(name)})


def _pod_level(values: Amounts) -> Amounts:
    return {name: value for name, value in values.items() if name.startswith(_POD_LEVEL)}


def _containers(pod: Pod, read: Callable[[Resources], Amounts]) -> Amounts:
    statuses = pod.status.container_statuses + pod.status.init_container_statuses
    applied = {status.name: status.resources for status in statuses}
    infeasible = any(
        each.type == "PodResizePending" and each.reason == "Infeasible"
        for each in pod.status.conditions
    )

    def running(container: Container) -> Amounts:
        # During an in-place resize a container holds the larger of its old and new size.
        held = applied.get(container.name)
        if held is None or held == container.resources:
            return read(container.resources)
        return read(held) if infeasible else raise_to(read(container.resources), read(held))

    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in pod.spec.init_containers:
        if container.restart_policy == "Always":
            add(sidecars, running(container))
        else:
            raise_to(peak, add(read(container.resources), sidecars))
    for container in pod.spec.containers:
        add(sidecars, running(container))
    return raise_to(sidecars, peak)
