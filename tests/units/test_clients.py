import pytest

from otel_cache.wire.clients import program_named_in, session_of


@pytest.mark.parametrize(
    ("user_agent", "program"),
    [
        ("claude-cli/2.1.358 (external, sdk-cli)", "claude-code"),
        ("claude-cli/2.1.358 (external, sdk-py, agent-sdk/0.2.1)", "claude-agent-sdk"),
        ("codex_cli_rs/0.163.0 (Linux)", "codex"),
        ("support-bot/1.8", "support-bot"),
        ("OpenAI/JS 6.1.0", None),
        ("AsyncAnthropic/Python 2.25.0", None),
        ("python-httpx/0.29.0", None),
        ("Go-http-client/2.0", None),
        ("Mozilla/5.0 (X11)", None),
        ("someone@example.com", None),
        ("", None),
    ],
)
def test_a_program_is_named_but_no_library(user_agent, program):
    assert program_named_in({"user-agent": user_agent}) == program


@pytest.mark.parametrize(
    ("headers", "user_id", "session"),
    [
        ({"session-id": "a login"}, None, None),
        ({"session-id": "abc", "user-agent": "codex_exec/1"}, None, "abc"),
        ({"x-claude-code-session-id": "abc"}, "user_1_session_other", "abc"),
        ({}, '{"device_id": "d_session_x", "session_id": "abc"}', "abc"),
        ({}, '{"device_id": "d_session_x"}', None),
        ({}, '{"session_id": {"user": 1}}', None),
        ({}, "{user_session_1", None),
        ({}, "someone@example.com", None),
    ],
)
def test_a_session_is_found_and_nothing_else(headers, user_id, session):
    assert session_of(headers, {"metadata": {"user_id": user_id}}) == session
