"""Runs the docs' Python and the quickstart, and follows the docs' links."""

import re

import pytest
import stand_in

import otel_cache
from testbed.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = rf"^```{language}\n(.*?)^```"
    return [
        pytest.param(code, id=page.name)
        for page in PAGES
        for code in re.findall(pattern, page.read_text(), re.S | re.M)
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_a_snippet_runs(code, monkeypatch):
    import quickstart

    with stand_in.serve() as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        exec(code, {"otel_cache": otel_cache, "run_agent": lambda: quickstart.openai_search(url)})


@pytest.mark.parametrize("code", blocks("toml"))
def test_a_price_file_loads(code, tmp_path):
    (tmp_path / "prices.toml").write_text(code)
    otel_cache.instrument(prices=tmp_path / "prices.toml")
    assert otel_cache.OtelCacheInstrumentor().is_instrumented_by_opentelemetry


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
