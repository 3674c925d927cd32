"""Batches of OpenAI, Anthropic, Gemini, Mistral and xAI: the jobs, and their results."""

from otel_cache.records.usage import NO_USAGE, Usage
from otel_cache.wire import chat, gemini, messages, responses
from otel_cache.wire.base import Format, Route
from otel_cache.wire.fields import Json, items, mapping, name
from otel_cache.wire.reply import BatchJob, Reply

_OPENAI_STYLE = {
    "chat.completion": chat.CHAT,
    "text_completion": chat.COMPLETIONS,
    "response": responses.RESPONSES,
}
# The operation of a result, by the format that read it, where that is not a chat.
OPERATIONS = {chat.COMPLETIONS: "text_completion", gemini.GEMINI: "generate_content"}


def _absorb_job(reply: Reply, job: Json) -> None:
    _note_job(reply, job)
    if reply.jobs:
        # Mistral gives the same results inline and in the file.
        reply.results_source = reply.jobs[-1].output_file or reply.jobs[-1].id
    for result in (*items(job.get("outputs")), *_inlined(job)):
        _absorb_result(reply, mapping(result))
    for result in map(mapping, items(job.get("results"))):  # one page of xAI's
        answer = mapping(mapping(result.get("batch_result")).get("response")).get("chat_get_completion")
        _add(reply, chat.CHAT, mapping(answer), result.get("batch_request_id"))


def _absorb_list(reply: Reply, page: Json) -> None:
    for job in items(page.get("data") or page.get("operations")):
        _note_job(reply, mapping(job))


def _note_job(reply: Reply, job: Json) -> None:
    if job_id := _last_segment(job.get("id") or job.get("batch_id") or job.get("name")):
        output_file = job.get("output_file_id") or job.get("output_file") or _output(job).get("responsesFile")
        reply.jobs += (BatchJob(job_id, _last_segment(output_file)),)


def _output(job: Json) -> Json:
    """A finished Gemini job has its output twice."""
    return mapping(job.get("response")) or mapping(mapping(job.get("metadata")).get("output"))


def _inlined(job: Json) -> list[Json] | tuple[Json, ...]:
    return items(mapping(_output(job).get("inlinedResponses")).get("inlinedResponses"))


def _last_segment(value: object) -> str | None:
    return (name(value) or "").rpartition("/")[2] or None


def _absorb_line(reply: Reply, line: Json) -> None:
    if not _absorb_result(reply, line) and reply.results_seen == 1:
        reply.is_unreadable = True  # some other file, such as the batch's input or a log of responses


def _absorb_result(reply: Reply, result: Json) -> bool:
    """Whether this is shaped like the result of a request for text, be it a failure."""
    reply.results_seen += 1
    key, response = result.get("custom_id") or result.get("key"), mapping(result.get("response"))
    if "custom_id" in result and "result" in result:
        _add(reply, messages.MESSAGES, mapping(mapping(result["result"]).get("message")), key)
    elif "custom_id" in result and "body" in response:
        body = mapping(response["body"])
        wire = _OPENAI_STYLE.get(name(body.get("object")) or "", chat.CHAT if "choices" in body else None)
        if wire is None:
            return "usage" not in body  # embeddings and images are not counted
        _add(reply, wire, body, key)
    elif "usageMetadata" in response and "embedding" not in response:
        _add(reply, gemini.GEMINI, response, key)
    else:
        return bool(result.get("error") or result.get("status") or response.get("status_code"))
    return True


def _add(reply: Reply, wire: Format, body: Json, key: object) -> None:
    result = Reply()
    wire.absorb(result, body)
    if result.usage:  # a request that failed, expired or was cancelled has none, and is not billed
        result.result_key = (name(key), result.id) if key or result.id else reply.results_seen
        reply.results.append((wire, result))


def _no_usage(_reply: Reply, _known_provider: bool) -> Usage:
    """A job's own totals repeat those of its results."""
    return NO_USAGE


SUBMISSION = Format("batch_submission", _note_job, _no_usage)
JOB = Format("batch", _absorb_job, _no_usage)
JOB_LIST = Format("batch_list", _absorb_list, _no_usage)
RESULT_LINES = Format("batch_results", _absorb_line, _no_usage, json_lines=True)
FORMATS = (SUBMISSION, JOB, JOB_LIST, RESULT_LINES)


def _route(method: str, path: str, wire: Format, vendor: str) -> Route:
    return Route(method, path, wire, "batch", vendor, retrieval=True)


_JOBS = r"/(batches|batch/jobs)"
ROUTES = (
    _route("POST", r"/messages/batches", SUBMISSION, "anthropic"),
    _route("GET", r"/messages/batches/[^/]+/results", RESULT_LINES, "anthropic"),
    _route("POST", r"/(?P<model>[^/]+):batchGenerateContent", SUBMISSION, "gcp.gemini"),
    _route("GET", r"/files/[^/]+:download", RESULT_LINES, "gcp.gemini"),
    _route("POST", _JOBS, SUBMISSION, "openai"),
    _route("GET", _JOBS, JOB_LIST, "openai"),
    _route("GET", _JOBS + r"/[^/]+(/results)?", JOB, "openai"),
    _route("POST", _JOBS + r"/[^/]+/cancel", JOB, "openai"),
    _route("GET", r"/files/[^/]+/content", RESULT_LINES, "openai"),
)


def resource_in(path: str) -> str:
    """The id of the job or file that a path of these routes asks for."""
    for action in ("/results", "/content", "/cancel", ":download"):
        path = path.removesuffix(action)
    return path.rpartition("/")[2]
