"""What the scores leave out or count as 0: the rejected, void, missed and corrected."""

from typing import get_args

from cruxd.results.analysis.dataset import Dataset
from cruxd.results.output.columns import count, number, text
from cruxd.results.output.tables import Section, Table
from cruxd.results.output.wording import counted
from cruxd.state import analysis, windows
from cruxd.state.records.benchmark import Failure, VoidReason

_WINDOWS = {
    "final": "final",
    "unpriced": "of those, left out for want of prices",
    "settling": "settling",
    "open": "open",
    **{reason: f"void: {reason.replace('_', ' ')}" for reason in get_args(VoidReason)},
}
_STATUSES = ("resolved", "unresolvable", "invalid", "missed", "flagged")
_FAILURES = (*get_args(Failure), "unstated")
_STAGES = {
    "closing": "the closing run",
    "verifier": "the timestamp verifier",
    "override": "an operator's override",
    "re-resolve": "resolving again",
}


def section(dataset: Dataset) -> Section:
    tables = [_windows(dataset), *_cruxes(dataset), _corrections(dataset), _draws(dataset)]
    intro = "What the scores leave out, what they count as 0, and what was changed afterwards."
    return Section("Counts", [intro], [table for table in tables if table.rows])


def _windows(dataset: Dataset) -> Table:
    db, board = dataset.db, dataset.board
    counts = analysis.window_counts(db, board)
    counts.update(windows.void_counts(db, board))
    counts["unpriced"] = counts["final"] - int(analysis.baseline_means(db, board)["windows"] or 0)
    return Table(
        "windows",
        "Windows by status",
        [text("status", labels=_WINDOWS), count("windows")],
        [{"status": status, "windows": counts[status]} for status in _WINDOWS],
        "Only final windows are ranked. A void window is void for every model.",
    )


def _cruxes(dataset: Dataset) -> list[Table]:
    counts = analysis.crux_counts(dataset.db, dataset.board)
    rows = [
        {"model": model} | {key: own[key] for key in (*_STATUSES, *_FAILURES)}
        for model, own in counts.items()
    ]
    return [
        Table(
            "cruxes",
            "Cruxes in final windows",
            [text("model"), *map(count, _STATUSES)],
            rows,
            "Unresolvable and invalid cruxes count 0, and missed ones are left out. A flagged crux "
            "also has one of the other statuses, and counts 0 in the audited score.",
        ),
        Table(
            "unresolvable",
            "Why cruxes could not be resolved",
            [text("model"), *(count(key, key.replace("_", " ")) for key in _FAILURES)],
            rows if any(row["unresolvable"] for row in rows) else [],
            "The paper's Table 9, with the resolver's own labels. no coverage: our news never "
            "mentioned the subject.",
        ),
    ]


def _corrections(dataset: Dataset) -> Table:
    counts = analysis.correction_counts(dataset.db, dataset.board)
    return Table(
        "corrections",
        "Verdicts that were changed, in final windows",
        [
            text("stage", "by", _STAGES),
            count("label", "another answer"),
            count("time", "time only"),
        ],
        [
            {"stage": stage, "label": 0, "time": 0, **counts.get(stage, {})}
            for stage in _STAGES | counts
        ],
    )


def _draws(dataset: Dataset) -> Table:
    draws, results = analysis.draw_counts(dataset.db, dataset.scope.since or 0)
    return Table(
        "draws",
        f"What became of the markets in {counted(draws, 'daily draw')}",
        [text("result"), count("total"), number("per_draw", "a draw", ",.1f")],
        [{"result": name, "total": n, "per_draw": n / draws} for name, n in results.items()],
        "A market counts once in each draw, under the first rule that rejected it.",
    )
