"""Scores by topic, which is a tag that Polymarket gives a window's market."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

from cruxd.results.analysis.dataset import NO_RESULTS, Dataset
from cruxd.results.model_scores import ModelScore, model_scores
from cruxd.results.output.columns import count, interval, number, text
from cruxd.results.output.tables import Record, Section, Table
from cruxd.scoring.means import MIN_WINDOWS, clustered_interval
from cruxd.state import methods
from cruxd.state.analysis import Cell

_TITLE = "Scores by topic"
_SHOWN = 8
_UNTAGGED = "(no tag)"


def section(dataset: Dataset) -> Section:
    if not dataset.cells:
        return Section(_TITLE, [NO_RESULTS])
    by_window = defaultdict(list)
    for score in model_scores(dataset.cells):
        by_window[score.first.window_id].append(score)
    tagged: dict[str, list[int]] = defaultdict(list)
    for window_id, tag in methods.window_tags(dataset.db, list(by_window)):
        tagged[tag].append(window_id)
    if not tagged:
        return Section(_TITLE, ["No market of a final window has a tag."])
    if untagged := sorted(set(by_window).difference(*tagged.values())):
        tagged[_UNTAGGED] = untagged
    topics = sorted(tagged, key=lambda tag: (-len(tagged[tag]), tag))
    rows = []
    for topic in topics:
        scores = [score for window_id in tagged[topic] for score in by_window[window_id]]
        for model in dataset.models:
            if own := [score for score in scores if score.first.model == model]:
                rows.append({"topic": topic, "model": model, **_figures(own)})
    columns = [
        replace(text("topic"), heads_rows=True),
        text("model"),
        count("n"),
        number("voi_kl", "VOI"),
        interval("clustered_low", "clustered_high", "clustered CI", none="too few"),
        number("random_kl", "random"),
        number("voi_share", "share", ".1%"),
    ]
    intro = (
        "A window counts under each tag that its market had when last seen, so topics overlap. "
        "Markets move more in some topics than in others: compare a score with its own random "
        "baseline. Among many topics, some model will lead in one by chance."
    )
    main = Table(
        "main_topics",
        "Value of information in bits, in the commonest topics",
        columns,
        [row for row in rows if row["topic"] in topics[:_SHOWN]],
        f"An interval needs {MIN_WINDOWS} windows, and is not corrected for the number of topics.",
    )
    return Section(_TITLE, [intro], [Table("topics", _TITLE, columns, rows, shown=False), main])


def _figures(scores: list[ModelScore[Cell]]) -> Record:
    kls = [score.kl for score in scores]
    low, high = clustered_interval(kls, [score.first.event for score in scores]) or (None, None)
    return {
        "n": len(scores),
        "voi_kl": fmean(kls),
        "clustered_low": low,
        "clustered_high": high,
        "random_kl": fmean(score.first.random_kl for score in scores),
        "voi_share": fmean(score.share for score in scores),
    }
