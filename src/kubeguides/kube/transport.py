"""Authenticated HTTP to an API server, with deadlines, safe retries and clear errors."""

from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from kubernetes import client, config

from kubeguides.errors import ApiError, KubeguidesError

_TIMEOUT = urllib3.Timeout(connect=5, read=30)
_RETRY = urllib3.Retry(
    total=3,
    backoff_factor=0.2,
    status_forcelist=(429, 500, 502, 503, 504),
    raise_on_status=False,
)
_NEXT_STEP = {
    401: "Log in again, so that the kubeconfig holds fresh credentials",
    403: "Ask for that right, or use another --context",
    409: "The object changed meanwhile; run the command again",
}


class Transport:
    """The connection that a kubeconfig context describes."""

    def __init__(self, kubeconfig: str | Path | None, context: str | None) -> None:
        self._settings = client.Configuration()
        path = str(kubeconfig) if kubeconfig else None
        try:
            config.load_kube_config(path, context, self._settings, persist_config=False)
            contexts, current = config.list_kube_config_contexts(path)
        except config.ConfigException as error:
            raise KubeguidesError(
                f"cannot use the kubeconfig: {error} Pass --kubeconfig, or read a dump with -f"
            ) from error
        chosen = next(each for each in contexts if each["name"] == (context or current["name"]))
        self.context: str = chosen["name"]
        self.namespace: str = chosen["context"].get("namespace", "default")
        self.server: str = self._settings.host
        self._settings.connection_pool_maxsize = 16
        self._pool = client.ApiClient(self._settings).rest_client.pool_manager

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
        """Send one request. A `None` in `query` is left out; a refusal raises `ApiError`."""
        headers = {"Accept": "application/json", "Content-Type": content_type}
        if token := self._settings.get_api_key_with_prefix("BearerToken"):
            headers["Authorization"] = token
        fields = urlencode({k: v for k, v in (query or {}).items() if v is not None})
        try:
            response: urllib3.BaseHTTPResponse = self._pool.request(
                method,
                f"{self.server}{path}?{fields}",
                headers=headers,
                body=None if body is None else msgspec.json.encode(body),
                timeout=_TIMEOUT,
                retries=retry and _RETRY,
                preload_content=not stream,
            )
        except urllib3.exceptions.HTTPError as error:
            raise KubeguidesError(
                f"cannot reach {self.server} (context {self.context}): {error}. "
                "Check the network and --context"
            ) from error
        if response.status >= 400:
            try:
                said = response.json()["message"]
            except (ValueError, KeyError, TypeError):
                said = response.reason
            step = _NEXT_STEP.get(response.status, "Check the cluster and try again")
            raise ApiError(
                f"context {self.context} answered {response.status}: {said}. {step}",
                status=response.status,
            )
        return response
