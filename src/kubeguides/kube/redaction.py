"""Keep credentials out of messages that quote a server or another program."""

import re
from collections.abc import Iterable

from kubeguides.text import printable

_LONGEST = 1500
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
    line = " ".join(line.split())[:_LONGEST]
    return printable(_ASSIGNMENT.sub(r"\1***", _CREDENTIAL.sub("***", line))).rstrip(".")
