"""Who ordered work that is billed when its result is fetched."""

from dataclasses import replace
from typing import NamedTuple

from otel_cache.records.exchange import Exchange
from otel_cache.records.record import CodeLocation, Labels


class Origin(NamedTuple):
    model: str | None
    model_behind: str | None
    labels: Labels
    span_labels: Labels
    code: CodeLocation | None
    agent: str | None
    framework: str | None
    completion_window: str | None
    asked_tier: str | None
    asked_lifetime: str | None

    @classmethod
    def of(cls, order: Exchange) -> "Origin":
        return cls(
            order.request.model,
            order.model_behind,
            order.labels,
            order.span_labels,
            order.code,
            order.agent,
            order.framework,
            order.reply.completion_window,
            order.reply.asked_tier,
            order.reply.asked_lifetime,
        )

    def restore(self, fetch: Exchange) -> Exchange:
        """The fetch, as if whoever ordered the work had made it."""
        fetch.reply.completion_window = self.completion_window
        fetch.reply.asked_tier, fetch.reply.asked_lifetime = self.asked_tier, self.asked_lifetime
        return replace(
            fetch,
            request=fetch.request._replace(model=self.model),
            model_behind=self.model_behind,
            labels=self.labels,
            span_labels=self.span_labels,
            code=self.code,
            agent=self.agent,
            framework=self.framework,
        )
