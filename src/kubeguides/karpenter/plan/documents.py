"""Add statements to a policy document, and keep every statement that it has."""

from collections.abc import Iterable
from itertools import count

from kubeguides.karpenter.iam import listed
from kubeguides.karpenter.model.permissions import document
from kubeguides.karpenter.plan.model import Json


def with_statements(old: Json | None, new: Iterable[Json]) -> Json:
    """A new statement whose `Sid` is taken gets a number, since IAM refuses a repeat."""
    old = old or document()
    statements = listed(old.get("Statement"))
    for each in new:
        if _body(each) in map(_body, statements):
            continue
        taken = {statement.get("Sid") for statement in statements} - {None}
        if each.get("Sid") in taken:
            numbered = (f"{each['Sid']}{number}" for number in count(2))
            each = each | {"Sid": next(sid for sid in numbered if sid not in taken)}
        statements.append(each)
    return old | {"Statement": statements}


def _body(statement: Json) -> Json:
    return {key: value for key, value in statement.items() if key != "Sid"}
