"""Keeps the input in the work folder, in pieces: first as texts, and then as calls."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from xxhash import xxh3_128_hexdigest

from otel_cache.fleet.analysis import outline_of
from otel_cache.fleet.inputs.documents import Text
from otel_cache.fleet.inputs.reader import UNREADABLE, Reader
from otel_cache.fleet.inputs.responses import response_of, was_fetched
from otel_cache.fleet.inputs.selection import Selection
from otel_cache.fleet.split.keys import NO_KEYS, Keys, keys_of
from otel_cache.records.record import CallRecord
from otel_cache.report.calls import IncomingCall, Service, conversation_id_of
from otel_cache.sketch.decoding import SketchError, skim

PIECE_BYTES = 2 * 2**20
_BYTES_A_TEXT = 200  # of memory, beside its content

_encode = msgspec.msgpack.Encoder().encode
_decode_texts = msgspec.msgpack.Decoder(list[Text]).decode
_decode_call = msgspec.msgpack.Decoder(tuple[CallRecord, str | None, Service]).decode


class Address(NamedTuple):
    """Of a stored call."""

    piece: int
    position: int
    size: int


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    """A call in the index: all that the plan needs of it."""

    piece: int
    position: int
    size: int
    identity: str | None
    started: float
    answered: float
    ended: float
    service: str | None
    agent: str | None
    labels: int  # how many
    response: str | None  # a hash of its id and counts
    was_fetched: bool
    # The rest is only for a call with a sketch.
    process: str | None = None
    sequence: int | None = None
    prompt: int | None = None
    conversation: int | None = None
    cache: int | None = None  # a hash of the account and the model
    turns: list[int] = []
    sentences: list[int] = []
    prefixes: list[int] = []


def write_texts(texts: Iterable[Text], folder: Path) -> Iterator[int]:
    """Yields each piece's number once it is written."""
    texts = iter(texts)
    for number in itertools.count():
        piece, size = [], 0
        while size < PIECE_BYTES and (text := next(texts, None)):
            piece.append(text)
            size += len(text.content) + _BYTES_A_TEXT
        if not piece:
            return
        texts_path(folder, number).write_bytes(_encode(piece))
        yield number


def texts_path(folder: Path, piece: int) -> Path:
    return folder / f"{piece}.texts"


def _calls_path(folder: Path, piece: int) -> Path:
    return folder / f"{piece}.calls"


def store_calls(
    folder: Path, selection: Selection, by: Sequence[str], piece: int
) -> tuple[int, bytes, Reader]:
    """A worker's task, which is safe to repeat. Returns the piece, and its index as JSON Lines."""
    reader, stored, entries = Reader(selection, by), bytearray(), []
    # Each step takes the whole piece, which is faster than taking each call through all of them.
    found = [
        read
        for text in _decode_texts(texts_path(folder, piece).read_bytes())
        for read in reader.calls_in(text)
    ]
    skimmed = [_skimmed(call) for _, call in found]
    keys = [_keys_of(call) for call in skimmed]
    for (identity, _), call, its_keys in zip(found, skimmed, keys, strict=True):
        try:
            content = _encode(call[:3])
        except OverflowError:
            reader.notes.add(UNREADABLE)
            continue
        entries.append(_entry(identity, call, Address(piece, len(stored), len(content)), its_keys))
        stored += content
    draft = folder / f"{piece}.{os.urandom(8).hex()}"  # a worker that was given up on may still be writing
    draft.write_bytes(stored)
    draft.replace(_calls_path(folder, piece))
    return piece, msgspec.json.Encoder().encode_lines(entries), reader


def load_calls(folder: Path, addresses: Iterable[Address]) -> dict[Address, IncomingCall]:
    calls = {}
    for piece, in_piece in itertools.groupby(sorted(addresses), lambda address: address.piece):
        with _calls_path(folder, piece).open("rb") as file:
            for address in in_piece:
                file.seek(address.position)
                calls[address] = IncomingCall(*_decode_call(file.read(address.size)))
    return calls


def _skimmed(call: IncomingCall) -> IncomingCall:
    if not call.record.sketch:
        return call
    try:
        text, exported = skim(call.record.sketch)
    except SketchError:  # the analysis will say so
        return call
    record = call.record if text is call.record.sketch else call.record._replace(sketch=text)
    return IncomingCall(record, call.excerpt, call.service, exported)


def _keys_of(call: IncomingCall) -> Keys:
    return keys_of(call.exported.sketch, conversation_id_of(call.record)) if call.exported else NO_KEYS


def _entry(identity: str | None, call: IncomingCall, address: Address, keys: Keys) -> Entry:
    record, started = call.record, call.record.start_time
    entry = Entry(
        *address,
        identity and xxh3_128_hexdigest(identity.encode()),
        started,
        started + (record.time_to_first_chunk or record.duration),
        started + record.duration,
        call.service.name,
        record.agent,
        len(record.labels),
        response_of(record),
        was_fetched(record),
    )
    if call.exported and (outline := outline_of(call)):
        sketch, process, sequence, _ = call.exported
        entry.process, entry.sequence = str(process), sequence % 2**63
        entry.prompt, entry.conversation = outline.prompt, outline.conversation
        entry.cache = hash((sketch.account, sketch.model))
        entry.turns, entry.sentences, entry.prefixes = keys
    return entry
