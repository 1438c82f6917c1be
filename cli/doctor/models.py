"""Checks that the models can run the benchmark together, and asks each one a tiny question."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from functools import partial
from urllib.parse import urlsplit

from cruxd.agents.llm.chat import Tool
from cruxd.agents.llm.client import Client
from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.replies import NEEDS_TOOL_PARSER, calls_tool_as_text
from cruxd.cli.doctor.checks import Check, CheckWarning, Setup, Skip
from cruxd.cli.doctor.sample_window import UnstoredMeter
from cruxd.daemon.config.secrets import find_secret, require_secret
from cruxd.daemon.config.settings import Config
from cruxd.daemon.services.roster import Roster
from cruxd.results.output.wording import counted
from cruxd.state.records.benchmark import Role, Template
from cruxd.state.records.errors import OutsideError

_GREETING = Template("doctor", "Reply with the one word: ready")
_TOOL_TRIAL = Template("doctor", "Call the tool search_news once, with the query: weather")
_TOOL = Tool(
    "search_news",
    "Search the news.",
    {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
)


def checks(setup: Setup) -> Iterator[Check]:
    yield Check("roles", partial(_roles, setup.config))
    for model in setup.config.models:
        trial = (
            partial(_reach_entrant, model)
            if model.is_entrant
            else partial(_ask, setup.config, model)
        )
        yield Check(f"model {model.name}", trial)


async def _roles(config: Config) -> str:
    Roster(config, needs_keys=False)  # reads the templates, and wants prices for a budget
    needed: tuple[Role, ...] = ("generator", "resolver")
    if lacking := [role for role in needed if not config.models_in(role)]:
        raise CheckWarning(
            f"there is no {' and no '.join(lacking)}, so no window will open; "
            "list them under [[models]] (see `cruxd init`)"
        )
    generators = counted(len(config.models_in("generator")), "generator")
    return f"{generators}, resolved by {config.models_in('resolver')[0].name}"


async def _ask(config: Config, model: ModelSettings) -> str:
    if model.remote:
        raise Skip("it is left to workers; `cruxd try-model` asks it, on a worker's machine")
    key = find_secret(model.key_name) if model.key_name else None
    idle = "generator" not in model.roles and not config.models_in("resolver")
    if idle and model.key_required and not key:
        raise Skip(f"once there is a resolver, it will need {model.key_name}")
    template, tools = (_TOOL_TRIAL, [_TOOL]) if "resolver" in model.roles else (_GREETING, [])
    receipt = UnstoredMeter()
    async with aclosing(Client(model, key)) as client:
        reply = await client.metered(receipt).chat(template, "", tools).say(template.text)
    answered = f"answered as {receipt.exchange.served_model or model.model}"
    if receipt.exchange.searched_web and "generator" in model.roles:
        raise CheckWarning(
            f"{answered}, but searched the web, which a generator must not; turn that off"
        )
    if reply.finish_reason == "length":
        raise CheckWarning(f"{answered}, but was cut off even on a tiny question; raise max_tokens")
    if model.temperature is not None and '"temperature"' not in receipt.exchange.request:
        raise CheckWarning(f"{answered}, but takes no temperature, so none is sent; remove it")
    if tools and not reply.tool_calls and calls_tool_as_text(reply):
        raise CheckWarning(f"{answered}, but {NEEDS_TOOL_PARSER}")
    if tools and not reply.tool_calls:
        raise CheckWarning(
            f"{answered}, but called no tool, which a resolver must; choose another model"
        )
    if not tools and not reply.text.strip():
        raise CheckWarning(f"{answered}, but said nothing; an empty answer to a window scores 0")
    return answered + (", and called a tool" if tools else "")


async def _reach_entrant(entrant: ModelSettings) -> str:
    """Check that an entrant can be reached. It is not asked, since it may take an hour."""
    require_secret(entrant.key_name or "", entrant.name)
    address = urlsplit(entrant.url)
    secure = address.scheme == "https"
    try:
        _, connection = await asyncio.open_connection(
            address.hostname, address.port or (443 if secure else 80), ssl=secure or None
        )
    except OSError as error:
        raise OutsideError(f"{entrant.name} cannot be reached: {error}; check base_url") from None
    connection.close()
    return f"accepts connections; `cruxd try-model {entrant.name}` asks it for a crux"
