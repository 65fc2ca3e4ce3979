"""How `kubeguides aaq` shows its results, as text and as JSON."""

from collections.abc import Iterator

from kubeguides.aaq import Balance, Explanation, Ledger, Preview, Quota
from kubeguides.aaq.keys import is_from_pods
from kubeguides.aaq.needs import worth_setting
from kubeguides.kube import format_quantity
from kubeguides.kube.quantity import Amounts
from kubeguides.kube.source import Json
from kubeguides.text import plural, printable, some, table, to_yaml

_NO_ORDER = "AAQ keeps no queue: when room appears, any waiting pod that fits may take it."


def usage_json(ledger: Ledger) -> Json:
    pods = [
        {
            "namespace": each.pod.metadata.namespace,
            "name": each.pod.metadata.name,
            "vm": each.vm or None,
            "waiting": each.waiting,
            "usage": _quantities(each.usage),
        }
        for each in ledger.charges
    ]
    quotas = [
        _quota_json(each.quota)
        | {
            "namespaces": sorted(each.quota.namespaces),
            "hard": _quantities(each.quota.hard),
            "used": _quantities(each.used),
            "free": _quantities(each.free),
            "reported": _quantities(each.quota.reported),
            "pods": [charge.pod.path for charge in each.charges],
        }
        for each in ledger.balances
    ]
    return {"mode": ledger.mode, "pods": pods, "quotas": quotas, "notes": ledger.notes}


def usage_text(ledger: Ledger, namespace: str | None, *, pods: bool) -> str:
    parts = [
        f"{printable(each.quota.title)}, counted by {ledger.mode}\n"
        + table(["KEY", "USED", "HARD", "FREE", "USED BY"], _usage_rows(each))
        + "".join(f"\n{line}" for line in _disagreements(each))
        for each in ledger.balances
    ] or [f"No AAQ quota was found{_within(namespace)}."]
    if ledger.charges and (pods or not ledger.balances):
        rows = [
            [
                each.pod.path,
                "nothing while gated" if each.gates else _listed(each.usage, brief=True),
            ]
            for each in ledger.charges
        ]
        parts.append(table(["POD", "CHARGE"], rows))
    if waiting := sum(each.waiting for each in ledger.charges):
        parts.append(
            f"Gated, and not counted: {plural(waiting, 'pod')}. See `kubeguides aaq explain`."
        )
    return "\n\n".join(parts)


def _usage_rows(balance: Balance) -> Iterator[list[str]]:
    free, wide = balance.free, balance.quota.selector is not None
    for key, hard in sorted(balance.quota.hard.items()):
        users = balance.users(key) if is_from_pods(key) else []
        names = [
            f"{each.title}{f' ({each.pod.namespace})' * wide} {format_quantity(share, key)}"
            for each, share in users[:3]
        ]
        who = some(names + [""] * (len(users) - len(names)), limit=3)
        yield [key, _one(balance.used, key), format_quantity(hard, key), _one(free, key), who]


def _disagreements(balance: Balance) -> Iterator[str]:
    reported = balance.quota.reported
    if differ := {k: v for k, v in reported.items() if balance.used.get(k, v) != v}:
        yield (
            f"Its status says {printable(_listed(differ))}: the status lags, "
            "was counted in another mode, or covers pods that were not read."
        )


def explain_json(found: list[Explanation]) -> Json:
    return {
        "explanations": [
            {
                "namespace": each.namespace,
                "subject": each.subject,
                "pod": each.pod or None,
                "waiting": each.waiting,
                "summary": each.summary,
                "quotas": [
                    _quota_json(block.quota)
                    | {
                        "shortfalls": [
                            {"key": short.key}
                            | {
                                part: format_quantity(getattr(short, part), short.key)
                                for part in ("requested", "used", "hard", "missing")
                            }
                            for short in block.shortfalls
                        ],
                        "unknown": block.unknown,
                        "fix": block.command if block.shortfalls else None,
                    }
                    for block in each.blocks
                ],
                "stop": each.stop or None,
                "other_gates": each.other_gates,
                "notes": each.notes,
            }
            for each in found
        ]
    }


def explain_text(found: list[Explanation], namespace: str | None) -> str:
    parts = ["\n".join(map(printable, _explain_lines(each))) for each in found]
    if sum(each.waiting for each in found) > 1:
        parts.append(_NO_ORDER)
    return "\n\n".join(parts) or f"No pod waits at AAQ's gate{_within(namespace)}."


