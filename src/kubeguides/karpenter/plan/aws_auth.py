"""Add a role to the aws-auth ConfigMap. A lost entry there locks people or nodes out."""

from contextlib import suppress
from datetime import timedelta
from textwrap import indent

import yaml

from kubeguides.errors import ApiError, KubeguidesError
from kubeguides.karpenter.discovery.objects import CONFIG_MAP
from kubeguides.karpenter.plan.model import Json
from kubeguides.kube import Cluster
from kubeguides.text import to_yaml
from kubeguides.waiting import wait_for

_NAME, _NAMESPACE = "aws-auth", "kube-system"


def add_mapping(cluster: Cluster, entry: Json) -> None:
    """Write only if nobody else has since it was read. If somebody has, read it again."""

    def attempt() -> bool:
        found = cluster.get(CONFIG_MAP, _NAME, namespace=_NAMESPACE)
        data = {
            "mapRoles": with_entry(((found or {}).get("data") or {}).get("mapRoles", ""), entry)
        }
        try:
            if found:
                as_read = {"resourceVersion": found["metadata"]["resourceVersion"]}
                changes = {"metadata": as_read, "data": data}
                cluster.patch(CONFIG_MAP, _NAME, changes, namespace=_NAMESPACE)
            else:
                place = {"name": _NAME, "namespace": _NAMESPACE}
                cluster.create(CONFIG_MAP, {"metadata": place, "data": data})
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True

    wait_for("others to stop changing aws-auth", attempt, timeout=timedelta(seconds=20))


def with_entry(map_roles: str, entry: Json) -> str:
    """The text of `mapRoles` with one more item, and with its comments wherever that can be."""
    try:
        items = _items(map_roles)
    except yaml.YAMLError as error:
        raise _unreadable(" ".join(str(error).split())) from error
    if not isinstance(items, list):
        raise _unreadable("it is not a list")
    if entry in items:
        return map_roles
    dashes = (line for line in map_roles.splitlines() if line.lstrip().startswith("- "))
    margin = next(dashes, "").partition("-")[0]
    appended = f"{map_roles.rstrip()}\n{indent(to_yaml([entry]), margin)}".removeprefix("\n")
    with suppress(yaml.YAMLError):
        if _items(appended) == [*items, entry]:
            return appended
    # A list in brackets, as Terraform's jsonencode writes it, cannot be appended to.
    return to_yaml([*items, entry])


def _items(text: str) -> object:
    # Every value as text: a name with leading zeros must not come back as a number.
    return [] if yaml.safe_load(text) is None else yaml.load(text, yaml.BaseLoader)


def _unreadable(cause: str) -> KubeguidesError:
    return KubeguidesError(
        f"mapRoles in {_NAMESPACE}/{_NAME} was left alone, as it cannot be read ({cause}). "
        f"Mend it with `kubectl edit -n {_NAMESPACE} configmap/{_NAME}`"
    )
