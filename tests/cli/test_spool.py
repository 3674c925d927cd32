import contextlib

import pytest

from otel_cache.cli.run import spool
from otel_cache.diagnosis.live import NO_DIAGNOSIS
from otel_cache.records.miss import Miss
from otel_cache.records.notes import Notes
from otel_cache.records.record import CodeLocation
from tests.cli.records import record

CALL = record(miss=Miss("expired", lost_tokens=1, also=("not_marked",)), code=CodeLocation("f", "app.py", 3))


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def reader(tmp_path, notes):
    with contextlib.closing(spool.Reader(str(tmp_path), notes, show_text=False)) as reader:
        yield reader


@pytest.fixture
def writer(tmp_path, reader):
    return spool.Writer(str(tmp_path))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_calls_and_notes_arrive_once(reader, writer, notes):
    for _ in range(2):
        writer.hear(CALL, NO_DIAGNOSIS)
        writer.note("xai-sdk is not seen.")
    assert [(heard.record.miss, heard.record.code) for heard in reader.drain()] == [
        (CALL.miss, CALL.code)
    ] * 2
    assert notes == ["xai-sdk is not seen."] and not list(reader.drain())


def test_it_is_bounded_while_nobody_reads_it(tmp_path, monkeypatch, reader, writer, notes):
    monkeypatch.setattr(spool, "MOST_WAITING", 100_000)
    for _ in range(1000):
        writer.hear(record(labels={"user": "x" * 100_000}), NO_DIAGNOSIS)
    assert size_of(tmp_path) < 102_000
    assert 100 < len(list(reader.drain())) < 1000 and "Some calls are missing" in notes[0]


def test_disk_is_given_back_and_a_slow_writer_loses_nothing(tmp_path, monkeypatch, reader, writer):
    monkeypatch.setattr(spool, "RENEW_AFTER", 1)
    writer.hear(CALL, NO_DIAGNOSIS)
    line = (tmp_path / "calls").read_bytes()
    with (tmp_path / "calls").open("ab") as opened_before_the_renewal:
        assert len(list(reader.drain())) == 1 and size_of(tmp_path) < 100
        opened_before_the_renewal.write(line)
    writer.hear(CALL, NO_DIAGNOSIS)
    assert len(list(reader.drain())) == 2


def test_a_line_that_was_cut_short_spoils_no_other(tmp_path, reader, writer, notes):
    (tmp_path / "calls").write_text('\n[["chat", "open')
    assert not list(reader.drain()) and not notes
    writer.hear(CALL, NO_DIAGNOSIS)
    assert len(list(reader.drain())) == 1 and "could not be read" in notes[0]
