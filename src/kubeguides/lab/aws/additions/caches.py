"""Remember what moto works out again for every request, and that never changes."""

from functools import cache
from wsgiref.types import WSGIApplication

from moto import backends
from moto.core import responses
from moto.eks import models


def extend(app: WSGIApplication) -> WSGIApplication:
    services = frozenset(backends.list_of_moto_modules())
    backends.list_of_moto_modules = lambda: services
    responses.method_names_from_class = cache(responses.method_names_from_class)
    models.validate_role_arn = cache(models.validate_role_arn)
    return app
