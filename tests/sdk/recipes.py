"""The programs in docs/stacks.md, so that the tests run what a reader would copy."""

import re
from pathlib import Path

ONE_CALL = ["OpenAI", "Anthropic", "LangChain and LangGraph", "OpenAI Agents SDK", "Pydantic AI", "Any Python agent"]


def recipe(heading):
    page = (Path(__file__).parents[2] / "docs" / "stacks.md").read_text(encoding="utf-8")
    section = page.split(f"### {heading}\n")[1]
    return re.search(r"```(?:python|js)\n(.*?)```", section, re.DOTALL)[1]
