"""boto3's Bedrock runtime. botocore uses urllib3 itself, so its calls are watched at the client."""

from typing import Any
from urllib.parse import urlsplit

from otel_cache.faults import Guard
from otel_cache.intercept.failures import may_be_billed
from otel_cache.intercept.patching import Seam, argument
from otel_cache.intercept.sending import Sending, current_sending
from otel_cache.intercept.urllib3_body import RawTap
from otel_cache.intercept.watcher import Watcher
from otel_cache.records.exchange import Request, port_of
from otel_cache.runtime.call import Call
from otel_cache.runtime.caller import current_caller
from otel_cache.wire.credentials import lasting
from otel_cache.wire.fields import mapping, name
from otel_cache.wire.routes import find_route
from otel_cache.wire.sse import parse_json

_DESCRIBING = Guard("reading a request")
_IDENTIFYING = Guard("telling AWS accounts apart")
ACTIONS = {
    "Converse": "converse",
    "ConverseStream": "converse-stream",
    "InvokeModel": "invoke",
    "InvokeModelWithResponseStream": "invoke-with-response-stream",
}


def _describe(client: Any, action: str, parameters: object) -> Request | None:
    body = mapping(parameters)
    model = name(body.get("modelId"))
    path = f"/model/{model}/{action}"
    match = find_route("POST", path)
    if match is None or client.meta.service_model.service_name != "bedrock-runtime":
        return None
    if action.startswith("invoke"):
        payload = body.get("body")  # a file is left unread
        body = mapping(parse_json(payload) if isinstance(payload, str | bytes | bytearray) else None)
    url = urlsplit(client.meta.endpoint_url)
    route, port, stream = match.route.for_body(body), port_of(url.scheme, url.port), action.endswith("stream")
    return Request(
        "botocore", "aws.bedrock", route, url.hostname, port, path, model, stream, body, _account(client)
    )


def _account(client: Any) -> str | None:
    with _IDENTIFYING:
        if credentials := client._request_signer._credentials:
            # Not through the property, which may go and refresh them.
            secrets = vars(credentials)
            return lasting(secrets["access_key" if "access_key" in secrets else "_access_key"])
    return None


def _tap(watcher: Watcher, response: Any) -> Any:
    headers = mapping(mapping(response.get("ResponseMetadata")).get("HTTPHeaders"))
    watcher.call.hear_headers(headers)
    payload: Any = response.get("stream") or response.get("body")
    if payload is None:
        watcher.call.hear_event(response)
        watcher.see_end()
    else:
        payload._raw_stream = RawTap(payload._raw_stream, watcher, headers, can_resume=False)
    return response


def _make_api_call(wrapped: Any, client: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    sending = None
    with _DESCRIBING:
        action = ACTIONS.get(argument(args, kwargs, 0, "operation_name"))
        request = action and _describe(client, action, argument(args, kwargs, 1, "api_params"))
        if request and (caller := current_caller()):
            sending = Sending(Call(caller, request))
    if sending is None:
        return wrapped(*args, **kwargs)
    with sending:
        response = wrapped(*args, **kwargs)
    return sending.answered(200, _tap, response)  # botocore raises for any other


def _needs_retry(wrapped: Any, _endpoint: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    will_retry, sending = wrapped(*args, **kwargs), current_sending()
    if will_retry and sending and sending.call.exchange.request.sdk == "botocore":
        with _DESCRIBING:
            failure = argument(args, kwargs, 4, "caught_exception")
            failure = failure or str(argument(args, kwargs, 3, "response")[0].status_code)
            sending.call.has_lost_attempt |= may_be_billed(failure)
    return will_retry


SEAMS = (
    Seam("botocore", ("botocore.endpoint",), {"Endpoint": {"_needs_retry": _needs_retry}}),
    Seam(
        "botocore",
        ("botocore.client",),
        {"BaseClient": {"_make_api_call": _make_api_call}},
        required_in="botocore",
    ),
)
