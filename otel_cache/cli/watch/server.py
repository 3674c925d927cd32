"""The routes: OTLP in, and the page and the JSON out."""

import asyncio
import contextlib

from aiohttp import web
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from otel_cache.cli.watch import bodies
from otel_cache.cli.watch.bodies import JSON, LARGEST_BODY, PROTOBUF, Refusal
from otel_cache.cli.watch.worker import Worker, behind
from otel_cache.fleet.inputs.reader import UNREADABLE

_MOST_HELD_BYTES = 2 * LARGEST_BODY  # of all the bodies that are being received or wait for their turn
_LONGEST_UPLOAD = 60  # seconds
_RETRY_AFTER = {"Retry-After": "2"}
_SAFE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Routes:
    def __init__(self, worker: Worker) -> None:
        self._worker, self._held_bytes = worker, 0

    def application(self) -> web.Application:
        application = web.Application(handler_args={"auto_decompress": False})  # we bound what is inflated
        application.add_routes(
            [
                web.post("/v1/traces", self._traces),
                web.get("/", self._page),
                web.get("/report.json", self._json),
            ]
        )
        return application

    async def _page(self, _: web.Request) -> web.Response:
        return web.Response(text=await self._worker.page(), content_type="text/html", headers=_SAFE_HEADERS)

    async def _json(self, _: web.Request) -> web.Response:
        return web.Response(text=await self._worker.document(), content_type=JSON, headers=_SAFE_HEADERS)

    async def _traces(self, request: web.Request) -> web.Response:
        kind = PROTOBUF if request.content_type == PROTOBUF else JSON
        try:
            unreadable = await self._take(request)
        except Refusal as refusal:
            is_passing = refusal.status == 503
            self._worker.warn(f"A request was {'put off' if is_passing else 'refused'}: {refusal}.")
            body = bodies.encoded(Status(message=str(refusal)), kind)
            headers = _RETRY_AFTER if is_passing else None
            return web.Response(status=refusal.status, body=body, content_type=kind, headers=headers)
        answer = ExportTraceServiceResponse()
        if unreadable:
            answer.partial_success.rejected_spans, answer.partial_success.error_message = (
                unreadable,
                UNREADABLE,
            )
        return web.Response(body=bodies.encoded(answer, kind), content_type=kind)

    async def _take(self, request: web.Request) -> int:
        encoding = request.headers.get("Content-Encoding", "").lower()
        if request.content_type not in (PROTOBUF, JSON):
            raise Refusal(415, f"its Content-Type is neither {PROTOBUF} nor {JSON}")
        if encoding not in ("", "identity", "gzip"):
            raise Refusal(415, "its Content-Encoding is not gzip")
        if (request.content_length or 0) > LARGEST_BODY:
            raise bodies.too_large()
        if self._worker.is_full:
            raise behind()
        body = bytearray()
        try:
            await self._receive(request, body)
            return await self._worker.take(
                bodies.spans_in(bytes(body), request.content_type, is_gzipped=encoding == "gzip")
            )
        finally:
            self._held_bytes -= len(body)

    async def _receive(self, request: web.Request, body: bytearray) -> None:
        with contextlib.suppress(TimeoutError, ConnectionError, web.RequestPayloadError):
            async with asyncio.timeout(_LONGEST_UPLOAD):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._held_bytes += len(chunk)
                    if len(body) > LARGEST_BODY:
                        raise bodies.too_large()
                    if self._held_bytes > _MOST_HELD_BYTES:
                        raise behind()
            return
        raise Refusal(503, "its body did not arrive whole")
