"""Read AWS from many threads, each thing once, and keep what could not be read as `Unseen`."""

import json
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from kubeguides.errors import KubeguidesError

if TYPE_CHECKING:
    from kubeguides.aws import Aws

Json = dict[str, Any]
P = ParamSpec("P")
S = TypeVar("S")
T = TypeVar("T")
R = TypeVar("R", bound="Reader")

_NOT_FOUND = {
    "AWS.SimpleQueueService.NonExistentQueue",
    "NoSuchEntity",
    "NotFoundException",
    "ParameterNotFound",
    "QueueDoesNotExist",
    "ResourceNotFoundException",
}


class Unseen(KubeguidesError):
    """Something could not be read, so nothing may be concluded about it."""

    def __init__(self, cause: str, fix: str, *, denied: bool = False) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix
        self.denied = denied


class Reader:
    """A snapshot of an account that is filled in as it is asked about."""

    def __init__(self, aws: "Aws") -> None:
        self.aws = aws
        self._known: dict[Hashable, Future[Any]] = {}

    def remember(self, key: Hashable, find: Callable[[], T]) -> T:
        """The first thread to ask finds the answer, or the error; the others wait for it."""
        mine: Future[T] = Future()
        answer: Future[T] = self._known.setdefault(key, mine)
        if answer is mine:
            try:
                mine.set_result(find())
            except BaseException as error:
                mine.set_exception(error)
        return answer.result()

    def read(self, service: str, operation: str, **parameters: Any) -> Json | None:
        """Every page of a boto3 call's answer, or None if there is no such resource."""
        key = (service, operation, json.dumps(parameters, sort_keys=True))
        return self.remember(key, lambda: self._call(service, operation, parameters))

    def items(self, service: str, operation: str, field: str, **parameters: Any) -> list[Any]:
        """The list in one field of a call's answer."""
        return list((self.read(service, operation, **parameters) or {}).get(field) or [])

    def _call(self, service: str, operation: str, parameters: Json) -> Json | None:
        from botocore.exceptions import BotoCoreError, ClientError

        from kubeguides.aws import error_code, explain, is_denied

        client = self.aws.client(service)
        try:
            if client.can_paginate(operation):
                pages = client.get_paginator(operation).paginate(**parameters)
                return dict(pages.build_full_result())
            return dict(getattr(client, operation)(**parameters))
        except (BotoCoreError, ClientError) as error:
            if error_code(error) in _NOT_FOUND:
                return None
            action = f"{service}:{client.meta.method_to_api_mapping[operation]}"
            if is_denied(error) or error_code(error) == "AuthorizationError":
                fix = "Grant it to the caller; `kubeguides karpenter policy` prints all it needs"
                raise Unseen(f"{action} was denied", fix, denied=True) from error
            raise Unseen(f"{action} failed", explain(error)) from error


def once(find: Callable[Concatenate[R, P], T]) -> Callable[Concatenate[R, P], T]:
    """Keep a function's result in the `Reader` that is its first argument."""

    @wraps(find)
    def remembered(reader: R, /, *args: P.args, **kwargs: P.kwargs) -> T:
        key = (find, args, tuple(kwargs.items()))
        return reader.remember(key, lambda: find(reader, *args, **kwargs))

    return remembered


def each(find: Callable[[S], T], items: Iterable[S], *, threads: int = 16) -> list[T]:
    """`map`, with every call under way at the same time."""
    wanted = list(items)
    if len(wanted) < 2:
        return [find(item) for item in wanted]
    with ThreadPoolExecutor(min(len(wanted), threads)) as pool:
        return list(pool.map(find, wanted))


def prefetch(*reads: Callable[[], object]) -> None:
    """Make reads at the same time. One that fails says so when its answer is used."""

    def attempt(read: Callable[[], object]) -> None:
        with suppress(Unseen):
            read()

    each(attempt, reads)
