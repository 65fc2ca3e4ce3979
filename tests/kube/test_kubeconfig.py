"""The server and the credentials are the ones that kubectl would choose."""

import json
import os
import ssl
import sys
from base64 import b64encode

import pytest
import trustme
from kubernetes.config import incluster_config

from kubeguides.kube import Node, connect
from tests.kube.loopback import TOKEN, kubeconfig, page, refusal


@pytest.fixture
def config(tmp_path):
    return tmp_path / "config"


@pytest.fixture
def secure(serve):
    """`secure()` is a TLS server and the authority that signed its certificate."""

    def start(*, client_certificate=False):
        authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        if client_certificate:
            authority.configure_trust(tls)
            tls.verify_mode = ssl.CERT_REQUIRED
        return serve(page("a"), tls=tls), authority

    return start


def plugin(code, **more):
    version = "client.authentication.k8s.io/v1"
    return {
        "exec": {"apiVersion": version, "command": sys.executable, "args": ["-c", code], **more}
    }


def test_the_first_file_chooses_the_context(serve, tmp_path, monkeypatch):
    first, second = serve(page("a")), serve(page("b"))
    (tmp_path / "empty").touch()
    kubeconfig(tmp_path / "1", first.url, name="one")
    kubeconfig(tmp_path / "2", second.url, name="two")
    paths = [str(tmp_path / name) for name in ("missing", "empty", "1", "2")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(paths))
    assert connect().list(Node)[0].name == "a"
    assert connect(context="two").list(Node)[0].name == "b"


def test_a_context_can_be_named_where_none_is_current(serve, config, fails):
    kubeconfig(config, serve(page()).url, **{"current-context": ""})
    assert connect(kubeconfig=config, context="test").namespace == "default"
    with fails("has no current context. Pass --context; it has test"):
        connect(kubeconfig=config)
    with fails("has no context prod"):
        connect(kubeconfig=config, context="prod")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "there is no kubeconfig at"),
        (f"users:\n- user: {{token: {TOKEN}\n  name: [", "line 3 is not valid YAML"),
        (TOKEN, "it is malformed"),
        (f"current-context: a\ncontexts: [{{name: a, token: {TOKEN}}}]", "it is malformed"),
        (f"users:\n- token: {TOKEN}", "Expected key name"),
        ("current-context: a\ncontexts: [{name: a, context: {cluster: b}}]", "names no server"),
    ],
)
def test_a_broken_kubeconfig_is_named_and_never_quoted(config, fails, content, message):
    config.write_text(content)
    with fails(message):
        connect(kubeconfig=config)


def test_a_token_file_and_impersonation(serve, config):
    server = serve(page())
    config.with_name("token").write_text(f"{TOKEN}\n")
    user = {"tokenFile": "token", "as": "viewer", "as-groups": ["a", "b"]}
    connect(kubeconfig=kubeconfig(config, server.url, user=user)).list(Node)
    headers = server.requests[0].headers
    assert headers["Authorization"] == f"Bearer {TOKEN}"
    assert headers["Impersonate-User"] == "viewer"
    assert headers.get_all("Impersonate-Group") == ["a", "b"]


def test_an_expired_oidc_token_is_sent_as_it_is_and_never_refreshed(serve, config, fails):
    server, issuer = serve(refusal(401, "Unauthorized")), serve(refusal(500))
    expired = f"e30.{b64encode(json.dumps({'exp': 100}).encode()).decode()}.x"
    stored = {"id-token": expired, "refresh-token": TOKEN, "idp-issuer-url": issuer.url}
    kubeconfig(config, server.url, user={"auth-provider": {"name": "oidc", "config": stored}})
    with fails("401: Unauthorized. Log in again"):
        connect(kubeconfig=config).list(Node)
    assert [each.headers["Authorization"] for each in server.requests] == [f"Bearer {expired}"]
    assert issuer.requests == []


def test_an_unknown_certificate_is_refused_before_the_token_is_sent(secure, config, fails):
    server, _ = secure()
    with fails("certificate verify failed.*Check the certificates"):
        connect(kubeconfig=kubeconfig(config, server.url)).list(Node)
    assert server.requests == []


def test_a_pod_uses_its_service_account(secure, tmp_path, monkeypatch, fails):
    server, authority = secure()
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    (tmp_path / "token").write_text(TOKEN)
    (tmp_path / "namespace").write_text("jobs")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
    cluster = connect()
    assert (cluster.namespace, cluster.list(Node)[0].name) == ("jobs", "a")
    assert server.requests[0].headers["Authorization"].split()[1] == TOKEN
    with fails("there is no kubeconfig at"):
        connect(kubeconfig=tmp_path / "mistyped")


@pytest.mark.parametrize(
    ("expiry", "script", "tokens"),
    [
        ("2999-01-01T00:00:00Z", [page(token="1"), page()], "11"),
        ("2000-01-01T00:00:00Z", [page(token="1"), page()], "23"),
        (None, [refusal(401), page()], "12"),
    ],
    ids=["kept", "expired", "refused"],
)
def test_a_plugin_is_asked_again_only_when_needed(serve, config, expiry, script, tokens):
    server = serve(*script)
    code = (
        "import json, os; count = open(os.environ['COUNT'], 'a'); count.write('x');"
        f"status = dict(token=str(count.tell()), expirationTimestamp={expiry!r});"
        "print(json.dumps(json.loads(os.environ['KUBERNETES_EXEC_INFO']) | dict(status=status)))"
    )
    user = plugin(code, env=[{"name": "COUNT", "value": str(config.with_name("count"))}])
    connect(kubeconfig=kubeconfig(config, server.url, user=user)).list(Node)
    assert "".join(each.headers["Authorization"][-1] for each in server.requests) == tokens


def test_a_plugin_may_give_a_client_certificate(secure, config):
    server, authority = secure(client_certificate=True)
    issued = authority.issue_cert("me")
    status = {
        "clientCertificateData": issued.cert_chain_pems[0].bytes().decode(),
        "clientKeyData": issued.private_key_pem.bytes().decode(),
    }
    trusted = {"certificate-authority-data": b64encode(authority.cert_pem.bytes()).decode()}
    user = plugin(f"print({json.dumps({'status': status})!r})")
    kubeconfig(config, server.url, user=user, cluster=trusted)
    assert connect(kubeconfig=config).list(Node)[0].name == "a"


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (
            plugin("exit('\\nSSO session has expired.\\n')"),
            "status 1: SSO session has expired. Log",
        ),
        (plugin(f"exit('no: refresh_token={TOKEN}')"), r"refresh_token=\*\*\*"),
        (plugin(f"exit('no {TOKEN}')", env=[{"name": "MY_SECRET", "value": TOKEN}]), r"no \*\*\*"),
        (plugin(f"print('{TOKEN}')"), "printed no ExecCredential"),
        (plugin("", command="./missing"), "cannot be run: No such file"),
        (plugin(f"import time; time.sleep(600) # {TOKEN}"), "gave no answer in 1 s"),
    ],
)
def test_a_failing_plugin_stops_everything(serve, config, fails, monkeypatch, user, message):
    if "no answer" in message:
        monkeypatch.setenv("KUBEGUIDES_TIMEOUT", "1")
    server = serve(page())
    with fails(message):
        connect(kubeconfig=kubeconfig(config, server.url, user=user)).list(Node)
    assert server.requests == []
