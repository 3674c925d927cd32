"""The page, as headless Chromium lays it out."""

import html
import json
import re
import shutil
import subprocess

import pytest

from testbed.programs import require
from tests.analysis.spans import written

MARKUP = "</style><img src=x onerror=alert(1)><script>alert(1)</script>" + "w" * 120
MEASURE = """
<iframe src="page.html" width="%d" height="800"></iframe><pre></pre>
<script>
onload = () => {
  const page = frames[0], all = selector => [...page.document.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    text: page.document.body.innerText,
    foreign: all("script, img, link, iframe, [src], [href]").length,
    overflow: page.document.documentElement.scrollWidth - page.innerWidth,
    sections: all("section").map(section => section.id),
    lost: all("#input .bar").map(bar => bar.querySelector(".lost")?.offsetHeight ?? 0),
    bars: all("#input .bar").map(bar => bar.offsetLeft),
    deploys: all(".deploy").map(deploy => deploy.offsetLeft),
  });
};
</script>
"""


@pytest.mark.parametrize("width", [1200, 390])
def test_the_page_shows_the_report_and_keeps_labels_as_text(width, analyze, lines, tmp_path):
    chromium = require(shutil.which("chromium"), "needs chromium on PATH")
    spans = written(
        tmp_path / "spans", [line.replace(b'"clock"', json.dumps(MARKUP).encode()) for line in lines]
    )
    analyze(spans, "--html", tmp_path / "page.html")
    (tmp_path / "measure.html").write_text(MEASURE % width)
    options = (
        "--headless --no-sandbox --allow-file-access-from-files --disable-background-networking --dump-dom"
    )
    offline = "--host-resolver-rules=MAP * ~NOTFOUND"
    command = [
        chromium,
        *options.split(),
        offline,
        f"--user-data-dir={tmp_path / 'profile'}",
        tmp_path / "measure.html",
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    page = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))

    assert page["sections"] == ["headline", "input", "changes", "causes", "conversations", "rows"]
    assert f"feature={MARKUP}" in page["text"] and page["foreign"] == 0 and page["overflow"] <= 0
    # The clock breaks 11 calls, and the healthy system prompt expires in the hour between the versions.
    assert len(page["bars"]) == 36 and sum(height > 10 for height in page["lost"][12:]) == 12
    assert page["deploys"] == [pytest.approx(page["bars"][12], abs=1)] and "support 1.1" in page["text"]
