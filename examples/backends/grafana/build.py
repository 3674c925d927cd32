"""Writes dashboard.json from Grafana's published types: `python examples/backends/grafana/build.py`."""

from pathlib import Path
from typing import Any

from grafana_foundation_sdk.builders import bargauge, common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BarGaugeDisplayMode, StackingMode, VizOrientation
from grafana_foundation_sdk.models.dashboard import (
    DataSourceRef,
    FieldColorModeId,
    VariableOption,
    VariableRefresh,
)

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
FILTERS = {"job": "Service", "service_version": "Version", "feature": "Feature", "tenant": "Tenant"}
SHARE, MONEY, COUNT = "percentunit", "currencyUSD", "short"
RANGE, WINDOW = "$__range", "$window"
BLUE = dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("blue")


def steps(rule: str, period: str, where: str = "") -> str:
    matchers = [*(f'{label}=~"${label}"' for label in FILTERS), *filter(None, [where])]
    return f"sum_over_time(otel_cache:{rule}:increase30s{{{', '.join(matchers)}}}[{period}])"


def total(rule: str, period: str, by: str = "", where: str = "") -> str:
    return f"sum by ({by}) ({steps(rule, period, where)})"


def watched(counter: str, period: str, by: str) -> str:
    """A counter of `otel-cache watch`, which has no feature or tenant to filter by."""
    where = f'otel_cache_counter="{counter}", job=~"$job", service_version=~"$service_version"'
    return f"sum by ({by}) (sum_over_time(otel_cache:fleet:increase30s{{{where}}}[{period}]))"


def share(part: str, whole: str) -> str:
    """0 where the part has no series, and nothing where there was no traffic."""
    return f"({part} or 0 * {whole}) / ({whole} > 0)"


def hit_rate(period: str, by: str = "") -> str:
    return share(
        total("input_tokens", period, by, 'otel_cache_token_type="read"'), total("input_tokens", period, by)
    )


def merged_share() -> str:
    marks = ('otel_cache_overflow="true"', 'otel_metric_overflow="true"', 'tenant="_other"')
    merged = " or ".join(steps("cost", RANGE, mark) for mark in marks)
    return share(f"sum({merged})", total("cost", RANGE))


def panel(builder: Any, title: str, description: str, unit: str) -> Any:
    return builder.title(title).description(description).unit(unit).datasource(SOURCE)


def figure(title: str, description: str, unit: str, expression: str) -> Any:
    query = prometheus.Dataquery().ref_id("A").expr(expression).instant()
    value = common.ReduceDataOptions().calcs(["lastNotNull"])
    builder = stat.Panel().span(4).height(4).color_scheme(BLUE).reduce_options(value).with_target(query)
    return panel(builder, title, description, unit)


def lines(title: str, description: str, unit: str, by_legend: dict[str, str], stacked: bool = False) -> Any:
    builder = timeseries.Panel().span(8).height(8).legend(common.VizLegendOptions().show_legend(True))
    for ref_id, (legend, expression) in zip("AB", by_legend.items(), strict=False):
        builder.with_target(
            prometheus.Dataquery().ref_id(ref_id).expr(expression).legend_format(legend).range()
        )
    if stacked:
        builder.fill_opacity(40).stacking(common.StackingConfig().mode(StackingMode.NORMAL))
    return panel(builder.min(0), title, description, unit)


def bars(title: str, description: str, unit: str, legend: str, expression: str) -> Any:
    query = (
        prometheus.Dataquery().ref_id("A").expr(f"sort_desc({expression})").legend_format(legend).instant()
    )
    builder = bargauge.Panel().span(6).height(8).color_scheme(BLUE).min(0).with_target(query)
    builder.orientation(VizOrientation.HORIZONTAL).display_mode(BarGaugeDisplayMode.BASIC)
    return panel(
        builder.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"])), title, description, unit
    )


