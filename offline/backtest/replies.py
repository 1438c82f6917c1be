"""The prompt of a stored window, and the settling of cruxes that were written for it later."""

from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from cruxd.agents import generator
from cruxd.agents.replies import UnusableReply
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.closing_run import ClosingRuns, unverified, verified
from cruxd.daemon.lifecycle.generation import seal
from cruxd.daemon.lifecycle.outages import Unsearched
from cruxd.daemon.lifecycle.resolution import UNUSABLE_TRIES, rule
from cruxd.state import backtests, cruxes, gaps, horizon, models, scores, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board, Crux, Template, Verdict, Window
from cruxd.state.records.times import HOUR, Instant
from cruxd.state.scores import CruxScore
from cruxd.state.verdicts import StoredVerdict

# A live run that waits for a search of a gap is made again, once services have indexed the gap.
_SECOND_RUN_AFTER = 6 * HOUR
_REPLY = "reply"


def prompt_of(db: Database, window: Window, template: Template) -> tuple[str, str]:
    """The instructions and the message that a generator is sent for a stored window."""
    return generator.prompt(template, window, windows.brief(db, window.id))


async def score_reply(
    ctx: Context, window: Window, template: Template, text: str
) -> tuple[StoredCrux, Verdict | None, CruxScore]:
    """Seal, settle and score a reply that was made elsewhere. An unusable one has no verdict.

    It adds a model and a crux, so `ctx` must be `open_backtest` on a copy that `convert` made.
    """
    db, answer = ctx.db, generator.read_answer(text, None, window, template)
    with db.transaction():
        known = models.registered(db)
        identity = models.Identity(f"{_REPLY} {len(known) + 1}", _REPLY, _REPLY)
        model_id = models.register(db, identity, (), template, window.start)
        crux_id = cruxes.add(db, window.id, model_id, board_of(window))
        seal(db, cruxes.get(db, crux_id), answer, window.start)
    await settle(ctx, window, [crux_id])
    stored, score = verdicts.in_force(db, crux_id), scores.of_window(db, window.id)[crux_id]
    return cruxes.get(db, crux_id), stored.verdict if stored else None, score


def board_of(window: Window) -> Board:
    return "categorical" if window.alternatives else "closed"


async def settle(ctx: Context, window: Window, crux_ids: Collection[int]) -> None:
    """Give sealed cruxes their closing runs, verified times and scores, and change no other crux.

    It goes on from wherever it was stopped. An OutsideError leaves the rest undecided.
    """
    for crux_id in crux_ids:
        if cruxes.get(ctx.db, crux_id).closed_at is None:
            await _Closing(ctx).close(window, crux_id)
    try:
        await _until_usable(ctx.db, window, partial(_verify, ctx, window, crux_ids))
    except UnusableReply as error:
        unverified(window, error)


class _Closing(ClosingRuns):
    async def close(self, window: Window, crux_id: int) -> None:
        """Make the closing run as of the hour at which a live one would have been made."""
        ctx, crux = self._ctx, cruxes.get(self._ctx.db, crux_id)
        work, due = partial(self._close, crux), _closing_time(window, crux.anonymous())
        for other in cruxes.of_window(ctx.db, window.id):
            stands = verdicts.in_force(ctx.db, other.id)
            if stands and stands.stage == "override" and _same(other.anonymous(), crux.anonymous()):
                # An operator has ruled on this very question, and a resolver would err again.
                rule(ctx.db, crux, stands.verdict, "override", stands.author, due)
                return
        if not gaps.wait(ctx.db, crux_id):
            with suppress(Unsearched), horizon.at(due):
                await _until_usable(ctx.db, window, work)
                return
        with horizon.at(due + _SECOND_RUN_AFTER):
            await _until_usable(ctx.db, window, work)


def _same(one: Crux, other: Crux) -> bool:
    return replace(one, id=other.id, sealed_at=other.sealed_at) == other


def _closing_time(window: Window, crux: Crux) -> Instant:
    return crux.deadline + window.rules.closing_hours * HOUR


async def _until_usable(db: Database, window: Window, work: Callable[[], Awaitable[None]]) -> None:
    """A conversation that has ended is forgotten. One that was cut short is kept, to go on with."""
    for tries_left in reversed(range(UNUSABLE_TRIES)):
        try:
            await work()
        except (UnusableReply, Unsearched) as error:
            backtests.forget_turns(db, window.id)
            if isinstance(error, Unsearched) or not tries_left:
                raise
        else:
            backtests.forget_turns(db, window.id)
            return


async def _verify(ctx: Context, window: Window, crux_ids: Collection[int]) -> None:
    """The verifier sees the whole window as it would have live, but no other `score_reply`."""
    db, known = ctx.db, models.registered(ctx.db)
    judged = [
        (crux, verdict)
        for crux, verdict in _judged(db, window)
        if crux.id in crux_ids or known[cruxes.get(db, crux.id).model].identity.provider != _REPLY
    ]
    standing = {crux.id: each for crux, _ in judged if (each := verdicts.in_force(db, crux.id))}
    own = [
        crux
        for crux, verdict in judged
        if crux.id in crux_ids and verdict.resolution
        if standing[crux.id].stage not in ("verifier", "override")
    ]
    if not own:
        return
    verifier, timed = ctx.roster.judge("verifier") or "", {crux.id: v for crux, v in judged}
    last_run = max(_closing_time(window, crux) for crux, _ in judged)
    with horizon.at(last_run):
        aligned = await verified(ctx, verifier, window, timed, Attribution("verify", window.id))
    made_at = max(last_run, *(standing[crux.id].made_at for crux in own))
    recorded = aligned.keys() - crux_ids
    others = [(c, aligned[c.id], standing[c.id]) for c, _ in judged if c.id in recorded]
    with db.transaction():
        for crux in own if aligned else ():
            verdict = _at_recorded_time(crux, aligned[crux.id], others)
            rule(db, cruxes.get(db, crux.id), verdict, "verifier", verifier, made_at)


def _judged(db: Database, window: Window) -> Iterator[tuple[Crux, Verdict]]:
    """Each crux with its resolver's last verdict, even one that an operator has since corrected."""
    for crux in cruxes.of_window(db, window.id):
        history = verdicts.history(db, crux.id)
        if ruled := [v for v in history if v.stage not in ("verifier", "override", "recorded")]:
            yield crux.anonymous(), ruled[-1].verdict


def _at_recorded_time(
    crux: Crux, verdict: Verdict, others: list[tuple[Crux, Verdict, StoredVerdict]]
) -> Verdict:
    """One event has one time, and the recorded one cannot move.

    Each of `others` is a recorded crux, with its verdict as the verifier has it now and as it
    stands. If their times differ, the same wording goes first, and then an operator's time.
    """
    recorded = {
        (not _same(other, crux), stands.stage != "override", at): stands.verdict
        for other, now, stands in others
        if verdict.event_group and now.event_group == verdict.event_group
        if now.resolution == stands.verdict.resolution
        if not (now.at_deadline or stands.verdict.at_deadline)
        if (at := stands.verdict.resolved_at) is not None and at <= crux.deadline
    }
    first = recorded[min(recorded)] if recorded else verdict
    return replace(verdict, resolved_at=first.resolved_at, precision=first.precision)
