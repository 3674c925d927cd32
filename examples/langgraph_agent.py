"""A LangGraph agent on Claude, against a stand-in provider. With --fixed, it follows the report's advice.

uv run --with langchain,langchain-anthropic otel-cache run -- python examples/langgraph_agent.py
"""

import os
import sys

import stand_in
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware

POLICY = " ".join(f"Rule {n}: when a customer asks about topic {n}, quote the handbook." for n in range(160))


def converse(url, is_fixed):
    model = ChatAnthropic(model="claude-sonnet-4-6", base_url=url, api_key="none")
    middleware = [AnthropicPromptCachingMiddleware()] if is_fixed else []
    agent, messages = create_agent(model, system_prompt=POLICY, middleware=middleware, name="support"), []
    for order in range(8):
        question = f"Where is order {order}? " + "It was due last week and has not come. " * 20
        messages = agent.invoke({"messages": [*messages, ("user", question)]})["messages"]


if __name__ == "__main__":
    os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1"
    with stand_in.serve() as url:
        converse(url, is_fixed="--fixed" in sys.argv)
