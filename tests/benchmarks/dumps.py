"""The made-up cluster as files, laid out as kubectl prints them and cached in .bench/."""

import json
import re
import shutil
from functools import cache, lru_cache
from hashlib import sha256
from itertools import chain
from pathlib import Path

import msgspec

from tests.benchmarks import objects
from tests.support import REPO

SIZES = (50, 500, 5000)
_CONTENTS = {
    "nodes": objects.nodes,
    "pods": lambda size: chain(objects.tenants(size), *objects.workloads(size)),
}
_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)$)[A-Za-z/][\w ./:@-]*|\d+[mkMGK]i?")


def dump(content, size, form="json"):
    """The file of so many `nodes`, or of their `pods` with VMs, namespaces and quotas."""
    path = _folder() / f"{content}-{size}.{form}"
    if not path.exists():
        draft = path.with_suffix(".draft")
        with draft.open("w") as file:
            file.writelines({"json": _json, "yaml": _yaml}[form](_CONTENTS[content](size)))
        draft.replace(path)
    return path


def megabytes(path):
    return f"{path.stat().st_size / 1e6:.0f} MB"


@cache
def _folder():
    sources = Path(objects.__file__).read_bytes() + Path(__file__).read_bytes()
    folder = REPO / ".bench" / f"dumps-{sha256(sources).hexdigest()[:8]}"
    for stale in set(folder.parent.glob("dumps-*")) - {folder}:
        shutil.rmtree(stale)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _json(items):
    yield '{\n    "apiVersion": "v1",\n    "items": ['
    for number, item in enumerate(items):
        text = msgspec.json.format(msgspec.json.encode(item, order="sorted"), indent=4).decode()
        yield ("," if number else "") + f"\n{text}".replace("\n", "\n        ")
    yield '\n    ],\n    "kind": "List",\n'
    yield '    "metadata": {\n        "resourceVersion": ""\n    }\n}\n'


def _yaml(items):
    """PyYAML's emitter would take minutes."""
    yield "apiVersion: v1\nitems:\n"
    for item in items:
        yield f"- {_block(item, '  ')}\n"
    yield 'kind: List\nmetadata:\n  resourceVersion: ""\n'


def _block(value, indent):
    if not (value and isinstance(value, dict)):
        return _scalar(value) if isinstance(value, str) else json.dumps(value)
    lines = []
    for key, each in sorted(value.items()):
        deeper = f"{indent}  "
        if each and isinstance(each, dict):
            lines.append(f"{key}:\n{deeper}{_block(each, deeper)}")
        elif each and isinstance(each, list):
            lines += [f"{key}:", *(f"- {_block(item, deeper)}" for item in each)]
        elif isinstance(each, str) and each.endswith("\n"):
            lines += [f"{key}: |", *(f"  {line}" for line in each.splitlines())]
        else:
            lines.append(f"{key}: {_block(each, deeper)}")
    return f"\n{indent}".join(lines)


@lru_cache(maxsize=4096)
def _scalar(text):
    return text if _PLAIN.fullmatch(text) else json.dumps(text)
