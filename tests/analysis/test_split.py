"""Shards give the verdicts of one analysis, and every engine gives the same report."""

import contextlib
import os
import signal
import subprocess
import sys
import threading

import pytest

from otel_cache.fleet.analysis import Result
from otel_cache.fleet.split import pieces, plan
from testbed.analysis import splitting
from testbed.programs import HANG, eventually, free_port
from tests.analysis.spans import written

FAULTY = ["clock in the system prompt", "sliding window", "slow turns", "transcript in one message"]
FAULTY += ["call ids made anew", "tools in each process own order", "ticket before the instructions"]


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    lines = splitting.lines_of(splitting.workloads("messages", FAULTY))
    return written(tmp_path_factory.mktemp("faulty") / "spans", lines)


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(plan, "CALLS_A_SHARD", 8)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100_000)


def test_lasting_faults_keep_their_verdicts_and_their_advice(faulty):
    whole, split = splitting.unsplit([faulty]), splitting.in_shards([faulty], 8)
    found = splitting.difference(whole, split)
    assert split.batches > 20 and split.analysed < 1.5 * whole.analysed
    assert (found.reasons, found.advice) == ([], set()) and found.saving < 0.01


def test_every_scenario_keeps_its_verdicts_and_its_advice(tmp_path):
    path = written(tmp_path / "spans", splitting.lines_of(splitting.scenarios("messages")))
    found = splitting.difference(splitting.unsplit([path]), splitting.in_shards([path], 8))
    assert (found.reasons, found.advice) == ([], set()) and found.saving < 0.01


def test_a_conversation_that_is_cut_keeps_its_verdicts(faulty, monkeypatch):
    monkeypatch.setattr(plan, "LONGEST_CONVERSATION", 4)
    split = splitting.in_shards([faulty], 8)
    changed = splitting.difference(splitting.unsplit([faulty]), split).reasons
    # Turns that are joined into one text show as such only from the third on.
    assert split.batches > 30 and {series.agent for (*_, series), *_ in changed} <= {
        "transcript in one message"
    }


def test_a_small_input_is_one_shard(faulty):
    whole, split = splitting.unsplit([faulty]), splitting.in_shards([faulty])
    assert split == whole


def test_calls_before_the_period_warm_every_shard(faulty, analyze, request):
    whole = analyze(faulty, "--since", "2027-01-04T09:00:22").report["total"]
    request.getfixturevalue("small_parts")
    split = analyze(faulty, "--since", "2027-01-04T09:00:22").report["total"]
    assert 100 < split["calls"] < 200 and split == whole


def test_jobs_change_nothing(faulty, analyze, small_parts, tmp_path):
    damaged = written(tmp_path / "spans", [line + b"?\n" for line in faulty.read_bytes().splitlines(True)])
    one, *others = (analyze(damaged, *jobs) for jobs in (("--jobs", 1), ("--jobs", 2), ()))
    assert one.calls == 260 and "So were 259 more" in one.out and others == [one, one]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and its two workers."""
    port, processes = free_port(), []
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path / "dask"]
    with contextlib.ExitStack() as stack:
        for arguments in (["scheduler", "--port", str(port)], worker, worker):
            command = [sys.executable, "-m", "dask", *arguments, *local]
            processes.append(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].kill)
        with pytest.importorskip("distributed").Client(address, timeout=HANG, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=HANG)
        yield address, processes[1:]


def test_a_cluster_changes_nothing_although_a_worker_is_killed(
    faulty, analyze, small_parts, cluster, tmp_path
):
    (address, workers), merge, merged = cluster, Result.merge, []

    def merge_and_kill(whole, part):
        merge(whole, part)
        merged.append(part)
        if len(merged) == 8:
            # While it is stopped, it is given tasks that it will never finish.
            workers[0].send_signal(signal.SIGSTOP)
            threading.Timer(0.5, workers[0].kill).start()

    expected = analyze(faulty, "--jobs", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Result, "merge", merge_and_kill)
        assert analyze(faulty, "--cluster", address, "--work-dir", tmp_path / "work") == expected
    assert len(merged) > 20 and workers[0].wait(HANG) == -signal.SIGKILL
    assert list((tmp_path / "work").iterdir()) == []


def test_a_cluster_that_is_not_there(faulty, analyze):
    with pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        result = analyze(faulty, "--cluster", f"127.0.0.1:{free_port()}")
    assert result.status == 2 and "cannot reach a Dask scheduler" in result.err


def test_a_work_folder_that_cannot_be_made(faulty, analyze):
    result = analyze(faulty, "--work-dir", faulty / "work")
    assert result.status == 2 and "--work-dir" in result.err


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_command_that_is_stopped_leaves_no_file(number, faulty, tmp_path):
    command = [sys.executable, "-m", "otel_cache", "analyze", "-", "--jobs", "2", "--work-dir", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(faulty.read_bytes() * (3 * pieces.PIECE_BYTES // os.path.getsize(faulty)))
        eventually(lambda: list(tmp_path.rglob("*.calls")))
        process.send_signal(number)
        assert (process.wait(HANG), process.stderr.read()) == (128 + number, b"")
    assert list(tmp_path.iterdir()) == []
