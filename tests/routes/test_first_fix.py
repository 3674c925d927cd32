"""Follows docs/first-fix.md."""

import json
import re
import subprocess
import sys

from testbed.groups import package
from testbed.programs import HANG, ROOT

PAGE = (ROOT / "docs" / "first-fix.md").read_text()


def test_the_manuals_first_fix_saves_what_it_says(tmp_path):
    package("langchain_anthropic")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    outputs = []
    for command in re.findall(r"^otel-cache run (.*)", PAGE, re.M):
        words = [sys.executable if word == "python" else word for word in command.split()]
        more = [] if "--json" in words else ["--json", "after.json"]
        run = [sys.executable, "-m", "otel_cache", "run", *more, *words]
        result = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, timeout=HANG)
        assert result.returncode == 0, result.stderr
        outputs.append(" ".join(result.stderr.split()))
    before, after = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("before", "after"))
    assert all(line in outputs[0] for line in re.search(r"```text\n(.*?)```", PAGE, re.S)[1].splitlines())
    saving, hit_rate = before["total"]["cost"] - after["total"]["cost"], after["total"]["hit_rate"]
    assert f"to {hit_rate:.0%}, and the bill falls by the ${saving:.4f}" in PAGE
