"""Which server to talk to, and as whom: what kubectl would choose."""

import os
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock

import urllib3
import yaml
from kubernetes import client, config
from kubernetes.config import incluster_config
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger

from kubeguides.errors import KubeguidesError
from kubeguides.kube.exec_plugin import Credential, run_plugin
from kubeguides.kube.redaction import one_safe_line
from kubeguides.kube.source import Json
from kubeguides.text import some

_NEXT_STEP = "Pass another --kubeconfig, or read a dump with -f"


class Login:
    """A context of a kubeconfig; with no kubeconfig, in a pod, the pod's service account."""

    def __init__(self, kubeconfig: str | Path | None, context: str | None, timeout: float) -> None:
        self._settings = client.Configuration()
        self._settings.connection_pool_maxsize = 16
        self._user: Json = {}
        self._plugin: Callable[[], Credential] | None = None
        self._credential = Credential()
        self._lock = Lock()
        self.context, self.namespace, self.compression = "in-cluster", "default", True
        listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
        wanted = [str(kubeconfig)] if kubeconfig else listed.split(os.pathsep)
        paths = [Path(each).expanduser() for each in wanted]
        found = [str(path) for path in paths if _has_content(path)]
        with _explained(some(found) or "of this pod"):
            if found:
                self._from_files(found, context, timeout)
            elif os.environ.get("KUBERNETES_SERVICE_HOST") and not (kubeconfig or context):
                self._from_pod()
            else:
                raise KubeguidesError(f"there is no kubeconfig at {some(wanted)}. {_NEXT_STEP}")
            self.server: str = self._settings.host
            self.pool = client.ApiClient(self._settings).rest_client.pool_manager

    def headers(self) -> urllib3.HTTPHeaderDict:
        """The headers that say who is asking, with a new token if the last has expired."""
        headers = urllib3.HTTPHeaderDict()
        with self._lock, _explained(f"of context {self.context}"):
            if self._plugin and self._credential.expired:
                self._credential = self._plugin()
            token = self._credential.token and f"Bearer {self._credential.token}"
            if token := token or self._settings.get_api_key_with_prefix("BearerToken"):
                headers["Authorization"] = " ".join(token.split())
        if user := self._user.get("as"):
            headers["Impersonate-User"] = user
            for group in self._user.get("as-groups") or ():
                headers.add("Impersonate-Group", group)
        return headers

    def renew(self) -> bool:
        """Ask the plugin again, after a refusal. Whether that gave another token."""
        with self._lock:
            before = self._credential.token
            self._credential = self._plugin() if self._plugin else self._credential
            return self._credential.token != before

    def _from_pod(self) -> None:
        config.load_incluster_config(self._settings)
        namespace = Path(incluster_config.SERVICE_TOKEN_FILENAME).with_name("namespace")
        if namespace.exists():
            self.namespace = namespace.read_text().strip()

    def _from_files(self, paths: list[str], context: str | None, timeout: float) -> None:
        merger = KubeConfigMerger(os.pathsep.join(paths))
        # In kubectl the first file's current context counts; the client would take the last's.
        currents = (each.get("current-context") for each in merger.config_files.values())
        self.context = context or next(filter(None, currents), "")
        contexts, clusters, users = (
            {each["name"]: each for each in merger.config.value[section]}
            for section in ("contexts", "clusters", "users")
        )
        if self.context not in contexts:
            problem = f"context {self.context}" if self.context else "current context"
            raise KubeguidesError(
                f"the kubeconfig {some(paths)} has no {problem}. "
                f"Pass --context; it has {some(contexts) or 'none'}"
            )
        chosen = contexts[self.context].value["context"]
        self.namespace = chosen.get("namespace") or "default"
        name = chosen.get("cluster")
        cluster = clusters[name].value["cluster"] if name in clusters else {}
        if not cluster.get("server"):
            raise KubeguidesError(f"context {self.context} names no server. {_NEXT_STEP}")
        if "://" not in cluster["server"]:
            cluster["server"] = f"https://{cluster['server']}"
        self.compression = not cluster.get("disable-compression")
        if user := users.get(chosen.get("user")):
            self._user = user.value["user"] = user.value.get("user") or {}
            if provider := self._user.pop("auth-provider", None):
                # Refreshing is left to kubectl: it can spend a token that only the file records.
                stored = provider.get("config") or {}
                self._user["token"] = stored.get("id-token") or stored.get("access-token")
            plugin = self._user.pop("exec", None)
            if plugin and not self._user.get("token"):
                folder = Path(user.path).absolute().parent
                self._use(partial(run_plugin, plugin, cluster, folder=folder, timeout=timeout))
        loader = KubeConfigLoader(merger.config, self.context, config_base_path=None)
        loader.load_and_set(self._settings)
        # This hook has nothing left to refresh, and it doubles the cost of a request.
        self._settings.refresh_api_key_hook = None

    def _use(self, plugin: Callable[[], Credential]) -> None:
        self._plugin, self._credential = plugin, plugin()
        if key := self._credential.client_key_data:
            certificate = self._credential.client_certificate_data
            self._user["client-certificate-data"] = b64encode(certificate.encode())
            self._user["client-key-data"] = b64encode(key.encode())


def _has_content(path: Path) -> bool:
    try:
        return path.is_fifo() or (path.is_file() and path.stat().st_size > 0)
    except OSError as error:
        raise KubeguidesError(f"cannot read {path}: {error.strerror}. {_NEXT_STEP}") from None


@contextmanager
def _explained(which: str) -> Iterator[None]:
    """The client's errors quote whole entries, tokens and all, so none is passed on or chained."""
    try:
        yield
    except KubeguidesError:
        raise
    except Exception as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            cause = f"line {error.problem_mark.line + 1} is not valid YAML"
        elif isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        elif isinstance(error, config.ConfigException):
            cause = one_safe_line(str(error).partition(" in ")[0].partition("{")[0])
        else:
            cause = f"it is malformed, or its login failed ({type(error).__name__})"
        raise KubeguidesError(f"cannot use the kubeconfig {which}: {cause}. {_NEXT_STEP}") from None
