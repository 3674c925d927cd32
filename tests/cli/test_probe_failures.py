"""Failures get one line, and keys go only where they belong."""

import socket
import sys

import pytest

from otel_cache.cli.arguments import parse
from otel_cache.cli.errors import Failure
from otel_cache.cli.probe import target
from testbed.answers import as_json
from testbed.programs import free_port
from testbed.server import Answer

APIS = ["chat", "responses", "messages", "gemini", "converse"]
KEY, OTHER_KEY = "sk-Zq81hTm4/Lw09+XbVc27", "up-Rj55nKd3Pa61YeGu84"


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setenv("UPSTREAM_KEY", OTHER_KEY)


def refusing(status, message):
    return lambda sent: as_json({"error": {"code": status, "message": message}, "message": message}, status)


@pytest.mark.parametrize("api", APIS)
def test_refused_key_is_not_repeated(api, serve, probe):
    echo = f"Bad key {KEY}, starting {KEY[:12]}, or {KEY[:5]}****{KEY[-4:]}\n\x1b[2J[bold]again[/oops]"
    endpoint = serve(refuse=refusing(401, echo))
    probed = probe(f"--base-url {endpoint.url} --api {api} --model m --key-env MY_KEY")
    assert "refused the key in MY_KEY (HTTP 401: Bad key ***, starting ***, or ***" in probed.complaint
    assert r"\x1b[2J[bold]again[/oops]" in probed.complaint and "\x1b" not in probed.err
    assert KEY[:5] not in probed.everything and KEY[-4:] not in probed.everything
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize("api", APIS)
def test_unknown_model(api, serve, probe):
    endpoint = serve(refuse=refusing(404, "The model nope does not exist."))
    complaint = probe(f"--base-url {endpoint.url} --api {api} --model nope").complaint
    assert "does not accept the model nope" in complaint


@pytest.mark.parametrize("api", APIS)
def test_unreachable_host(api, probe):
    host = f"127.0.0.1:{free_port()}"
    assert f"cannot reach {host}" in probe(f"--base-url http://{host} --api {api} --model m").complaint


@pytest.mark.parametrize("api", ["chat", "gemini", "converse"])
def test_silent_host(api, probe):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        assert "within 0.1 s" in probe(f"--base-url {url} --api {api} --model m --timeout 0.1").complaint


@pytest.mark.parametrize("api", APIS)
def test_web_page_is_no_verdict(api, serve, probe):
    endpoint = serve(refuse=lambda sent: Answer([b"<html>Welcome</html>"], {"content-type": "text/html"}))
    probed = probe(f"--base-url {endpoint.url} --api {api} --model m")
    assert f"did not answer as the {api} API does" in probed.complaint
    assert probed.result["verdict"] is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--provider deepseek", "set DEEPSEEK_API_KEY"),
        ("--provider bedrock", "set AWS_BEARER_TOKEN_BEDROCK"),
        ("--provider nobody", "must be one of openai, "),
        ("", "with --model"),
        (f"--model m --key-env {KEY}", "the name of a variable"),
        ("--model m --cache explicit", "--cache must be automatic or marker"),
        (f"--model m --against {KEY}", "--against must be a URL"),
        ("--model m --json /no/such/folder/file", "cannot write"),
    ],
)
def test_nothing_is_sent_when_something_is_missing(options, words, serve, probe):
    endpoint = serve()
    probed = probe(f"--base-url {endpoint.url} {options}")
    assert words in probed.complaint and KEY not in probed.everything
    assert endpoint.requests == []


def test_missing_sdk(serve, probe, monkeypatch):
    monkeypatch.setitem(sys.modules, "anthropic", None)
    complaint = probe(f"--base-url {serve().url} --api messages --model m").complaint
    assert "pip install 'otel-cache[anthropic]'" in complaint


@pytest.mark.parametrize("is_refused", [False, True])
def test_secrets_in_a_url_are_sent_but_not_shown(is_refused, serve, probe):
    def echo(sent):
        return is_refused and refusing(500, f"{sent.url} {sent.headers['authorization']}")(sent)

    endpoint, token = serve(refuse=echo), "t0ken" * 6
    url = endpoint.url.replace("//", "//me:hunter2@")
    probed = probe(f"--base-url {url}/{token}/v1?key={OTHER_KEY} --model m")
    assert probed.status == (2 if is_refused else 0)
    assert endpoint.requests[0].url == f"/{token}/v1/chat/completions?key={OTHER_KEY}"
    assert not any(secret in probed.everything for secret in ("hunter2", "bWU6aHVudGVyMg", token, OTHER_KEY))


@pytest.mark.parametrize("api", APIS)
def test_each_endpoint_gets_only_its_own_key(api, serve, probe, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, "ambient")
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.setenv(name, "ambient")
    for name in ("OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "x-secret: ambient")
    gateway, upstream, keyless = serve(), serve(), serve()
    common = f"--base-url {gateway.url} --api {api} --model m --key-env MY_KEY"
    assert probe(f"{common} --against {upstream.url} --against-key-env UPSTREAM_KEY").status == 0
    assert probe(f"{common} --against {keyless.url}").status == 0

    def keys_at(endpoint):
        return [key for key in (KEY, OTHER_KEY, "ambient") if key in str(endpoint.requests)]

    assert [keys_at(gateway), keys_at(upstream), keys_at(keyless)] == [[KEY], [OTHER_KEY], []]


def test_providers_key_is_not_shared_by_default(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", OTHER_KEY)
    words = "probe --provider openai --base-url http://127.0.0.1:1 --against https://api.openai.com/v1"
    with pytest.raises(Failure, match="both endpoints would get the same key"):
        target.resolve(parse(words.split()))
    resolved = target.resolve(parse([*words.split(), "--key-env", "MY_KEY"]))
    assert [each.key for each in resolved] == [KEY, OTHER_KEY]


@pytest.mark.parametrize("api", APIS)
def test_key_does_not_follow_a_redirect(api, serve, probe):
    elsewhere = serve()
    endpoint = serve(refuse=lambda sent: as_json({}, 307, location=f"{elsewhere.url}/v1/messages"))
    assert "redirects" in probe(f"--base-url {endpoint.url} --api {api} --model m --key-env MY_KEY").complaint
    assert elsewhere.requests == []


def test_failed_upstream_keeps_the_gateways_result(serve, probe):
    upstream = serve(refuse=refusing(401, "No."))
    probed = probe(f"--base-url {serve().url} --model m --against {upstream.url}")
    assert "--against-key-env" in probed.complaint
    assert "Verdict: caches" in probed.out and probed.result["differences"] is None