def panels() -> list[Any]:
    version, version_legend = "job, service_version", "{{job}} {{service_version}}"
    reason, model = "otel_cache_miss_reason", "gen_ai_request_model"
    hits = total("calls", RANGE, where='otel_cache_outcome="hit"')
    measured = total("calls", RANGE, where='otel_cache_outcome=~"hit|write|miss"')
    unpriced = 'otel_cache_cost_source="unpriced", otel_cache_outcome!="no_usage"'
    in_window = "Over the window before each point."
    return [
        figure(
            "Token hit rate", "Tokens read from the cache, over all input tokens.", SHARE, hit_rate(RANGE)
        ),
        figure(
            "Call hit rate",
            "Hits, over the calls whose provider reports caching.",
            SHARE,
            share(hits, measured),
        ),
        figure("Cost", "Models without a price are left out.", MONEY, total("cost", RANGE)),
        figure(
            "Saved",
            "Against the same calls without caching, after write fees.",
            MONEY,
            total("savings", RANGE),
        ),
        figure(
            "Lost to misses",
            "The extra cost of input that was sent before and billed again.",
            MONEY,
            total("lost_cost", RANGE),
        ),
        figure(
            "Cost in _other",
            "The share that is past the limit on series. Above 0, totals by label are too low.",
            SHARE,
            merged_share(),
        ),
        lines(
            "Money lost per $window",
            "By miss reason.",
            MONEY,
            {"{{otel_cache_miss_reason}}": total("lost_cost", WINDOW, reason)},
            stacked=True,
        ),
        lines(
            "Share of spend lost, by service and version",
            in_window,
            SHARE,
            {version_legend: share(total("lost_cost", WINDOW, version), total("cost", WINDOW, version))},
        ),
        lines(
            "Token hit rate by service and version",
            in_window,
            SHARE,
            {version_legend: hit_rate(WINDOW, version)},
        ),
        bars(
            "Money lost by service and version",
            "Over the whole range.",
            MONEY,
            version_legend,
            total("lost_cost", RANGE, version),
        ),
        bars(
            "Money lost by reason",
            "Over the whole range.",
            MONEY,
            "{{otel_cache_miss_reason}}",
            total("lost_cost", RANGE, reason),
        ),
        bars(
            "Cost by tenant",
            "The ten highest.",
            MONEY,
            "{{tenant}}",
            f"topk(10, {total('cost', RANGE, 'tenant')})",
        ),
        bars(
            "Calls to models without a price",
            "Add these to the prices setting.",
            COUNT,
            "{{gen_ai_request_model}}",
            total("calls", RANGE, model, unpriced),
        ),
        lines(
            "Token hit rate by feature", in_window, SHARE, {"{{feature}}": hit_rate(WINDOW, "feature")}
        ).span(12),
        lines(
            "Token hit rate by model", in_window, SHARE, {"{{gen_ai_request_model}}": hit_rate(WINDOW, model)}
        ).span(12),
        lines(
            "Input tokens per $window",
            "Read from the cache, written to it, or neither.",
            COUNT,
            {"{{otel_cache_token_type}}": total("input_tokens", WINDOW, "otel_cache_token_type")},
            stacked=True,
        ),
        lines(
            "Calls per $window",
            "By outcome.",
            COUNT,
            {"{{otel_cache_outcome}}": total("calls", WINDOW, "otel_cache_outcome")},
            stacked=True,
        ),
        lines(
            "Cost per $window",
            "The gap between the lines is the saving.",
            MONEY,
            {"with caching": total("cost", WINDOW), "without": total("uncached_cost", WINDOW)},
        ),
    ]


def watch_panels() -> list[Any]:
    agent, agent_legend = (
        "job, service_version, otel_cache_agent",
        "{{job}} {{service_version}} {{otel_cache_agent}}",
    )
    cause = f"{agent}, otel_cache_miss_reason, otel_cache_miss_location"
    cause_legend = agent_legend + ": {{otel_cache_miss_reason}} {{otel_cache_miss_location}}"
    needs = "From otel-cache watch, which compares all processes. Feature and Tenant do not filter it."
    lost_share = share(watched("lost_cost", WINDOW, agent), watched("input_cost", WINDOW, agent))
    costliest = f"topk(10, {watched('lost_cost', RANGE, cause)})"
    over_time = {cause_legend: watched("lost_cost", WINDOW, cause)}
    return [
        bars("The costliest causes", needs, MONEY, cause_legend, costliest).span(8),
        lines("Money lost per $window, by cause", needs, MONEY, over_time, stacked=True),
        lines("Share of input cost lost, by agent", needs, SHARE, {agent_legend: lost_share}),
    ]


def variables() -> list[Any]:
    filters = [
        dashboard.QueryVariable(label)
        .label(title)
        .datasource(SOURCE)
        .query(f'label_values({{__name__=~"otel_cache:(calls|fleet):increase30s"}}, {label})')
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .all_value(".*")
        .current(VariableOption(text="All", value="$__all"))
        for label, title in FILTERS.items()
    ]
    source = dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
    window = dashboard.IntervalVariable("window").label("Window").values("5m,15m,1h,6h,1d")
    return [source, *filters, window.current(VariableOption(text="5m", value="5m"))]


def as_json() -> str:
    board = dashboard.Dashboard("Prompt cache").uid("otel-cache").tags(["otel_cache"])
    board.description("Needs the recording rules in examples/backends/prometheus/rules.yaml.")
    board.time("now-6h", "now").refresh("1m").variables(variables())
    for number, each in enumerate([*panels(), *watch_panels()], start=1):
        board.with_panel(each.id(number))
    return str(JSONEncoder(sort_keys=True, indent=2).encode(board.build())) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("dashboard.json").write_text(as_json())
