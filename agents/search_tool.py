"""A tool that a model may call a limited number of times in one conversation."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from cruxd.agents.llm.chat import Reply, Tool
from cruxd.agents.templates import quoted

Query = TypeVar("Query")

QUERY_CHARACTERS = 300


@dataclass
class SearchTool(Generic[Query]):
    definition: Tool
    read: Callable[[str], Query]  # from the call's arguments; a ValueError is told to the model
    search: Callable[[Query], Awaitable[str]]
    left: int
    nouns: tuple[str, str] = ("search", "searches")

    async def run(self, arguments: str) -> str:
        one, several = self.nouns
        if not self.left:
            return f"No {several} are left. Give your answer now."
        try:
            query = self.read(arguments)
        except (ValueError, RecursionError) as error:
            return f"That {one} was not run: {quoted(str(error)[:200])}"
        self.left -= 1
        return f"{await self.search(query)}\n{several.capitalize()} left: {self.left}"


async def run_calls(reply: Reply, *tools: SearchTool[Any]) -> dict[str, str]:
    """Runs a reply's tool calls in order, and returns the results by call id."""
    named = {tool.definition.name: tool for tool in tools}
    unknown = f"The only tool is {' or '.join(named)}."
    return {
        call.id: await named[call.name].run(call.arguments) if call.name in named else unknown
        for call in reply.tool_calls
    }
