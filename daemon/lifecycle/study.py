"""Seals `[study]` in the ledger, records each later change, and ends the study."""

from collections.abc import Collection
from typing import Any, get_args

import msgspec
import structlog
from msgspec.structs import asdict

from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.state import studies
from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Role
from cruxd.state.records.errors import UserError
from cruxd.state.records.study import StudySettings, nearest
from cruxd.state.records.times import Instant, format_day
from cruxd.state.studies import Changes, Record

log = structlog.get_logger()


def check(db: Database, config: Config, now: Instant, recorded: Collection[str] = ()) -> None:
    """Raises UserError if `[study]` can be neither sealed nor taken as an amendment.

    `recorded` names a tape's own models.
    """
    terms, before = config.study, studies.latest(db)
    goes_on = bool(terms and before and terms.name == before.terms.name)
    if before and before.event != "ended" and not goes_on:
        raise UserError(
            f"the study {before.terms.name!r} has not ended, so [study] must stay, under that "
            "name; to end it early, make today its last_day"
        )
    if terms is None:
        return
    if before is None or not goes_on:
        if terms.name in studies.names(db):
            raise UserError(f"an earlier study was named {terms.name!r}; give [study] another name")
        check_new(config, now, recorded)
        return
    # A model that its provider retires stays in the study, with the windows that it has.
    _check_models(config, [*recorded, *before.terms.models])
    opened_at = studies.last_opening(db, terms.name) or 0
    if opened_at >= terms.closes_at and _changes(before, terms, _conditions(config)):
        raise UserError(
            f"a window opened on {format_day(opened_at)}, and a study cannot drop its windows; "
            "make study.last_day that day or a later one"
        )


def check_new(config: Config, now: Instant, recorded: Collection[str] = ()) -> None:
    _check_models(config, recorded)
    if config.study and config.study.closes_at <= now:
        raise UserError(
            f"study.last_day is past, since today is {format_day(now)}; give a later day"
        )


def seal(db: Database, config: Config, now: Instant) -> None:
    """Store `[study]`, or what has changed. Call `check` first."""
    terms, before, conditions = config.study, studies.latest(db), _conditions(config)
    if terms is None:
        return
    if before is None or before.terms.name != terms.name:
        record = studies.add(db, "sealed", terms, conditions, {}, now)
        log.info("study_sealed", study=terms.name, head=record.hash)
    elif changes := _changes(before, terms, conditions):
        record = studies.add(db, "amended", terms, conditions, changes, now)
        log.warning("study_amended", study=terms.name, changed=list(changes), seen=record.seen)


def obstacle(ctx: Context) -> str | None:
    """Why the study lets no further window open, if it does not."""
    record = studies.in_force(ctx.db, ctx.config.study)
    if record and (record.event == "ended" or ctx.now() >= record.terms.closes_at):
        return f"the study {record.terms.name!r} opens no more windows"
    return None


async def end_when_due(ctx: Context) -> None:
    """Its end is in the ledger, so that the one look at the tests has a head to cite."""
    record = studies.latest(ctx.db)
    if record is None or record.event == "ended":
        return
    terms, tally = record.terms, studies.tally(ctx.db, record.terms.name)
    if tally.unfinished:
        return
    if ctx.now() >= terms.closes_at or (tally.opened and not ctx.budget.study_can_open()):
        ended = studies.add(ctx.db, "ended", terms, record.conditions, {}, ctx.now())
        log.info("study_ended", study=terms.name, final=tally.final, head=ended.hash)


def _check_models(config: Config, also_known: Collection[str]) -> None:
    generators = {model.name: model for model in config.models_in("generator")}
    for name in config.study.models if config.study else ():
        if name in generators and generators[name].is_entrant:
            raise UserError(f"study.models names {name!r}, but entrants have a board of their own")
        if name not in (known := {*generators, *also_known}):
            cure = nearest(name, known)
            raise UserError(f"study.models names {name!r}, which is no generator; {cure}")


def _conditions(config: Config) -> dict[str, Any]:
    """The settings outside `[study]` that bear on its results, as they read back from JSON."""
    found = {
        f"{table}.{key}": value
        for table in ("windows", "scoring", "resolver")
        for key, value in asdict(getattr(config, table)).items()
        if key != "seed"  # whoever reads it can foresee the draws
    }
    for role in get_args(Role):
        if role != "forecaster":
            names = [model.name for model in config.models_in(role)]
            found[f"{role}s"] = sorted(names) if role == "generator" else names
    found["samples"] = {model.name: model.samples for model in config.models if model.samples > 1}
    found["searches"] = list(config.searches())
    found["pages"] = config.pages is not None
    return _as_stored(found)


def _changes(before: Record, terms: StudySettings, conditions: dict[str, Any]) -> Changes:
    old, new = (
        {f"study.{key}": value for key, value in _as_stored(each).items()}
        for each in (before.terms, terms)
    )
    if before.event != "ended" or old != new:  # other settings cannot touch a study that is over
        old, new = old | before.conditions, new | conditions
    pairs = {key: (old.get(key), new.get(key)) for key in old | new}
    return {key: pair for key, pair in pairs.items() if pair[0] != pair[1]}


def _as_stored(value: object) -> dict[str, Any]:
    return msgspec.json.decode(to_json(value), type=dict[str, Any])
