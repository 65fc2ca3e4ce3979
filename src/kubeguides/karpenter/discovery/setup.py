"""Karpenter as it is installed in a cluster, or as it is going to be."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from kubeguides.karpenter.discovery.eks import Eks
from kubeguides.karpenter.discovery.objects import (
    Controller,
    NodeClass,
    NodeClassSpec,
    NodePool,
    ServiceAccount,
    Term,
)
from kubeguides.karpenter.discovery.reading import Json, Unseen, once, prefetch
from kubeguides.karpenter.model.charts import CONTROLLER_LABELS
from kubeguides.karpenter.model.permissions import DEFAULT_FEATURES, Feature
from kubeguides.karpenter.model.roles import IRSA_ANNOTATION
from kubeguides.karpenter.model.target import DISCOVERY_TAG, NAMESPACE, SERVICE_ACCOUNT
from kubeguides.karpenter.model.versions import DEFAULT, ISOLATED_SKIPS_IAM, Version, parse_version
from kubeguides.kube import Cluster, connect

if TYPE_CHECKING:
    from kubeguides.aws import Aws


class Setup(Eks):
    """A snapshot of a cluster and its account. Each part is read when it is first needed."""

    asked_version: Version | None = None
    asked_namespace: str | None = None
    asked_service_account: str | None = None
    asked_node_role: str | None = None
    asked_controller_role: str | None = None
    looked = False
    """Whether anything has asked for Karpenter's objects yet."""

    @property
    @once
    def blind(self) -> Unseen | None:
        """Why Karpenter's objects cannot be seen, if so. Conventions then stand in for them."""
        self.looked = True
        prefetch(self._controller, lambda: self.objects(NodeClass), lambda: self.objects(NodePool))
        try:
            self._controller(), self.objects(NodeClass), self.objects(NodePool)
        except Unseen as error:
            return error
        return None

    @property
    def controller(self) -> Controller | None:
        return None if self.blind else self._controller()

    @property
    def node_pools(self) -> list[NodePool]:
        """The NodePools of this Karpenter. Those of EKS Auto Mode are left out."""
        pools = [] if self.blind else self.objects(NodePool)
        return [each for each in pools if each.node_class.group == NodeClass.KIND.group]

    @property
    def node_classes(self) -> list[NodeClass]:
        """The EC2NodeClasses, or else one `planned`, which selects by the discovery tag."""
        tagged = (Term(tags={DISCOVERY_TAG: self.name}),)
        planned = NodeClassSpec(subnet_selector_terms=tagged, security_group_selector_terms=tagged)
        return ([] if self.blind else self.objects(NodeClass)) or [NodeClass(spec=planned)]

    @property
    def version(self) -> Version:
        """The release that was asked about, or else the installed one, or else the default."""
        return self.asked_version or (self.controller and self.controller.version) or DEFAULT

    @property
    def namespace(self) -> str:
        return (not self.controller and self.asked_namespace) or self._account()[0]

    @property
    def service_account(self) -> str:
        return (not self.controller and self.asked_service_account) or self._account()[1]

    @property
    def on_fargate(self) -> bool:
        """Whether a Fargate profile selects the controller's pods."""
        if not self.fargate_profiles:
            return False
        labels = CONTROLLER_LABELS | {"app.kubernetes.io/instance": "karpenter"}
        if self.controller:
            labels = self.controller.spec.template.metadata.labels
        return self.fargate_selects(self.namespace, labels)

    @property
    @once
    def features(self) -> frozenset[Feature]:
        """The optional features that are on. Before installation, the ones that the guide uses."""
        classes = self.node_classes
        on = {feature: feature in DEFAULT_FEATURES for feature in Feature} | {
            Feature.PROFILES: any(not each.spec.instance_profile for each in classes),
            Feature.RESERVATIONS: any(c.spec.capacity_reservation_selector_terms for c in classes),
            Feature.PLACEMENT_GROUPS: any(c.spec.placement_group_selector for c in classes),
        }
        if controller := self.controller:
            isolated = controller.enabled("ISOLATED_VPC")
            on |= {
                Feature.QUEUE: bool(controller.setting("INTERRUPTION_QUEUE")),
                Feature.ZONAL_SHIFT: controller.enabled("ENABLE_ZONAL_SHIFT"),
                Feature.REBOOT: controller.gate("RebootForRepair"),
                Feature.PRICES: not isolated,
                Feature.PROFILE_CLEAN_UP: not isolated or self.version < ISOLATED_SKIPS_IAM,
            }
        on[Feature.PRICES] &= self.target.partition != "aws-us-gov"
        return frozenset(feature for feature in on if on[feature])

    @property
    def oidc_provider(self) -> Json | None:
        """IAM's record of the cluster's issuer. A cluster has an issuer even without one."""
        arn = self.target.iam_arn(f"oidc-provider/{self.issuer}")
        return self.read("iam", "get_open_id_connect_provider", OpenIDConnectProviderArn=arn)

    @property
    @once
    def irsa_roles(self) -> dict[tuple[str, str], str]:
        """Roles whose trust names a Karpenter service account here, by namespace and account."""
        if not self.oidc_provider:
            return {}
        subject = r"system:serviceaccount:([a-z0-9-]+):([a-z0-9.-]*karpenter)\""
        return {
            (namespace, account): role["RoleName"]
            for role in self.items("iam", "list_roles", "Roles")
            for trust in [json.dumps(role.get("AssumeRolePolicyDocument"))]
            if self.issuer in trust
            for namespace, account in re.findall(subject, trust)
        }

    @once
    def _controller(self) -> Controller | None:
        selector = ",".join(f"{key}={value}" for key, value in CONTROLLER_LABELS.items())
        # The chart's nameOverride changes the label, but not the environment.
        found = self.objects(Controller, selector=selector) or [
            each for each in self.objects(Controller) if each.sets("KARPENTER_SERVICE")
        ]
        found = sorted(
            found, key=lambda each: (each.namespace != self.asked_namespace, not each.spec.replicas)
        )
        return found[0] if found else None

    @once
    def _account(self) -> tuple[str, str]:
        """The controller's namespace and service account, or those that were prepared for it."""
        if self.controller:
            return self.controller.namespace, self.controller.pod.service_account_name

        def annotated() -> list[tuple[str, str]]:
            accounts = self.objects(ServiceAccount)
            return [
                (each.namespace, each.name)
                for each in accounts
                if IRSA_ANNOTATION in each.metadata.annotations
            ]

        sources: list[Callable[[], list[tuple[str, str]]]] = [
            lambda: [(each["namespace"], each["serviceAccount"]) for each in self.associations],
            annotated,
            lambda: list(self.irsa_roles),
        ]
        for source in sources:
            with suppress(Unseen):
                found = [
                    (namespace, account)
                    for namespace, account in source()
                    if re.search(r"karpenter(-controller|-sa)?$", account)
                    and self.asked_namespace in (None, namespace)
                ]
                if found:
                    return min(found, key=lambda each: each != (NAMESPACE, SERVICE_ACCOUNT))
        return NAMESPACE, SERVICE_ACCOUNT


