"""Tables for the pages on upgrading, private clusters and troubleshooting."""

import json
from collections import defaultdict

from kubeguides.guides.macros.blocks import fence, markdown_table, plain
from kubeguides.karpenter.model.charts import CRDS
from kubeguides.karpenter.model.endpoints import ENDPOINTS
from kubeguides.karpenter.model.events import EVENTS
from kubeguides.karpenter.model.permissions import DEFAULT_FEATURES, PERMISSIONS
from kubeguides.karpenter.model.reader import read_policy, read_role
from kubeguides.karpenter.model.versions import LOWEST_FOR_KUBERNETES, OLDEST, Version
from kubeguides.karpenter.requests import resource_type
from kubeguides.text import to_yaml


def release_table() -> str:
    """What each release adds to the requirements."""
    added: dict[Version, list[str]] = defaultdict(list)
    for each in PERMISSIONS:
        what = ", ".join(f"`{action}`" for action in each.actions)
        if kind := resource_type(each.resources[0]).strip("*"):
            what += f" on `{kind}`"
        always = each.feature in (None, *DEFAULT_FEATURES)
        added[each.since].append(f"**{what}**" if always else f"{what}, for {each.feature}")
    for event in EVENTS:
        added[event.since].append(f"A rule for `{event.detail_type}`")
    for crd in CRDS:
        added[crd.since].append(f"The {crd.kind} CRD, for the gate of that name")
        for since, word in crd.marks:
            added[since].append(f"`{word}` in the {crd.kind} CRD")
    rows = [(since.series, "<br>".join(added[since])) for since in sorted(added) if since > OLDEST]
    return markdown_table(["Release", "Adds"], rows)


def kubernetes_table() -> str:
    rows = [
        (f"1.{minor}", lowest if lowest.patch else lowest.series)
        for minor, lowest in LOWEST_FOR_KUBERNETES.items()
    ]
    return markdown_table(["Kubernetes", "Lowest Karpenter v1"], rows)


def endpoint_table() -> str:
    rows = [
        (f"`{each.service}`", plain(each.purpose), each.when.replace("always", "Every cluster"))
        for each in ENDPOINTS
    ]
    return markdown_table(["Service", "To", "Needed for"], rows)


def reader_policy() -> str:
    return fence(json.dumps(read_policy(), indent=2), "json")


def reader_role() -> str:
    return fence(to_yaml(read_role()), "yaml")
