"""Authenticated HTTP to an API server, with deadlines, safe retries and clear errors."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from urllib3 import exceptions

from kubeguides.errors import ApiError, KubeguidesError
from kubeguides.kube.kubeconfig import Login
from kubeguides.kube.redaction import one_safe_line

_PAUSES = (0.2, 0.4, 0.8)
_LONGEST_PAUSE = 5
_CONNECT_SECONDS = 10
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_NEXT_STEP = {
    401: "Log in again, so that the kubeconfig holds fresh credentials",
    403: "Ask for that right, or use another --context",
    409: "The object changed meanwhile; run the command again",
    422: "Correct that field",
    429: "The server is busy; try again later",
}

# kubectl is as silent about a kubeconfig that sets insecure-skip-tls-verify.
urllib3.disable_warnings(exceptions.InsecureRequestWarning)


class Transport:
    """The connection that a kubeconfig context describes."""

    def __init__(self, kubeconfig: str | Path | None, context: str | None) -> None:
        self._seconds = _timeout()
        self._login = Login(kubeconfig, context, self._seconds)
        self.context = self._login.context
        self.namespace = self._login.namespace
        self.server = one_safe_line(self._login.server)
        # Compressing a list takes the server longer than sending it over loopback does.
        local = self.server.partition("://")[2].startswith(_LOOPBACK)
        self.compressed = self._login.compression and not local

    def send(
        self,
        method: str,
        path: str,
        *,
        query: dict[str, Any] | None = None,
        body: object = None,
        content_type: str = "application/json",
        stream: bool = False,
        retry: bool = True,
    ) -> urllib3.BaseHTTPResponse:
        """Send one request. A `None` in `query` is left out; a refusal raises `ApiError`.

        A POST is sent again only if the server cannot have acted on it.
        """
        fields = urlencode({k: v for k, v in (query or {}).items() if v is not None})
        pauses = list(_PAUSES) if retry else []
        repeatable = method != "POST"
        while True:
            headers = self._login.headers()
            secrets = headers.get("Authorization", "").split()[1:]
            headers.update({"Accept": "application/json", "Content-Type": content_type})
            if self.compressed and not stream:
                headers["Accept-Encoding"] = "gzip"
            try:
                response: urllib3.BaseHTTPResponse = self._login.pool.request(
                    method,
                    f"{self._login.server}{path}?{fields}",
                    headers=headers,
                    body=None if body is None else msgspec.json.encode(body),
                    timeout=urllib3.Timeout(
                        connect=min(_CONNECT_SECONDS, self._seconds), read=self._seconds
                    ),
                    retries=False,
                    redirect=False,
                    preload_content=not stream,
                )
            except (exceptions.HTTPError, OSError, ValueError) as error:
                unsent = isinstance(error, exceptions.NewConnectionError)
                broken = isinstance(error, exceptions.ProtocolError) and repeatable
                if not (pauses and (unsent or broken)):
                    raise self._unreachable(error, secrets) from None
                time.sleep(pauses.pop(0))
                continue
            status = response.status
            if status < 300:
                return response
            passing = status == 429 or (status in (500, 502, 503, 504) and repeatable)
            if not (pauses and (passing or (status == 401 and self._login.renew()))):
                raise self._refusal(response, secrets)
            response.drain_conn()
            asked = response.headers.get("Retry-After", "")
            time.sleep(
                max(pauses.pop(0), min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0)
            )

    def _unreachable(self, error: Exception, secrets: list[str]) -> KubeguidesError:
        step = "Check the network and --context"
        if isinstance(error, exceptions.NewConnectionError):
            cause = getattr(error.__cause__, "strerror", None) or "no connection"
        elif isinstance(error, exceptions.TimeoutError):
            cause = "it gave no answer in time"
            step += f", or raise KUBEGUIDES_TIMEOUT from {self._seconds:g} seconds"
        elif isinstance(error, exceptions.ProtocolError):
            cause = "the connection broke before the reply was complete"
        elif isinstance(error, exceptions.SSLError):
            cause, step = str(error), "Check the certificates in the kubeconfig"
        elif isinstance(error, UnicodeError):
            cause, step = "the token has characters that no token has", _NEXT_STEP[401]
        else:
            cause = str(error)
        return KubeguidesError(
            f"cannot reach {self.server} (context {self.context}): "
            f"{one_safe_line(cause, secrets)}. {step}"
        )

    def _refusal(self, response: urllib3.BaseHTTPResponse, secrets: list[str]) -> ApiError:
        said, step = response.reason, _NEXT_STEP.get(response.status)
        with suppress(ValueError, KeyError, TypeError):
            reply = response.json()
            said = reply["message"]
            if reply["reason"] == "AlreadyExists":
                step = "Use another name, or delete that object first"
        if response.status < 400:
            step = "That is a redirect, as to a login page; check the kubeconfig's server"
        return ApiError(
            f"context {self.context} answered {response.status}: {one_safe_line(said, secrets)}. "
            f"{step or 'Check the cluster and try again'}",
            status=response.status,
        )


def _timeout() -> float:
    given = os.environ.get("KUBEGUIDES_TIMEOUT") or "30"
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise KubeguidesError(f"KUBEGUIDES_TIMEOUT is {given!r}. Set it to a number of seconds")
