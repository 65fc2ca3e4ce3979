"""Decode one object's JSON into a record."""

from typing import Any, TypeVar

import msgspec

from kubeguides.errors import KubeguidesError

T = TypeVar("T")


def decode(data: bytes | msgspec.Raw, record: type[T], *, origin: str) -> T:
    """Decode JSON. A null field counts as a missing one, as it does in the API server."""
    try:
        return msgspec.json.decode(data, type=record)
    except msgspec.ValidationError:
        return convert(msgspec.json.decode(data), record, origin=origin)


def convert(value: object, record: type[T], *, origin: str) -> T:
    """Make a record from plain data, such as part of an object that `Source.raw` gave."""
    try:
        return msgspec.convert(_without_nulls(value), record)
    except msgspec.ValidationError as error:
        raise KubeguidesError(
            f'{origin}: {error}. Correct that field; text such as "true" or "1" needs quotes'
        ) from error


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_without_nulls(each) for each in value if each is not None]
    return value
