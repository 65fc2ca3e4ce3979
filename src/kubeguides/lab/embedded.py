"""The embedded backend: a real control plane as child processes, with no Docker and no root."""

import os
import secrets
import socket
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path

from kubeguides.kube import Cluster
from kubeguides.lab import binaries, control_plane
from kubeguides.lab.children import Children
from kubeguides.lab.handle import Lab

# A relative socket: etcd opens no port, and a deep folder cannot overflow the socket's name.
_ETCD = "unix://etcd.sock:0"
_ETCD_PEER = "unix://peer.sock:0"


def start_api_server(lab: Lab, children: Children, meanwhile: Callable[[], None]) -> Cluster:
    """Start etcd and the API server, call `meanwhile`, and wait until they are ready."""
    etcd = {
        "data-dir": "etcd",
        "listen-client-urls": _ETCD,
        "advertise-client-urls": _ETCD,
        "listen-peer-urls": _ETCD_PEER,
        "initial-advertise-peer-urls": _ETCD_PEER,
        "initial-cluster": f"default={_ETCD_PEER}",
        "unsafe-no-fsync": "true",
        "heartbeat-interval": "10",
        "election-timeout": "50",
        "quota-backend-bytes": str(8 << 30),
    }
    _start(children, "etcd", etcd)
    with socket.socket() as reservation:
        # Bound but not listening: the API server can take this port, and no other lab can.
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        _write_credentials(lab, port)
        children.wait_for("etcd", (lab.folder / "etcd.sock:0").exists)
        api_server = {
            "etcd-servers": _ETCD,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": str(port),
            "endpoint-reconciler-type": "none",
            "tls-cert-file": "server.pem",
            "tls-private-key-file": "server.pem",
            "token-auth-file": "tokens.csv",
            "anonymous-auth": "false",
            "authorization-mode": "RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": "accounts.pem",
            "service-account-signing-key-file": "accounts.pem",
            "service-cluster-ip-range": "10.96.0.0/16",
            "allow-privileged": "true",
        }
        _start(children, "kube-apiserver", api_server | control_plane.API_SERVER_FLAGS)
        meanwhile()
        cluster = lab.cluster()
        children.wait_for("the API server's port", lambda: _listening(port))
    children.wait_for(
        "the API server", lambda: cluster.transport.send("GET", "/readyz", retry=False)
    )
    return cluster


def start_controllers(children: Children) -> None:
    common = {"kubeconfig": "kubeconfig", "secure-port": "0"}
    manager = {
        "service-account-private-key-file": "accounts.pem",
        "root-ca-file": "ca.pem",
        # The default is a system folder, which it would create.
        "flex-volume-plugin-dir": "volume-plugins",
    }
    _start(
        children,
        "kube-controller-manager",
        common | manager | control_plane.CONTROLLER_MANAGER_FLAGS,
    )
    _start(children, "kube-scheduler", common | control_plane.SCHEDULER_FLAGS)


def _start(children: Children, name: str, flags: dict[str, str]) -> None:
    # Collecting garbage less often saves CPU at start-up; the limit caps what that costs.
    env = {"PATH": os.defpath, "GOGC": "400", "GOMEMLIMIT": "4GiB"}
    program = binaries.installed(name) or Path(name)
    children.start(program, *(f"--{flag}={value}" for flag, value in flags.items()), env=env)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _write_credentials(lab: Lab, port: int) -> None:
    import trustme

    authority = trustme.CA()
    token = secrets.token_urlsafe(32)
    files = {
        "ca.pem": authority.cert_pem.bytes(),
        "server.pem": authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.bytes(),
        "accounts.pem": authority.issue_cert("accounts").private_key_pem.bytes(),
        "tokens.csv": f"{token},kubernetes-admin,admin,system:masters\n".encode(),
    }
    for name, content in files.items():
        (lab.folder / name).write_bytes(content)
    control_plane.write_kubeconfig(
        lab.kubeconfig,
        cluster={
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority-data": b64encode(files["ca.pem"]).decode(),
        },
        user={"token": token},
    )
