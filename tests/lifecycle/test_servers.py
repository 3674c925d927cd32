"""A graceful stop of real servers and their workers."""

import signal
import urllib.error
import urllib.request

import pytest

from testbed.programs import HANG, eventually, free_port

PROGRAM = 'instrument("{}"); say("ready")'
UVICORN = "uvicorn program:asgi --host 127.0.0.1 --port {} --lifespan off --timeout-worker-healthcheck 120"
GUNICORN = "gunicorn program:wsgi --bind 127.0.0.1:{} --workers 2 --timeout 120"
UVICORN_WORKERS = GUNICORN.replace("wsgi", "asgi") + " -k uvicorn.workers.UvicornWorker"
# A worker that is still starting misses SIGTERM, so each says when it is ready, even if it imports nothing.
GUNICORN_CONFIG = "import os; post_worker_init = lambda _: os.write(1, b'<serving>')"
CELERY = "celery -A program worker -P prefork -c 2 --without-mingle --without-gossip --without-heartbeat"
TASKS = """
from celery import Celery, signals
app = Celery(broker="memory://")
app.conf.update(broker_transport_options={"polling_interval": 0.05}, worker_prefetch_multiplier=6)
task = app.task(leave_a_stream_open, name="call", ignore_result=True)

@signals.worker_ready.connect
def send(**_):
    for _ in range(6):
        task.delay()
"""


SERVERS = {
    "uvicorn": (UVICORN, ("<ready>", 1), -signal.SIGTERM),
    "uvicorn workers": (UVICORN + " --workers 2", ("<ready>", 2), 0),
    "gunicorn": (GUNICORN, ("<serving>", 2), 0),
    "gunicorn preload": (GUNICORN + " --preload", ("<serving>", 2), 0),
    "gunicorn uvicorn": (UVICORN_WORKERS, ("startup complete", 2), 0),
    "gunicorn uvicorn preload": (UVICORN_WORKERS + " --preload", ("startup complete", 2), 0),
}


@pytest.mark.parametrize(
    ("server", "providers"),
    [
        ("uvicorn", "ours"),
        ("uvicorn", "theirs"),
        ("uvicorn workers", "ours"),
        ("uvicorn workers", "theirs"),
        ("gunicorn", "ours"),
        ("gunicorn", "theirs"),
        ("gunicorn preload", "ours"),
        ("gunicorn uvicorn", "theirs"),
        ("gunicorn uvicorn preload", "ours"),
    ],
)
def test_a_web_server(server, providers, deployment):
    command, ready, status = SERVERS[server]
    port = free_port()
    one_id_for_all = {"OTEL_RESOURCE_ATTRIBUTES": "service.instance.id=pod-7"}
    (deployment.folder / "gunicorn.conf.py").write_text(GUNICORN_CONFIG)
    deployment.start(PROGRAM.format(providers), "-m", *command.format(port).split(), **one_id_for_all)
    deployment.wait_for(*ready)

    def is_answered():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}", timeout=HANG).close() is None
        except urllib.error.URLError:  # it is not listening yet
            return False

    for _ in range(6):
        eventually(is_answered)
    assert (deployment.terminate(), deployment.saved) == (status, (6, 6))
    assert ("pod-7" in deployment.calls_by_instance) == ((command, providers) == (UVICORN, "ours"))


@pytest.mark.parametrize(
    "setup",
    ["instrument()", "signals.worker_process_init.connect(lambda **_: instrument('theirs'), weak=False)"],
    ids=["ours", "theirs"],
)
def test_celerys_prefork_pool(setup, deployment):
    deployment.start(TASKS + setup + "; say('ready')", "-m", *CELERY.split(), C_FORCE_ROOT="1")
    deployment.wait_for("<called>", 6)
    assert (deployment.terminate(), deployment.saved) == (0, (6, 6))


def test_a_server_that_the_application_stops_ends_no_call(deployment):
    deployment.start("""
        import asyncio, uvicorn
        instrument()

        async def main():
            server = uvicorn.Server(uvicorn.Config(asgi, port=0, lifespan="off"))
            serving = asyncio.create_task(server.serve())
            while not server.started:
                await asyncio.sleep(0.01)
            server.should_exit = True
            await serving

        with otel_cache.capture() as calls:
            stream = call(stream=True)
            asyncio.run(main())
            list(stream)
        assert calls[0].usage.input_tokens
    """)
    assert (deployment.status(), deployment.saved) == (0, (1, 1))
