"""How this board's results were made, from the file's own record and not from today's settings."""

import json
from collections import Counter
from dataclasses import replace
from math import fsum
from typing import Any

from msgspec.structs import asdict

from cruxd.results.analysis.dataset import NO_RESULTS, Dataset
from cruxd.results.output.columns import Column, count, number, text
from cruxd.results.output.tables import Record, Section, Table
from cruxd.results.output.wording import counted, leaving_out, money
from cruxd.results.review import Review
from cruxd.scoring.proportions import wilson_interval
from cruxd.state import backtests, methods, stamps, studies, windows
from cruxd.state.records.benchmark import Window
from cruxd.state.records.times import DAY, format_day

_TITLE = "Methods"
_PUBLISHERS_SHOWN = 12
_FEEDS_SHOWN = 20


def section(dataset: Dataset) -> Section:
    if not dataset.cells:
        return Section(_TITLE, [NO_RESULTS])
    db, board = dataset.db, dataset.board
    ranked = {cell.window_id for cell in dataset.cells}
    final = [window for window in windows.every(db) if window.id in ranked]
    spending, decided = methods.spending(db, board), methods.verdicts_in_force(db, board)
    publishers = methods.publishers(db, board)
    recorded = studies.draw_settings(db)
    drawn_under = [recorded[window.id] for window in final if window.id in recorded]
    paragraphs = [
        _design(dataset, final),
        _draw(final, len(drawn_under)),
        _resolving(decided),
        _sources(methods.feeds(db, board), publishers, spending),
        _cost(spending, len(final)),
        _stamps(dataset),
        _review(dataset.review),
    ]
    tables = [
        *_models(dataset),
        _draw_settings(drawn_under),
        _settings(final),
        Table(
            "deciders",
            "Verdicts in force, by who decided them",
            [text("author"), text("stage"), count("verdicts")],
            decided,
        ),
        *_publishers(publishers),
        _spending(spending),
    ]
    return Section(_TITLE, paragraphs, [table for table in tables if table.rows])


def _design(dataset: Dataset, final: list[Window]) -> str:
    starts, ends = [window.start for window in final], [window.end for window in final]
    length = _span([round((window.end - window.start) / DAY) for window in final])
    markets, events = {window.market_id for window in final}, {c.event for c in dataset.cells}
    return (
        f"The results rest on {counted(len(final), 'final window')} of {length} days, on "
        f"{counted(len(markets), 'market')} in {counted(len(events), 'event')}. They opened from "
        f"{format_day(min(starts))} to {format_day(max(starts))}, and the last ended on "
        f"{format_day(max(ends) - 1)}, in UTC. {counted(len(dataset.models), 'model')} gave "
        f"{counted(len(dataset.cells), 'crux', 'cruxes')}. Each is scored by how far its market's "
        "hourly price moved around the time at which it resolved."
        f"{_samples(dataset)}"
    )


