"""DSPy, which has an HTTP transport of its own. tests/sdks drives that directly."""

import pytest

from testbed.answers import CLAUDE, GPT
from testbed.groups import package
from tests.routes.driving import KEY, QUESTION, check, modes


@modes()
@pytest.mark.parametrize(("provider", "model"), [("openai", GPT), ("anthropic", CLAUDE)])
def test_a_program(provider, model, mode, otel):
    dspy = package("dspy")
    dspy.configure(adapter=dspy.JSONAdapter())

    def call(ask):
        lm = dspy.LM(
            f"{provider}/{model}",
            api_base=ask.url,
            api_key=KEY,
            cache=False,
            engine="lm15",
            prompt_cache=dspy.lm15.CacheConfig(prefix="stable"),
        )
        program = dspy.Predict(dspy.Signature("question -> answer", ask.system))
        program.set_lm(lm)
        if not ask.stream:
            return ask.pick(program, "__call__", "acall")(question=QUESTION)
        options = {"is_async_program": ask.is_async, "async_streaming": ask.is_async}
        return dspy.streamify(program, **options)(question=QUESTION)

    check(otel, call, mode, provider)
