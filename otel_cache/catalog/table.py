"""The one table of providers. `schema.py` explains each field."""

import re

from otel_cache.catalog import cache_rules
from otel_cache.catalog.schema import Provider

_ALL_MODELS = re.compile(".*")
_GEMINI_MODELS = re.compile("gemini")

# Where two rows share a name, the name means the first.
PROVIDERS = (
    Provider(
        name="openai",
        hosts=("api.openai.com", "*.api.openai.com"),
        prices="openai",
        rules=cache_rules.OPENAI,
        closed_models=re.compile(r"^(?!.*gpt-oss)"),
        needs_stream_options=True,
    ),
    Provider(
        name="azure.ai.openai",
        short_name="azure",
        hosts=(
            "*.openai.azure.com",
            "*.openai.azure.us",
            "*.openai.azure.cn",
            "*.cognitiveservices.azure.com",
            "*.api.cognitive.microsoft.com",
            "*.services.ai.azure.com",
            "*.azure-api.net",
        ),
        prices="azure",
        rules=cache_rules.AZURE,
    ),
    Provider(
        name="azure.ai.inference",
        hosts=("*.models.ai.azure.com", "*.inference.ai.azure.com"),
        prices="azure",
        rules=cache_rules.AZURE,
    ),
    Provider(
        name="anthropic",
        hosts=("api.anthropic.com", "claude.googleapis.com", "aws-external-anthropic.*.api.aws"),
        prices="anthropic",
        rules=cache_rules.ANTHROPIC,
        closed_models=re.compile("claude"),
    ),
    Provider(
        name="gcp.gemini",
        short_name="gemini",
        hosts=("generativelanguage.googleapis.com",),
        prices="google",
        rules=cache_rules.GEMINI,
        closed_models=_GEMINI_MODELS,
        models_omitting_zero=_GEMINI_MODELS,
    ),
    Provider(
        name="gcp.vertex_ai",
        short_name="vertex",
        hosts=(
            "aiplatform.googleapis.com",
            "*-aiplatform.googleapis.com",
            "aiplatform.*.googleapis.com",
            "*-aiplatform.mtls.googleapis.com",
        ),
        prices="google",
        rules=cache_rules.VERTEX,
        closed_models=_GEMINI_MODELS,
        models_omitting_zero=_GEMINI_MODELS,
    ),
    Provider(
        name="aws.bedrock",
        short_name="bedrock",
        hosts=(
            "bedrock-runtime*.amazonaws.com",
            "bedrock-runtime*.api.aws",
            "*.bedrock-runtime.*.vpce.amazonaws.com",
            "bedrock-mantle.*.api.aws",
        ),
        prices="aws",
        rules=cache_rules.BEDROCK,
        closed_models=re.compile(r"anthropic\.|amazon\."),
    ),
    Provider(
        name="x_ai",
        short_name="xai",
        hosts=("api.x.ai", "*.api.x.ai"),
        prices="x-ai",
        rules=cache_rules.XAI,
        closed_models=re.compile(r"grok-([3-9]|code|build)"),
        needs_stream_options=True,
    ),
    Provider(
        name="mistral",
        hosts=("api.mistral.ai", "api.*.mistral.ai", "codestral.mistral.ai"),
        streams_usage_unasked=True,
        prices="mistral",
        rules=cache_rules.MISTRAL,
        closed_models=re.compile(
            r"^(magistral-medium|mistral-saba|mistral-medium-(2312|2505|2508|3-1)|codestral-25)"
        ),
        models_omitting_zero=_ALL_MODELS,
    ),
    Provider(
        name="deepseek",
        hosts=("api.deepseek.com",),
        prices="deepseek",
        rules=cache_rules.DEEPSEEK,
        streams_usage_unasked=True,
    ),
    Provider(
        name="moonshot_ai",
        short_name="kimi",
        hosts=("api.moonshot.cn", "api.moonshot.ai", "api.kimi.com"),
        prices="moonshotai",
        rules=cache_rules.KIMI,
    ),
    Provider(
        name="alibaba_cloud",
        short_name="qwen",
        hosts=("dashscope*.aliyuncs.com", "*.dashscope.aliyuncs.com", "*.maas.aliyuncs.com"),
        rules=cache_rules.QWEN,
        needs_stream_options=True,
    ),
    Provider(name="zhipu_ai", short_name="glm", hosts=("api.z.ai",), prices="zai", rules=cache_rules.GLM),
    Provider(name="zhipu_ai", hosts=("open.bigmodel.cn",), prices="zhipuai", rules=cache_rules.GLM),
    Provider(name="volcengine", short_name="doubao", hosts=("ark.*.volces.com", "ark.*.bytepluses.com")),
    Provider(
        name="minimax",
        hosts=("api.minimaxi.com", "api.minimax.io", "api.minimax.chat"),
        prices="minimax",
        rules=cache_rules.MINIMAX,
    ),
    Provider(name="stepfun", hosts=("api.stepfun.com", "api.stepfun.ai"), rules=cache_rules.STEPFUN),
    Provider(name="baidu_qianfan", short_name="qianfan", hosts=("qianfan.baidubce.com",)),
    Provider(
        name="groq",
        hosts=("api.groq.com",),
        prices="groq",
        rules=cache_rules.GROQ,
        streams_usage_unasked=True,
    ),
    Provider(
        name="perplexity", hosts=("api.perplexity.ai",), prices="perplexity", streams_usage_unasked=True
    ),
    Provider(name="cohere", hosts=("api.cohere.com", "api.cohere.ai"), prices="cohere"),
    Provider(
        name="together",
        hosts=("api.together.xyz", "api.together.ai"),
        prices="together",
        streams_usage_unasked=True,
    ),
    Provider(name="fireworks", hosts=("api.fireworks.ai",), prices="fireworks"),
    Provider(name="cerebras", hosts=("api.cerebras.ai",), prices="cerebras"),
    Provider(name="ollama", hosts=("ollama.com",)),
    Provider(name="huggingface", hosts=("router.huggingface.co",), kind="router"),
    Provider(
        name="openrouter",
        hosts=("openrouter.ai", "*.openrouter.ai"),
        streams_usage_unasked=True,
        prices="openrouter",
        rules=cache_rules.OPENROUTER,
    ),
    Provider(name="opencode", hosts=("opencode.ai",), kind="gateway"),
    Provider(name="portkey", hosts=("api.portkey.ai", "aigw.portkey.ai"), kind="gateway"),
    Provider(name="helicone", hosts=("ai-gateway.helicone.ai", "oai.helicone.ai"), kind="gateway"),
    Provider(name="vercel", hosts=("ai-gateway.vercel.sh",), kind="gateway"),
    Provider(name="cloudflare", hosts=("gateway.ai.cloudflare.com", "api.cloudflare.com"), kind="gateway"),
    Provider(name="litellm", kind="gateway"),
    Provider(name="one-api", kind="gateway"),
    Provider(name="new-api", kind="gateway"),
    Provider(name="one-hub", kind="gateway"),
)
