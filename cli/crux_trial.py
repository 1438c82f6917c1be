"""Asks one generator for a crux outside the daemon, with nothing stored, and shows its answer."""

import difflib
from collections.abc import Sequence
from contextlib import aclosing

from msgspec import Struct

from cruxd.agents.audit import audit
from cruxd.agents.generator import generate, read_answer
from cruxd.agents.llm.client import Client
from cruxd.agents.llm.providers import ModelSettings
from cruxd.cli.doctor.sample_window import UnstoredMeter
from cruxd.daemon.config.secrets import find_secret, require_secret
from cruxd.daemon.config.settings import Config
from cruxd.daemon.services.roster import template_for
from cruxd.results.output.terminal import say_fields
from cruxd.state import models
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import Answer, Board, Window
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import MINUTE, format_time
from cruxd.state.records.world import Article


class CruxTrial(Struct, frozen=True):
    answer: Answer
    reply: str
    board: Board
    flags: Sequence[str]


def find_model(listed: Sequence[ModelSettings], name: str, kind: str = "model") -> ModelSettings:
    by_name = {model.name: model for model in listed}
    if name in by_name:
        return by_name[name]
    nearest = difflib.get_close_matches(name, by_name, n=1, cutoff=0)
    cure = f"the nearest is {nearest[0]!r}" if nearest else "list it under [[models]]"
    raise UserError(f"the configuration has no {kind} named {name!r}; {cure}")


def key_of(model: ModelSettings) -> str | None:
    key_name = model.key_name or ""
    return require_secret(key_name, model.name) if model.key_required else find_secret(key_name)


async def ask_for_crux(
    config: Config, model: ModelSettings, window: Window, brief: list[Article], meter: UnstoredMeter
) -> CruxTrial:
    """A model that the database knows gets the prompt with which it is registered."""
    if model.is_entrant:
        from cruxd.agents import entrant  # slow to import

        seconds = config.windows.answer_minutes * MINUTE
        due_at = window.start + seconds
        body = entrant.request_body(f"trial-{window.start}", window, brief, due_at, trial=True)
        text = await entrant.ask(model, key_of(model) or "", meter, body, seconds)
        answer = read_answer(text, None, window)
    else:
        registered = None
        if config.database_path.exists():
            with open_for_reading(config.database_path) as db:
                registered = models.registered(db).get(model.name)
        template = template_for(model, registered)
        async with aclosing(Client(model, key_of(model))) as client:
            reply = await generate(client.metered(meter), template, window, brief)
        text, answer = reply.text, read_answer(reply.text, reply.finish_reason, window, template)
    flags = audit(answer.question, answer.criteria, window.question, window.description)
    return CruxTrial(answer, text, "open" if model.is_entrant else "closed", flags)


def say_trial(trial: CruxTrial) -> None:
    answer = trial.answer
    say_fields(
        [
            ("Status", f"invalid, and so 0: {answer.invalid}" if answer.invalid else "open"),
            ("Board", "open, so it is ranked apart" if trial.board == "open" else None),
            ("Question", answer.question),
            ("Criteria", answer.criteria),
            ("Deadline", answer.deadline and format_time(answer.deadline)),
            ("Background", answer.background),
            ("Rationale", answer.rationale),
            ("Flags", ", ".join(trial.flags) or "none"),
            ("Repaired", answer.repair),
            ("Reply", trial.reply if answer.invalid else None),
        ]
    )
