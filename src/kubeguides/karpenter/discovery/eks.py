"""The EKS cluster, and its Kubernetes API once a kubeconfig context is shown to lead there."""

import base64
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from kubeguides.errors import KubeguidesError
from kubeguides.karpenter.discovery.objects import CONFIG_MAP
from kubeguides.karpenter.discovery.reading import Json, Reader, Unseen, each, once, prefetch
from kubeguides.karpenter.iam import like
from kubeguides.karpenter.model.target import Target
from kubeguides.kube import Cluster, Kind, Object
from kubeguides.kube.decoding import convert

if TYPE_CHECKING:
    from kubeguides.aws import Aws

T = TypeVar("T")
K = TypeVar("K", bound=Object)


class Eks(Reader):
    """One EKS cluster. Whatever is denied or out of reach raises `Unseen` when it is asked for."""

    def __init__(self, name: str, aws: "Aws", connect: Callable[[], Cluster]) -> None:
        if not re.fullmatch(r"[0-9A-Za-z][A-Za-z0-9_-]{0,99}", name):
            raise KubeguidesError(
                f"{name!r} is not the name of an EKS cluster. `aws eks list-clusters` lists them"
            )
        super().__init__(aws)
        self.name = name
        self._connect = connect

    @property
    def cluster(self) -> Json:
        """What DescribeCluster says."""
        try:
            answer = self.read("eks", "describe_cluster", name=self.name)
        except Unseen as error:
            if error.denied:
                raise
            raise KubeguidesError(f"could not read the cluster {self.name}: {error.fix}") from error
        if not answer:
            raise KubeguidesError(
                f"there is no EKS cluster {self.name} in {self.aws.region}. "
                "Check --cluster, --region and --profile"
            )
        cluster: Json = answer["cluster"]
        return cluster

    @property
    @once
    def target(self) -> Target:
        try:
            return Target.from_arn(self.cluster["arn"])
        except Unseen:
            caller = (self.read("sts", "get_caller_identity") or {})["Arn"].split(":")
            return Target(self.name, self.aws.region, account=caller[4], partition=caller[1])

    @property
    def vpc(self) -> Json:
        found: Json = self.cluster.get("resourcesVpcConfig") or {}
        if not found.get("vpcId"):
            raise Unseen(
                f"EKS names no VPC for the cluster {self.name}",
                "Check --cluster: Karpenter needs one that EKS runs, and that has been created",
            )
        return found

    @property
    def issuer(self) -> str:
        """The OIDC issuer, without `https://`."""
        oidc = (self.cluster.get("identity") or {}).get("oidc") or {}
        return str(oidc.get("issuer", "")).removeprefix("https://")

    @property
    def auto_mode(self) -> bool:
        return bool((self.cluster.get("computeConfig") or {}).get("enabled"))

    @property
    def authentication_mode(self) -> str:
        return str((self.cluster.get("accessConfig") or {}).get("authenticationMode", "CONFIG_MAP"))

    @property
    def kubernetes_minor(self) -> int:
        return int(self.cluster["version"].split(".")[1])

    @property
    def associations(self) -> list[Json]:
        """The summaries of the cluster's Pod Identity associations."""
        operation = "list_pod_identity_associations"
        return self.items("eks", operation, "associations", clusterName=self.name)

    @property
    @once
    def fargate_profiles(self) -> list[Json]:
        def describe(name: str) -> Json | None:
            operation = "describe_fargate_profile"
            return self.read("eks", operation, clusterName=self.name, fargateProfileName=name)

        names = self.items(
            "eks", "list_fargate_profiles", "fargateProfileNames", clusterName=self.name
        )
        return [found["fargateProfile"] for found in each(describe, names) if found]

    def fargate_selects(self, namespace: str, labels: Mapping[str, str]) -> bool:
        return any(
            like(selector.get("namespace", ""), namespace)
            and all(
                any(like(key, name) and like(value, held) for name, held in labels.items())
                for key, value in (selector.get("labels") or {}).items()
            )
            for profile in self.fargate_profiles
            for selector in profile.get("selectors") or []
        )

    @property
    @once
    def kube(self) -> Cluster:
        """The Kubernetes API, if the context has this cluster's endpoint or its authority."""
        prefetch(lambda: self.cluster, self._connection)
        endpoint, kube = self.cluster.get("endpoint") or "", self._connection()
        if _address(kube.server) == _address(endpoint):
            return kube
        # A tunnel or a proxy has another address, but the cluster behind it publishes the same CA.
        published = self._asked(
            lambda: kube.get(CONFIG_MAP, "kube-root-ca.crt", namespace="kube-system")
        )
        theirs = ((published or {}).get("data") or {}).get("ca.crt", "").split()
        ours = (self.cluster.get("certificateAuthority") or {}).get("data") or ""
        if theirs and "".join(theirs).encode() == b"".join(base64.b64decode(ours).split()):
            return kube
        raise Unseen(f"context {kube.context} is not the EKS cluster {self.name}", self._log_in)

    def objects(
        self, record: type[K], *, namespace: str | None = None, selector: str | None = None
    ) -> list[K]:
        kube = self.kube
        return self.remember(
            (record, namespace, selector),
            lambda: self._asked(lambda: kube.list(record, namespace=namespace, selector=selector)),
        )

    def raw(self, kind: Kind, name: str, namespace: str | None = None) -> Json | None:
        kube = self.kube
        return self.remember(
            (kind, name, namespace),
            lambda: self._asked(lambda: kube.get(kind, name, namespace=namespace)),
        )

    def object(self, record: type[K], name: str, namespace: str) -> K | None:
        found = self.raw(record.KIND, name, namespace)
        return convert(found, record, origin=self.kube.name) if found else None

    @once
    def _connection(self) -> Cluster:
        return self._asked(self._connect)

    def _asked(self, ask: Callable[[], T]) -> T:
        try:
            return ask()
        except KubeguidesError as error:
            cause, stop, fix = str(error).rpartition(". ")
            # The advice to read a dump with -f does not hold here.
            advice = fix if stop and " -f" not in fix else self._log_in
            raise Unseen(cause or fix, advice) from error

    @property
    def _log_in(self) -> str:
        return f"Pass --context, or run: aws eks update-kubeconfig --name {self.name}"


def _address(server: str) -> str:
    return server.lower().rstrip("/").removesuffix(":443")
