"""The windows, answers and verdicts that a tape records, each played at its own time."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TypeAlias

import msgspec
from msgspec.structs import asdict, replace

from cruxd.agents.generator import deadline_fault, deadline_of
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle import study
from cruxd.daemon.lifecycle.draw import open_window
from cruxd.daemon.lifecycle.generation import seal
from cruxd.daemon.lifecycle.news_search import relevant_articles
from cruxd.daemon.lifecycle.resolution import rule
from cruxd.daemon.lifecycle.settlement import void
from cruxd.offline.tape_forecasts import seal_forecasts
from cruxd.state import choices, cruxes, markets, models, scores, studies, windows
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import to_json
from cruxd.state.records.benchmark import Answer, Rule, Verdict, Window
from cruxd.state.records.errors import UserError
from cruxd.state.records.rules import ScoringSettings
from cruxd.state.records.times import Instant
from cruxd.streams.tapes.tape import Tape, TapeCrux, TapeWindow

_Cue: TypeAlias = tuple[Instant, Callable[[], Awaitable[None]]]


def check_script(tape: Tape, config: Config) -> None:
    """Refuse, before anything is written, a tape that does not go with this configuration."""
    for window in tape.windows or ():
        _scoring(tape, window, config)
    names = {each.forecaster for window in tape.windows or () for each in window.forecasts}
    names |= {crux.model for crux in tape.cruxes}
    for name in names & {model.name for model in config.models}:
        raise UserError(
            f"{tape.folder} records answers by {name}, which is also a configured "
            "model; give the configured one another name"
        )


class Script:
    """Each cue does nothing if it has been played, so that a replay can be taken up again."""

    def __init__(self, ctx: Context, tape: Tape) -> None:
        self._ctx = ctx
        self._tape = tape
        self._cues = deque(sorted(self._all_cues(), key=lambda cue: cue[0]))

    def next_at(self) -> Instant | None:
        return self._cues[0][0] if self._cues else None

    async def tick(self) -> None:
        while self._cues and self._cues[0][0] <= self._ctx.now():
            await self._cues.popleft()[1]()

    def _all_cues(self) -> Iterator[_Cue]:
        """In the order in which cues of one instant must be played."""
        tape = self._tape
        recorded = {(window.market_id, window.start): window for window in tape.windows or ()}
        for window in recorded.values():
            yield window.start, partial(self._open, window)
        answers: dict[tuple[str, Instant], dict[str, TapeCrux]] = {key: {} for key in recorded}
        for crux in tape.cruxes:
            if crux.sample == 1:  # a recorded forecast is of the first
                answers[crux.market_id, crux.window_start][crux.model] = crux
            yield crux.sealed_at, partial(self._seal, crux)
            if crux.recorded:
                end = recorded[crux.market_id, crux.window_start].end
                span = Window(market_id="", question="", start=crux.window_start, end=end)
                arrives_at = crux.resolved_at or deadline_of(crux.end_date, span)
                yield max(arrives_at, crux.sealed_at), partial(self._rule, crux)
        for key, window in recorded.items():
            if window.forecasts:
                sealed_at = max([window.start, *(crux.sealed_at for crux in answers[key].values())])
                yield sealed_at, partial(seal_forecasts, self._ctx, window, answers[key])
            if window.void_reason:
                final_at = _scoring(tape, window, self._ctx.config).final_at(window.end)
                yield max(min(final_at, tape.last), window.start), partial(self._void, window)

    async def _open(self, recorded: TapeWindow) -> None:
        ctx = self._ctx
        if windows.find(ctx.db, recorded.market_id, recorded.start) or self._left_out(recorded):
            return
        for market_id in [each.market_id for each in recorded.alternatives] or [recorded.market_id]:
            if not markets.get(ctx.db, [market_id]):  # the window comes before its first reading
                unknown = self._tape.markets[market_id].market
                markets.save(ctx.db, [replace(unknown, closed_at=None, outcome=None)], ctx.now())
        latest = self._tape.markets[recorded.market_id].market
        market = replace(
            latest,
            question=recorded.question or latest.question,
            description=recorded.description or latest.description,
            event_id=recorded.event_id or latest.event_id,
            end=recorded.planned_end or latest.end,
        )
        brief, whole = [], recorded.brief is not None
        if whole:
            brief = windows.keep_recorded_brief(ctx.db, recorded.brief or ())
        elif ctx.roster.has_generator or ctx.config.forecasters():
            brief = await relevant_articles(ctx, market.question, market.description)
        scoring = _scoring(self._tape, recorded, ctx.config)
        start, end = recorded.start, recorded.end
        with ctx.db.transaction():
            window = open_window(
                ctx, market, start, end, brief, scoring, recorded.alternatives, whole_brief=whole
            )
            choices.record(ctx.db, window.id, recorded.choice, ctx.now())

    def _left_out(self, recorded: TapeWindow) -> bool:
        """By a study: now, or in an earlier sitting, which is why its time has passed."""
        ctx = self._ctx
        if studies.latest(ctx.db) is None:
            return False
        passed = recorded.start < ctx.now()
        return passed or bool(study.obstacle(ctx)) or not ctx.budget.study_can_open()

    async def _seal(self, recorded: TapeCrux) -> None:
        db, now = self._ctx.db, self._ctx.now()
        window, existing = self._find(recorded)
        if existing or window is None:
            return
        with db.transaction():
            known = models.registered(db).get(recorded.model)
            identity = _identity(recorded)
            model_id = known.model_id if known else models.register(db, identity, (), None, now)
            crux_id = cruxes.add(db, window.id, model_id, recorded.board, recorded.sample)
            crux = cruxes.get(db, crux_id)
            windows.mark_verified(db, window.id, None)  # it may be sealed after the others closed
            if recorded.status == "missed":
                cruxes.miss(db, crux.id, now)
            else:
                answer = _answer(recorded, window)
                seal(db, crux, answer, now, recorded=recorded.recorded, flags=recorded.flags)

    async def _rule(self, recorded: TapeCrux) -> None:
        _, crux = self._find(recorded)
        if crux is None or crux.status != "open":
            return
        how: Rule | None = None
        if recorded.resolution == "Yes":
            how = "yes_event"
        elif recorded.resolution == "No":
            how = "no_deadline" if recorded.resolved_at == crux.deadline else "no_irreversible"
        verdict = Verdict(
            resolution=recorded.resolution,
            resolved_at=recorded.resolved_at if recorded.resolution else None,
            rule=recorded.rule or how,
            basis=recorded.basis,
            precision=recorded.precision,
            failure=recorded.failure,
            event_group=recorded.event_group,
            reason=recorded.reason,
        )
        with (db := self._ctx.db).transaction():
            rule(db, crux, verdict, "recorded", "tape", self._ctx.now())
            if recorded.evidence:
                scores.record_evidence(db, crux.id, feeds_only=recorded.evidence == "feeds_only")

    async def _void(self, recorded: TapeWindow) -> None:
        window = windows.find(self._ctx.db, recorded.market_id, recorded.start)
        if window and window.status != "void" and recorded.void_reason:
            void(self._ctx.db, window, recorded.void_reason, self._ctx.now())

    def _find(self, recorded: TapeCrux) -> tuple[Window | None, StoredCrux | None]:
        window = windows.find(self._ctx.db, recorded.market_id, recorded.window_start)
        rows = cruxes.of_window(self._ctx.db, window.id) if window else []
        same = (c for c in rows if (c.model, c.sample) == (recorded.model, recorded.sample))
        return window, next(same, None)


def _identity(recorded: TapeCrux) -> models.Identity:
    """Its options keep the tape's account of the model whole, for the next export to repeat."""
    meant = recorded.identity
    model = str(meant.get("model") or recorded.model)
    return models.Identity(
        recorded.model, "recorded", model, options=to_json(meant) if meant else ""
    )


def _answer(recorded: TapeCrux, window: Window) -> Answer:
    deadline = deadline_of(recorded.end_date, window)
    fault = None
    if recorded.status == "invalid":
        fault = recorded.reason or "the tape records it as invalid"
    return Answer(
        question=recorded.question,
        criteria=recorded.criteria,
        background=recorded.background,
        rationale=recorded.rationale,
        deadline=deadline,
        invalid=fault or deadline_fault(deadline, window),
    )


def _scoring(tape: Tape, window: TapeWindow, config: Config) -> ScoringSettings:
    try:
        return msgspec.convert(
            asdict(config.scoring) | window.settings, ScoringSettings, strict=False
        )
    except msgspec.ValidationError as error:
        raise UserError(
            f"{tape.folder / 'windows.jsonl'}, line {window.line}: its settings are wrong "
            f"({error}); use the keys of [scoring]"
        ) from None
