#!/usr/bin/env bash
# Runs the tests in the environments that the main one cannot be: bash .ci/environments.sh [JOB...]
set -euo pipefail
cd "$(dirname "$0")/.."
TOOLS="${TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/otel-cache-ci}"
VENV="$(mktemp -d)"
trap 'rm -rf "$VENV"' EXIT
SDKS=".[openai,anthropic,google-genai,boto3,mistralai]"
# Packages that pin OpenTelemetry or another of our dependencies.
NEIGHBOURS=(
    pydantic-ai strands-agents google-adk logfire 'litellm[proxy]' crewai
    azure-monitor-opentelemetry aws-opentelemetry-distro splunk-opentelemetry
)

install() {
    local python="$1"
    shift
    uv venv -q --clear --python "$python" "$VENV"
    uv pip install -q --python "$VENV" --group test "$@"
}
run() { "$VENV/bin/pytest" -q -rfE -p no:cacheprovider "$@"; }
lowest() { uv run -q --no-project --python 3.11 python .ci/floors.py "$@"; }
resolve() { uv pip compile -q --python-version 3.11 --no-header --no-annotate "$@" -; }

# Each is held at the newest release that installs alone, since a resolver would otherwise make room with an old one.
neighbours() {
    local neighbour name newest
    for neighbour in "${NEIGHBOURS[@]}"; do
        name="${neighbour%%[*}"
        newest="$neighbour==$(resolve <<<"$neighbour" | sed -n "s/^$name==//p")"
        printf '%s\n' "$newest" '.[otlp,cli]' | resolve | grep '^opentelemetry-sdk==' | sed "s/^/$newest resolves, with /"
    done
}

# The oldest Python, with the lower bound of every dependency and SDK that pyproject.toml declares.
sdk_floors() {
    local pins
    pins="$(lowest openai anthropic google-genai boto3 mistralai)"
    install 3.11 . -r - opentelemetry-distro <<<"$pins"
    # The case left out is opentelemetry-instrument without the distro, which the main environment runs.
    run tests/sdks -k 'not (opentelemetry_instrument and not distro)'
}

# The same bounds under recent SDKs, which the other tests need. OpenTelemetry 1.30 holds mistralai
# back at a release without inline batch results.
floors() {
    local pins
    pins="$(lowest otlp cli cluster watch)"
    install 3.11 "$SDKS" -r - --group workers <<<"$pins"
    run tests/units tests/lifecycle tests/behaviour tests/billing tests/analysis tests/cli/test_report.py \
        --ignore tests/behaviour/test_load.py --ignore tests/analysis/test_backends.py -k 'not mistrals_results'
}

newest_python() {
    [ -x "$TOOLS/python/bin/python3" ] || micromamba create -y -q -p "$TOOLS/python" -c conda-forge python
    "$TOOLS/python/bin/python3" --version
    install "$TOOLS/python/bin/python3" "$SDKS" '.[otlp,cli]' websockets --group workers
    run tests/sdks tests/units tests/lifecycle tests/behaviour --ignore tests/behaviour/test_load.py
}

# Threads that run at once show races that the GIL hides. gRPC, gevent and DuckDB are left out.
free_threaded() {
    local python="$TOOLS/python-free-threaded"
    [ -x "$python/bin/python3" ] || micromamba create -y -q -p "$python" -c conda-forge python-freethreading
    "$python/bin/python3" -VV
    install "$python/bin/python3" "$SDKS" jinja2 rich opentelemetry-exporter-otlp-proto-http websockets
    "$VENV/bin/python" -c 'import otel_cache, sys; otel_cache.instrument(); sys.exit(sys._is_gil_enabled())'
    PYTHON_GIL=0 run tests/behaviour/test_{threads,load,capture,labels}.py tests/lifecycle/test_stopping.py \
        tests/sdks/test_{context,endings,harmless,instrumenting}.py -k 'not gevent'
}

frozen() {
    install 3.11 . pyinstaller
    run -n0 tests/installs/test_frozen.py
}

tracers() {
    install 3.11 "$SDKS" --group tracers
    EXPECT_TRACERS=1 run tests/sdks/test_beside_tracers.py
}

stores() {
    install 3.11 '.[anthropic,otlp,cli]' --group stores
    EXPECT_GROUP=stores run -n0 tests/analysis/test_clickhouse.py
}

beside() {
    install 3.11 '.[openai,otlp]' -r .ci/groups/beside.txt
    EXPECT_GROUP=beside run tests/installs
}

routes() {
    source .ci/llama.sh
    install 3.11 . -r .ci/groups/routes.txt
    EXPECT_GROUP=routes run tests/routes tests/sdks/test_seams.py tests/sdks/test_http_clients.py \
        tests/sdks/test_differential.py
    install 3.11 . -r .ci/groups/routes-pinned.txt
    EXPECT_GROUP=routes-pinned run tests/routes
    install 3.11 . -r .ci/groups/routes-apart.txt
    EXPECT_GROUP=routes-apart run tests/routes/test_switches.py
}

proxy() {
    install 3.11 '.[otlp,cli]' 'litellm[proxy]'
    EXPECT_GROUP=proxy run -n0 tests/gateways/test_litellm_proxy.py
}

[ $# -gt 0 ] || set -- neighbours sdk_floors floors newest_python free_threaded frozen tracers stores beside routes proxy
for job in "$@"; do
    printf '\n== Environment: %s\n' "$job"
    "$job"
done
