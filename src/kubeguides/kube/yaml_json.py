"""YAML to JSON, with the values that kubectl reads.

kubectl follows YAML 1.1, where `no` is false, `0644` is octal and `<<` merges. yaml-rs follows
1.2, but is much the fastest. So it reads every object on which the two agree, as they do on what
kubectl writes, and libyaml's parser reads the rest.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import msgspec
import yaml_rs

_SEPARATOR = re.compile(r"\n(?=---(?:\s|$))")
_ITEMS = re.compile(r"items:\r?\n(?=( *)- )")
_WORD = r"[yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF|[-+]?\.(?i:inf|nan)"
_NUMBER = r"[-+]?0[0-9]+|[-+.0-9]*+[eE]?_[\w.+-]*|[-+.0-9]++[eE][-+]?[0-9]{3,}"
_DISPUTED = rf"\s++(?:[\[{{][^\]}}]|(?:{_WORD}|{_NUMBER})(?=[ \t]*(?:[#\r\n]|$)))"
"""A value that the two may read differently, or a flow collection, which may hold one."""
# Two patterns, since one that starts with a fixed character is searched several times faster.
_DISPUTED_VALUES = (re.compile(rf":{_DISPUTED}"), re.compile(rf"-{_DISPUTED}"))
_NO_ALIASES = yaml_rs.AliasLimits(max_total_replayed_events=0)
_STRIDE = 500
_DEEP = re.compile(rf"[-?: \t]{{{_STRIDE}}}")


class YamlError(ValueError):
    """The text cannot be read; the message starts with the line."""


def documents(text: str) -> Iterator[tuple[int, bytes]]:
    """The first line and the JSON of each document."""
    cuts = [0, *(match.end() for match in _SEPARATOR.finditer(text)), len(text)]
    line, counted = 1, 0
    for start, end in pairwise(cuts):
        line, counted = line + text.count("\n", counted, start), start
        yield line, _list(text, start, end) or _json(text, start, end)


def _list(text: str, start: int, end: int) -> bytes | None:
    """A list in block style, read an item at a time to keep memory low; else None."""
    key = _ITEMS.search(text, start, end)
    if not key or (key.start() and text[key.start() - 1] != "\n"):
        return None
    cuts = []
    item_or_key = re.compile(rf"\n(?:{key[1]}-(?=\s)|(?P<key>[^\s#]))")
    for line in item_or_key.finditer(text, key.end() - 1, end):
        cuts.append(line.start() + 1)
        if line["key"]:
            break
    else:
        cuts.append(end)
    rest = _quickly(text[start : key.start()] + text[cuts[-1] : end])
    if not rest or not rest.startswith(b"{"):
        return None
    try:
        items = [msgspec.Raw(_json(text, *span)[1:-1]) for span in pairwise(cuts)]
    except YamlError:
        if re.compile(r"[:-] &\w").search(text, start, end):
            return None  # An alias may name an anchor in another item.
        raise
    return msgspec.json.encode(msgspec.json.decode(rest) | {"items": items})


def _json(text: str, start: int, end: int) -> bytes:
    piece = text[start:end]
    if quick := _quickly(piece):
        return quick
    from kubeguides.kube import yaml_rules

    try:
        return msgspec.json.encode(yaml_rules.load(piece))
    except yaml_rules.Refused as error:
        line = text.count("\n", 0, start) + error.line
        raise YamlError(f"line {line}: {error}") from None


def _quickly(piece: str) -> bytes | None:
    """The JSON by yaml-rs, or None where kubectl might read something else."""
    # Nesting that is deep enough to overflow yaml-rs's stack needs a long run of indentation.
    if any(_DEEP.match(piece, at) for at in range(0, len(piece), _STRIDE)):
        return None
    with suppress(ValueError, TypeError, OverflowError, RecursionError):
        value: Any = yaml_rs.loads(piece, parse_datetime=False, alias_limits=_NO_ALIASES)
        encoded = msgspec.json.encode(value)
        disputed = {found for pattern in _DISPUTED_VALUES for found in pattern.findall(piece)}
        # What survives into the JSON word for word was inside a string, such as a script.
        if b'"<<":' not in encoded and all(
            piece.count(each) == encoded.count(msgspec.json.encode(each)[1:-1]) for each in disputed
        ):
            return encoded
    return None
