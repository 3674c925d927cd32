"""A provider that answers in every format, and keeps its own ledger of what it billed."""

import json

from testbed import formats
from testbed.answers import as_json
from testbed.server import Server


class Provider(Server):
    """A prompt that it has seen before is read from its cache. No two bills are alike."""

    def __init__(self, streams_usage_unasked=False):
        super().__init__(self._respond)
        self.ledger, self._seen, self._streams_usage_unasked = [], set(), streams_usage_unasked

    def _respond(self, sent):
        if sent.path == "/token":  # Google's
            return as_json({"access_token": "token", "expires_in": 3600})
        if not formats.is_model_call(sent):
            return as_json({}, 404)
        prompt = json.dumps({key: value for key, value in sent.body.items() if key != "stream_options"})
        size, number = len(prompt) // 4, len(self.ledger)
        cacheable = size // 64 * 64
        read, write = (cacheable, 0) if prompt in self._seen else (0, cacheable)
        self._seen.add(prompt)
        self.ledger.append(formats.Bill(size, read, write, 50 + number))
        return formats.answer(
            sent, self.ledger[-1], f"id-{number}", streams_usage_unasked=self._streams_usage_unasked
        )

    @property
    def counts(self):
        return [(bill.input, bill.read, bill.output) for bill in self.ledger]
