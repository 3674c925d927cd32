"""These tests skip without the packages of .ci/groups/routes*.txt: run `bash .ci/environments.sh routes`."""

import socket

import pytest

pytest.register_assert_rewrite("tests.routes.driving")

_NO_TELEMETRY_OR_DOWNLOADS = {
    "AGNO_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "DO_NOT_TRACK": "1",
    "HAYSTACK_TELEMETRY_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "NO_GCE_CHECK": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    """A package that looks up any other host is refused, and fails the test."""
    for name, value in _NO_TELEMETRY_OR_DOWNLOADS.items():
        monkeypatch.setenv(name, value)
    for name in ("CREWAI_STORAGE_DIR", "DSPY_CACHEDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    look_up, others = socket.getaddrinfo, []

    def guarded(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise socket.gaierror("only loopback is allowed")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not others
