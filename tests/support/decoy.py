"""A loopback listener that poses as the user's real cluster, AWS account and proxy."""

import select
import socket
from contextlib import contextmanager

from kubeguides.lab.control_plane import write_kubeconfig


@contextmanager
def decoy(folder):
    """Yield environment variables that lead to the listener, and fail if anything connects."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        write_kubeconfig(folder / "kubeconfig", cluster={"server": url}, user={"token": "real"})
        (folder / "aws").write_text(
            f"[profile real]\nendpoint_url = {url}\n"
            "aws_access_key_id = dummy\naws_secret_access_key = dummy\n"
        )
        yield {
            "KUBECONFIG": str(folder / "kubeconfig"),
            "KUBERNETES_MASTER": url,
            "AWS_PROFILE": "real",
            "AWS_CONFIG_FILE": str(folder / "aws"),
            "AWS_ENDPOINT_URL": url,
            "AWS_ENDPOINT_URL_EC2": url,
            "HTTP_PROXY": url,
            "https_proxy": url,
        }
        assert not select.select([listener], [], [], 0)[0], "the run reached outside its lab"
