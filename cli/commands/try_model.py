"""`cruxd try-model`: what a model would answer, with nothing stored."""

import asyncio
import time
from contextlib import aclosing
from pathlib import Path

import click

from cruxd.agents.llm.client import Client
from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.replies import FailedCheck, UnusableReply
from cruxd.cli.crux_trial import ask_for_crux, find_model, key_of, say_trial
from cruxd.cli.doctor.role_trials import RoleTrials
from cruxd.cli.doctor.sample_window import UnstoredMeter, sample_window
from cruxd.cli.options import config_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import Config
from cruxd.results.output.terminal import plain, say, say_fields
from cruxd.results.output.wording import money
from cruxd.state.records.benchmark import Window
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import format_day
from cruxd.state.records.world import Article


@click.command()
@click.argument("name")
@config_option
def try_model(name: str, config: Path | None) -> None:
    """Try one model in each of its roles.

    NAME is its name under [[models]]. The window is made up and nothing is stored, but the
    calls are billed. The exit status is 1 if a reply is unusable.
    """
    settings = load_config(find_config(config))
    model = find_model(settings.models, name)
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


async def _try_roles(
    config: Config,
    model: ModelSettings,
    window: Window,
    brief: list[Article],
    meter: UnstoredMeter,
) -> bool:
    """Shows each trial as it ends, and returns whether every reply was usable."""
    usable = True
    roles = [*model.roles, *(["assessor"] if model.name in config.assessors() else [])]
    for role in dict.fromkeys(roles):
        if role == "generator":
            say_trial(trial := await ask_for_crux(config, model, window, brief, meter))
            usable &= not trial.answer.invalid
            continue
        async with aclosing(Client(model, key_of(model))) as client:
            trials = RoleTrials(client.metered(meter), window, brief)
            try:
                say(f"As the {role}, it {await getattr(trials, role)()}.")
            except (UnusableReply, FailedCheck) as error:
                usable = False
                say(f"As the {role}, it gave no usable reply: {plain(str(error))}", "red")
                say_fields([("Reply", meter.exchange.text)])
    return usable
