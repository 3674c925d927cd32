"""Against a real llama.cpp server, with a real prompt cache."""

import openai
import pytest

import otel_cache
from tests.cache.kit import fault, prose


def classify(url, template):
    client, instructions = openai.OpenAI(base_url=f"{url}/v1", api_key="none"), prose(template, 3000)
    with otel_cache.capture() as calls:
        for number in range(6):
            text = template.format(ticket=prose(f"ticket {number}", 1200), instructions=instructions)
            client.chat.completions.create(
                model="tiny", messages=[{"role": "user", "content": text}], max_tokens=1
            )
    return calls


def test_instructions_after_varying_text_are_named_and_the_reordered_prompt_is_quiet(llama_url):
    before = classify(llama_url, "{ticket}\n{instructions}")
    after = classify(llama_url, "{instructions}\n{ticket}")
    # A text of this length is taken for constant from its fifth call on. The report has hindsight.
    for faulty, fixed in zip(before[4:], after[4:], strict=True):
        assert faulty.miss[:4] == ("messages_changed", "messages[0]", 0, "constant_after")
        assert faulty.miss.lost_tokens == pytest.approx(
            fixed.usage.cache_read - faulty.usage.cache_read, rel=0.2
        )
    report = before.report(width=300)
    assert "5 calls lost" in report and "For messages_changed at messages[0]: Put the constant text" in report
    with pytest.raises(AssertionError, match="constant text first"):
        before.assert_stable_prefix()
    assert not any(fault(call.miss) for call in after)
    after.assert_stable_prefix()
