"""Makes a back-test's file, or recognises one that is to be taken up again."""

import asyncio
import tempfile
from pathlib import Path

from msgspec.structs import replace

from cruxd.daemon.config.settings import Config
from cruxd.daemon.runtime import logs
from cruxd.daemon.services.roster import GuestRoster, Roster, identity_of, template_for
from cruxd.offline.backtest.plan import cutoff_of, fair_windows
from cruxd.offline.backtest.replies import board_of
from cruxd.offline.replay import digest_of, replay, span
from cruxd.offline.tape_script import check_script
from cruxd.results.standings import rank
from cruxd.state import analysis, backtests, backups, cruxes, ledger, meta, models, windows
from cruxd.state.backtests import Backtest
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.errors import UserError
from cruxd.streams.tapes.reader import read_tape

SUFFIX = " (backtest)"


class _GeneratorToCome(Roster):
    """Lists no model, but has windows drawn and briefed as if it did."""

    @property
    def has_generator(self) -> bool:
        return True


def played(folder: Path, path: Path, config: Config) -> Path:
    """Replay a tape with no model, so that it can be read as any other run is."""
    config = replace(config, models=(), forecasts=None, inferability=None, study=None)
    tape = read_tape(folder)
    check_script(tape, config)
    first, last = span(tape, None)
    clock = VirtualClock(first)
    logs.configure(clock, "replay", scratch=True)
    with open_for_writing(path, "replay") as db, logs.progress(first, last) as reached:
        asyncio.run(replay(db, tape, config, _GeneratorToCome(config), clock, last, reached))
    return path


def create(source: Path, out: Path, config: Config) -> None:
    """Copy the fair windows, and set each back to `settling` with each model's cruxes to ask.

    A window is thus ranked for all of its models or for none. `out` appears only when whole.
    """
    backups.check_free(source, out)
    try:
        drafts = tempfile.TemporaryDirectory(".partial", f".{out.stem}-", out.parent)
    except OSError as error:
        raise UserError(f"cannot write {out}: {error.strerror}; choose another folder") from None
    with drafts as folder:
        draft = Path(folder, out.name)
        backups.copy(source, draft)
        with open_for_writing(draft) as db:
            _enter_models(db, config)
        draft.rename(out)


def check_judges(source: Database, config: Config) -> None:
    """Refuse a judge whose name means another model in the source."""
    known = models.registered(source)
    for settings in config.models:
        if settings.roles != ("generator",):
            identity_of(settings, known.get(settings.name))


def check_unfinished(out: Path, config: Config, source: Path) -> None:
    """Refuse a file that is anything but this very back-test, with windows left to do."""
    exists = UserError(f"{out} exists already, and is no back-test; choose another file")
    try:
        with open_for_reading(out) as db:
            stored, known = backtests.every(db), models.registered(db)
            left, digest = windows.unfinished(db), meta.get(db, "tape")
    except UserError:
        raise exists from None
    if not stored:
        raise exists
    entries = {model.name: model for model in config.models_in("generator")}
    stated = {name: (cutoff_of(model), model.samples) for name, model in entries.items()}
    if stated != {b.entry: (b.knowledge_cutoff, known[b.model].samples) for b in stored}:
        raise UserError(
            f"{out} holds a back-test of other models, cutoffs or samples; choose another file"
        )
    if not left:
        raise UserError(f"{out} exists already, and its back-test is finished; choose another file")
    if not _was_made_from(source, stored[0].source_head, digest):
        raise UserError(f"{out} holds a back-test on another run or tape; choose another file")
    for each in stored:
        identity_of(replace(entries[each.entry], name=each.model), known[each.model])
        template_for(entries[each.entry], known[each.model])


def named_as_stored(db: Database, config: Config) -> Config:
    """The configuration with each back-tested model under the name that it has in the file."""
    names = {each.entry: each.model for each in backtests.every(db)}
    tested = [
        replace(model, name=names[model.name], roles=("generator",))
        for model in config.models_in("generator")
    ]
    judges = [
        replace(model, roles=roles)
        for model in config.models
        if (roles := tuple(role for role in model.roles if role != "generator"))
    ]
    return replace(config, models=(*tested, *judges))


def _was_made_from(source: Path, head: str, tape_digest: str | None) -> bool:
    if source.is_dir():
        return digest_of(read_tape(source)) == tape_digest
    with open_for_reading(source) as db:
        return bool(ledger.find(db, head))


def _enter_models(db: Database, config: Config) -> None:
    now, mode, head = meta.clock(db), meta.mode(db), ledger.head(db)
    window_ids, known = fair_windows(db, config), models.registered(db)
    assert head is not None
    backtests.convert(db, window_ids)
    prompts = models.prompts(db)
    rivals = [name for name in analysis.models_with_cruxes(db) if name in prompts]
    shared = [prompts[name] for name in rivals]
    usual = known[max(rivals, key=lambda name: shared.count(prompts[name]))] if rivals else None
    with db.transaction():
        for entry in config.models_in("generator"):
            # Answers given after the events never share a row with those given before.
            is_taken = entry.name in known or entry.roles != ("generator",)
            name = entry.name + SUFFIX * is_taken
            if name in known:
                raise UserError(f"the source already has a model named {name}; rename the entry")
            # With no prompt of its own, it is asked as it is live, or else as most rivals were.
            asked = None if entry.prompt else known.get(entry.name) or usual
            identity = identity_of(replace(entry, name=name), None)
            template = template_for(entry, asked)
            model_id = models.register(db, identity, ("generator",), template, now, entry.samples)
            backtest = Backtest(name, entry.name, cutoff_of(entry), mode, head.hash)
            backtests.add(db, model_id, backtest, now)
        GuestRoster(named_as_stored(db, config), needs_keys=False).register(db, now)
        known = models.registered(db)
        tested = [known[each.model] for each in backtests.every(db)]
        for window in windows.every(db):
            windows.change(db, window, "settling", backtests.first_final_at(db, window.id))
            windows.mark_verified(db, window.id, None)
            for generator in tested:
                cruxes.add_samples(db, window.id, generator, board_of(window))
        rank(db)
