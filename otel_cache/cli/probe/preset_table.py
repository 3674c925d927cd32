"""How `otel-cache probe` reaches each provider and asks it to cache. Any other is treated like any server."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

_OPENAI_PATHS = {"chat": "/v1", "responses": "/v1"}
_GATEWAY_PATHS = {**_OPENAI_PATHS, "messages": ""}


@dataclass(frozen=True, eq=False, kw_only=True)
class Preset:
    name: str
    """What `--provider` takes: its short name in the catalog, or else its name there."""

    paths: Mapping[str, str]
    """The base path of each API that it speaks. The first API is the default."""

    origin: str | None = None
    """The default scheme and host. None when every account has its own."""

    origin_variable: str | None = None
    """The environment variable that holds an account's own origin."""

    key_variables: tuple[str, ...] = ()
    """The environment variables that may hold its key, in the order in which they are tried."""

    cloud_login: bool = False
    """Without a key, its SDK finds the cloud's credentials."""

    model: str | None = None
    """A cheap model that caches. None when the user must name one."""

    makes: str | None = None
    """A regular expression for the models that it makes, to know them behind a gateway."""

    follows_maker: bool = False
    """It serves many makers' models, and each must be asked for caching in its maker's way."""

    cache: Literal["marker", "explicit"] | None = None
    """How to ask for caching, where the default for the API and the model will not do."""

    routing_key: bool = False
    """It takes `prompt_cache_key`."""

    routing_header: str | None = None
    """A header that steers requests to the same cache."""

    limit_field: str = "max_tokens"
    """The member of a Chat request that limits the output."""

    refuses_stream_options: bool = False
    """It answers `stream_options` with an error."""


