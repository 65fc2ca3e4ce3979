"""What a check reports, and the exit status that a set of reports earns."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Status = Literal["ok", "warn", "fail", "unknown"]


class Finding(Struct, frozen=True):
    """One verdict on one subject. What could not be seen is `unknown`, never `ok`."""

    id: str
    status: Status
    subject: str
    message: str
    fix: str
    entry: str
    """The troubleshooting entry, as a path below the site's root."""
    required: bool = True
    """False when an `unknown` here is a limit to be aware of and does not spoil the result."""


class Check(Struct, frozen=True):
    """A kind of finding. Each guide package lists its own in a `checks` module.

    The id is `<guide>.<anchor>`, and the anchor is a heading of that guide's troubleshooting page.
    """

    id: str
    summary: str
    required: bool = True

    @property
    def entry(self) -> str:
        guide, anchor = self.id.split(".")
        return f"guides/{guide}/troubleshooting/#{anchor}"

    def finding(self, status: Status, subject: str, message: str, fix: str = "") -> Finding:
        return Finding(self.id, status, subject, message, fix, self.entry, self.required)

    def ok(self, subject: str, message: str, fix: str = "") -> Finding:
        return self.finding("ok", subject, message, fix)

    def warn(self, subject: str, message: str, fix: str) -> Finding:
        return self.finding("warn", subject, message, fix)

    def fail(self, subject: str, message: str, fix: str) -> Finding:
        return self.finding("fail", subject, message, fix)

    def unknown(self, subject: str, message: str, fix: str) -> Finding:
        return self.finding("unknown", subject, message, fix)


def exit_status(findings: Iterable[Finding]) -> int:
    """1 if anything failed, else 2 if a required check is unknown, else 0."""
    seen = {(finding.status, finding.required) for finding in findings}
    if any(status == "fail" for status, _ in seen):
        return 1
    return 2 if ("unknown", True) in seen else 0
