"""Starts the real Collector, Jaeger and Prometheus on loopback, from the files that we ship."""

import contextlib
import functools
import json
import os
import re
import subprocess
import time
import urllib.parse
import urllib.request
from datetime import datetime

import yaml

from testbed.programs import HANG, ROOT, free_port, require

BACKENDS = ROOT / "examples" / "backends"
COLLECTOR_CONFIG = ROOT / "collector-config.yaml"


def program(variable):
    return require(os.environ.get(variable), f"needs {variable}: `source .ci/backends.sh` builds and sets it")


def rules(name):
    """The expressions of a shipped rule file, by the name of the rule or alert."""
    groups = yaml.safe_load((BACKENDS / "prometheus" / name).read_text())["groups"]
    return {rule.get("record") or rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}


def documented(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def dashboard_queries():
    dashboard = json.loads((BACKENDS / "grafana" / "dashboard.json").read_text())
    values = {"__range": "21600s"}
    for variable in dashboard["templating"]["list"]:
        if "current" in variable:
            values[variable["name"]] = variable.get("allValue") or variable["current"]["value"]
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    return [re.sub(r"\$(\w+)", lambda name: values[name[1]], query) for query in queries]


def get(url, **params):
    with urllib.request.urlopen(f"{url}?{urllib.parse.urlencode(params)}", timeout=HANG) as response:
        return response.read().decode()


def retry(check):
    """Repeat `check` until it stops failing, and return its result."""
    deadline = time.monotonic() + HANG
    while True:
        try:
            return check()
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


class Server:
    """A process that is up once `ready_url` answers. It can be started again on the same ports."""

    def __init__(self, command, env, ready_url, log):
        self.command, self.env, self.ready_url, self.log = command, env, ready_url, log

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, env=self.env, stdout=log, stderr=log, cwd=ROOT)
        try:
            retry(self._answers)
        except BaseException:
            self.stop()
            raise

    def _answers(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} exited:\n{self.log.read_text()}")
        get(self.ready_url)

    def stop(self):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(HANG)
        self.process.kill()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()


class Jaeger(Server):
    def __init__(self, folder):
        otlp, ui = free_port(), free_port()
        self.endpoint, self.url = f"127.0.0.1:{otlp}", f"http://127.0.0.1:{ui}"
        env = {
            "JAEGER_OTLP_PORT": str(otlp),
            "JAEGER_UI_PORT": str(ui),
            "JAEGER_QUERY_GRPC_PORT": str(free_port()),
            "OTEL_TRACES_SAMPLER": "always_off",  # Or it sends traces of its own queries to port 4317.
        }
        command = [program("JAEGER_BIN"), "--config", BACKENDS / "jaeger.yaml"]
        super().__init__(command, env, f"{self.url}/api/services", folder / "jaeger.log")

    def spans(self, service, tags=None):
        """Every span of the traces that match, with its tags and its process's as dicts."""
        found = get(f"{self.url}/api/traces", service=service, limit=10_000, tags=json.dumps(tags or {}))
        return [
            {**span, "tags": _pairs(span), "process": _pairs(trace["processes"][span["processID"]])}
            for trace in json.loads(found)["data"]
            for span in trace["spans"]
        ]


def _pairs(owner):
    return {tag["key"]: tag["value"] for tag in owner["tags"]}


class Collector(Server):
    def __init__(self, folder, jaeger, *overlays, **env):
        ports = {name: free_port() for name in ("GRPC", "HTTP", "PROMETHEUS", "TELEMETRY")}
        self.grpc_url = f"http://127.0.0.1:{ports['GRPC']}"
        self.http_url = f"http://127.0.0.1:{ports['HTTP']}"
        self.scrape_target = f"127.0.0.1:{ports['PROMETHEUS']}"
        env |= {f"COLLECTOR_{name}_PORT": str(port) for name, port in ports.items()}
        env["JAEGER_ENDPOINT"] = jaeger.endpoint
        configs = [COLLECTOR_CONFIG, *(BACKENDS / "collector" / name for name in overlays)]
        command = [program("OTELCOL_BIN"), *(f"--config={path}" for path in configs)]
        ready_url = f"http://127.0.0.1:{ports['TELEMETRY']}/metrics"
        super().__init__(command, env, ready_url, folder / "collector.log")

    def start(self):
        self.log.write_text("")
        super().start()

    def _answers(self):
        super()._answers()
        assert "Everything is ready" in self.log.read_text()


class Prometheus(Server):
    """It scrapes every `seconds`, and evaluates half as often. The shipped files say 15 and 30."""

    def __init__(self, folder, collector, seconds=1):
        shipped = BACKENDS / "prometheus"
        config = yaml.safe_load((shipped / "prometheus.yaml").read_text())
        config["global"]["scrape_interval"] = config["global"]["scrape_timeout"] = f"{seconds}s"
        for name in config["rule_files"]:
            rules = yaml.safe_load((shipped / name).read_text())
            for group in rules["groups"]:
                group["interval"] = f"{2 * seconds}s"
            (folder / name).write_text(yaml.safe_dump(rules))
        config["scrape_configs"][0]["static_configs"] = [{"targets": [collector.scrape_target]}]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        command = [
            program("PROMETHEUS_BIN"),
            f"--config.file={folder / 'prometheus.yaml'}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address={address}",
        ]
        super().__init__(command, {}, f"{self.url}/-/ready", folder / "prometheus.log")

    def query(self, promql):
        result = json.loads(get(f"{self.url}/api/v1/query", query=promql))["data"]["result"]
        return [(row["metric"], float(row["value"][1])) for row in result]

    def wait_for_rules(self, *groups):
        """Each group in turn runs from start to end, so all its rules have seen what a query has by now."""

        def has_run(name, since):
            found = json.loads(get(f"{self.url}/api/v1/rules"))["data"]["groups"]
            (started,) = (group["lastEvaluation"] for group in found if group["name"] == name)
            assert datetime.fromisoformat(started).timestamp() > since

        for group in groups:
            retry(functools.partial(has_run, group, time.time()))

    def by(self, label, promql):
        return {labels.get(label): value for labels, value in self.query(promql)}
