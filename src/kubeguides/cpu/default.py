"""Check the cluster's default model, and write the patch that sets it."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from kubeguides.cpu import checks
from kubeguides.cpu.advice import choose_default
from kubeguides.cpu.config import HOW_TO_SEE, Config, read_config
from kubeguides.cpu.hosts import read_hosts
from kubeguides.cpu.pools import HostPool, bound_by_default, split
from kubeguides.cpu.rules import NEVER_OFFERED
from kubeguides.cpu.selectors import HOST_MODEL, HOST_PASSTHROUGH
from kubeguides.errors import KubeguidesError
from kubeguides.findings import Finding
from kubeguides.kube import Kind, Source
from kubeguides.kube.source import Json
from kubeguides.kubevirt.settings import FIELD_PATHS, HYPERCONVERGED, KUBEVIRT, dig, nest
from kubeguides.text import plural, some, to_json

_PATHS = FIELD_PATHS["default_cpu_model"]
_MODEL_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_UNNAMED = (HOST_MODEL, HOST_PASSTHROUGH)
_TAKES_HOST_CPU = "with no named default, each VM takes the CPU of the node where it starts"
_ASK_ADVICE = "Choose a name with kubeguides cpu recommend"
_USUAL_PLACE = {
    HYPERCONVERGED.name: ("openshift-cnv", "kubevirt-hyperconverged"),
    KUBEVIRT.name: ("kubevirt", "kubevirt"),
}


class UnsafeModel(KubeguidesError):
    """The model would strand VMs or lower a pool's level; `findings` say where."""

    def __init__(self, message: str, findings: Sequence[Finding]) -> None:
        super().__init__(" ".join([message, *(f"{f.subject}: {f.message}." for f in findings)]))
        self.summary = message
        self.findings = findings


class Patch(Struct, frozen=True):
    """A JSON merge patch, and the object that it is for."""

    model: str
    kind: Kind
    namespace: str
    name: str
    body: Json
    overruled: list[Finding]
    """The objections that `force` set aside."""

    def command(self, *options: str) -> str:
        """The kubectl command that applies it, with any further `options` for kubectl."""
        # The field's path differs between versions, so the command must name the version.
        resource = f"{self.kind.plural}.{self.kind.version}.{self.kind.group}"
        target = shlex.join([*options, "patch", resource, self.name, "-n", self.namespace])
        return f"kubectl {target} --type merge \\\n  -p {shlex.quote(to_json(self.body, indent=0))}"


def check_default(
    source: Source, *, without: Collection[str] = (), selector: str | None = None
) -> list[Finding]:
    """Fail if a node that runs VMs does not list the cluster's default model."""
    config = read_config(source)
    pools = split(read_hosts(source, without=without, selector=selector), config.obsolete)
    name = config.default_model or HOST_MODEL
    if not config.owners:
        message = "no HyperConverged or KubeVirt object can be seen, so the default is unknown"
        return [checks.NO_DEFAULT.unknown("cluster", message, HOW_TO_SEE)]
    if not bound_by_default(pools):
        return [checks.NO_DEFAULT.ok("cluster", "arm64 VMs ignore the default model")]
    if name in _UNNAMED:
        return [checks.NO_DEFAULT.warn(name, _TAKES_HOST_CPU, _ASK_ADVICE)]
    if lacking := list(_not_listed(name, pools)):
        return lacking
    count = plural(sum(len(pool.hosts) for pool in bound_by_default(pools)), "node")
    best, _ = choose_default(pools, None)
    hint = f"The best common model is {best}" if best and best != name else ""
    return [checks.NOT_LISTED.ok(name, f"every VM node lists the default ({count})", hint)]


def default_patch(
    source: Source,
    model: str | None = None,
    *,
    without: Collection[str] = (),
    api_version: str | None = None,
    force: bool = False,
) -> Patch:
    """The patch that makes `model`, or else the recommended name, the default. Nothing is written.

    Raises `UnsafeModel`, unless `force` is set, if a VM node does not list the name or it would
    lower a pool's x86-64 level. `api_version` is for input that lacks the object to be patched.
    """
    if model is not None and not _MODEL_NAME.fullmatch(model):
        raise KubeguidesError(f"{model!r} is no CPU model. Write a name such as Haswell-noTSX-IBRS")
    config = read_config(source)
    pools = split(read_hosts(source, without=without), config.obsolete)
    if model is None:
        model, reasons = choose_default(pools, None)
        if model is None:
            raise UnsafeModel("No one model suits this cluster, so there is no patch.", reasons)
    if model in _UNNAMED:
        objections = [checks.NO_DEFAULT.fail(model, _TAKES_HOST_CPU, _ASK_ADVICE)]
    else:
        objections = [*_not_listed(model, pools), *_lowered(model, pools)]
    if objections and not force:
        raise UnsafeModel(f"{model} is not a safe default. --force overrules this.", objections)
    kind, namespace, name = _target(config, api_version)
    return Patch(model, kind, namespace, name, nest(_PATHS[kind.api_version], model), objections)


def _not_listed(name: str, pools: Sequence[HostPool]) -> Iterator[Finding]:
    bound = bound_by_default(pools)
    if lacking := [host.name for pool in bound for host in pool.hosts if name not in host.models]:
        message = f"VMs with this model cannot run on {some(lacking, limit=20)}"
    elif any(name in NEVER_OFFERED or name in pool.obsolete for pool in bound):
        message = "is obsolete, or stands for no fixed set of features"
    else:
        return
    yield checks.NOT_LISTED.fail(name, message, _what_instead(pools))


def _what_instead(pools: Sequence[HostPool]) -> str:
    """The default reaches every pool, so one pool's best model is no advice."""
    if best := choose_default(pools, None)[0]:
        return f"Choose a model that every VM node lists, such as {best}"
    return "No one name suits every node. kubeguides cpu recommend says what to do instead"


def _lowered(name: str, pools: Sequence[HostPool]) -> Iterator[Finding]:
    for pool in pools:
        model = next((each for each in pool.offered if each.name == name), None)
        if model and pool.best and pool.is_lowered_by(model):
            yield checks.LOWER_LEVEL.fail(
                name,
                f"would lower {pool.title} from {pool.best.level_name} to {model.level_name}",
                f"Give the VMs of that pool {pool.best.name}",
            )


def _target(config: Config, api_version: str | None) -> tuple[Kind, str, str]:
    owner = config.owners[0] if config.owners else {}
    wanted = api_version or owner.get("apiVersion")
    if wanted not in _PATHS:
        cause = f"no patch is known for {wanted}" if wanted else "no object to patch can be seen"
        raise KubeguidesError(
            f"{cause}. Pass --api-version with one of {', '.join(_PATHS)}, or add the "
            "HyperConverged or KubeVirt object to the dump"
        )
    group, _, version = wanted.partition("/")
    kind = KUBEVIRT if group == KUBEVIRT.group else HYPERCONVERGED._replace(version=version)
    manager = (dig(owner, "metadata.labels") or {}).get("app.kubernetes.io/managed-by")
    if kind == KUBEVIRT and (manager == "hco-operator" or owner.get("kind") == HYPERCONVERGED.name):
        raise KubeguidesError(
            "a HyperConverged object manages KubeVirt and would undo this patch. Patch that "
            "object: add it to the dump, or pass its version with --api-version"
        )
    namespace, name = _USUAL_PLACE[kind.name]
    if owner.get("kind") == kind.name:
        name = dig(owner, "metadata.name") or name
    return kind, dig(owner, "metadata.namespace") or namespace, name
