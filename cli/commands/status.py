"""`cruxd status`: what the daemon is doing, what is failing and what comes next."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from cruxd.cli.options import database_options, json_option
from cruxd.results.output.terminal import plain, print_json, say, say_fields, say_mode
from cruxd.results.output.wording import counted, time_or_none, when
from cruxd.results.status import FailureGroup, NextStep, Overview, gather
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import Instant, format_day, format_time

_NATS_KEYS = ("error", "workers", "collectors", "unserved")


@click.command()
@database_options
@json_option
def status(path: Path, as_json: bool) -> None:
    """Say what the daemon is doing, and what comes next.

    A daemon is stalled if it holds the database but has not reported for a minute.
    """
    with open_for_reading(path) as database:
        overview = gather(database)
    if as_json:
        print_json(_as_data(overview))
        return
    say_mode(overview.mode)
    say_fields(_facts(overview))
    if overview.failing:
        say("\nFailing", "bold red")
        for failure in overview.failing:
            say(f"  {plain(_failure(failure, overview))}")
        if overview.mode == "live":
            say("  `cruxd doctor` tries each source and model, and names the cure.", "dim")
            say("  `cruxd check` does so for the database.", "dim")
    if overview.coming:
        say("\nNext" if overview.state == "running" else "\nNext, if it goes on", "bold")
        for coming in overview.coming:
            say(f"  {when(coming.at, overview.now)}: {_step(coming, overview.now)}")
    say(f"\n{_ranking(overview)}")


def _facts(view: Overview) -> Iterator[tuple[str, object]]:
    beat = view.pulse
    yield "Daemon", _state(view)
    if beat and view.state != "stopped":
        yield "Waiting", beat.waiting_for
        yield "Working on", _tally(beat.jobs)
        yield "Prices", f"{beat.markets_seen:,} of {beat.markets_followed:,} followed markets seen"
        yield "Unreadable", _tally(beat.unreadable)
        if nats := beat.cluster:
            heard = f"{counted(nats.workers, 'worker')}, {counted(nats.collectors, 'collector')}"
            unserved = f"; no worker for {', '.join(nats.unserved)}" if nats.unserved else ""
            yield "NATS", plain(nats.error or heard + unserved)
    roles = (plain(f"{name} ({', '.join(roles)})") for name, roles in view.models.items())
    yield "Models", ", ".join(roles) or "none registered"
    news = f"{counted(view.articles_last_day, 'article')} in the last day"
    if view.feeds:
        news += f"; {view.feeds_answering} of {counted(view.feeds, 'feed')} answering"
    if view.mode != "backtest":
        yield "News", news
    if draw := view.draw:
        results = {"opened": 0} | draw.tally
        day = format_day(draw.day) + ("" if draw.finished_at else ", unfinished")
        opened = f"{day}: {counted(results.pop('opened'), 'window')} opened"
        yield "Last draw", f"{opened}; passed over: {_tally(results) or 'none'}"
    voids = f" ({_tally(view.void)})" if view.windows["void"] else ""
    yield "Windows", (_tally(view.windows) or "none yet") + voids
    yield "Cruxes", _tally(view.cruxes) or "none yet"
    if view.study:
        tests = "; `cruxd analyse study` has its tests" if view.study.end else ""
        yield "Study", view.study.summary() + tests


def _state(view: Overview) -> str:
    if view.mode == "backtest":
        if not (left := view.windows["open"] + view.windows["settling"]):
            return "none; the back-test is finished"
        if view.state == "stopped":
            return f"stopped with {counted(left, 'window')} left; the same `cruxd backtest` goes on"
        return f"back-testing, with {counted(left, 'window')} left"
    if view.mode != "live":
        verb = "stopped" if view.state == "stopped" else "playing"
        return f"{verb} at {format_time(view.now)}, on a virtual clock"
    heard = f"; last heard from at {when(view.pulse.at, view.now)}" if view.pulse else ""
    return {
        "running": "running",
        "stalled": f"STALLED: it holds the database, but is silent{heard}; read its log",
        "stopped": f"stopped{heard}; start it with `cruxd run`",
    }[view.state]


def _failure(failure: FailureGroup, view: Overview) -> str:
    subject = failure.subject + (f" ({failure.count} jobs)" if failure.count > 1 else "")
    if view.mode == "backtest":  # its times are not the reader's
        return f"{subject}: {failure.error}"
    now = view.now
    since = f"; since {when(failure.since, now)}" if failure.since else ""
    retry_at = failure.retry_at or 0
    retry = f"; next try {when(retry_at, now)}" if retry_at > now else ""
    return f"{subject}: {failure.error}{since}{retry}"


def _step(coming: NextStep, now: Instant) -> str:
    windows = counted(coming.count, "window")
    return {
        "draw": "the day's draw",
        "closing_run": f"the closing run of {counted(coming.count, 'crux', 'cruxes')}",
        "window_end": f"the end of {windows}",
        "window_final": f"the final scores of {windows}",
    }[coming.step] + (", still to be done" if coming.at < now else "")


def _ranking(view: Overview) -> str:
    if view.ranked:
        return "Ranked results are in: see `cruxd scoreboard`."
    if view.mode == "backtest":
        return "Nothing is ranked until the back-test finishes a window."
    if view.first_ranked_at is None:
        return "No ranked result is due, since no unfinished window holds a crux."
    verb = "were" if view.first_ranked_at < view.now else "are"
    return (
        f"The first ranked results {verb} due at {when(view.first_ranked_at, view.now)}. "
        "`cruxd scoreboard --live` has the provisional scores."
    )


def _tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _as_data(view: Overview) -> dict[str, Any]:
    """Spell out the JSON, since these names are a contract and the records' are not."""
    beat = view.pulse if view.state != "stopped" else None
    draw, nats = view.draw, beat.cluster if beat else None
    return {
        "mode": view.mode,
        "as_of": format_time(view.now),
        "state": view.state,
        "last_heard_at": time_or_none(view.pulse.at if view.pulse else None),
        "waiting_for": beat and beat.waiting_for,
        "jobs": beat.jobs if beat else {},
        "markets_followed": beat.markets_followed if beat else 0,
        "markets_seen": beat.markets_seen if beat else 0,
        "unreadable": beat.unreadable if beat else {},
        "nats": nats and {name: getattr(nats, name) for name in _NATS_KEYS},
        "models": view.models,
        "feeds": view.feeds,
        "feeds_answering": view.feeds_answering,
        "articles_last_day": view.articles_last_day,
        "last_article_at": time_or_none(view.last_article_at),
        "last_draw": draw
        and {
            "day": format_day(draw.day),
            "finished_at": time_or_none(draw.finished_at),
            "results": draw.tally,
        },
        "windows": view.windows,
        "void": view.void,
        "cruxes": view.cruxes,
        "failing": [
            asdict(each)
            | {"since": time_or_none(each.since), "retry_at": time_or_none(each.retry_at)}
            for each in view.failing
        ],
        "next": [asdict(each) | {"at": time_or_none(each.at)} for each in view.coming],
        "ranked": view.ranked,
        "first_ranked_at": time_or_none(view.first_ranked_at),
        "study": view.study and view.study.as_data(),
    }
