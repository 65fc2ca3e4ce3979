"""The CRDs: whether they are there, how new they are, and whether Helm can manage them."""

import json

from kubeguides.karpenter import checks
from kubeguides.karpenter.discovery.objects import CRD
from kubeguides.karpenter.discovery.reading import Json, each
from kubeguides.karpenter.discovery.setup import Setup
from kubeguides.karpenter.judges.common import Findings
from kubeguides.karpenter.model.charts import CRD_CHART, Crd, crds
from kubeguides.karpenter.model.versions import Version

_RELEASE = {"meta.helm.sh/release-name", "meta.helm.sh/release-namespace"}


def installed(setup: Setup) -> Findings:
    if setup.blind:
        raise setup.blind
    check, controller, wanted = checks.CRDS, setup.controller, crds(setup.version)
    held = dict(zip(wanted, each(lambda crd: setup.raw(CRD, crd.name), wanted), strict=True))
    found = {crd: body for crd, body in held.items() if body}
    needed = [crd for crd in wanted if not crd.gate or (controller and controller.gate(crd.gate))]
    running = (controller and controller.version) or setup.version
    # Auto Mode brings NodePools too, so only the EC2NodeClass shows that the chart was here.
    if not controller and not any(crd.kind == "EC2NodeClass" for crd in found):
        yield check.ok("CRDs", "not installed yet", f"Install {CRD_CHART} {setup.version}")
        return
    fix = f"Upgrade {CRD_CHART} to {setup.version}"
    behind = [crd for crd in needed if _behind(crd, held[crd], setup.version)]
    broken = [crd for crd in behind if controller and _behind(crd, held[crd], running)]
    for crd in broken:
        state = f"is older than Karpenter {running}" if held[crd] else "is missing"
        yield check.fail(crd.name, state, fix)
    if behind and not broken:
        yield check.ok(
            "CRDs", f"older than {setup.version.series}", f"{fix}, before the controller"
        )
    elif not behind:
        yield check.ok("CRDs", f"{len(found)} installed, with the fields of {setup.version.series}")
    if unowned := [crd.plural for crd, body in found.items() if not _helm_owns(body)]:
        message = f"{', '.join(unowned)} lack Helm's ownership marks"
        adopt = "Label and annotate them before installing the CRD chart. Never delete them"
        # The main chart leaves them so. It only matters once the CRD chart has work to do.
        yield checks.CRD_OWNER.finding(
            "warn" if behind or not controller else "ok", "CRDs", message, adopt
        )


def _behind(crd: Crd, body: Json | None, version: Version) -> bool:
    if not body:
        return crd.since <= version
    served = [each for each in body["spec"]["versions"] if each["name"] == crd.version]
    schema = json.dumps(served)
    return not served or any(
        f'"{word}"' not in schema for since, word in crd.marks if since <= version
    )


def _helm_owns(body: Json) -> bool:
    labels, annotations = (body["metadata"].get(each) or {} for each in ("labels", "annotations"))
    return labels.get("app.kubernetes.io/managed-by") == "Helm" and annotations.keys() >= _RELEASE
