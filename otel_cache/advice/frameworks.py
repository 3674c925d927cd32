"""Each framework's own switches, in the words that advice gives to its users.

Backticks are around code, whose names a test looks up in the installed framework. A test also runs the first
piece of code in each `mark`. What is between <angle brackets> is said only where a lifetime is asked for.
"""

import re
from collections.abc import Mapping
from string import Template
from typing import NamedTuple

_CLAUDE, _BEDROCK, _GPT = "cache_control", "cachePoint", "prompt_cache_breakpoint"
_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200}
_USUAL_LIFETIMES = ("5m", "30m")  # what a marker gets without asking
_OPTIONAL = re.compile(r"<(.*?)>")


class Switches(NamedTuple):
    """The fields after `title` are topics. Each goes on from "In LangChain, "."""

    title: str
    mark: Mapping[str, str] = {}  # by the provider's spelling; it also tells how to set a `lifetime`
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
_BREAKPOINT = '"prompt_cache_breakpoint": {"mode": "explicit"<, "ttl": "$ttl">}'
_ON_SYSTEM = '{"location": "message", "role": "system"<, "control": {"type": "ephemeral", "ttl": "$ttl"}>}'
_ON_LAST = '{"location": "message", "index": -1<, "control": {"type": "ephemeral", "ttl": "$ttl"}>}'
_POINTS = f"[{_ON_SYSTEM}, {_ON_LAST}]"
_ONE_OFF = "Leave out the second point where calls share only their system prompt."


def _through_litellm(where: str) -> dict[str, str]:
    words = f"pass `cache_control_injection_points={_POINTS}` to {where}. {_ONE_OFF}"
    return dict.fromkeys((_CLAUDE, _BEDROCK), words)


