"""Serve moto on a loopback socket. It is loaded on first use, since many labs never call AWS."""

import logging
import os
import pkgutil
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from threading import Lock, Thread
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from kubeguides.lab.aws import additions

_MOTO_SETTINGS = {
    "MOTO_DISABLE_GLOBAL_CORS": "1",
    "MOTO_EC2_LOAD_DEFAULT_AMIS": "false",
    "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
}
_loading = Lock()
# moto reads these when it is imported, which a scenario may do before the first request.
os.environ.update(_MOTO_SETTINGS)


def serve_aws(listening_socket: int) -> None:
    """Serve in the background, on the file descriptor of a socket that listens on loopback."""
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, _on_first_use, threaded=True, fd=listening_socket)
    Thread(target=server.serve_forever, daemon=True).start()


def aws_app() -> WSGIApplication:
    """moto with the lab's additions. There is one a process, as moto's state is global."""
    with _loading:
        return _load()


def _on_first_use(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    return aws_app()(environ, start_response)


@cache
def _load() -> WSGIApplication:
    from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app

    app: WSGIApplication = DomainDispatcherApplication(create_backend_app)
    for each in pkgutil.iter_modules(additions.__path__):
        app = import_module(f"{additions.__name__}.{each.name}").extend(app)
    return app
