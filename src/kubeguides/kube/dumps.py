"""Find the objects in one file's bytes, and leave their fields undecoded until they are needed."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Raw

Fields = dict[str, Raw]
"""An object's top-level fields, each still as JSON."""

_NULL = Raw(b"null")
_JSON_START = re.compile(rb"\s*[{\[]")
_FLOW_YAML_BYTES = 1 << 20
_NOT_A_DUMP = {
    rb"\s*\Z": "the file is empty",
    rb"\s*(NAMESPACE|NAME) {2,}[A-Z]": "this is kubectl's table, which leaves out most fields",
    rb"\s*Name: {2,}\S": "this is the text of kubectl describe, which leaves out most fields",
    rb"\s*(error:|Error from server|Warning:|No resources found|Unable to|The connection)": (
        "this is a message from kubectl, saved with its output"
    ),
}


class Unreadable(ValueError):
    """The bytes are no usable dump. The message gives the place and the cause."""


class Partial(Unreadable):
    """The bytes are part of a list, and nothing tells what the rest held."""


class Unrelated(Unreadable):
    """The bytes are sound, and hold nothing of Kubernetes."""


class Entry(msgspec.Struct, gc=False):
    """An object and the file that it came from. An empty typed list leaves one with no fields."""

    api_version: str
    kind: str
    fields: Fields
    origin: str


