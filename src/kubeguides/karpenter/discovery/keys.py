"""KMS keys for the nodes' volumes and for the queue, and who may use them."""

from msgspec import Struct
from msgspec.structs import replace

from kubeguides.karpenter import iam
from kubeguides.karpenter.discovery import grants, roles
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.model.events import EVENTS_SERVICE
from kubeguides.karpenter.requests import Context

FOR_VOLUMES = ("kms:CreateGrant", "kms:Decrypt", "kms:GenerateDataKeyWithoutPlaintext")
_AWS_MANAGED = "alias/aws/"


class Key(Struct, frozen=True):
    arn: str
    customer: bool
    enabled: bool = True


def key(setup: Setup, name: str) -> Key | None:
    if _AWS_MANAGED in name:
        return Key(name, customer=False)
    found = (setup.read("kms", "describe_key", KeyId=name) or {}).get("KeyMetadata")
    if not found:
        return None
    return Key(found["Arn"], found.get("KeyManager") != "AWS", bool(found.get("Enabled")))


def default_volume_key(setup: Setup) -> str:
    return str((setup.read("ec2", "get_ebs_default_kms_key_id") or {})["KmsKeyId"])


def volume_keys(setup: Setup) -> list[str]:
    """Karpenter's default volumes are encrypted, even where encryption by default is off."""
    mappings = [each.spec.block_device_mappings for each in setup.node_classes]
    volumes = [device.ebs for devices in mappings for device in devices]
    keyless = [volume for volume in volumes if not volume.key]
    names = [volume.key for volume in volumes if volume.key]
    if (
        not all(mappings)
        or any(volume.encrypted for volume in keyless)
        or (keyless and _encrypts_by_default(setup))
    ):
        names.append(default_volume_key(setup))
    return list(dict.fromkeys(names))


def controller_may_use(
    setup: Setup, used: Key, through: str, actions: tuple[str, ...]
) -> iam.Decision:
    context: Context = {
        "kms:ViaService": f"{through}.{setup.target.region}.amazonaws.com",
        "kms:CallerAccount": setup.target.account,
        "kms:GrantIsForAWSResource": "true",
    }
    asked = [grants.caller(setup).request(action, used.arn, context) for action in actions]
    return iam.worst(_as_role(setup, request, _policy(setup, used)) for request in asked)


def events_may_use(setup: Setup, used: Key) -> iam.Decision:
    context = {"aws:SourceAccount": setup.target.account}
    return iam.worst(
        iam.decide(
            iam.Request(action, used.arn, context, principal=("Service", EVENTS_SERVICE)),
            [_policy(setup, used)],
        )
        for action in ("kms:GenerateDataKey", "kms:Decrypt")
    )


def _encrypts_by_default(setup: Setup) -> bool:
    answer = setup.read("ec2", "get_ebs_encryption_by_default") or {}
    return bool(answer.get("EbsEncryptionByDefault"))


def _policy(setup: Setup, used: Key) -> iam.Policy:
    found = setup.read("kms", "get_key_policy", KeyId=used.arn, PolicyName="default") or {}
    return roles.parsed("the key policy", found.get("Policy"))


def _as_role(setup: Setup, request: iam.Request, key_policy: iam.Policy) -> iam.Decision:
    """A key lets a role in by naming it, or by leaving the matter to the account's policies."""
    direct = iam.decide(request, [key_policy], limits=grants.limits(setup))
    own = iam.decide(request, grants.held(setup), limits=grants.limits(setup))
    if "denied" in (own.verdict, direct.verdict):
        return own if own.verdict == "denied" else direct
    delegated = iam.best(
        iam.decide(replace(request, principal=("AWS", account)), [key_policy])
        for account in (setup.target.iam_arn("root"), setup.target.account)
    )
    decision = iam.best([direct, iam.worst([delegated, own])])
    if not decision.refused:
        return decision
    where = "the key policy" if delegated.refused else "a policy of the role"
    return iam.Decision("not allowed", f"{where} must allow it {request.action}")
