"""Each framework's own switches, in the words that advice gives to its users.

Backticks are around code, whose names a test looks up in the installed framework. A test also runs the code
for each layout of markers, and checks where they land. Words that begin with "no " say that there is no
switch. What is between <angle brackets> is said only where a lifetime is asked for.
"""

from collections.abc import Mapping
from typing import NamedTuple

_CLAUDE, _BEDROCK, _GPT = "cache_control", "cachePoint", "prompt_cache_breakpoint"


class Switches(NamedTuple):
    """The fields after `title` are topics. Each goes on from "In LangChain, "."""

    title: str
    # These four go by the provider's spelling. A marker beyond the layout that was priced pays a write fee.
    mark: Mapping[str, str] = {}  # the opening and the last message
    mark_opening: Mapping[str, str] = {}  # the opening alone
    mark_before_last: Mapping[str, str] = {}  # the opening and the last message but one
    lifetime: Mapping[str, str] = {}  # for whichever switch is in use, without moving a marker
    unmark: str | None = None
    trim_in_steps: str | None = None
    clear_in_steps: str | None = None
    share_prefix: str | None = None
    send_one_first: str | None = None
    handoff: str | None = None
    system_changed: str | None = None
    tools_changed: str | None = None
    messages_changed: str | None = None
    params_changed: str | None = None


_CONTROL = '{"type": "ephemeral"<, "ttl": "$ttl">}'
_CACHE_POINT = '{"cachePoint": {"type": "default"<, "ttl": "$ttl">}}'
_BREAKPOINT = '"prompt_cache_breakpoint": {"mode": "explicit"}'
_MARKED_TEXT = {
    _CLAUDE: f'[{{"type": "text", "text": text, "cache_control": {_CONTROL}}}]',
    _BEDROCK: f'[{{"type": "text", "text": text}}, {_CACHE_POINT}]',
    _GPT: f'[{{"type": "text", "text": text, {_BREAKPOINT}}}]',
}
# OpenAI marks the last message by itself, unless the mode is explicit.
_EXPLICIT = '{"mode": "explicit"<, "ttl": "$ttl">}'
_TTL = '{"ttl": "$ttl"}'

_LANGCHAIN_MIDDLEWARE = {
    _CLAUDE: "AnthropicPromptCachingMiddleware",
    _BEDROCK: "BedrockPromptCachingMiddleware",
}
_PYDANTIC_AI_SETTINGS = {_CLAUDE: "anthropic_cache", _BEDROCK: "bedrock_cache", _GPT: "openai_cache"}
_PYDANTIC_AI_OPENING = '`capabilities=[Caching(<retention="$ttl", >messages=False)]` to the `Agent`'
_STRANDS_MODELS = {_CLAUDE: "AnthropicModel", _BEDROCK: "BedrockModel"}
_STRANDS_OPENING = '`cache_config=CacheConfig(<ttl="$ttl", >messages_ttl=False)`'
_STRANDS_ON_GPT = {_GPT: "no setting of `CacheConfig` puts a breakpoint on the system prompt."}
_AGENTS_FILTER = "have a `call_model_input_filter` move `instructions` to a first, developer message"
_AGENTS_TEXT = f'`[{{"type": "input_text", "text": text, {_BREAKPOINT}}}]`'
_AGENTS_EXPLICIT = f"`prompt_cache_options={_EXPLICIT}` to `ModelSettings`"
_LLAMA_INDEX_OPENING = (
    "the system prompt takes no marker, so begin the first user message with constant text, as"
    ' `[TextBlock(text=text), CachePoint(cache_control=CacheControl(type="ephemeral"<, ttl="$ttl">))]`'
)
_CREWAI_OWN_CLIENT = "Its own Anthropic client marks the system prompt and the task"
_HAYSTACK_META = f'pass `meta={{"cache_control": {_CONTROL}}}` to the `ChatMessage`'
_AGENT_FRAMEWORK_TEXT = f"`Content.from_text(text, additional_properties={{{_BREAKPOINT}}})`"
_AGENT_FRAMEWORK_EXPLICIT = f'`default_options={{"prompt_cache_options": {_EXPLICIT}}}` to the `Agent`'

_LAST, _BEFORE_LAST = -1, -2
_POINT_CONTROL = '"control": {"type": "ephemeral", "ttl": "$ttl"}'
_POINT_LIFETIME = f"add `{_POINT_CONTROL}` to each of the `cache_control_injection_points`"
_TO_LITELLM = "pass `{}` to `completion`, in place of any other points or markers."
_TO_SMOLAGENTS = "pass `{}` to `LiteLLMModel`, in place of any other points."
_TO_ADK = (
    "pass `{}` to `LiteLlm`. `AnthropicLlm` has only `ContextCacheConfig`, which marks the last message."
)
_TO_CREWAI = "install `crewai[litellm]` and pass `is_litellm=True, {}` to `LLM`."
_TO_AGENTS = "on `LitellmModel`, pass `extra_args={}` to `ModelSettings`, in place of any other points."
_TO_DSPY = 'install `dspy[litellm]` and pass `engine="litellm", {}` to `dspy.LM`, with no `prompt_cache`.'
_TO_MINI_SWE_AGENT = (
    "pass `set_cache_control=None, model_kwargs={}` to `LitellmModel`, or put them in its config."
)


