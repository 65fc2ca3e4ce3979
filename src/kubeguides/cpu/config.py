"""The cluster's CPU settings, from its HyperConverged and KubeVirt objects."""

from typing import Any

from msgspec import Struct

from kubeguides.errors import ApiError, KubeguidesError
from kubeguides.kube import Source
from kubeguides.kube.source import Json
from kubeguides.kubevirt.settings import HYPERCONVERGED, KUBEVIRT, setting

HOW_TO_SEE = (
    "Add the output of `kubectl get kubevirt -A -o json` to the dump, or ask for the right to "
    "list that kind"
)


class Config(Struct, frozen=True):
    owners: tuple[Json, ...]
    """The objects that could be read. HyperConverged comes first, as it overwrites KubeVirt."""

    @property
    def default_model(self) -> str | None:
        return self._first("default_cpu_model", str) or None

    @property
    def obsolete(self) -> frozenset[str]:
        # In KubeVirt's map, a name is obsolete even if its value is false.
        return frozenset(map(str, self._first("obsolete_cpu_models", list, dict) or ()))

    @property
    def eviction_strategy(self) -> str | None:
        """None if it cannot be seen: only the KubeVirt object tells that none is set."""
        has_kubevirt = any(each["kind"] == KUBEVIRT.name for each in self.owners)
        return self._first("eviction_strategy", str) or ("None" if has_kubevirt else None)

    @property
    def node_selector(self) -> dict[str, str]:
        return self._first("node_selectors", dict) or {}

    def _first(self, name: str, *types: type) -> Any:
        for owner in self.owners:
            if value := setting(owner, name):
                if not isinstance(value, types):
                    raise KubeguidesError(
                        f"the {owner['kind']} object has {value!r} as its "
                        f"{name.replace('_', ' ')}, which is no {types[0].__name__}. Correct it"
                    )
                return value
        return None


def read_config(source: Source) -> Config:
    """The right to list nodes is enough for advice, so a refusal here only leaves a gap."""
    owners: list[Json] = []
    for kind in (HYPERCONVERGED, KUBEVIRT):
        try:
            owners += source.raw(kind)
        except ApiError as error:
            if error.status != 403:
                raise
    return Config(tuple(owners))
