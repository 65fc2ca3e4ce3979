"""Karpenter's releases, and the versions of Kubernetes that they run on."""

import re
from typing import NamedTuple

from kubeguides.errors import KubeguidesError


class Version(NamedTuple):
    major: int
    minor: int
    patch: int = 0

    @classmethod
    def parse(cls, text: str) -> "Version | None":
        """Read `1.14`, `v1.14.1` or `1.14.1-rc.0`. A bare minor means its last known patch."""
        found = re.fullmatch(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(?:[-+].*)?", text.strip())
        if not found:
            return None
        major, minor = int(found[1]), int(found[2])
        return cls(major, minor, int(found[3] or _LAST_PATCH.get((major, minor), 0)))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"

    @property
    def series(self) -> str:
        return f"{self.major}.{self.minor}"

    @property
    def known(self) -> bool:
        """Whether the requirements held here cover this release."""
        return OLDEST[:2] <= self[:2] <= NEWEST[:2]


OLDEST = Version(1, 0)
DEFAULT = Version(1, 14, 1)
NEWEST = Version(1, 15)
_LAST_PATCH = {(1, 0): 14, (1, 6): 6, (1, 7): 4, (1, 8): 8, (1, 14): 1}

LOWEST_FOR_KUBERNETES = {
    30: Version(1, 0),
    31: Version(1, 0, 5),
    32: Version(1, 2),
    33: Version(1, 5),
    34: Version(1, 6),
    35: Version(1, 9),
    36: Version(1, 13),
    37: Version(1, 15),
}
"""By minor version of Kubernetes 1."""
OLDEST_KUBERNETES = {Version(1, 0): 25, Version(1, 5): 26}
WITHDRAWN = {Version(1, 8, 4): "it has a regression in topology spread"}
ISOLATED_SKIPS_IAM = Version(1, 8, 3)
"""From this release on, `isolatedVPC` stops the calls that clean up instance profiles."""


def parse_version(text: str) -> Version:
    """A version that the user asked for."""
    version = Version.parse(text)
    if not version:
        raise KubeguidesError(f"{text!r} is not a Karpenter version. Write it like {DEFAULT}")
    return version
