"""The page, as headless Chromium lays it out and prints it."""

import itertools
import json
import random
import re
import shutil
from pathlib import Path

import pytest

from otel_cache.records.miss import Miss
from otel_cache.records.record import CodeLocation
from otel_cache.report.checks import Checks, Gate
from otel_cache.report.html import as_html
from testbed.programs import require
from tests.analysis.spans import written
from tests.cli.records import call, record, report_of

playwright = pytest.importorskip("playwright.sync_api")
pdfium = pytest.importorskip("pypdfium2")

MARKUP = "</style><img src=x onerror=alert(1)><script>alert(1)</script>" + "w" * 120
# Each line of visible text: [text, node, left, top, right, bottom].
BOXES = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
  for (let number = 0; walker.nextNode(); number++) {
    const node = walker.currentNode, range = new Range();
    if (!node.data.trim() || !node.parentElement.checkVisibility()) continue;
    range.selectNode(node);
    for (const box of range.getClientRects())
      found.push([node.data, number, box.left, box.top, box.right, box.bottom]);
  }
  return found;
}"""


@pytest.fixture(scope="module")
def browser():
    chromium = require(shutil.which("chromium"), "needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser):
    with browser.new_context(offline=True) as context:

        def opened(html, width=1200):
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 800})
            page.set_content(html)
            return page

        yield opened


def crowded(hours):
    """Two services with large sums, long names, and deploys that come close together."""
    dice, calls = random.Random(0), []
    deploys = sorted([0, *dice.sample(range(20, 400), 12), 200, 205, 394])
    for n in range(400):
        version = random.Random(max(start for start in deploys if start <= n)).randbytes(20).hex()
        agent = f"shop.agents.customer_support.Assistant.reply_{n % 5}"
        miss = Miss("tools_changed", "tools[0]", None, None, 10**6, 99.0) if n > 200 and n % 5 else None
        made = record(
            10**7,
            10**6,
            start_time=1.8e9 + n * hours * 9,
            labels={"tenant": f"tenant-{n % 7}-" + "x" * 40},
            agent=agent,
            code=CodeLocation(agent, "/home/ann/shop/agents/customer_support.py", 7),
            cost=1234.5,
            uncached_cost=1000.0,
            time_to_first_chunk=1.2,
            miss=miss,
        )
        calls.append(call(made, f"service-{n % 2}", version, conversation=n % 9))
    return as_html(report_of(calls))


@pytest.mark.parametrize(("width", "hours"), [(390, 0.05), (390, 22), (390, 200), (720, 0.05), (1200, 22)])
def test_no_text_meets_another_or_leaves_the_window(width, hours, show):
    page = show(crowded(hours), width)
    page.evaluate("document.querySelectorAll('details:not(#input .on-screen)').forEach(d => d.open = true)")
    boxes = page.evaluate(BOXES)
    assert len(boxes) > 200 and all(left >= 0 and right <= width for _, _, left, _, right, _ in boxes)
    for (text, node, *one), (other_text, other_node, *other) in itertools.combinations(boxes, 2):
        across, down = (min(one[n + 2], other[n + 2]) - max(one[n], other[n]) for n in (0, 1))
        assert node == other_node or across < 0.5 or down < 4, (text, other_text)
    assert "/home/ann" not in page.content() and "shop/agents/customer_support.py:7" in page.content()


def test_the_page_leads_with_the_fault_and_keeps_labels_as_text(show, analyze, lines, tmp_path):
    name = json.dumps(f"{MARKUP}\x1b\u202e").encode()
    spans = written(tmp_path / "spans", [line.replace(b'"clock"', name) for line in lines])
    analyze(spans, "--html", tmp_path / "page.html")
    page = show((tmp_path / "page.html").read_text(), 390)
    assert page.locator("script, img, link, iframe, [src], [href]:not([href^='#'])").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    first = page.inner_text("section:first-of-type .fault")
    assert first.startswith(rf"{MARKUP}\x1b\u202e: the system prompt changes")
    for words in ("in support 1.1", "Still going on", "Fix: Move the time", "workers.py:"):
        assert words in first
    assert not {"\x1b", "\u202e"} & set(page.content()) and "unmark" not in page.inner_text("body")


def test_the_default_print_has_the_chart_the_money_and_the_advice(show, analyze, deployed, tmp_path):
    report = analyze(deployed, "--html", tmp_path / "page.html").report
    page = show((tmp_path / "page.html").read_text())
    page.emulate_media(color_scheme="dark")
    sheets = pdfium.PdfDocument(page.pdf(format="A4"))
    text = " ".join(" ".join(sheet.get_textpage().get_text_bounded() for sheet in sheets).split())
    amounts = [row[name] for row in report["series"] for name in ("cost", "lost_cost", "avoidable")]
    advised = [item for item in report["what_if"] if item["recommended"] and item["change"] != "all"]
    assert all(f"${amount:.4f}" in text for amount in [*amounts, *(item["saving"] for item in advised)])
    assert advised and all(item["how"] in text for item in advised)
    colours = {
        colour: pixels for pixels, colour in sheets[0].render().to_pil().convert("RGB").getcolors(10**6)
    }
    assert colours[0x3B, 0x82, 0xC4] > 300 and colours[0xD6, 0x45, 0x2F] > 300  # read, and lost
    assert max(colours, key=colours.get) == (255, 255, 255)


@pytest.mark.parametrize("unknown", [call(record(read=None)), call(record(read=500), is_uncompared=True)])
def test_what_is_unknown_is_not_shown_as_zero(unknown, show):
    page = show(as_html(report_of([unknown] * 3)))
    assert page.locator(".tiles b").all_inner_texts() == ["Unknown"] * 4
    assert not re.search(r"\$|lost: |\b0$", page.inner_text(".legend") + page.inner_text("table.costs"), re.M)


def test_the_page_says_how_the_program_and_its_gates_did():
    report, unmet = report_of([record()]), Gate("--max-lost", 0.1, "0.5 of input cost was lost")
    assert "banner" not in as_html(report, Checks(exit_status=0)).partition("</style>")[2]
    page = as_html(report, Checks(exit_status=3, gates=[unmet]))
    assert "exit status was 3" in page and "The gate --max-lost 0.1 is not met: 0.5 of" in page


def test_a_note_does_not_give_the_home_folder_away():
    assert "~/spans is damaged" in as_html(report_of([], [f"{Path.home()}/spans is damaged."]))