FRAMEWORKS: Mapping[str, Switches] = {
    "langchain": Switches(
        "LangChain",
        mark={
            _CLAUDE: 'pass `middleware=[AnthropicPromptCachingMiddleware(<ttl="$ttl">)]` to `create_agent`.'
            " Where `ChatAnthropic` is called without an agent, put `cache_control` on a message's block.",
            _BEDROCK: 'pass `middleware=[BedrockPromptCachingMiddleware(<ttl="$ttl">)]` to `create_agent`.'
            " Where `ChatBedrockConverse` is called without an agent, add a block from `create_cache_point`.",
            _GPT: 'pass `system_prompt=SystemMessage([{"type": "text", "text": prompt, '
            + _BREAKPOINT
            + "}])` to `create_agent`, or put that message first in a model's input.",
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
        " `ChatPromptTemplate`. What varies belongs in the last message.",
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
            _CLAUDE: 'pass `model_settings={"anthropic_cache_instructions": $ttl_or_true,'
            ' "anthropic_cache_messages": $ttl_or_true}` to the `Agent`. Leave out the second where calls'
            " share only their instructions, and use `CachePoint` for a place inside a message.",
            _BEDROCK: 'pass `model_settings={"bedrock_cache_instructions": $ttl_or_true,'
            ' "bedrock_cache_messages": $ttl_or_true}` to the `Agent`. Leave out the second where calls share'
            " only their instructions, and use `CachePoint` for a place inside a message.",
            _GPT: 'pass `model_settings={"openai_cache_instructions": True<, "openai_prompt_cache_options":'
            ' {"ttl": "$ttl"}>}` to the `Agent`. Use `CachePoint` for a place inside a message.',
        },
        unmark="leave out every `CachePoint`, and `cache`, `anthropic_cache`, `anthropic_cache_instructions`,"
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
        " and stands ahead of the history. Put what varies last in it, or better in the user's prompt.",
        tools_changed="look at a tool's `prepare`, at `PrepareTools`, and at `toolsets` that are filtered or"
        " differ between runs.",
        messages_changed="look at the history processor (`ProcessHistory`), and pass `all_messages()` on"
        " unchanged as `message_history`.",
        params_changed="keep `model_settings` and `output_type` the same for all runs of a conversation.",
    ),
    "openai-agents": Switches(
        "the OpenAI Agents SDK",
        mark={
            _GPT: 'instructions take no breakpoint, so send them as the developer message `{"role":'
            ' "developer", "content": [{"type": "input_text", "text": prompt, '
            + _BREAKPOINT
            + "}]}`. A `call_model_input_filter` in `RunConfig` can put it first in `input` and clear"
            " `instructions`.",
            **dict.fromkeys(
                (_CLAUDE, _BEDROCK),
                'pass `model_settings=ModelSettings(extra_args={"cache_control_injection_points": '
                + f"{_POINTS}}})` to an `Agent` on `LitellmModel`. {_ONE_OFF}",
            ),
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
        handoff="each agent in `handoffs` reads the whole history under its own `instructions` and `tools`."
        " An `input_filter`, or `as_tool` in place of the handoff, sends it less.",
        system_changed="a function given as `instructions` is run for every call. Keep its text constant, and"
        " add what varies to the end of `input`, as a `call_model_input_filter` can.",
        tools_changed="look at `is_enabled` on tools and handoffs, and at the `tool_filter` of"
        " `mcp_servers`.",
        messages_changed="look at `call_model_input_filter` (such as `ToolOutputTrimmer`), at"
        " `session_input_callback`, and at a handoff's `input_filter` or `nest_handoff_history`.",
        params_changed="keep `ModelSettings` and `output_type` the same for a whole conversation. A forced"
        " `tool_choice` is dropped after the first tool, under `reset_tool_choice`.",
    ),
    "adk": Switches(
        "ADK",
        mark=dict.fromkeys(
            (_CLAUDE, _BEDROCK),
            "pass `context_cache_config=ContextCacheConfig(<ttl_seconds=$seconds>)` to the `App`. Where a"
            " `LiteLlm` has `cache_control_injection_points` of its own, those are used instead.",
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
            for marker, model in ((_CLAUDE, "AnthropicModel"), (_BEDROCK, "BedrockModel"))
        },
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
        mark={
            **_through_litellm("`completion`"),
            # It drops the lifetime when it spells a point as a breakpoint.
            _GPT: 'pass `cache_control_injection_points=[{"location": "message", "role": "system"}]` to'
            " `completion`, which sends it to OpenAI as a breakpoint.",
        },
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
            _CLAUDE: 'pass `prompt_cache=dspy.lm15.CacheConfig(prefix="stable"<, retention="$retention">)` to'
            " `dspy.LM`. On its LiteLLM engine, pass `cache_control_injection_points` instead.",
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
            _CLAUDE: f'pass `additional_kwargs={{"cache_control": {_CONTROL}}}` to `Anthropic`,'
            " which marks the last block. Put a `CachePoint` after constant text in a user's message, since"
            " the system prompt takes none and `cache_idx` can make more markers than the four allowed.",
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
        mark=dict.fromkeys(
            (_CLAUDE, _BEDROCK),
            f"pass `is_litellm=True, cache_control_injection_points={_POINTS}` to `LLM`. Its own client for"
            " Anthropic marks only the system prompt and the task, and has no setting for this.",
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
            f' request_params={{"cache_control": {_CONTROL}}}` to `Claude`. Leave out `request_params` where'
            " calls share only their system prompt.",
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
        mark=_through_litellm("`LiteLLMModel`"),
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
        mark={_CLAUDE: "run with `--cache-prompts`."},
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
        mark={
            _CLAUDE: f'pass `meta={{"cache_control": {_CONTROL}}}` to the `ChatMessage.from_system` that'
            " `AnthropicChatGenerator` is given.",
        },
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
            _CLAUDE: 'pass `default_options={"instructions": [{"type": "text", "text": prompt,'
            f' "cache_control": {_CONTROL}}}]}}` to an `Agent` on `AnthropicClient`, in place of'
            " plain `instructions`.",
        },
        unmark="give `instructions` as plain text, and leave markers out of any `additional_properties`.",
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
        mark={_CLAUDE: 'put `set_cache_control="default_end"` in the settings of the model.'},
        unmark="set the model's `set_cache_control` to null.",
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


def switch_for(
    framework: str | None, topic: str, *, marker: str | None, ttl: str | None = None
) -> str | None:
    """A sentence or two on the framework's own switch, or None if it has none for this topic and lifetime.

    `topic` is a change, a miss's reason or "lifetime". `marker` is the provider's spelling.
    """
    if (switches := FRAMEWORKS.get(framework or "")) is None:
        return None
    if topic == "mark":
        words = marking(switches, marker, ttl)
    elif topic == "lifetime":
        words = marking(switches, marker, ttl) if ttl and _can_set_lifetime(switches, marker) else None
    else:
        words = getattr(switches, topic, None)
    return words and f"In {switches.title}, {words}".replace("`", "")


def marking(switches: Switches, marker: str | None, ttl: str | None) -> str | None:
    """The words of `mark`, with the lifetime filled in and the backticks still there."""
    words = switches.mark.get(marker or "")
    if words is None or (ttl and ttl not in _SECONDS):
        return None
    is_long = ttl is not None and ttl not in _USUAL_LIFETIMES
    if is_long and not _can_set_lifetime(switches, marker):
        return None  # following them would buy another lifetime than the one that was priced
    return Template(_OPTIONAL.sub(r"\1" if ttl else "", words)).substitute(
        ttl=ttl,
        ttl_or_true=f'"{ttl}"' if ttl else True,
        seconds=_SECONDS.get(ttl or ""),
        is_long=is_long,
        retention="long" if is_long else "short",
    )


def _can_set_lifetime(switches: Switches, marker: str | None) -> bool:
    return "$" in switches.mark.get(marker or "", "")