def discover(
    cluster: str,
    *,
    aws: "Aws | None" = None,
    kube: Cluster | Callable[[], Cluster] | None = None,
    version: str | None = None,
    namespace: str | None = None,
    service_account: str | None = None,
    node_role: str | None = None,
    controller_role: str | None = None,
) -> Setup:
    """Open a read-only view of an EKS cluster, to pass to `check`. Nothing is read yet.

    Args:
        cluster: The cluster's name in EKS.
        aws: The account and region. By default, those that the AWS CLI would use.
        kube: The Kubernetes API, or a function that connects to it. By default, the current
            context. One that turns out to be another cluster is not used.
        version: The release of Karpenter to judge for. By default, the installed one.
        namespace: The controller's namespace, if it is not installed yet.
        service_account: Its service account, likewise.
        node_role: The name of the nodes' role, if no EC2NodeClass names one yet.
        controller_role: The name of the controller's role, if nothing links to one yet.
    """
    from kubeguides.aws import Aws

    asked = parse_version(version) if version else None
    given = kube or connect
    setup = Setup(cluster, aws or Aws(), given if callable(given) else lambda: given)
    setup.asked_version = asked
    setup.asked_namespace = namespace
    setup.asked_service_account = service_account
    setup.asked_node_role = node_role and node_role.rpartition("/")[2]
    setup.asked_controller_role = controller_role and controller_role.rpartition("/")[2]
    return setup