ANY_SERVER = Preset(name="", paths={**_GATEWAY_PATHS, "gemini": "", "converse": ""}, follows_maker=True)
PRESETS = (
    Preset(
        name="openai",
        origin="https://api.openai.com",
        paths=_OPENAI_PATHS,
        key_variables=("OPENAI_API_KEY",),
        model="gpt-6-luna",
        makes=r"gpt-(?!oss)|(^|/)o\d",
        routing_key=True,
        limit_field="max_completion_tokens",
    ),
    Preset(
        name="azure",
        origin_variable="AZURE_OPENAI_ENDPOINT",
        paths={"chat": "/openai/v1", "responses": "/openai/v1", "messages": "/anthropic"},
        key_variables=("AZURE_OPENAI_API_KEY",),
        routing_key=True,
        limit_field="max_completion_tokens",
    ),
    Preset(
        name="anthropic",
        origin="https://api.anthropic.com",
        paths={"messages": ""},
        key_variables=("ANTHROPIC_API_KEY",),
        model="claude-haiku-5-5",
        makes="claude",
    ),
    Preset(
        name="gemini",
        origin="https://generativelanguage.googleapis.com",
        paths={"gemini": "", "chat": "/v1beta/openai"},
        key_variables=("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        model="gemini-3.5-flash-lite",
        makes="gemini",
        cache="explicit",
    ),
    Preset(
        name="vertex",
        origin="https://aiplatform.googleapis.com",
        paths={"gemini": ""},
        key_variables=("GOOGLE_API_KEY",),
        cloud_login=True,
        model="gemini-3.5-flash-lite",
    ),
    Preset(
        name="bedrock",
        origin="https://bedrock-runtime.{region}.amazonaws.com",
        paths={"converse": ""},
        key_variables=("AWS_BEARER_TOKEN_BEDROCK",),
        cloud_login=True,
        model="global.anthropic.claude-haiku-5-5",
    ),
    Preset(
        name="xai",
        origin="https://api.x.ai",
        paths=_OPENAI_PATHS,
        key_variables=("XAI_API_KEY",),
        model="grok-4.3",
        makes="grok",
        routing_key=True,
        routing_header="x-grok-conv-id",
    ),
    Preset(
        name="mistral",
        origin="https://api.mistral.ai",
        paths={"chat": "/v1"},
        key_variables=("MISTRAL_API_KEY",),
        model="mistral-small-latest",
        makes="stral",
        routing_key=True,
        refuses_stream_options=True,
    ),
    Preset(
        name="deepseek",
        origin="https://api.deepseek.com",
        paths={"chat": "", "messages": "/anthropic"},
        key_variables=("DEEPSEEK_API_KEY",),
        model="deepseek-flash",
    ),
    Preset(
        name="kimi",
        origin="https://api.moonshot.ai",
        paths={"chat": "/v1", "messages": "/anthropic"},
        key_variables=("MOONSHOT_API_KEY",),
        model="kimi-k3.2-flash",
        makes="kimi",
        routing_key=True,
    ),
    Preset(
        name="qwen",
        origin="https://dashscope-intl.aliyuncs.com",
        paths={"chat": "/compatible-mode/v1", "messages": "/apps/anthropic"},
        key_variables=("DASHSCOPE_API_KEY",),
        model="qwen-plus",
        cache="marker",
    ),
    Preset(
        name="glm",
        origin="https://api.z.ai",
        paths={"chat": "/api/paas/v4", "messages": "/api/anthropic"},
        key_variables=("ZAI_API_KEY", "ZHIPUAI_API_KEY"),
        model="glm-5.3-flash",
    ),
    Preset(
        name="doubao",
        origin="https://ark.cn-beijing.volces.com",
        paths={"responses": "/api/v3", "chat": "/api/v3"},
        key_variables=("ARK_API_KEY",),
        model="doubao-seed-1-6-250615",
        makes="doubao",
        cache="explicit",
    ),
    Preset(
        name="minimax",
        origin="https://api.minimax.io",
        paths={"chat": "/v1", "messages": "/anthropic"},
        key_variables=("MINIMAX_API_KEY",),
        model="MiniMax-M3.1-Flash",
    ),
    Preset(
        name="stepfun",
        origin="https://api.stepfun.ai",
        paths={"chat": "/v1"},
        key_variables=("STEP_API_KEY", "STEPFUN_API_KEY"),
        model="step-3.5-flash",
    ),
    Preset(
        name="qianfan",
        origin="https://qianfan.baidubce.com",
        paths={"chat": "/v2"},
        key_variables=("QIANFAN_API_KEY",),
        model="ernie-4.5-turbo-128k",
    ),
    Preset(
        name="groq",
        origin="https://api.groq.com",
        paths={"chat": "/openai/v1"},
        key_variables=("GROQ_API_KEY",),
        model="openai/gpt-oss-20b",
    ),
    Preset(
        name="openrouter",
        origin="https://openrouter.ai",
        paths={"chat": "/api/v1", "responses": "/api/v1", "messages": "/api"},
        key_variables=("OPENROUTER_API_KEY",),
        model="anthropic/claude-haiku-5.5",
        follows_maker=True,
    ),
    Preset(
        name="opencode",
        origin="https://opencode.ai",
        paths={"chat": "/zen/v1", "responses": "/zen/v1", "messages": "/zen"},
        key_variables=("OPENCODE_API_KEY",),
        follows_maker=True,
    ),
    Preset(
        name="portkey",
        origin="https://api.portkey.ai",
        paths=_GATEWAY_PATHS,
        key_variables=("PORTKEY_API_KEY",),
        follows_maker=True,
    ),
    Preset(
        name="helicone",
        origin="https://ai-gateway.helicone.ai",
        paths=_OPENAI_PATHS,
        key_variables=("HELICONE_API_KEY",),
        follows_maker=True,
    ),
    Preset(
        name="vercel",
        origin="https://ai-gateway.vercel.sh",
        paths=_GATEWAY_PATHS,
        key_variables=("AI_GATEWAY_API_KEY",),
        follows_maker=True,
    ),
    Preset(
        name="cloudflare",
        paths=_GATEWAY_PATHS,
        key_variables=("CLOUDFLARE_API_TOKEN",),
        follows_maker=True,
    ),
)
