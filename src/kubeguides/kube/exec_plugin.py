"""Run a kubeconfig's credential plugin, such as `aws eks get-token`.

The Kubernetes client would wait for it for ever, and go on with no credentials if it failed.
"""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from kubeguides.errors import KubeguidesError
from kubeguides.kube.objects import Record
from kubeguides.kube.redaction import one_safe_line
from kubeguides.kube.source import Json

_SECONDS_FOR_A_PERSON = 300
_SECRET_NAME = re.compile("token|secret|password", re.IGNORECASE)


class Credential(Record, frozen=True):
    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None

    @property
    def expired(self) -> bool:
        expiry = self.expiration_timestamp
        return expiry is not None and expiry.astimezone() <= datetime.now(UTC)


class _Reply(Record, frozen=True):
    status: Credential


def run_plugin(plugin: Json, cluster: Json, *, folder: Path, timeout: float) -> Credential:
    """The plugin's credential. `folder` holds the kubeconfig, which a relative path starts from."""
    name = plugin["command"]
    interactive = plugin.get("interactiveMode") != "Never" and os.isatty(0) and os.isatty(2)
    spec = {"interactive": interactive} | (
        {"cluster": _cluster_info(cluster)} if plugin.get("provideClusterInfo") else {}
    )
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    env = os.environ | {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    seconds = max(timeout, _SECONDS_FOR_A_PERSON) if interactive else timeout

    def failure(problem: str, step: str = "Log in again, until kubectl works") -> KubeguidesError:
        secrets = [value for key, value in env.items() if _SECRET_NAME.search(key)]
        said = one_safe_line(f"the kubeconfig's exec plugin {name} {problem}", secrets)
        return KubeguidesError(f"{said}. {step}")

    try:
        done = subprocess.run(
            [folder / name if os.sep in name else name, *map(str, plugin.get("args") or ())],
            env=env | {"KUBERNETES_EXEC_INFO": msgspec.json.encode(request).decode()},
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=sys.__stderr__ if interactive else subprocess.PIPE,
            timeout=seconds,
        )
    except OSError as error:
        raise failure(f"cannot be run: {error.strerror}", "Install it, or add it to PATH") from None
    except subprocess.TimeoutExpired:
        raise failure(f"gave no answer in {seconds:g} s") from None
    if done.returncode:
        lines = (done.stderr or b"").decode(errors="replace").strip().splitlines()
        raise failure(": ".join([f"failed with exit status {done.returncode}", *lines[-1:]]))
    try:
        credential = msgspec.json.decode(done.stdout, type=_Reply).status
    except ValueError:
        credential = Credential()
    if not (credential.token or credential.client_key_data):
        raise failure("printed no ExecCredential with a token or a key")
    return credential


def _cluster_info(cluster: Json) -> Json:
    extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
    return cluster | {"config": extensions.get("client.authentication.k8s.io/exec")}
