"""The VPC endpoints that a cluster with no way out needs."""

from typing import Literal

from msgspec import Struct


class Endpoint(Struct, frozen=True):
    service: str
    """What follows `com.amazonaws.<region>.` in the endpoint's name."""
    user: Literal["nodes", "controller"]
    purpose: str
    when: Literal["always", "IRSA", "Pod Identity", "an AMI alias", "the queue"] = "always"


ENDPOINTS = (
    Endpoint("ec2", "nodes", "Launch and describe instances, and assign pod addresses"),
    Endpoint("ecr.api", "nodes", "Log in to the image registry"),
    Endpoint("ecr.dkr", "nodes", "Pull images"),
    Endpoint("s3", "nodes", "Download image layers"),
    Endpoint("eks", "controller", "Describe the cluster"),
    Endpoint("sts", "controller", "Trade the pod's token for credentials", "IRSA"),
    Endpoint("eks-auth", "controller", "Get credentials through the agent", "Pod Identity"),
    Endpoint("ssm", "controller", "Turn the alias into an image id", "an AMI alias"),
    Endpoint("sqs", "controller", "Read interruption events", "the queue"),
)
