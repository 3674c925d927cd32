"""Holds the imports to the table in docs/architecture.md."""

import ast
import graphlib
import re

import pytest

from testbed.programs import ROOT, run_python

SDKS = {
    "openai",
    "anthropic",
    "google",
    "boto3",
    "botocore",
    "mistralai",
    "httpx",
    "httpx2",
    "requests",
    "aiohttp",
}
PURE = {"wire", "billing", "sketch", "cache", "diagnosis", "catalog"}
ANALYSIS = ("advice", "fleet", "report", "cli")
TABLE = (ROOT / "docs/architecture.md").read_text().partition("## Layers")[2].partition("\n## ")[0]
ROWS = [
    re.findall(r"`([\w.]+)`", line.split("|")[1]) for line in TABLE.splitlines() if line.startswith("| `")
]
DEPTH = {part: depth for depth, row in enumerate(ROWS) for part in row}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import hides its direction"
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def imports_under(folder):
    files = (ROOT / folder).rglob("*.py")
    return {".".join(path.relative_to(ROOT).with_suffix("").parts): set(imports_of(path)) for path in files}


IMPORTS = imports_under("otel_cache")


def part_of(module):
    name = module.removeprefix("otel_cache.")
    return name if name in DEPTH else name.partition(".")[0]


def packages(names):
    return {name.partition(".")[0] for name in names}


def test_the_table_has_every_part():
    assert set(DEPTH) == set(map(part_of, IMPORTS))


@pytest.mark.parametrize("part", DEPTH)
def test_a_part_imports_only_from_below(part):
    imported = {name for module, names in IMPORTS.items() if part_of(module) == part for name in names}
    ours = set(map(part_of, imported & IMPORTS.keys())) - {part}
    assert {other for other in ours if DEPTH[other] <= DEPTH[part]} == set()
    assert part not in PURE or "opentelemetry" not in packages(imported)
    assert part == "cli" or not SDKS & packages(imported)


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: names & IMPORTS.keys() for module, names in IMPORTS.items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_instrumenting_loads_nothing_of_the_analysis():
    code = "import otel_cache, sys; otel_cache.instrument(export='console'); print(*sys.modules)"
    loaded = {part_of(name) for name in run_python(code).stdout.split() if name.startswith("otel_cache.")}
    assert "intercept" in loaded
    assert loaded.isdisjoint([*ANALYSIS, "litellm_proxy"])


@pytest.mark.parametrize(
    ("folder", "others"),
    [("tests", {"benchmarks"}), ("benchmarks", {"tests"}), ("testbed", {"tests", "benchmarks"})],
)
def test_tests_and_benchmarks_share_only_the_testbed(folder, others):
    assert not others & packages(set().union(*imports_under(folder).values()))
