"""Objects from dumps and manifests."""

import builtins
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kubeguides.errors import KubeguidesError
from kubeguides.kube.decoding import convert
from kubeguides.kube.objects import Kind
from kubeguides.kube.selectors import matches, parse_selector
from kubeguides.kube.source import Json, T


class Files:
    """A `Source` over objects that are already at hand. Nothing is contacted."""

    def __init__(self, objects: Iterable[Json], *, name: str = "the given objects") -> None:
        self.name = name
        self._objects: dict[tuple[str, str], dict[object, Json]] = defaultdict(dict)
        for each in objects:
            meta = each.get("metadata") or {}
            group = each.get("apiVersion", "").rpartition("/")[0]
            self._objects[group, each["kind"]][meta.get("namespace"), meta.get("name")] = each

    def has(self, kind: Kind) -> bool:
        return bool(self._objects[kind.group, kind.name])

    def require(self, *kinds: Kind) -> None:
        if not any(map(self.has, kinds)):
            raise KubeguidesError(
                f"{self.name}: no {' or '.join(kind.name for kind in kinds)} found. Make a dump "
                f"with: kubectl get {','.join(kind.resource for kind in kinds)} -A -o json"
            )

    def list(
        self, record: type[T], *, namespace: str | None = None, selector: str | None = None
    ) -> builtins.list[T]:
        found = self.raw(record.KIND, namespace=namespace, selector=selector)
        return [convert(each, record, origin=self.name) for each in found]

    def raw(
        self, kind: Kind, *, namespace: str | None = None, selector: str | None = None
    ) -> builtins.list[Json]:
        wanted = parse_selector(selector or "")
        return [
            each
            for each in self._objects[kind.group, kind.name].values()
            if matches(each["metadata"].get("labels") or {}, wanted)
            and (not kind.namespaced or namespace in (None, each["metadata"].get("namespace")))
        ]


def read_files(*paths: str | Path) -> Files:
    """Read JSON or YAML files; `-` is standard input."""
    import yaml_rs

    def objects(value: Any) -> Iterator[Json]:
        if isinstance(value, list):
            for each in value:
                yield from objects(each)
        elif value:
            yield from objects(value["items"]) if "items" in value else [value]

    texts = (sys.stdin.read() if path == "-" else Path(path).read_text() for path in paths)
    return Files(
        objects([yaml_rs.loads(text, parse_datetime=False) for text in texts]),
        name=", ".join(map(str, paths)),
    )
