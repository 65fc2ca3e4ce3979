"""The pods to be placed: how large they are and where they may go."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct, structs

from kubeguides.errors import KubeguidesError
from kubeguides.kube import Kind, Pod, Quantity, Record, Source, milli
from kubeguides.kube.decoding import convert
from kubeguides.kube.objects import DEPLOYMENT, Container, PodSpec, PodTerm, Resources, Toleration
from kubeguides.kube.resources import pod_requests
from kubeguides.kube.selectors import matches
from kubeguides.kube.source import Json
from kubeguides.topology.layers import HOSTNAME

# Each kind, the way to its pod template, and the field of its spec that counts the pods.
_KINDS = {
    Kind("batch", "v1", "Job", "jobs"): (("spec", "template"), "parallelism"),
    Kind("apps", "v1", "StatefulSet", "statefulsets"): (("spec", "template"), "replicas"),
    DEPLOYMENT: (("spec", "template"), "replicas"),
    Kind("", "v1", "PodTemplate", "podtemplates"): (("template",), None),
    Pod.KIND: ((), None),
}


class Workload(Struct, frozen=True):
    """A number of equal pods."""

    pod: Pod
    count: int
    per_node: int | None = None
    """The most pods that one node may take, whatever its room."""
    unchecked: tuple[str, ...] = ()
    """Fields of the pod spec that can keep a pod off a node, and that placement ignores."""
    affinity: Json = {}
    """The pod's own affinity, which a placement adds to."""

    @classmethod
    def of_size(
        cls, count: int, requests: Mapping[str, Quantity], *, tolerate: Iterable[str] = ()
    ) -> "Workload":
        """Pods with these requests, which tolerate their devices' taints and those with these keys.

        A device's taint has the name of its resource, such as `nvidia.com/gpu`.
        """
        for name, quantity in requests.items():
            if milli(quantity) < 0:
                raise KubeguidesError(f"the request for {name} is negative. Give 0 or more")
        spec = PodSpec(
            containers=(Container(resources=Resources(dict(requests))),),
            tolerations=tuple(Toleration(key, "Exists") for key in tolerate),
        )
        return cls(Pod(spec=spec), count).tolerating_devices()

    def tolerating_devices(self) -> "Workload":
        """These pods as the `ExtendedResourceToleration` admission plugin would leave them."""
        devices = [name for name in pod_requests(self.pod) if "/" in name]
        added = (Toleration(name, "Exists", effect="NoSchedule") for name in devices)
        spec = structs.replace(self.pod.spec, tolerations=(*self.pod.spec.tolerations, *added))
        return structs.replace(self, pod=structs.replace(self.pod, spec=spec))

    @classmethod
    def read(cls, source: Source, *, count: int | None = None) -> "Workload":
        """The pods of the one Job, StatefulSet, Deployment, PodTemplate or Pod in the source."""
        found = [(kind, each) for kind in _KINDS for each in source.raw(kind)]
        if len(found) != 1:
            raise KubeguidesError(
                f"{source.name} holds {len(found)} objects of a kind that can be placed "
                f"({', '.join(kind.name for kind in _KINDS)}). Give just one; for another kind, "
                "such as a JobSet, copy its pod template into a Pod and pass --pods"
            )
        ((kind, manifest),) = found
        way, counter = _KINDS[kind]
        template: Any = manifest
        for key in way:
            template = template.get(key) if isinstance(template, dict) else None
        pod = convert(template or {}, Pod, origin=source.name)
        if not pod.spec.containers:
            raise KubeguidesError(
                f"{source.name}: the {kind.name} has no containers. Add "
                + ".".join([*way, "spec", "containers"])
            )
        if count is None and counter is None:
            raise KubeguidesError(f"a {kind.name} does not say how many pods. Pass --pods")
        if count is None:
            counts = convert(manifest["spec"], _Counts, origin=source.name)
            count = getattr(counts, str(counter))
            count = min(count, counts.completions or count)
        return cls._of_template(pod, convert(template["spec"], _Rest, origin=source.name), count)

    @classmethod
    def _of_template(cls, pod: Pod, rest: "_Rest", count: int) -> "Workload":
        def keeps_apart(term: PodTerm) -> bool:
            own = term.label_selector is not None and matches(pod.labels, term.label_selector)
            return own and term.topology_key == HOSTNAME

        apart = [keeps_apart(term) for term in pod.spec.affinity.pod_anti_affinity.required]
        sidecars = [each for each in rest.init_containers if each.restart_policy == "Always"]
        ports = [port for each in (*rest.containers, *sidecars) for port in each.ports]
        alone = any(apart) or any(port.host_port or rest.host_network for port in ports)
        rules = {
            "podAffinity": pod.spec.affinity.pod_affinity.required,
            "podAntiAffinity": not all(apart),
            "topologySpreadConstraints": any(
                each.get("whenUnsatisfiable") != "ScheduleAnyway"
                for each in rest.topology_spread_constraints
            ),
            "resourceClaims": rest.resource_claims,
            "persistentVolumeClaim": any("persistentVolumeClaim" in v for v in rest.volumes),
            "nodeName": pod.spec.node_name,
        }
        unchecked = tuple(name for name, present in rules.items() if present)
        return cls(
            Pod(pod.metadata, pod.spec), count, 1 if alone else None, unchecked, rest.affinity
        )


class _Counts(Record, frozen=True):
    parallelism: int = 1
    completions: int = 0
    replicas: int = 1


class _Port(Record, frozen=True):
    host_port: int = 0


class _Container(Record, frozen=True):
    ports: tuple[_Port, ...] = ()
    restart_policy: str = ""


class _Rest(Record, frozen=True):
    """The parts of a pod spec that matter only for the pods to be placed."""

    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    host_network: bool = False
    affinity: Json = {}
    topology_spread_constraints: tuple[Json, ...] = ()
    resource_claims: tuple[Json, ...] = ()
    volumes: tuple[Json, ...] = ()
