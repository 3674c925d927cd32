"""Remakes report.svg from a run of the quickstart's two agents: uv run docs/images/report.py"""

import os
import sys
from pathlib import Path
from xml.sax.saxutils import escape

sys.path.insert(0, str(Path(__file__).absolute().parents[2] / "examples"))

import quickstart
import stand_in

from otel_cache.report.page import Page

CELL, ROW, MARGIN = 9, 20, 22
COLOURS = {"green": "#56d364", "yellow": "#e3b341", "red": "#ff7b72", "cyan": "#76cce0", "dim": "#8b949e"}
FONTS = "ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace"


def draw(span, column, row):
    """Each character is placed by itself and blocks are drawn, so that any font gives the same columns."""
    styles = span.style.split()
    colour = next((COLOURS[style] for style in styles if style in COLOURS), "#e6edf3")
    text, top = span.text.strip(), MARGIN + row * ROW
    left = MARGIN + CELL * (column + span.text.index(text))
    if text[0] in "█▒":
        blocks = len(text) - len(text.lstrip(text[0]))
        paint = colour if text[0] == "█" else "url(#shade)"
        bar = f'<rect x="{left}" y="{top + 2}" width="{blocks * CELL}" height="{ROW - 5}" fill="{paint}"/>'
        rest = span._replace(text=span.text.replace(text[0], " "))
        return bar + (draw(rest, column, row) if rest.text.strip() else "")
    places = " ".join(str(left + CELL * index) for index, letter in enumerate(text) if letter != " ")
    weight = ' font-weight="bold"' if "bold" in styles else ""
    return f'<text x="{places}" y="{top + 15}" fill="{colour}"{weight}>{escape(text.replace(" ", ""))}</text>'


def picture(page):
    width, height = page.width * CELL + 2 * MARGIN, len(page.lines) * ROW + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        f' height="{height}" font-family="{FONTS}" font-size="15">',
        '<pattern id="shade" width="3" height="3" patternUnits="userSpaceOnUse">'
        f'<rect width="2" height="2" fill="{COLOURS["yellow"]}"/></pattern>',
        f'<rect width="{width}" height="{height}" rx="10" fill="#0d1117"/>',
    ]
    for row, line in enumerate(page.lines):
        column = 0
        for span in line:
            if span.text.strip():
                parts.append(draw(span, column, row))
            column += len(span.text)
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    with stand_in.serve() as url:
        calls = quickstart.two_agents(url)
    page = calls._render(Page())
    Path(__file__).with_suffix(".svg").write_text(picture(page), encoding="utf-8")
