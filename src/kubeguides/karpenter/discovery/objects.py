"""Records for the Kubernetes objects that bear on Karpenter."""

from typing import Any

from msgspec import field

from kubeguides.karpenter.discovery.reading import Unseen
from kubeguides.karpenter.model.versions import Version
from kubeguides.kube.objects import (
    DEPLOYMENT,
    SERVICE_ACCOUNT_KIND,
    Condition,
    Container,
    Kind,
    Meta,
    Object,
    PodSpec,
    Record,
    Requirement,
)
from kubeguides.kube.selectors import satisfies

CONFIG_MAP = Kind("", "v1", "ConfigMap", "configmaps")
CRD = Kind(
    "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False
)


class ServiceAccount(Object, frozen=True):
    KIND = SERVICE_ACCOUNT_KIND


class DaemonSet(Object, frozen=True):
    KIND = Kind("apps", "v1", "DaemonSet", "daemonsets")


class Variable(Record, frozen=True):
    name: str = ""
    value: str = ""
    value_from: dict[str, Any] | None = None


class Program(Container, frozen=True):
    image: str = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    env_from: tuple[dict[str, Any], ...] = ()


class TemplateSpec(PodSpec, frozen=True):
    containers: tuple[Program, ...] = ()
    service_account_name: str = "default"
    dns_policy: str = "ClusterFirst"


class Template(Record, frozen=True):
    metadata: Meta = Meta()
    spec: TemplateSpec = TemplateSpec()


class DeploymentSpec(Record, frozen=True):
    replicas: int = 1
    template: Template = Template()


class DeploymentStatus(Record, frozen=True):
    ready_replicas: int = 0


class Deployment(Object, frozen=True):
    KIND = DEPLOYMENT
    spec: DeploymentSpec = DeploymentSpec()
    status: DeploymentStatus = DeploymentStatus()

    @property
    def pod(self) -> TemplateSpec:
        return self.spec.template.spec


class Controller(Deployment, frozen=True):
    """Karpenter's Deployment. Helm's values surface as its environment."""

    @property
    def program(self) -> Program:
        named = [each for each in self.pod.containers if each.name == "controller"]
        return (named or self.pod.containers or [Program()])[0]

    @property
    def version(self) -> Version | None:
        tag = self.program.image.partition("@")[0].rpartition(":")[2]
        return Version.parse(tag) or Version.parse(self.labels.get("app.kubernetes.io/version", ""))

    def sets(self, name: str) -> bool:
        return any(each.name == name for each in self.program.env)

    def setting(self, name: str) -> str:
        """A setting such as `INTERRUPTION_QUEUE`, from the flags or else the environment."""
        flag = f"--{name.lower().replace('_', '-')}"
        words = [part for each in self.program.args for part in each.split("=", 1)]
        if flag in words:
            value = [*words, "--"][words.index(flag) + 1]
            return "true" if value.startswith("--") else value
        variable = {each.name: each for each in self.program.env}.get(name, Variable())
        if variable.value_from:
            raise Unseen(
                f"{self.path} takes {name} from another object, which is not read",
                "Set it through the chart's values to have it checked",
            )
        return variable.value

    def enabled(self, name: str) -> bool:
        return self.setting(name).lower() in ("true", "t", "1")

    def gate(self, name: str) -> bool:
        gates = self.setting("FEATURE_GATES").lower().replace(" ", "").split(",")
        return f"{name.lower()}=true" in gates


class Term(Record, frozen=True):
    id: str = ""
    name: str = ""
    alias: str = ""
    tags: dict[str, str] = {}

    def __str__(self) -> str:
        return self.id or self.name or ",".join(f"{k}={v}" for k, v in self.tags.items())


class Volume(Record, frozen=True):
    key: str = field(default="", name="kmsKeyID")
    encrypted: bool = False


class Device(Record, frozen=True):
    ebs: Volume = Volume()


class NodeClassSpec(Record, frozen=True):
    role: str = ""
    instance_profile: str = ""
    ami_family: str = ""
    ami_selector_terms: tuple[Term, ...] = ()
    subnet_selector_terms: tuple[Term, ...] = ()
    security_group_selector_terms: tuple[Term, ...] = ()
    capacity_reservation_selector_terms: tuple[Term, ...] = ()
    placement_group_selector: dict[str, Any] = {}
    block_device_mappings: tuple[Device, ...] = ()
    public_address: bool | None = field(default=None, name="associatePublicIPAddress")
    tags: dict[str, str] = {}


class Status(Record, frozen=True):
    conditions: tuple[Condition, ...] = ()


class NodeClass(Object, frozen=True):
    KIND = Kind("karpenter.k8s.aws", "v1", "EC2NodeClass", "ec2nodeclasses", namespaced=False)
    spec: NodeClassSpec = NodeClassSpec()
    status: Status = Status()

    @property
    def planned(self) -> bool:
        """Whether this only stands for the EC2NodeClass that the guide would create."""
        return not self.name

    @property
    def alias(self) -> str:
        return next((each.alias for each in self.spec.ami_selector_terms if each.alias), "")

    @property
    def windows(self) -> bool:
        return (self.alias or self.spec.ami_family).lower().startswith("windows")


class ClassReference(Record, frozen=True):
    group: str = NodeClass.KIND.group
    name: str = ""


class ClaimSpec(Record, frozen=True):
    node_class_ref: ClassReference = ClassReference()
    requirements: tuple[Requirement, ...] = ()


class ClaimTemplate(Record, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class NodePoolSpec(Record, frozen=True):
    template: ClaimTemplate = ClaimTemplate()


class NodePool(Object, frozen=True):
    KIND = Kind("karpenter.sh", "v1", "NodePool", "nodepools", namespaced=False)
    spec: NodePoolSpec = NodePoolSpec()

    @property
    def node_class(self) -> ClassReference:
        return self.spec.template.spec.node_class_ref

    def allows(self, capacity_type: str) -> bool:
        key = "karpenter.sh/capacity-type"
        wanted = [each for each in self.spec.template.spec.requirements if each.key == key]
        return all(satisfies({key: capacity_type}, each) for each in wanted)
