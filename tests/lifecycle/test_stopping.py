"""However a process ends, its calls are exported, and it ends as it would have without us."""

import signal
import socket

import pytest

KILLED = -signal.SIGTERM
INSTRUMENT = 'otel_cache.instrument(export="otlp")\n'
OWN_PROVIDERS = """
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider, export as metric_export
from opentelemetry.sdk.trace import TracerProvider, export as span_export
from opentelemetry import metrics, trace
otel_cache.instrument()
trace.set_tracer_provider(TracerProvider())
trace.get_tracer_provider().add_span_processor(span_export.BatchSpanProcessor(OTLPSpanExporter()))
metrics.set_meter_provider(MeterProvider([metric_export.PeriodicExportingMetricReader(OTLPMetricExporter())]))
"""


@pytest.mark.parametrize("setup", [INSTRUMENT, OWN_PROVIDERS], ids=["export", "own providers"])
def test_sigterm_saves_finished_calls_and_open_streams(setup, deployment):
    deployment.start(setup + "call(2); stream = call(stream=True); next(stream); idle()")
    assert (deployment.terminate(), deployment.saved) == (KILLED, (3, 3))


@pytest.mark.parametrize(
    ("ending", "status", "handler_first"),
    [
        ("sys.exit(7)", 7, True),
        ("os._exit(8)", 8, False),
        ("signal.signal(signal.SIGTERM, previous); signal.raise_signal(signal.SIGTERM)", KILLED, True),
        (
            "signal.signal(signal.SIGTERM, signal.SIG_DFL); os.kill(os.getpid(), signal.SIGTERM)",
            KILLED,
            False,
        ),
    ],
)
def test_the_applications_handler_decides_how_it_ends(ending, status, handler_first, deployment):
    handler = f"""
def handle(*arguments):
    if callable(previous):
        previous(*arguments)
    call()
    {ending}
assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
previous = signal.signal(signal.SIGTERM, handle)
"""
    setup = handler + INSTRUMENT if handler_first else INSTRUMENT + handler
    deployment.start(setup + "call(); assert signal.getsignal(signal.SIGTERM) is handle; idle()")
    assert (deployment.terminate(), deployment.saved) == (status, (2, 2))


def test_a_signal_that_interrupts_the_holder_of_a_lock(deployment):
    # A histogram calls min() under a lock that collecting needs too. The signal is raised right there.
    deployment.start("""
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
        from opentelemetry.sdk.metrics import MeterProvider, export
        provider = MeterProvider([export.PeriodicExportingMetricReader(OTLPMetricExporter())])
        otel_cache.instrument(export="otlp", meter_provider=provider)
        call(2)
        histogram = provider.get_meter("application").create_histogram("work")

        def signal_under_a_lock(frame, event, function):
            if event == "c_call" and function is min and "aggregation" in frame.f_code.co_filename:
                sys.setprofile(None)
                say("signalled")
                exec("signal.raise_signal(signal.SIGTERM)", frame.f_globals, {"signal": signal})

        sys.setprofile(signal_under_a_lock)
        histogram.record(1)
        idle()
    """)
    assert (deployment.status(), deployment.saved) == (KILLED, (2, 2))
    assert "<signalled>" in deployment.log


def test_instrumenting_off_the_main_thread(deployment):
    deployment.start("""
        thread = threading.Thread(target=otel_cache.instrument, kwargs={"export": "otlp"})
        thread.start(); thread.join()
        call(); idle()
    """)
    assert (deployment.terminate(), deployment.saved) == (KILLED, (1, 1))


def test_sigterm_under_gevent(deployment):
    deployment.start(INSTRUMENT + "call(); idle()", "-m", "gevent.monkey", "program.py")
    assert (deployment.terminate(), deployment.saved) == (KILLED, (1, 1))


def test_children_are_saved_and_can_always_be_terminated(deployment):
    deployment.start(f"""
        import multiprocessing
        {INSTRUMENT}
        call(3)
        fork = multiprocessing.get_context("fork")
        for _ in range(20):
            child = fork.Process(target=time.sleep, args=(600,))
            child.start(); child.terminate(); child.join()
            assert child.exitcode == -signal.SIGTERM
        with fork.Pool(1) as pool:  # leaving the block terminates the worker
            pool.apply(call, (2,))
        child = fork.Process(target=call)
        child.start(); child.join()
    """)
    assert (deployment.status(), deployment.spans) == (0, 6)
    assert sorted(deployment.calls_by_instance.values()) == [1, 2, 3]


def test_a_collector_that_never_answers_delays_but_does_not_stop_the_end(deployment):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        deployment.start(
            INSTRUMENT
            + "otel_cache.telemetry.at_exit.IDLE_SECONDS = 0.3; call(); otel_cache.flush(0.05); idle()",
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{silent.getsockname()[1]}",
            OTEL_EXPORTER_OTLP_TIMEOUT="3600",
        )
        assert deployment.terminate() == KILLED


def test_flush_saves_calls_from_a_kill(deployment):
    deployment.start(
        INSTRUMENT + "call(2); otel_cache.flush(30); call(); os.kill(os.getpid(), signal.SIGKILL)"
    )
    assert (deployment.status(), deployment.saved) == (-signal.SIGKILL, (2, 2))


def test_uninstrument_gives_back_what_was_replaced(deployment):
    deployment.start("""
        import pickle
        before = signal.signal, signal.getsignal, os._exit
        otel_cache.instrument(export="otlp")
        assert pickle.loads(pickle.dumps(os._exit)) is os._exit is not before[2]
        call()
        otel_cache.uninstrument()
        assert (signal.signal, signal.getsignal, os._exit) == before
        assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        os.waitpid(os.fork() or os._exit(0), 0)
        idle()
    """)
    assert (deployment.terminate(), deployment.saved) == (KILLED, (1, 1))