def _explain_lines(each: Explanation) -> Iterator[str]:
    yield f"{each.subject}{_within(each.namespace)} {each.summary}."
    for block in each.blocks:
        yield f"  {block.quota.title}"
        for short in block.shortfalls:
            asked, used, hard, missing = (
                format_quantity(value, short.key)
                for value in (short.requested, short.used, short.hard, short.missing)
            )
            state = (
                f"the limit is {hard}" if short.key in block.unknown else f"{used} of {hard} used"
            )
            yield f"    {short.key}: needs {asked}, {state}, short by {missing}"
        if block.unknown:
            yield f"    usage unknown: {', '.join(block.unknown)}"
    if commands := [block.command for block in each.blocks if block.shortfalls]:
        yield f"  To make room, {f'stop {each.stop}, or ' if each.stop else ''}raise the limit:"
        yield from (f"    {command}" for command in commands)
    if each.other_gates:
        first = " AAQ skips the pod until its owner removes that." if each.waiting else ""
        yield f"  It has another gate: {', '.join(each.other_gates)}.{first}"
    yield from (f"  {line}" for line in each.notes)


def preview_json(result: Preview) -> Json:
    return {
        "from": result.before and result.before.mode,
        "mode": result.after.mode,
        "quotas": [
            _quota_json(after.quota)
            | {
                "hard": _quantities(after.quota.hard),
                "before": _quantities(before),
                "after": _quantities(after.used),
                "effects": result.effects(after),
            }
            for before, after in _pairs(result)
        ],
        "waiting": [
            {
                "namespace": each.charge.pod.namespace,
                "name": each.charge.pod.name,
                "before": each.before,
                "after": each.after,
            }
            for each in result.waiters
        ],
        "vms": [
            {
                "namespace": each.namespace,
                "name": each.name,
                "usage": None if each.problem else _quantities(each.usage),
                "problem": each.problem or None,
            }
            for each in result.needs
        ],
        "hard": {name: _quantities(total) for name, total in result.totals.items()},
        "notes": result.after.notes,
    }


def preview_text(result: Preview) -> str:
    was = result.before and result.before.mode
    changed = was not in (None, result.after.mode)
    parts = [f"From {was} to {result.after.mode}" if changed else f"In {result.after.mode}"]
    rows = [
        [
            after.quota.title,
            key,
            format_quantity(hard, key),
            _one(before, key),
            _one(after.used, key),
            effects.get(key, ""),
        ]
        for before, after in _pairs(result)
        for effects in [result.effects(after)]
        for key, hard in sorted(after.quota.hard.items())
    ]
    if rows:
        parts.append(table(["QUOTA", "KEY", "HARD", "NOW", "AFTER", "EFFECT"], rows))
    if waiters := [
        [w.charge.pod.namespace, w.charge.title, w.before, w.after] for w in result.waiters
    ]:
        parts.append(table(["NAMESPACE", "WAITING", "NOW", "AFTER"], waiters))
        if sum(each.after == "fits" for each in result.waiters) > 1:
            parts.append(f"Each is judged alone. {_NO_ORDER}")
    if needs := [
        [
            f"{each.namespace}/{each.name}".lstrip("/"),
            f"unknown: {each.problem}" if each.problem else _listed(each.usage),
        ]
        for each in result.needs
    ]:
        parts.append(table(["VM", "NEEDS"], needs))
    parts += [
        f"# To run all these VMs{printable(_within(name))}, besides any other pods:\n"
        + to_yaml({"hard": _quantities(dict(sorted(total.items())))}).rstrip()
        for name, total in result.totals.items()
    ]
    return "\n\n".join(parts)


def _pairs(result: Preview) -> list[tuple[Amounts, Balance]]:
    after = result.after.balances
    before = [each.used for each in result.before.balances] if result.before else [{}] * len(after)
    return list(zip(before, after, strict=True))


def _quota_json(quota: Quota) -> Json:
    return {"kind": quota.kind, "namespace": quota.namespace or None, "name": quota.name}


def _quantities(values: Amounts) -> dict[str, str]:
    return {key: format_quantity(value, key) for key, value in values.items()}


def _one(values: Amounts, key: str) -> str:
    return format_quantity(values[key], key) if key in values else "unknown"


def _listed(values: Amounts, *, brief: bool = False) -> str:
    shown = sorted(key for key in values if not brief or worth_setting(key))
    return ", ".join(f"{key}={format_quantity(values[key], key)}" for key in shown) or "nothing"


def _within(namespace: str | None) -> str:
    return f" in {namespace}" if namespace else ""
