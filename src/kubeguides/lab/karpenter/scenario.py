"""The cluster `demo`: in the lab's AWS account, and served by the lab's API server."""

import os
from functools import partial
from pathlib import Path

import kubeguides.kube.transport  # noqa: F401
from kubeguides.kube import Cluster
from kubeguides.lab.handle import REGION
from kubeguides.lab.nodes import add_nodes, worker
from kubeguides.lab.scenario import Scenario

NAME = "demo"


def demo(*, fargate: bool) -> Scenario:
    return Scenario(
        seed_aws=partial(_seed_aws, fargate=fargate), seed=partial(_seed, fargate=fargate)
    )


def _seed_aws(*, fargate: bool) -> None:
    from kubeguides.aws import Aws
    from kubeguides.lab.karpenter.account import bare_cluster

    bare_cluster(Aws(), NAME, fargate=fargate)


def _seed(cluster: Cluster, *, fargate: bool) -> None:
    from kubeguides.aws import Aws
    from kubeguides.lab.karpenter.account import serve_from

    serve_from(Aws(), NAME, Path(os.environ["KUBECONFIG"]))
    group = {"eks.amazonaws.com/nodegroup": "system"}
    add_nodes(
        cluster,
        [
            worker(f"system-{zone}", labels=group | {"topology.kubernetes.io/zone": REGION + zone})
            for zone in "ab"
        ],
    )