def _for_claude(words: str) -> dict[str, str]:
    return dict.fromkeys((_CLAUDE, _BEDROCK), words)


def _through_litellm(words: str, index: int | None = None, *, as_dict: bool = False) -> dict[str, str]:
    """`words` with LiteLLM's points in place of {}: the system prompt, and any message at `index`."""
    places = ['"role": "system"', f'"index": {index}'] if index else ['"role": "system"']
    points = ", ".join(f'{{"location": "message", {place}<, {_POINT_CONTROL}>}}' for place in places)
    name = "cache_control_injection_points"
    return _for_claude(words.format(f'{{"{name}": [{points}]}}' if as_dict else f"{name}=[{points}]"))


def _gpt_through_litellm(receiver: str, mode: str) -> dict[str, str]:
    """A point loses its lifetime as a breakpoint, and cannot find the last input ahead of an answer."""
    return {
        _GPT: 'pass `cache_control_injection_points=[{"location": "message", "role": "system"}],'
        f' prompt_cache_options={{"mode": "{mode}"}}` to `{receiver}`. Update LiteLLM first, since older'
        " releases drop the point."
    }


FRAMEWORKS: Mapping[str, Switches] = {
    "langchain": Switches(
        "LangChain",
        mark={
            **{
                marker: f'pass `middleware=[{middleware}(<ttl="$ttl">)]` to `create_agent`. Without an agent,'
                " put the markers in the `content` of the messages."
                for marker, middleware in _LANGCHAIN_MIDDLEWARE.items()
            },
            _GPT: f"pass `system_prompt=SystemMessage({_MARKED_TEXT[_GPT]})` to `create_agent`, or put that"
            f" message first in a model's input.< Pass `prompt_cache_options={_TTL}` to `ChatOpenAI`.>",
        },
        mark_opening={
            **{
                marker: f"pass `system_prompt=SystemMessage({_MARKED_TEXT[marker]})` to `create_agent`, or"
                f" put that message first in a model's input. Leave out `{middleware}`, which marks the last"
                " message too."
                for marker, middleware in _LANGCHAIN_MIDDLEWARE.items()
            },
            _GPT: f"pass `system_prompt=SystemMessage({_MARKED_TEXT[_GPT]})` to `create_agent`, or put that"
            f" message first in a model's input. Pass `prompt_cache_options={_EXPLICIT}` to `ChatOpenAI`.",
        },
        mark_before_last={
            **{
                marker: "give the `SystemMessage` and the last message but one, and no other, the content"
                f" `{_MARKED_TEXT[marker]}`. Leave out `{middleware}`, which marks the last message."
                for marker, middleware in _LANGCHAIN_MIDDLEWARE.items()
            },
            _GPT: "give the `SystemMessage`, and the last user or tool message that is sent again, the"
            f" content `{_MARKED_TEXT[_GPT]}`. Pass `prompt_cache_options={_EXPLICIT}` to `ChatOpenAI`.",
        },
        lifetime={
            **{
                marker: f'write `{middleware}(ttl="$ttl")` if you use it, and add `"ttl": "$ttl"` to each'
                f" `{marker}` of your own."
                for marker, middleware in _LANGCHAIN_MIDDLEWARE.items()
            },
            _GPT: 'add `"ttl": "$ttl"` to the `prompt_cache_options` of `ChatOpenAI`.',
        },
        unmark="leave out `AnthropicPromptCachingMiddleware` or `BedrockPromptCachingMiddleware`, and any"
        " marker on a message's blocks. `create_deep_agent` adds that middleware by itself.",
        trim_in_steps="`trim_messages` cuts afresh on every call, so store its result with `RemoveMessage`"
        " and call it only once in a step. With `SummarizationMiddleware`, set `trigger` well above `keep`.",
        clear_in_steps="`ContextEditingMiddleware` applies `ClearToolUsesEdit` afresh on every call, so a"
        " fixed `keep` clears one more result each time. Subclass the edit so that its cut moves only in"
        " steps, or set `clear_at_least`, which stops at the same oldest results.",
        share_prefix="`SummarizationMiddleware` sends the history as one text inside `summary_prompt`. Give"
        " it a `summarizer` that sends the agent's own system prompt, tools and messages, and asks last.",
        send_one_first="`invoke` the first input, and pass the rest to `batch` or `abatch`. In a graph, run"
        " one branch before the `Send` to the others.",
        handoff="each agent behind `create_handoff_tool` or `create_supervisor` reads the history under its"
        " own `system_prompt` and `tools`. They share a cache only if both are the same.",
        system_changed="look at `system_prompt`, at a `dynamic_prompt` middleware, and at the variables of a"
        " `ChatPromptTemplate`. Put what varies in the user's message before you invoke the agent, since"
        " what a middleware adds to one request does not stay in the history.",
        tools_changed="`LLMToolSelectorMiddleware` picks up to `max_tools` anew for each call, as may a"
        " `wrap_model_call` that overrides `tools`. Leave it out, or `bind_tools` with one list in one"
        " order.",
        messages_changed="look at `ContextEditingMiddleware` and its `ClearToolUsesEdit`, at"
        " `SummarizationMiddleware`, and at any `before_model` or `wrap_model_call` that edits old messages.",
        params_changed="look at `with_structured_output`, `response_format` and `tool_choice`, and at"
        " middleware that overrides `model` or `model_settings` for some calls.",
    ),
    "pydantic-ai": Switches(
        "pydantic-ai",
        mark={
            **{
                marker: f'pass `model_settings={{"{_PYDANTIC_AI_SETTINGS[marker]}_instructions":'
                f' $ttl_or_true, "{_PYDANTIC_AI_SETTINGS[marker]}_messages": $ttl_or_true}}` to the `Agent`.'
                " Use `CachePoint` for a place inside a message."
                for marker in (_CLAUDE, _BEDROCK)
            },
            _GPT: 'pass `model_settings={"openai_cache_instructions": True<, "openai_prompt_cache_options":'
            f" {_TTL}>}}` to the `Agent`. Use `CachePoint` for a place inside a message.",
        },
        mark_opening={
            marker: f"pass {_PYDANTIC_AI_OPENING}, in place of any other `Caching`. Take"
            f" `{settings}_instructions` and every other cache setting out of `model_settings`, since they"
            " override it."
            for marker, settings in _PYDANTIC_AI_SETTINGS.items()
        },
        mark_before_last={
            marker: f"pass {_PYDANTIC_AI_OPENING}, with no cache setting in `model_settings`. End the last"
            f" user prompt that is sent again with `{point}`, which an answer cannot take."
            for marker, point in (*_for_claude('CachePoint(<ttl="$ttl">)').items(), (_GPT, "CachePoint()"))
        },
        lifetime={
            **{
                marker: 'add `retention="$ttl"` to `Caching` and `ttl="$ttl"` to each `CachePoint`, if you'
                f' use them. In `{_PYDANTIC_AI_SETTINGS[marker]}_instructions` and its like, put `"$ttl"` for'
                " `True`."
                for marker in (_CLAUDE, _BEDROCK)
            },
            _GPT: 'add `retention="$ttl"` to `Caching` if you use it, or else `"ttl": "$ttl"` to the'
            " `openai_prompt_cache_options` in `model_settings`.",
        },
        unmark="leave out `Caching` and every `CachePoint`, and `cache`, `anthropic_cache_instructions`,"
        " `anthropic_cache_messages` and their like in `model_settings`.",
        trim_in_steps="have the history processor (`ProcessHistory`), or the code that slices"
        " `message_history`, keep the same first message until a step is over.",
        clear_in_steps="have the history processor (`ProcessHistory`) clear old `ToolReturnPart` contents"
        " several at a time, and leave them alone in between.",
        share_prefix="ask the same `Agent` for the summary, with the conversation as `message_history`, and"
        " not an agent with other `instructions`.",
        send_one_first="await one `run` before you start the others.",
        handoff="an `Agent` that is given another's `message_history` reads it under its own `instructions`"
        " and `tools`. They share a cache only if both are the same.",
        system_changed="a function under `instructions`, or `system_prompt` with `dynamic=True`, is run again"
        " and stands ahead of the history. Put what varies in the user's prompt instead.",
        tools_changed="look at a tool's `prepare`, at `PrepareTools`, and at `toolsets` that are filtered or"
        " differ between runs.",
        messages_changed="look at the history processor (`ProcessHistory`), and pass `all_messages()` on"
        " unchanged as `message_history`.",
        params_changed="keep `model_settings` and `output_type` the same for all runs of a conversation.",
    ),
    "openai-agents": Switches(
        "the OpenAI Agents SDK",
        mark={
            **_through_litellm(_TO_AGENTS, _LAST, as_dict=True),
            _GPT: f"{_AGENTS_FILTER} with the content {_AGENTS_TEXT}."
            f"< Pass `prompt_cache_options={_TTL}` to `ModelSettings`.>",
        },
        mark_opening={
            **_through_litellm(_TO_AGENTS, as_dict=True),
            _GPT: f"{_AGENTS_FILTER} with the content {_AGENTS_TEXT}. Pass {_AGENTS_EXPLICIT}.",
        },
        mark_before_last={
            **_through_litellm(_TO_AGENTS, _BEFORE_LAST, as_dict=True),
            _GPT: f"{_AGENTS_FILTER}. Give it and the last user message that is sent again the content"
            f" {_AGENTS_TEXT}, and pass {_AGENTS_EXPLICIT}.",
        },
        lifetime={
            **_for_claude(f"{_POINT_LIFETIME} in `extra_args`."),
            _GPT: 'add `"ttl": "$ttl"` to the `prompt_cache_options` of `ModelSettings`.',
        },
        unmark="remove the markers that a `call_model_input_filter` or the `extra_args` of `ModelSettings`"
        " add. Send any option of the request through `extra_body`.",
        trim_in_steps="the `limit` of `SessionSettings` slides with every item. Cut in a"
        " `session_input_callback` or `call_model_input_filter` that keeps the same first item for a whole"
        " step.",
        clear_in_steps="`ToolOutputTrimmer` clips one more turn each time that one leaves `recent_turns`."
        " Use a `call_model_input_filter` that moves its cut only in steps.",
        share_prefix="ask the same `Agent` for the summary, with `to_input_list()` and the request last.",
        send_one_first="await one `Runner.run` before you start the others.",
        handoff="each agent in `handoffs` reads the history anew. An `input_filter` or `as_tool` sends less.",
        system_changed="keep `instructions` constant, and add what varies last with a"
        " `call_model_input_filter`.",
        tools_changed="look at `is_enabled` on tools and handoffs, and at the `tool_filter` of"
        " `mcp_servers`.",
        messages_changed="look at `call_model_input_filter` (such as `ToolOutputTrimmer`), at"
        " `session_input_callback`, and at a handoff's `input_filter` or `nest_handoff_history`.",
        params_changed="keep `ModelSettings` and `output_type` the same for a whole conversation. A forced"
        " `tool_choice` is dropped after the first tool, under `reset_tool_choice`.",
    ),
    "adk": Switches(
        "ADK",
        mark=_for_claude(
            "pass `context_cache_config=ContextCacheConfig(<ttl_seconds=$seconds>)` to the `App`. Take any"
            " `cache_control_injection_points` out of `LiteLlm`, since they override it."
        )
        | _gpt_through_litellm("LiteLlm", "implicit"),
        mark_opening=_through_litellm(_TO_ADK) | _gpt_through_litellm("LiteLlm", "explicit"),
        mark_before_last=_through_litellm(_TO_ADK, _BEFORE_LAST),
        lifetime=_for_claude(
            f"{_POINT_LIFETIME} of `LiteLlm`. If it has none, write"
            " `ContextCacheConfig(ttl_seconds=$seconds)`."
        ),
        unmark="leave out the `context_cache_config` of the `App`, and any `cache_control_injection_points`.",
        trim_in_steps="raise the `remove_amount` of `ContextFilterPlugin`, which lets the history outgrow"
        " `num_invocations_to_keep`, or have a `custom_filter` keep the same first turn for a whole step.",
        clear_in_steps="have the `before_model_callback` or `custom_filter` that clears old results do so"
        " several at a time.",
        share_prefix="`LlmEventSummarizer` sends the history as one text. Give `EventsCompactionConfig` a"
        " `summarizer` that continues the agent's own request, or raise `compaction_interval`.",
        send_one_first="run one branch ahead of the `ParallelAgent`, or one session before the others.",
        handoff="after `transfer_to_agent`, each of the `sub_agents` reads the history under its own"
        ' `instruction`. `AgentTool`, or `include_contents="none"`, sends it less.',
        system_changed="values of the session's state are filled into `instruction`. Move the constant text"
        " to `static_instruction`, after which `instruction` is sent behind it as a user's message.",
        tools_changed="look at a toolset's `tool_filter` or `get_tools`, and at any `before_model_callback`"
        " that edits the tools.",
        messages_changed="look at `ContextFilterPlugin`, `EventsCompactionConfig` and any"
        " `before_model_callback` that edits `contents`.",
        params_changed="keep `generate_content_config`, `planner` and `output_schema` the same between"
        " calls.",
    ),
    "strands": Switches(
        "Strands",
        mark={
            marker: f'pass `cache_config=CacheConfig(strategy="auto"<, ttl="$ttl">)` to `{model}`.'
            for marker, model in _STRANDS_MODELS.items()
        }
        | _STRANDS_ON_GPT,
        mark_opening={
            marker: f"pass {_STRANDS_OPENING} to `{model}`, in place of any other `CacheConfig`."
            for marker, model in _STRANDS_MODELS.items()
        }
        | _STRANDS_ON_GPT,
        mark_before_last={
            marker: f"pass {_STRANDS_OPENING} to `{model}`, in place of any other `CacheConfig`. End the"
            f" `content` of the last message but one, and of no other, with `{_CACHE_POINT}`."
            for marker, model in _STRANDS_MODELS.items()
        }
        | _STRANDS_ON_GPT,
        lifetime=_for_claude(
            'add `ttl="$ttl"` to the model\'s `CacheConfig`, and `"ttl": "$ttl"` to each `cachePoint` of your'
            " own."
        ),
        unmark="leave out the model's `cache_config` and `cache_tools`, and any `cachePoint` block.",
        trim_in_steps="`SlidingWindowConversationManager` cuts back to `window_size` after every turn. Give"
        " the agent a `conversation_manager` whose `apply_management` cuts only once in a step.",
        clear_in_steps="look at `should_truncate_results` and `per_turn` of"
        " `SlidingWindowConversationManager`, and have a hook that clears old results do so several at a"
        " time.",
        share_prefix="`SummarizingConversationManager` sends the history under `summarization_system_prompt`."
        " Give it a `summarization_agent` with the agent's own `system_prompt` and `tools`.",
        send_one_first="await one `invoke_async` before you start the others.",
        handoff="each agent of a `Swarm` or `Graph` reads what it is handed under its own `system_prompt` and"
        " `tools`. They share a cache only if both are the same.",
        system_changed="keep `system_prompt` constant, also in hooks, and put what varies in the user's"
        " message.",
        tools_changed="keep `tools` the same for a whole conversation, and look at"
        " `load_tools_from_directory` and at changes to the `tool_registry`.",
        messages_changed="look at the `conversation_manager`, such as `should_truncate_results` of"
        " `SlidingWindowConversationManager`, and at hooks that edit `messages`.",
        params_changed="look at `update_config` on the model, and at a `structured_output_model` that only"
        " some calls have.",
    ),
    "litellm": Switches(
        "LiteLLM",
        mark=_through_litellm(_TO_LITELLM, _LAST) | _gpt_through_litellm("completion", "implicit"),
        mark_opening=_through_litellm(_TO_LITELLM) | _gpt_through_litellm("completion", "explicit"),
        mark_before_last=_through_litellm(_TO_LITELLM, _BEFORE_LAST),
        lifetime=_for_claude(f"{_POINT_LIFETIME}, if you use them."),
        unmark="leave out `cache_control_injection_points`, and any `cache_control` in the messages.",
        trim_in_steps="`trim_messages` cuts afresh on every call. Keep its result as the history, and call it"
        " only once in a step.",
        send_one_first="send the first request with `completion`, and the rest with `batch_completion` or"
        " `acompletion`.",
        params_changed="look at `reasoning_effort`, `thinking` and `response_format`, and at `fallbacks`.",
    ),
    "dspy": Switches(
        "DSPy",
        mark={
            **_through_litellm(_TO_DSPY, _LAST),
            _CLAUDE: 'pass `prompt_cache=dspy.lm15.CacheConfig(prefix="history"<, retention="$retention">)`'
            " to `dspy.LM`. On its LiteLLM engine, pass `cache_control_injection_points` instead.",
        },
        mark_opening={
            **_through_litellm(_TO_DSPY),
            _CLAUDE: 'pass `prompt_cache=dspy.lm15.CacheConfig(prefix="stable"<, retention="$retention">)` to'
            " `dspy.LM`. On its LiteLLM engine, keep only the system prompt in"
            " `cache_control_injection_points`.",
            _GPT: 'pass `prompt_cache=dspy.lm15.CacheConfig(prefix="stable")` to `dspy.LM`.',
        },
        mark_before_last=_through_litellm(_TO_DSPY, _BEFORE_LAST),
        lifetime={
            _CLAUDE: 'add `retention="$retention"` to the `CacheConfig`. On its LiteLLM engine,'
            f" {_POINT_LIFETIME}.",
            _BEDROCK: f"{_POINT_LIFETIME}.",
        },
        unmark="leave out `prompt_cache` and `cache_control_injection_points` on `dspy.LM`.",
        trim_in_steps="keep the same first entry in the `messages` of `dspy.History` for a whole step.",
        send_one_first="call the program once before `batch`, `Parallel` or `Evaluate` starts its"
        " `num_threads`.",
        system_changed="the system prompt is made from the `Signature`. Keep its `instructions` and each"
        " field's `desc` constant, and pass what varies as an `InputField`.",
        messages_changed="inputs are sent in the order of the `Signature`, so declare a constant `InputField`"
        " first. Keep `demos` fixed, which `KNNFewShot` does not.",
    ),
    "llama-index": Switches(
        "LlamaIndex",
        mark={
            _CLAUDE: f'{_LLAMA_INDEX_OPENING}. Pass `additional_kwargs={{"cache_control": {_CONTROL}}}` to'
            " `Anthropic`, with no `cache_idx`."
        },
        mark_opening={
            _CLAUDE: f"{_LLAMA_INDEX_OPENING}. Leave out `cache_idx`, and any `cache_control` in"
            " `additional_kwargs`."
        },
        mark_before_last={
            _CLAUDE: f"{_LLAMA_INDEX_OPENING}. End the last message but one with such a `CachePoint` too, and"
            " leave out `cache_idx` and any `cache_control` in `additional_kwargs`."
        },
        lifetime={
            _CLAUDE: 'add `ttl="$ttl"` to each `CacheControl`, and `"ttl": "$ttl"` to any `cache_control` in'
            " `additional_kwargs`. `cache_idx` takes no lifetime."
        },
        unmark="leave out `cache_idx`, every `CachePoint`, and `cache_control` in `additional_kwargs`.",
        trim_in_steps="`ChatMemoryBuffer` slides at its `token_limit` on every turn. Use `Memory`, and raise"
        " its `token_flush_size`, so that it drops several turns at once.",
        share_prefix="`ChatSummaryMemoryBuffer` and the condensing chat engines send the history as one text."
        " Ask as the next message of the conversation instead, or set `skip_condense`.",
        send_one_first="await one `aquery` or `achat` before you start the others.",
        handoff="each agent of an `AgentWorkflow` reads the history under its own `system_prompt` and"
        " `tools`. They share a cache only if both are the same.",
        system_changed="a chat engine puts the retrieved `context_str` ahead of `system_prompt` and the"
        " history. Put the constant text first in `context_prompt` or `context_template`, and look at any"
        " `memory_blocks`.",
        tools_changed="a `tool_retriever` picks the tools anew for each question. Pass a fixed list as"
        " `tools`.",
        messages_changed="put constant text ahead of `context_str` in `text_qa_template`, and look at the"
        " `memory_blocks` and `insert_method` of `Memory`.",
    ),
    "crewai": Switches(
        "CrewAI",
        mark={
            **_through_litellm(_TO_CREWAI, _LAST),
            _CLAUDE: _through_litellm(_TO_CREWAI, _LAST)[_CLAUDE]
            + f" {_CREWAI_OWN_CLIENT}, and cannot mark a tool's result.",
        },
        mark_opening={
            **_through_litellm(_TO_CREWAI),
            _CLAUDE: _through_litellm(_TO_CREWAI)[_CLAUDE]
            + f" {_CREWAI_OWN_CLIENT}< for five minutes>, unless a `before_llm_call` hook calls"
            " `strip_cache_breakpoint` on the task's message.",
        },
        mark_before_last=_through_litellm(_TO_CREWAI, _BEFORE_LAST),
        lifetime=_for_claude(
            f"{_POINT_LIFETIME}. They need `crewai[litellm]` and `is_litellm=True`, since its own clients"
            " take no lifetime."
        ),
        share_prefix="`respect_context_window` has the history summarised under a prompt of its own. Shorter"
        " tool results or smaller tasks make that rarer.",
        send_one_first="finish one `kickoff` before `kickoff_for_each_async`, or one task before those with"
        " `async_execution`.",
        handoff="each `Agent` reads a task's `context`, or delegated work, under its own `role`, `goal` and"
        " `backstory`. Name only the tasks that it needs in `context`.",
        system_changed="an agent's `role`, `goal` and `backstory` make its system prompt. Keep `inputs` out"
        " of them and in the task's `description`, and look at `inject_date`.",
        tools_changed="a task's `tools` replace the agent's, and `allow_delegation` adds more. Give an agent"
        " the same ones for all its tasks.",
        messages_changed="put constant text first in a task's `description` and its `inputs` last, and look"
        " at `memory` and `respect_context_window`.",
    ),
    "autogen": Switches(
        "AutoGen",
        trim_in_steps="`BufferedChatCompletionContext` (`buffer_size`), `HeadAndTailChatCompletionContext`"
        " and `TokenLimitedChatCompletionContext` slide on every message. Give the agent a `model_context`"
        " whose `get_messages` keeps the same first message for a whole step.",
        clear_in_steps="have the `get_messages` of the agent's `model_context` clear old results several at a"
        " time.",
        send_one_first="await one `run` before you start the others.",
        handoff="each agent of a `Swarm` or another team reads the others' messages under its own"
        " `system_message`. `MessageFilterAgent` sends it less.",
        system_changed="`SelectorGroupChat` lists the candidates, less the last speaker, ahead of the"
        " history: set `allow_repeated_speaker=True`, put them last in `selector_prompt`, or use a"
        " `selector_func`. For an agent, look at its `system_message` and `memory`.",
        messages_changed="`SelectorGroupChat` lists the candidates, less the last speaker, ahead of the"
        " history: set `allow_repeated_speaker=True`, put them last in `selector_prompt`, or use a"
        " `selector_func`. For an agent, look at its `model_context` and `memory`.",
        tools_changed="`reflect_on_tool_use` makes a further call that is sent no tools. Look also at a"
        " `workbench` whose tools change.",
    ),
    "agno": Switches(
        "Agno",
        mark={
            _CLAUDE: "pass `cache_system_prompt=True<, extended_cache_time=$is_long>,"
            f' request_params={{"cache_control": {_CONTROL}}}` to `Claude`.< Leave out `cache_tools`.>',
        },
        mark_opening={
            _CLAUDE: "pass `cache_system_prompt=True<, extended_cache_time=$is_long>` to `Claude`. Leave out"
            "< `cache_tools`, and> any `cache_control` in `request_params`, which marks the last message."
        },
        mark_before_last={
            _CLAUDE: "no setting marks the last message but one. `cache_system_prompt` marks the system"
            " prompt alone."
        },
        lifetime={
            _CLAUDE: 'pass `extended_cache_time=$is_long` to `Claude`, and add `"ttl": "$ttl"` to any'
            " `cache_control` in `request_params`. Leave out `cache_tools`, which stays at five minutes."
        },
        unmark="leave out `cache_system_prompt`, `cache_tools` and any `cache_control` in `request_params`.",
        trim_in_steps="`num_history_runs` and `num_history_messages` slide on every run. Raise the number by"
        " one turn after each run, and set it back once in a step.",
        clear_in_steps="`max_tool_calls_from_history` drops one more old call each time, and"
        " `compress_tool_results` rewrites old results. Leave them out, or move the limit only in steps.",
        share_prefix="`enable_session_summaries` and `compaction` send the history under a prompt of their"
        " own. Ask the `Agent` itself for the summary, as the next message.",
        send_one_first="await one `arun` before you start the others.",
        handoff="each member of a `Team` reads what it is given under its own `instructions`."
        " `share_member_interactions` and `add_team_history_to_members` add to that.",
        system_changed="`add_datetime_to_context`, `add_session_state_to_context`, `add_memories_to_context`"
        " and `add_session_summary_to_context` all write into the system prompt, as does state in"
        " `instructions`. Put what varies in the user's message.",
        tools_changed="keep `tools` the same for a whole session, also where it is a function.",
        messages_changed="look at `max_tool_calls_from_history`, `compress_tool_results` and"
        " `num_history_runs`.",
    ),
    "smolagents": Switches(
        "smolagents",
        mark=_through_litellm(_TO_SMOLAGENTS, _LAST) | _gpt_through_litellm("LiteLLMModel", "implicit"),
        mark_opening=_through_litellm(_TO_SMOLAGENTS) | _gpt_through_litellm("LiteLLMModel", "explicit"),
        mark_before_last=_through_litellm(_TO_SMOLAGENTS, _BEFORE_LAST),
        lifetime=_for_claude(f"{_POINT_LIFETIME}."),
        unmark="leave out the model's `cache_control_injection_points`.",
        trim_in_steps="have the `step_callbacks` that drop old `memory.steps` do so only once in a step.",
        clear_in_steps="have the `step_callbacks` that clear old `observations` or `observations_images` do"
        " so several at a time.",
        share_prefix="each plan under `planning_interval` sends the history behind a prompt of its own. Plan"
        " less often, or have the model's `generate` send `write_memory_to_messages()` first and ask last.",
        send_one_first="finish one `run` before you start the others.",
        handoff="each of the `managed_agents` starts under a system prompt of its own.",
        system_changed="`instructions`, `prompt_templates`, the tools and `managed_agents` make the system"
        " prompt. Put what varies in the task.",
        tools_changed="keep the agent's `tools` and `managed_agents` the same, and in one order.",
        messages_changed="look at `step_callbacks` that edit old `memory.steps`, and at `planning_interval`.",
    ),
    "aider": Switches(
        "aider",
        mark={
            _CLAUDE: "no option marks the last message. `--cache-prompts` marks the prompts and the files."
        },
        mark_opening={_CLAUDE: "run with `--cache-prompts`, which marks the prompts and the files."},
        mark_before_last={
            _CLAUDE: "no option marks the last message but one. `--cache-prompts` marks the prompts and the"
            " files."
        },
        unmark="leave out `--cache-prompts`.",
        trim_in_steps="raise `--max-chat-history-tokens`, so that the history is summarised less often.",
        share_prefix="the history is summarised by `--weak-model` under a prompt of its own. Raise"
        " `--max-chat-history-tokens`, so that this is rarer.",
        handoff="`--architect` hands each change to `--editor-model`, which reads the files under its own"
        " prompt.",
        system_changed="each `--edit-format`, and so each chat mode, has a system prompt of its own.",
        messages_changed="editable files stand behind the history, and are all sent again after an edit. Add"
        " those that need no edit with `--read` or `/read-only`, and keep the map still with"
        " `--map-refresh manual`.",
    ),
    "haystack": Switches(
        "Haystack",
        mark={_CLAUDE: f"{_HAYSTACK_META} of the system prompt and to the last one, and to no other."},
        mark_opening={_CLAUDE: f"{_HAYSTACK_META} of the system prompt, and to no other."},
        mark_before_last={
            _CLAUDE: f"{_HAYSTACK_META} of the system prompt and to the last but one, and to no other."
        },
        lifetime={_CLAUDE: 'add `"ttl": "$ttl"` to each `cache_control` in a message\'s `meta`.'},
        unmark="leave out `cache_control` in each message's `meta`, and in `generation_kwargs`.",
        trim_in_steps="use a `CompactionHook` with `SlidingWindowCompactor`, and set `compact_to` well below"
        " `compact_at`.",
        clear_in_steps="use a `CompactionHook` with `ToolResultPruningCompactor`, and set `compact_to` well"
        " below `compact_at`.",
        share_prefix="`SummarizationCompactor` sends the history under a prompt of its own. Write a"
        " `Compactor` that continues the agent's own messages, and asks last.",
        send_one_first="await one `run_async` before you start the others.",
        system_changed="keep `documents` and other variables out of the system message in the `template` of"
        " `ChatPromptBuilder`, and out of an agent's `system_prompt`.",
        tools_changed="pass the same `tools` to every run, and look at a `SearchableToolset`.",
        messages_changed="put constant text ahead of `documents` and other variables in the `template` of"
        " `ChatPromptBuilder`, and look at any `CompactionHook`.",
        params_changed="keep `generation_kwargs` the same for all runs.",
    ),
    "agent-framework": Switches(
        "Agent Framework",
        mark={
            _CLAUDE: f'pass `default_options={{"instructions": {_MARKED_TEXT[_CLAUDE]}, "cache_control":'
            f" {_CONTROL}}}` to an `Agent` on `AnthropicClient`, in place of plain `instructions`.",
            _GPT: f"send {_AGENT_FRAMEWORK_TEXT} in a first, system `Message`, in place of `instructions`."
            f'< Pass `default_options={{"prompt_cache_options": {_TTL}}}` to the `Agent`.>',
        },
        mark_opening={
            _CLAUDE: f'pass `default_options={{"instructions": {_MARKED_TEXT[_CLAUDE]}}}` to an `Agent` on'
            " `AnthropicClient`, in place of plain `instructions`. Leave out any other `cache_control`"
            " there.",
            _GPT: f"send {_AGENT_FRAMEWORK_TEXT} in a first, system `Message`, in place of `instructions`."
            f" Pass {_AGENT_FRAMEWORK_EXPLICIT}.",
        },
        mark_before_last={
            _CLAUDE: "no setting of `AnthropicClient` marks the last message but one.",
            _GPT: f"send {_AGENT_FRAMEWORK_TEXT} in a first, system `Message`, in place of `instructions`,"
            f" and in the last user message that is sent again. Pass {_AGENT_FRAMEWORK_EXPLICIT}.",
        },
        lifetime={
            _CLAUDE: 'add `"ttl": "$ttl"` to each `cache_control` in `default_options`.',
            _GPT: 'add `"ttl": "$ttl"` to the `prompt_cache_options` in `default_options`.',
        },
        unmark="give `instructions` as plain text, and leave markers out of `default_options` and any"
        " `additional_properties`.",
        trim_in_steps="`SlidingWindowStrategy` slides on every turn. Use `TruncationStrategy`, with"
        " `compact_to` well below `max_n`.",
        clear_in_steps="`ToolResultCompactionStrategy` and `SelectiveToolCallCompactionStrategy` take one"
        " more old result each time. Apply them only once in a step.",
        share_prefix="`SummarizationStrategy` sends the history under a prompt of its own. Write a"
        " `CompactionStrategy` that continues the agent's own messages, and asks last.",
        send_one_first="await one `run` before you start the others.",
        system_changed="look at `instructions`, and at `context_providers` that call `extend_instructions`."
        " What varies belongs in the last message.",
        tools_changed="look at `tools` that are given to a single `run`, and at `context_providers` that call"
        " `extend_tools`.",
        messages_changed="look at the `compaction_strategy`, and at `context_providers` that add messages.",
    ),
    "mini-swe-agent": Switches(
        "mini-swe-agent",
        mark=_through_litellm(_TO_MINI_SWE_AGENT, _LAST, as_dict=True),
        mark_opening=_through_litellm(_TO_MINI_SWE_AGENT, as_dict=True),
        mark_before_last=_through_litellm(_TO_MINI_SWE_AGENT, _BEFORE_LAST, as_dict=True),
        lifetime=_for_claude(f"{_POINT_LIFETIME}, if you use them. `set_cache_control` takes no lifetime."),
        unmark="set the model's `set_cache_control` to null, and leave out any"
        " `cache_control_injection_points`.",
        system_changed="keep what varies out of `system_template`, and last in `instance_template`.",
    ),
    "instructor": Switches(
        "instructor",
        system_changed="in a JSON `mode`, the schema of `response_model` is written into the system prompt."
        " Keep it the same for all calls, and keep `context` out of that prompt's template.",
        tools_changed="the `response_model` is sent as a tool, ahead of the prompt. Calls share a cache only"
        " if they use the same one.",
        params_changed="keep `response_model` and `mode` the same for calls that share a prompt.",
    ),
}