def _draw(final: list[Window], in_studies: int) -> str:
    a_day = _span(list(Counter(window.start // DAY for window in final).values()))
    seen = f"Each day on which any of these windows opened has {a_day} of them."
    if in_studies == len(final):
        return f"{seen} A study sealed the draw's settings, which a table below gives."
    which = f"the {len(final) - in_studies:,} outside a study" if in_studies else "them"
    return (
        f"{seen} The file does not record the draw's price range, least volumes or per_day for "
        f"{which}, since only a sealed study stores those settings. Take them from the run's "
        "configuration."
    )


def _samples(dataset: Dataset) -> str:
    given = Counter((cell.model, cell.window_id) for cell in dataset.cells)
    if max(given.values()) == 1:
        return ""
    each = ", ".join(
        f"{_span([n for (name, _), n in given.items() if name == model])} from {model}"
        for model in sorted({model for model, _ in given})
    )
    return (
        f" A model's score in a window is the mean of its cruxes there ({each}), and the window "
        "counts once."
    )


def _span(numbers: list[int]) -> str:
    least, most = min(numbers), max(numbers)
    return f"{least}" if least == most else f"{least} to {most}"


def _resolving(decided: methods.Records) -> str:
    by_stage, resolvers = Counter[str](), Counter[str]()
    for row in decided:
        by_stage[row["stage"]] += row["verdicts"]
        if row["stage"] not in ("override", "recorded"):
            resolvers[row["author"]] += row["verdicts"]
    sentences = [
        f"The resolver {name} decided {counted(n, 'crux', 'cruxes')}, without seeing who wrote "
        "them or any price."
        for name, n in resolvers.items()
    ]
    if by_stage["recorded"]:
        sentences.append(f"A tape supplied {counted(by_stage['recorded'], 'verdict')}.")
    return " ".join([*sentences, f"An operator set {counted(by_stage['override'], 'verdict')}."])


def _sources(feeds: list[str], publishers: methods.Records, spending: methods.Records) -> str:
    found = f"Briefs and verdicts drew on {counted(len(publishers), 'source')} of news"
    if feeds:
        more = f" and {len(feeds) - _FEEDS_SHOWN:,} more" if feeds[_FEEDS_SHOWN:] else ""
        found += f", through these feeds: {', '.join(feeds[:_FEEDS_SHOWN])}{more}"
    if services := sorted({row["name"] for row in spending if row["is_search"]}):
        return f"{found}. Outside searches went to {', '.join(services)}."
    return f"{found}. The file records no outside search for these windows."


def _cost(spending: methods.Records, window_count: int) -> str:
    if not spending:
        return "The file records no call to a model for these windows, so their cost is unknown."
    dollars = fsum(row["dollars"] or 0 for row in spending)
    unpriced = sorted({row["name"] for row in spending if row["dollars"] is None})
    caveat = leaving_out(unpriced)
    return (
        f"These windows took {counted(sum(row['calls'] for row in spending), 'call')} and cost "
        f"{money(dollars)}, or {money(dollars / window_count)} each{caveat}. Void and unfinished "
        "windows, forecasts and inferability are not counted."
    )


def _stamps(dataset: Dataset) -> str:
    if not (made := stamps.every(dataset.db)):
        return "No authority stamped the ledger, so the times of the seals are the operator's word."
    ranked = {cell.crux_id for cell in dataset.cells}
    times = [
        (crux.stamped_at, crux.resolved_at)
        for crux in stamps.sealed_cruxes(dataset.db)
        if crux.crux_id in ranked and crux.resolved_at is not None
    ]
    early = sum(stamped is not None and stamped < resolved for stamped, resolved in times)
    return (
        f"The ledger has {counted(len(made), 'time stamp')} (RFC 3161) from "
        f"{', '.join(sorted({stamp.authority for stamp in made}))}. Of "
        f"{counted(len(times), 'resolved crux', 'resolved cruxes')}, {early:,} had a stamp before "
        "the event. This report does not check their signatures; cruxd verify --trust does."
    )


def _review(review: Review | None) -> str:
    if review is None or not (limits := wilson_interval(review.agreed, review.reviewed)):
        return "No review of the verdicts was given to this report."
    whose = f" by {review.only_resolver}" if review.only_resolver else ""
    found = (
        f"A reviewer checked {counted(review.reviewed, 'verdict')}{whose} from the whole file, and "
        f"skipped {review.skipped:,}. The label was right in {review.right_label:,}, and both "
        f"label and time in {review.agreed:,}"
    )
    if review.is_random:
        return (
            f"{found} (95% interval {limits[0]:.1%} to {limits[1]:.1%}). They were drawn at "
            f"random, evenly from the models, with seed {review.seed}."
        )
    return f"{found}. They were chosen for their influence, so they say nothing of other verdicts."


def _models(dataset: Dataset) -> list[Table]:
    db, board = dataset.db, dataset.board
    model = replace(text("model"), heads_rows=True)
    return [
        Table(
            "models",
            "The models and their settings",
            [
                model,
                text("provider"),
                text("provider_model", "id asked for"),
                count("max_tokens", "max tokens"),
                text("reasoning"),
                number("temperature", form="g"),
                text("extra_body", "other fields"),
            ],
            methods.model_settings(db, board),
            "A dash means that the setting was not given.",
        ),
        Table(
            "served_models",
            "The ids under which the providers answered",
            [
                model,
                text("served_model", "id as served"),
                count("calls"),
                text("first_day", "from"),
                text("last_day", "to"),
            ],
            methods.served_models(db, board),
            "The dates leave out the back-test's own calls." * bool(backtests.every(db)),
        ),
        Table(
            "prompts",
            "The prompts' templates",
            [
                replace(text("template"), heads_rows=True),
                Column("SHA-256", ("digest", "text"), lambda digest, _: digest[:12], is_text=True),
                text("model"),
                count("calls"),
            ],
            methods.prompts(db, board),
            "The table's CSV and JSON hold each template's whole text.",
        ),
    ]


def _draw_settings(drawn_under: list[dict[str, Any]]) -> Table:
    used = Counter(
        (name, json.dumps(value, ensure_ascii=False))
        for settings in drawn_under
        for name, value in settings.items()
    )
    rows: list[Record] = [
        {"setting": name, "value": value, "windows": n} for (name, value), n in sorted(used.items())
    ]
    columns = [text("setting"), text("value"), count("windows")]
    return Table("draw_settings", "The draw's settings, as a study sealed them", columns, rows)


def _settings(final: list[Window]) -> Table:
    used = Counter(pair for window in final for pair in asdict(window.rules).items())
    rows: list[Record] = [
        {"setting": name, "value": value, "windows": n}
        for (name, value), n in sorted(used.items(), key=lambda each: each[0][0])
    ]
    columns = [text("setting"), number("value", form="g"), count("windows")]
    return Table("settings", "The scoring settings that the windows opened under", columns, rows)


def _publishers(rows: methods.Records) -> list[Table]:
    columns = [text("source"), count("briefed", "in briefs"), count("cited")]
    return [
        Table("main_sources", "The commonest sources of news", columns, rows[:_PUBLISHERS_SHOWN]),
        Table("sources", "Every source of news", columns, rows, shown=False),
    ]


def _spending(rows: methods.Records) -> Table:
    return Table(
        "spending",
        "Calls and their cost",
        [
            replace(text("purpose"), heads_rows=True),
            text("name", "model or service"),
            count("calls"),
            count("input_tokens", "tokens in"),
            count("output_tokens", "tokens out"),
            number("dollars", form=",.2f"),
        ],
        rows,
        "A call for a whole window counts in full, even if it served other models too.",
    )
