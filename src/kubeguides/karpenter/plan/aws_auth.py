"""Add a role to the aws-auth ConfigMap. A lost entry there locks people or nodes out."""

from contextlib import suppress
from datetime import timedelta
from textwrap import indent

import yaml

from kubeguides.errors import ApiError, KubeguidesError
from kubeguides.karpenter.discovery.objects import CONFIG_MAP
from kubeguides.karpenter.plan.model import Json, compact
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
    """The text of `mapRoles` with one more item. The rest is kept as written, comments and all."""
    try:
        items = yaml.safe_load(map_roles)
    except (yaml.YAMLError, ValueError) as error:
        raise _unreadable(" ".join(str(error).split())) from error
    if not isinstance(items, list | None):
        raise _unreadable("it is not a list")
    if entry in (items or []):
        return map_roles
    longer = _inserted(map_roles, entry)
    with suppress(yaml.YAMLError):
        if yaml.safe_load(longer) == [*(items or []), entry]:
            return longer
    raise _unreadable("an item cannot be added without changing another")


def _inserted(text: str, entry: Json) -> str:
    node = yaml.compose(text, yaml.SafeLoader)
    start, end = (node.start_mark.index, node.end_mark.index) if node else (len(text), len(text))
    margin = 0
    if isinstance(node, yaml.SequenceNode) and node.value:
        if node.flow_style:  # A list in brackets, as Terraform's jsonencode writes it.
            last = node.value[-1].end_mark.index
            return f"{text[:last]},{compact(entry)}{text[last:]}"
        start, margin = end, node.start_mark.column
    before = text[:start].rstrip(" ").removesuffix("\n")
    item = indent(to_yaml([entry]), " " * margin)
    return (f"{before}\n" if before else "") + item + text[end:].removeprefix("\n")


def _unreadable(cause: str) -> KubeguidesError:
    return KubeguidesError(
        f"mapRoles in {_NAMESPACE}/{_NAME} was left alone, as it cannot be read ({cause}). "
        f"Mend it with `kubectl edit -n {_NAMESPACE} configmap/{_NAME}`"
    )