class _List(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    items: list[Fields | None] | None
    api_version: Raw = _NULL
    kind: Raw = _NULL
    metadata: Raw = _NULL


def as_utf8(data: bytes) -> bytes:
    encoding = json.detect_encoding(data[:4])
    try:
        return data if encoding == "utf-8" else data.decode(encoding).encode()
    except UnicodeError:
        raise Unreadable("line 1: this is not whole UTF-8 or UTF-16 text") from None


def entries(data: bytes, origin: str) -> list[Entry]:
    """The objects in UTF-8 JSON or YAML, with every list opened."""
    for pattern, cause in _NOT_A_DUMP.items():
        if re.match(pattern, data):
            raise Unreadable(f"line 1: {cause}")
    try:
        if not _JSON_START.match(data):
            return _from_yaml(data, origin)
        try:
            numbered: Iterable[tuple[int, _List | Raw]] = enumerate(_json_documents(data), 1)
            return _gather(((f"document {n}", each) for n, each in numbered), origin)
        except msgspec.DecodeError as error:
            # Like kubectl, try it as YAML, whose flow style starts in the same way.
            if len(data) < _FLOW_YAML_BYTES:
                with suppress(Unreadable):
                    return _from_yaml(data, origin)
            raise _json_fault(data, error) from None
    except RecursionError:
        raise Unreadable("line 1: nested more than 200 levels deep") from None
    except UnicodeError as error:
        raise Unreadable(f"{_place(data, error)}: this is not UTF-8 or UTF-16 text") from None


def _place(data: bytes, error: Exception | None = None) -> str:
    """The line that a decoder's error points at; the last one if it names no position."""
    at = re.search(r"(?:\(byte|position) (\d+)", str(error))
    line = data.count(b"\n", 0, int(at[1]) if at else len(data) - 1) + 1
    return f"line {line}"


def _json_fault(data: bytes, error: Exception) -> Unreadable:
    cut = "truncated" in str(error)
    cause = "the file is cut off" if cut else str(error).removesuffix(".")
    head = data[:200]
    fault = Partial if b'"apiVersion"' in head and b'"items"' in head else Unreadable
    return fault(f"{_place(data, error)}: {cause}")


def _json_documents(data: bytes) -> Sequence[_List | Raw]:
    try:
        # The usual dump is nothing but lists, and then this is the only pass over all of it.
        return msgspec.json.Decoder(_List).decode_lines(data)
    except msgspec.ValidationError:
        return msgspec.json.Decoder(Raw).decode_lines(data)


def _from_yaml(data: bytes, origin: str) -> list[Entry]:
    from kubeguides.kube.yaml_json import YamlError, documents

    if b"\0" in data:
        raise Unreadable("line 1: this is not text; unpack an archive first")
    try:
        placed = ((f"line {line}", Raw(each)) for line, each in documents(data.decode()))
        found = _gather(placed, origin)
    except YamlError as error:
        fault = Partial if re.match(rb"apiVersion: v1\s+items:", data) else Unreadable
        raise fault(str(error)) from None
    # YAML that is cut off is often still YAML. kubectl puts a node's name after all its labels.
    last = found[-1].fields if found else {}
    if list(last)[-1:] == ["metadata"] and not _inside(last["metadata"], "name"):
        raise Unreadable(f"{_place(data)}: the last object has no name, as if it were cut off")
    return found


def _gather(documents: Iterable[tuple[str, _List | Raw]], origin: str) -> list[Entry]:
    found: list[Entry] = []
    strays = []
    for place, document in documents:
        try:
            found += _open(document, place, origin)
        except Unrelated as stray:
            strays.append(stray)
    if strays:
        raise Unreadable(*strays[0].args) if found else strays[0]
    return found


def _open(document: _List | Raw, place: str, origin: str) -> Iterator[Entry]:
    if isinstance(document, _List):
        fields = {"apiVersion": document.api_version, "kind": document.kind}
        fields |= {"metadata": document.metadata, "items": _NULL}
        if _text(document.kind).endswith("List") and not _is_named(document.metadata):
            yield from _open_list(fields, document.items, place, origin)
        else:
            fields["items"] = Raw(msgspec.json.encode(document.items))
            yield from _open_object(fields, place, origin)
        return
    try:
        value = msgspec.json.decode(document, type=Fields | list[Raw] | None)
    except msgspec.ValidationError:
        raise Unrelated(f"{place}: this is plain text, not a Kubernetes object") from None
    if isinstance(value, list):
        for number, each in enumerate(value, 1):
            yield from _open(each, f"{place}, item {number}", origin)
    elif value:
        yield from _open_object(value, place, origin)


def _open_object(fields: Fields, place: str, origin: str) -> Iterator[Entry]:
    kind, version = _text(fields.get("kind")), _text(fields.get("apiVersion"))
    # Only an object has a name, so this leaves alone one whose own field is called `items`.
    if ("items" in fields or kind == "List") and not _is_named(fields.get("metadata")):
        if kind.endswith("List"):
            try:
                items = msgspec.json.decode(
                    fields.get("items", _NULL), type=list[Fields | None] | None
                )
            except msgspec.ValidationError:
                raise Unreadable(f"{place}: the list's items are not objects") from None
            yield from _open_list(fields, items, place, origin)
            return
        if version:
            raise Partial(f"{place}: the list is cut off: it starts here, and has no `kind: List`")
    if not kind:
        raise Unrelated(f"{place}: this has no kind, so it is not a Kubernetes object")
    if kind == "Status" and _text(fields.get("status")) == "Failure":
        reason = _text(fields.get("reason")) or "no reason given"
        raise Unreadable(f"{place}: this is an error from the API server ({reason}), not a dump")
    yield Entry(version, kind, fields, origin)


def _open_list(
    fields: Fields, items: list[Fields | None] | None, place: str, origin: str
) -> Iterator[Entry]:
    if _inside(fields.get("metadata"), "continue"):
        raise Partial(f"{place}: this is one page of a longer list: it has a continue token")
    kind = _text(fields["kind"]).removesuffix("List")
    implied = {}
    if kind:
        implied = {"apiVersion": fields.get("apiVersion", _NULL), "kind": Raw(json.dumps(kind))}
        yield Entry(_text(implied["apiVersion"]), kind, {}, origin)
    for number, item in enumerate(items or (), 1):
        if item:
            item |= {key: value for key, value in implied.items() if not _text(item.get(key))}
            try:
                yield from _open_object(item, f"{place}, item {number}", origin)
            except Unrelated as stray:
                raise Unreadable(*stray.args) from None


def _text(field: Raw | None) -> str:
    value = field and msgspec.json.decode(field)
    return value if isinstance(value, str) else ""


def _is_named(metadata: Raw | None) -> bool:
    return bool(_inside(metadata, "name") or _inside(metadata, "generateName"))


def _inside(field: Raw | None, key: str) -> object:
    value = field and msgspec.json.decode(field)
    return value.get(key) if isinstance(value, dict) else None
