"""The two Helm charts, and the CRDs that they bring."""

from msgspec import Struct

from kubeguides.karpenter.model.versions import OLDEST, Version

CHART = "oci://public.ecr.aws/karpenter/karpenter"
CRD_CHART = "oci://public.ecr.aws/karpenter/karpenter-crd"
CONTROLLER_LABELS = {"app.kubernetes.io/name": "karpenter"}


class Crd(Struct, frozen=True):
    kind: str
    plural: str
    group: str
    version: str = "v1"
    namespaced: bool = False
    since: Version = OLDEST
    gate: str = ""
    """The feature gate that needs it; empty if it is always needed."""
    marks: tuple[tuple[Version, str], ...] = ()
    """A CRD states no release. Its schema has each of these words from that release on."""

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}"


CRDS = (
    Crd(
        "NodePool",
        "nodepools",
        "karpenter.sh",
        marks=((Version(1, 9), "Gte"), (Version(1, 15), "Unhealthy")),
    ),
    Crd("NodeClaim", "nodeclaims", "karpenter.sh"),
    Crd(
        "EC2NodeClass",
        "ec2nodeclasses",
        "karpenter.k8s.aws",
        marks=((Version(1, 11), "placementGroupSelector"),),
    ),
    Crd(
        "NodeOverlay",
        "nodeoverlays",
        "karpenter.sh",
        "v1alpha1",
        since=Version(1, 7),
        gate="NodeOverlay",
    ),
    Crd(
        "CapacityBuffer",
        "capacitybuffers",
        "autoscaling.x-k8s.io",
        "v1beta1",
        namespaced=True,
        since=Version(1, 14),
        gate="CapacityBuffer",
    ),
)


def crds(version: Version) -> list[Crd]:
    return [each for each in CRDS if each.since <= version]
