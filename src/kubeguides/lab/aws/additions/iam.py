"""IAM: the limits on sizes and names, and the Spot service-linked role's real name."""

import json
from typing import Any
from wsgiref.types import WSGIApplication

from moto.iam import models, urls
from moto.iam.exceptions import (
    EntityAlreadyExists,
    InvalidInput,
    LimitExceededException,
    ValidationError,
)
from moto.iam.responses import IamResponse

# moto builds each of AWS's 1,400 managed policies for every partition. These are the ones in use.
_MANAGED_POLICIES = (
    "AdministratorAccess",
    "AmazonEC2",
    "AmazonEKS",
    "AmazonSQS",
    "AmazonSSM",
    "IAM",
    "PowerUserAccess",
)


def extend(app: WSGIApplication) -> WSGIApplication:
    every = json.loads(models.aws_managed_policies_data)
    kept = {name: each for name, each in every.items() if name.startswith(_MANAGED_POLICIES)}
    models.aws_managed_policies_data = json.dumps(kept)
    models.SERVICE_NAME_CONVERSION["spot"] = "EC2Spot"
    urls.url_paths = dict.fromkeys(urls.url_paths, _Iam.dispatch)
    return app


class _Iam(IamResponse):  # type: ignore[misc]
    def create_role(self) -> Any:
        self._limit_name("RoleName", 64)
        _limit("ACLSizePerRole", _size(self._get_param("AssumeRolePolicyDocument")), 2048)
        return super().create_role()

    def create_policy(self) -> Any:
        self._limit_name("PolicyName", 128)
        _limit("PolicySize", _size(self._get_param("PolicyDocument")), 6144)
        return super().create_policy()

    def create_policy_version(self) -> Any:
        _limit("PolicySize", _size(self._get_param("PolicyDocument")), 6144)
        return super().create_policy_version()

    def put_role_policy(self) -> Any:
        self._limit_name("PolicyName", 128)
        role = self.backend.get_role(self._get_param("RoleName"))
        after = role.policies | {self._get_param("PolicyName"): self._get_param("PolicyDocument")}
        if sum(map(_size, after.values())) > 10240:
            raise LimitExceededException(
                f"Maximum policy size of 10240 bytes exceeded for role {role.name}"
            )
        return super().put_role_policy()

    def attach_role_policy(self) -> Any:
        role = self.backend.get_role(self._get_param("RoleName"))
        _limit("PoliciesPerRole", len({*role.managed_policies, self._get_param("PolicyArn")}), 10)
        return super().attach_role_policy()

    def create_service_linked_role(self) -> Any:
        try:
            return super().create_service_linked_role()
        except EntityAlreadyExists as error:
            raise InvalidInput(
                "Service role name has been taken in this account, please try a different suffix."
            ) from error

    def _limit_name(self, parameter: str, most: int) -> None:
        if len(self._get_param(parameter)) > most:
            raise ValidationError(
                f"Value at '{parameter}' failed to satisfy constraint: "
                f"Member must have length less than or equal to {most}"
            )


def _size(document: str) -> int:
    return len("".join(document.split()))


def _limit(quota: str, used: int, most: int) -> None:
    if used > most:
        raise LimitExceededException(f"Cannot exceed quota for {quota}: {most}")
