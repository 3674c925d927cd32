"""Runs programs that export to a Collector, and adds up the usage that their SDK reported."""

import json
import os
import subprocess
import sys
from pathlib import Path

from testbed.programs import HANG, ROOT

CALLER = [sys.executable, Path(__file__).with_name("caller.py")]


def environment(service, collector, provider_url, **more):
    """Built from nothing, so that a developer's keys, proxies and OTEL_* variables stay out."""
    return {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(ROOT),
        "ANTHROPIC_API_KEY": "test",
        "ANTHROPIC_BASE_URL": provider_url,
        "OTEL_SERVICE_NAME": service,
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.http_url,
        **more,
    }


def run(env, *arguments, timeout=HANG):
    done = subprocess.run([*CALLER, *arguments], env=env, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def token_totals(usages):
    """Anthropic-style usage, by the values of `otel_cache.token.type`."""
    fields = {
        "read": "cache_read_input_tokens",
        "write": "cache_creation_input_tokens",
        "uncached": "input_tokens",
    }
    return {kind: sum(usage[field] for usage in usages) for kind, field in fields.items()}
