"""`cruxd try-model`: what a model would answer, with nothing stored."""

import asyncio
import difflib
import time
from contextlib import aclosing
from pathlib import Path

import click

from cruxd.agents.audit import audit
from cruxd.agents.generator import generate, read_answer
from cruxd.agents.llm.chat import Model
from cruxd.agents.llm.client import Client
from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.replies import FailedCheck, UnusableReply
from cruxd.cli.doctor.role_trials import RoleTrials
from cruxd.cli.doctor.sample_window import UnstoredMeter, sample_window
from cruxd.cli.options import config_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.secrets import find_secret, require_secret
from cruxd.daemon.config.settings import Config
from cruxd.daemon.services.roster import template_for
from cruxd.results.output.terminal import plain, say, say_fields
from cruxd.results.output.wording import money
from cruxd.state import models
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import Answer, Window
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import MINUTE, format_day, format_time
from cruxd.state.records.world import Article


@click.command()
@click.argument("name")
@config_option
def try_model(name: str, config: Path | None) -> None:
    """Try one model in each of its roles, on a made-up window.

    It makes real requests and stores nothing. The exit status is 1 if a reply is unusable.
    """
    settings = load_config(find_config(config))
    model = _find(settings, name)
    window, brief = sample_window(system_time(), settings.windows.days)
    meter, began = UnstoredMeter(), time.monotonic()
    say(f"Asking {name} about a made-up market: {window.question}")
    say(f"The window runs from {format_day(window.start)} to {format_day(window.last_day)}.\n")
    try:
        usable = asyncio.run(_try_roles(settings, model, window, brief, meter))
    except OutsideError as error:
        say(f"No reply: {plain(str(error))}", "red")
        raise SystemExit(1) from None
    say_fields([("Took", f"{time.monotonic() - began:.1f} s"), ("Cost", money(meter.dollars, 4))])
    say("\nNothing was stored.", "dim")
    if not usable:
        raise SystemExit(1)


def _find(config: Config, name: str) -> ModelSettings:
    listed = {model.name: model for model in config.models}
    if name in listed:
        return listed[name]
    nearest = difflib.get_close_matches(name, listed, n=1, cutoff=0)
    cure = f"the nearest is {nearest[0]!r}" if nearest else "list it under [[models]]"
    raise UserError(f"the configuration has no model named {name!r}; {cure}")


async def _try_roles(
    config: Config,
    model: ModelSettings,
    window: Window,
    brief: list[Article],
    meter: UnstoredMeter,
) -> bool:
    """Shows each trial as it ends, and returns whether every reply was usable."""
    key_name = model.key_name or ""
    key = require_secret(key_name, model.name) if model.key_required else find_secret(key_name)
    if model.is_entrant:
        from cruxd.agents import entrant  # slow to import

        seconds = config.windows.answer_minutes * MINUTE
        due_at = window.start + seconds
        body = entrant.request_body(f"trial-{window.start}", window, brief, due_at, trial=True)
        text = await entrant.ask(model, key or "", meter, body, seconds)
        return _say_answer(read_answer(text, None, window), text, window, "open")
    usable = True
    roles = [*model.roles, *(["assessor"] if model.name in config.assessors() else [])]
    async with aclosing(Client(model, key)) as client:
        trials = RoleTrials(client.metered(meter), window, brief)
        for role in dict.fromkeys(roles):
            if role == "generator":
                usable &= await _try_generator(config, model, client.metered(meter), window, brief)
                continue
            try:
                say(f"As the {role}, it {await getattr(trials, role)()}.")
            except (UnusableReply, FailedCheck) as error:
                usable = False
                say(f"As the {role}, it gave no usable reply: {plain(str(error))}", "red")
                say_fields([("Reply", meter.exchange.text)])
    return usable


async def _try_generator(
    config: Config, settings: ModelSettings, model: Model, window: Window, brief: list[Article]
) -> bool:
    registered = None
    if config.database_path.exists():
        with open_for_reading(config.database_path) as db:
            registered = models.registered(db).get(settings.name)
    template = template_for(settings, registered)
    reply = await generate(model, template, window, brief)
    answer = read_answer(reply.text, reply.finish_reason, window, template)
    return _say_answer(answer, reply.text, window, "closed")


def _say_answer(answer: Answer, text: str, window: Window, board: str) -> bool:
    flags = audit(answer.question, answer.criteria, window.question)
    say_fields(
        [
            ("Status", f"invalid, and so 0: {answer.invalid}" if answer.invalid else "open"),
            ("Board", board),
            ("Question", answer.question),
            ("Criteria", answer.criteria),
            ("Deadline", answer.deadline and format_time(answer.deadline)),
            ("Background", answer.background),
            ("Rationale", answer.rationale),
            ("Flags", ", ".join(flags) or "none"),
            ("Repaired", answer.repair),
            ("Reply", text if answer.invalid else None),
        ]
    )
    return not answer.invalid
