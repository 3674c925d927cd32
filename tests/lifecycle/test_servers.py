"""A graceful stop of real servers and their workers."""

import signal
import urllib.error
import urllib.request

import pytest

from testbed.programs import HANG, eventually, free_port

PROGRAM = 'otel_cache.instrument(export="otlp"); say("ready")'
UVICORN = "uvicorn program:asgi --host 127.0.0.1 --port {} --lifespan off --timeout-worker-healthcheck 120"
GUNICORN = "gunicorn program:wsgi --bind 127.0.0.1:{} --workers 2 --timeout 120"
# A worker that is still starting misses SIGTERM, so each says when it is ready, even if it imports nothing.
GUNICORN_CONFIG = "import os; post_worker_init = lambda _: os.write(1, b'<serving>')"
CELERY = "celery -A program worker -P prefork -c 2 --without-mingle --without-gossip --without-heartbeat"
TASKS = """
from celery import Celery, signals
app = Celery(broker="memory://")
app.conf.update(broker_transport_options={"polling_interval": 0.05}, worker_prefetch_multiplier=6)
task = app.task(call, name="call", ignore_result=True)

@signals.worker_ready.connect
def send(**_):
    for _ in range(6):
        task.delay()
"""


@pytest.mark.parametrize(
    ("command", "ready", "status"),
    [
        (UVICORN, ("<ready>", 1), -signal.SIGTERM),
        (UVICORN + " --workers 2", ("<ready>", 2), 0),
        (GUNICORN, ("<serving>", 2), 0),
        (GUNICORN + " --preload", ("<serving>", 2), 0),
    ],
    ids=["uvicorn", "uvicorn workers", "gunicorn", "gunicorn preload"],
)
def test_a_web_server(command, ready, status, deployment):
    port = free_port()
    one_id_for_all = {"OTEL_RESOURCE_ATTRIBUTES": "service.instance.id=pod-7"}
    (deployment.folder / "gunicorn.conf.py").write_text(GUNICORN_CONFIG)
    deployment.start(PROGRAM, "-m", *command.format(port).split(), **one_id_for_all)
    deployment.wait_for(*ready)

    def is_answered():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=HANG).close() is None
        except urllib.error.URLError:  # it is not listening yet
            return False

    for _ in range(6):
        eventually(is_answered)
    assert (deployment.terminate(), deployment.saved) == (status, (6, 6))
    assert ("pod-7" in deployment.calls_by_instance) == (command == UVICORN)


def test_celerys_prefork_pool(deployment):
    deployment.start(PROGRAM + TASKS, "-m", *CELERY.split(), C_FORCE_ROOT="1")
    deployment.wait_for("<called>", 6)
    assert (deployment.terminate(), deployment.saved) == (0, (6, 6))
