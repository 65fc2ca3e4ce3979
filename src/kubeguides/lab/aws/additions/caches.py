"""Remember what moto works out again for every request, and that never changes."""

from functools import cache
from wsgiref.types import WSGIApplication

from botocore import session
from moto import backends
from moto.core import responses
from moto.eks import models


def extend(app: WSGIApplication) -> WSGIApplication:
    # moto opens many sessions, and each would read AWS's service models from disk again.
    session.create_loader = cache(session.create_loader)
    services = frozenset(backends.list_of_moto_modules())
    backends.list_of_moto_modules = lambda: services
    responses.method_names_from_class = cache(responses.method_names_from_class)
    models.validate_role_arn = cache(models.validate_role_arn)
    return app
