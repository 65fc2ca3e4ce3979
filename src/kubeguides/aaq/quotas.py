"""Quotas of every kind as one record, with the namespaces and pods that each applies to."""

from collections.abc import Iterable

from msgspec.structs import replace

from kubeguides.aaq.keys import is_pod_key, is_schedulable
from kubeguides.errors import ApiError, KubeguidesError
from kubeguides.kube import Kind, Namespace, Object, Pod, Quantity, Record, Source
from kubeguides.kube.objects import LabelSelector, Requirement
from kubeguides.kube.quantity import Amounts, amounts
from kubeguides.kube.resources import pod_requests
from kubeguides.kube.selectors import matches, satisfies
from kubeguides.kube.source import T

GROUP = "aaq.kubevirt.io"


def _kind(name: str, *, namespaced: bool = True) -> Kind:
    return Kind(GROUP, "v1alpha1", name, f"{name.lower()}s", namespaced)


AAQ = _kind("AAQ", namespaced=False)


class Scope(Record, frozen=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class _ScopeSelector(Record, frozen=True):
    match_expressions: tuple[Scope, ...] = ()


class _Spec(Record, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: _ScopeSelector = _ScopeSelector()


class _Status(Record, frozen=True):
    used: dict[str, Quantity] = {}


class NamespaceChoice(Record, frozen=True):
    labels: LabelSelector = LabelSelector()
    annotations: dict[str, str] = {}

    def selects(self, namespace: Namespace) -> bool:
        return (
            matches(namespace_labels(namespace), self.labels)
            and self.annotations.items() <= namespace.metadata.annotations.items()
        )


class _ClusterSpec(Record, frozen=True):
    quota: _Spec = _Spec()
    selector: NamespaceChoice = NamespaceChoice()


class _Share(Record, frozen=True):
    namespace: str = ""
    status: _Status = _Status()


class _ClusterStatus(Record, frozen=True):
    total: _Status = _Status()
    namespaces: tuple[_Share, ...] = ()


class Arq(Object, frozen=True):
    KIND = _kind("ApplicationAwareResourceQuota")
    spec: _Spec = _Spec()
    status: _Status = _Status()


class Acrq(Object, frozen=True):
    KIND = _kind("ApplicationAwareClusterResourceQuota", namespaced=False)
    spec: _ClusterSpec = _ClusterSpec()
    status: _ClusterStatus = _ClusterStatus()


class AppliedAcrq(Acrq, frozen=True):
    KIND = _kind("ApplicationAwareAppliedClusterResourceQuota")


class NativeQuota(Arq, frozen=True):
    KIND = Kind("", "v1", "ResourceQuota", "resourcequotas")


class NativeClusterQuota(Acrq, frozen=True):
    KIND = Kind("quota.openshift.io", "v1", "ClusterResourceQuota", "clusterresourcequotas", False)


class Quota(Record, frozen=True):
    """A quota of one namespace, or of several. Amounts are in thousandths."""

    name: str
    namespace: str
    hard: Amounts
    scopes: tuple[Scope, ...] = ()
    selector: NamespaceChoice | None = None
    """Set for a cluster-wide quota only."""
    namespaces: frozenset[str] = frozenset()
    """The namespaces that it is known to cover."""
    reported: Amounts = {}
    """The usage in the quota's own status."""
    reported_in: dict[str, Amounts] = {}
    """The same, for each namespace."""

    @property
    def kind(self) -> str:
        """The short name that kubectl takes."""
        return "arq" if self.selector is None else "acrq"

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def title(self) -> str:
        return f"{self.kind} {self.path}"

    @property
    def gates(self) -> bool:
        """Whether the gate looks at this quota at all."""
        return any(map(is_pod_key, self.hard))

    @property
    def managed_keys(self) -> list[str]:
        """The keys that AAQ hands to a native quota, which rejects instead of gating."""
        return [key for key in self.hard if not is_schedulable(key)]

    @property
    def managed_name(self) -> str:
        short = "rq" if self.selector is None else "crq"
        return f"{self.name}-non-schedulable-resources-managed-{short}-x"

    def in_scope(self, pod: Pod) -> bool:
        return all(_in_scope(pod, scope) for scope in self.scopes)


def namespace_labels(namespace: Namespace) -> dict[str, str]:
    """The labels, with the one that the API server adds and a manifest lacks."""
    return namespace.labels | {"kubernetes.io/metadata.name": namespace.name}


def as_quota(record: Arq | Acrq, namespaces: Iterable[Namespace] = ()) -> Quota:
    """The one record for either shape. A namespace not given counts if the status names it."""
    spec = record.spec if isinstance(record, Arq) else record.spec.quota
    scopes = (*map(Scope, spec.scopes), *spec.scope_selector.match_expressions)
    try:
        quota = Quota(
            record.name, record.namespace, dict(sorted(amounts(spec.hard).items())), scopes
        )
    except KubeguidesError as error:
        raise KubeguidesError(f"{record.KIND.name} {record.path}: {error}") from error
    if isinstance(record, Arq):
        used = dict(sorted(amounts(record.status.used).items()))
        here = {record.namespace: used}
        return replace(quota, namespaces=frozenset(here), reported=used, reported_in=here)
    shares = {each.namespace: amounts(each.status.used) for each in record.status.namespaces}
    chosen = dict.fromkeys(shares, True) | {
        each.name: record.spec.selector.selects(each) for each in namespaces
    }
    return replace(
        quota,
        namespace="",
        selector=record.spec.selector,
        namespaces=frozenset(name for name, selected in chosen.items() if selected),
        reported=amounts(record.status.total.used),
        reported_in=shares,
    )


def read_quotas(source: Source, namespace: str | None = None) -> list[Quota]:
    """AAQ's quotas that may apply in a namespace, or in any: namespaced ones first."""
    local = [as_quota(placed(each, namespace)) for each in source.list(Arq, namespace=namespace)]
    try:
        wide = source.list(Acrq) if source.has(Acrq.KIND) else None
        namespaces = source.list(Namespace) if wide else []
    except ApiError as error:
        if error.status != 403 or namespace is None:
            raise
        wide, namespaces = None, []
    if wide is None:
        # A tenant sees only the copy that AAQ keeps in each namespace, which can outlive its quota.
        wide = [*source.list(AppliedAcrq, namespace=namespace)]
    shared = {each.name: as_quota(each, namespaces) for each in wide}.values()
    elsewhere = namespace is not None and any(each.name == namespace for each in namespaces)
    return sorted(local, key=lambda each: (each.namespace, each.name)) + sorted(
        (each for each in shared if not elsewhere or namespace in each.namespaces),
        key=lambda each: each.name,
    )


def read_native_quotas(source: Source, namespace: str | None = None) -> list[Quota]:
    """The ResourceQuotas that AAQ did not make."""
    found = source.list(NativeQuota, namespace=namespace)
    return [as_quota(placed(each, namespace)) for each in found if GROUP not in each.labels]


def placed(record: T, namespace: str | None) -> T:
    """A manifest that names no namespace, placed as `kubectl apply -n` would place it."""
    if record.namespace or not namespace:
        return record
    return replace(record, metadata=replace(record.metadata, namespace=namespace))


def _in_scope(pod: Pod, scope: Scope) -> bool:
    spec = pod.spec
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            return _best_effort(pod) == (scope.scope_name == "BestEffort")
        case "PriorityClass":
            labels = {"class": spec.priority_class_name} if spec.priority_class_name else {}
            return satisfies(labels, Requirement("class", scope.operator, scope.values))
        case "CrossNamespacePodAffinity":
            return any(
                term.namespaces or term.namespace_selector is not None
                for rule in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
                for term in (*rule.required, *(each.pod_affinity_term for each in rule.preferred))
            )
    return False


def _best_effort(pod: Pod) -> bool:
    if pod.status.qos_class:
        return pod.status.qos_class == "BestEffort"
    requests = pod_requests(replace(pod, spec=replace(pod.spec, overhead={})))
    return not (requests.get("cpu") or requests.get("memory"))
