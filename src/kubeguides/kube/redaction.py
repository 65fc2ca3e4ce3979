"""Keep credentials out of messages that quote a server or another program."""

import re
from collections.abc import Iterable

from kubeguides.text import printable

_HEAD, _TAIL = 400, 600
_CREDENTIAL = re.compile(
    r"(?<=://)[^/\s@]+(?=@)"  # The user and password of a URL.
    r"|\b(?:eyJ|k8s-aws-v1\.|sha256~|ya29\.)[\w.~-]{8,}"  # JWT, EKS, OpenShift and GKE tokens.
    r"|(?i:(?<=bearer )[\w.~+/=-]{8,})"
)
_ASSIGNMENT = re.compile(
    r"""(?i)((?:token|secret|password|key-?data)\w*(?:=|["']: ?["']))[^\s"']+"""
)


def one_safe_line(text: object, secrets: Iterable[str] = ()) -> str:
    """The text without the given secrets, or anything that is shaped like one."""
    line = str(text)
    for secret in secrets:
        if len(secret) >= 6:
            line = line.replace(secret, "***")
    line = _ASSIGNMENT.sub(r"\1***", _CREDENTIAL.sub("***", " ".join(line.split())))
    if len(line) > _HEAD + _TAIL:
        # An API server may quote a whole object, and give the cause after it.
        line = f"{line[:_HEAD]} [...] {line[-_TAIL:]}"
    return printable(line).rstrip(".")
