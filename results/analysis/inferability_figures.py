"""What the report and the site say of the results: PROPHET's Tables 1 and 2, and its Figure 3."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from cruxd.results.analysis.forecast_figures import known_mean
from cruxd.scoring.forecasts import squared_errors
from cruxd.scoring.t_test import paired_p_value
from cruxd.state.inferability import Records
from cruxd.state.records.times import format_day

LEVELS = ("L1", "L2")
STATUSES = (*LEVELS, "undetermined", "no_news", "stale")
# The gains in Brier score that the paper's two tests are against.
LARGE_GAIN, SMALL_GAIN = 0.077, 0.027
_STAGES = 5
_BINS = 20


def counts(results: Records) -> Records:
    """By kind of question."""
    tally = Counter((row["kind"], row["status"]) for row in results)
    return [
        {"kind": kind} | {status: tally[kind, status] for status in STATUSES}
        for kind in ("market", "crux", "file")
        if any(tally[kind, status] for status in STATUSES)
    ]


def statistics(results: Records, articles: Records) -> Iterator[dict[str, Any]]:
    for level in LEVELS:
        sizes = [row["articles"] for row in results if row["level"] == level]
        own = [row for row in articles if row["level"] == level]
        cils, seen = [row["cil"] for row in own], [row["seen_at"] for row in own]
        if sizes:
            yield {
                "level": level,
                "questions": len(sizes),
                "articles": fmean(sizes),
                "words": known_mean([row["words"] for row in own]),
                "mean_cil": known_mean(cils),
                "mean_positive": known_mean([cil for cil in cils if cil >= 0]),
                "mean_negative": known_mean([cil for cil in cils if cil < 0]),
                "earliest": format_day(min(seen)) if seen else None,
                "latest": format_day(max(seen)) if seen else None,
            }


def distribution(articles: Records) -> Records:
    """Bins of CIL, each `[low, high)` but for the last."""
    edges = np.round(np.linspace(-1, 1, _BINS + 1), 6)
    heights, _ = np.histogram([row["cil"] for row in articles], edges)
    ends = zip(edges[:-1].tolist(), edges[1:].tolist(), heights.tolist(), strict=True)
    return [{"low": low, "high": high, "articles": n} for low, high, n in ends]


def by_progress(articles: Records) -> Records:
    """Articles of each sign, by fifths of the time from a question's first one to its last."""
    stages = defaultdict(list)
    for row in articles:
        if row["progress"] is not None:
            stage = min(int(row["progress"] * _STAGES), _STAGES - 1)
            stages["positive" if row["cil"] >= 0 else "negative", stage].append(row["cil"])
    return [
        {
            "sign": sign,
            "progress": (stage + 0.5) / _STAGES,
            "articles": len(cils),
            "mean_cil": fmean(cils),
            "sd": pstdev(cils),
        }
        for (sign, stage), cils in sorted(stages.items())
    ]


def validity(pairs: Records) -> Records:
    """The tests of 4.1, by question, and by reply as the paper has them."""
    return [row for level in LEVELS for row in _tests(level, pairs)]


def _tests(level: str, pairs: Records) -> Iterator[dict[str, Any]]:
    if not (own := [row for row in pairs if row["level"] == level]):
        return
    yes = [row["outcome"] == "Yes" for row in own]
    replies = [squared_errors([row[key] for row in own], yes) for key in ("top_cil", "no_news")]
    _, question = np.unique([row["assessment_id"] for row in own], return_inverse=True)
    questions = [np.bincount(question, errors) / np.bincount(question) for errors in replies]
    for unit, (top, none) in (("question", questions), ("reply", replies)):
        yield {
            "level": level,
            "unit": unit,
            "n": len(top),
            "brier_no_news": float(none.mean()),
            "brier_top_cil": float(top.mean()),
            "gain": float((none - top).mean()),
            "p_any_gain": paired_p_value(none, top),
            "p_large_gain": paired_p_value(none, top + LARGE_GAIN),
            "p_small_gain": paired_p_value(top + SMALL_GAIN, none),
        }


def mixed_methods(results: Records) -> bool:
    return len({row["method"] for row in results if row["level"]}) > 1
