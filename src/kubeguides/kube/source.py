"""The one way in which the guides read objects."""

import builtins
from typing import Any, Protocol, TypeVar

from kubeguides.kube.objects import Kind, Object

T = TypeVar("T", bound=Object)
Json = dict[str, Any]


class Source(Protocol):
    """A live cluster (`connect()`) or a set of files (`read_files()`)."""

    @property
    def name(self) -> str:
        """What to call this source in a message."""

    def has(self, kind: Kind) -> bool:
        """Whether the kind can be seen: the cluster serves it, or the files hold one.

        This is how an empty list ("there are none") is told from "unknown".
        """

    def require(self, *kinds: Kind) -> None:
        """Raise an error that says how to get them, unless one of the kinds can be seen."""

    def list(
        self, record: type[T], *, namespace: str | None = None, selector: str | None = None
    ) -> builtins.list[T]:
        """The objects of the record's kind, in all namespaces by default; none if unseen."""

    def raw(
        self, kind: Kind, *, namespace: str | None = None, selector: str | None = None
    ) -> builtins.list[Json]:
        """Like `list`, as plain dicts with every field, `apiVersion` and `kind` included."""
