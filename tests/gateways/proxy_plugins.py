"""What the proxy under test loads: keys with no database, a callback of the user's, and a fence."""

import socket

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import UserAPIKeyAuth

handler = CustomLogger()


async def authenticate(request, api_key):
    """A key is `sk-SECRET-TEAM`."""
    team = api_key.rpartition("-")[2]
    special = {
        "nobody": {},
        "unnamed": {"team_id": "id-7", "key_alias": api_key},
        "login": {"team_alias": team, "key_alias": "cli-session-SECRET", "is_session_token": True},
        "described": {"team_alias": team, "metadata": {"agent": "triage", "note": "SECRET"}},
    }
    usual = {"team_id": f"id-{team}", "team_alias": team, "key_alias": f"{team}-key"}
    return UserAPIKeyAuth(api_key=api_key, user_id="SECRET-user", **special.get(team, usual))


def allow_only_loopback():
    look_up = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise socket.gaierror("only loopback is allowed")
        return look_up(host, *arguments, **options)

    socket.getaddrinfo = guarded
