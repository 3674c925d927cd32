import subprocess

import pytest
import yaml

from testbed.programs import HANG
from tests.backends.servers import BACKENDS, program

FOLDER = BACKENDS / "prometheus"


@pytest.mark.parametrize(
    "arguments",
    ["check config prometheus.yaml", "test rules rules.test.yaml", "test rules alerts.test.yaml"],
)
def test_promtool_passes(arguments):
    command = [program("PROMTOOL_BIN"), *arguments.split()]
    done = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, timeout=HANG)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_shown_firing_and_quiet():
    (group,) = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"]
    cases = yaml.safe_load((FOLDER / "alerts.test.yaml").read_text())["tests"]
    shown = {(each["alertname"], bool(each["exp_alerts"])) for c in cases for each in c["alert_rule_test"]}
    assert shown == {(rule["alert"], firing) for rule in group["rules"] for firing in (True, False)}
