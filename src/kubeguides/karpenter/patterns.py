"""Match an EventBridge pattern against a sample event, which has only the fields that are sure."""

from typing import Any

from kubeguides.karpenter.iam import Json, Maybe, either, every, like, listed, negated


def matches(pattern: Json, event: Json) -> Maybe:
    """None if the answer turns on a field that the sample lacks, or on an unfamiliar filter."""
    return every(_field(key, wanted, event) for key, wanted in pattern.items())


def _field(key: str, wanted: Any, event: Json) -> Maybe:
    if key == "$or":
        return either(matches(each, event) for each in wanted)
    if key not in event:
        return None
    if isinstance(wanted, dict):
        return isinstance(event[key], dict) and matches(wanted, event[key])
    return either(_value(each, str(event[key])) for each in listed(wanted))


def _value(wanted: Any, value: str) -> Maybe:
    match wanted:
        case {"prefix": str(start)}:
            return value.startswith(start)
        case {"suffix": str(end)}:
            return value.endswith(end)
        case {"equals-ignore-case": str(text)}:
            return value.lower() == text.lower()
        case {"wildcard": str(text)}:
            return like(text, value)
        case {"exists": bool(expected)}:
            return expected
        case {"anything-but": others}:
            return negated(either(_value(each, value) for each in listed(others)))
        case dict():
            return None
    return bool(wanted == value)
