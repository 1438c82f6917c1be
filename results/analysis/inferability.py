"""Whether the news could have told the answers (PROPHET's 3.4, 3.5 and 4.1)."""

from functools import partial

from cruxd.results.analysis import inferability_figures, plots
from cruxd.results.analysis.dataset import Dataset
from cruxd.results.analysis.inferability_figures import LARGE_GAIN, SMALL_GAIN
from cruxd.results.output.columns import count, number, p_value, text, times_100
from cruxd.results.output.tables import Figure, Section, Table
from cruxd.state import inferability
from cruxd.state.inferability import Records

_TITLE = "Inferability"
_KINDS = {"market": "markets", "crux": "cruxes", "file": "a file"}


def section(dataset: Dataset) -> Section:
    db = dataset.db
    if not (results := inferability.results(db)):
        return Section(_TITLE, ["No question has been assessed: see `cruxd inferability --help`."])
    articles = inferability.scored_articles(db)
    bins = inferability_figures.distribution(articles)
    stages = inferability_figures.by_progress(articles)
    sizes = [row["articles"] for row in results if row["level"]]
    tables = [
        _COUNTS.of(inferability_figures.counts(results)),
        _VALIDITY.of(inferability_figures.validity(inferability.forecast_pairs(db))),
        _STATISTICS.of(inferability_figures.statistics(results, articles)),
        _SPLIT_BOARD.of(inferability.split_board(db, dataset.board)),
        _data("cil_distribution", "Articles by CIL", bins),
        _data("cil_by_progress", "CIL by sign and progress", stages),
    ]
    figure = Figure(
        "inferability",
        "The questions with a level, drawn as in PROPHET's Figure 3. Progress runs from a "
        "question's first article to its last; bars are standard deviations.",
        partial(_draw, sizes, bins, stages),
        4.2,
    )
    shown = [table for table in tables if table.rows]
    return Section(_TITLE, _introduction(dataset, results), shown, [figure] if articles else [])


def _introduction(dataset: Dataset, results: Records) -> list[str]:
    models = ", ".join(sorted({row["model"] for row in results}))
    paragraphs = [
        "An article's Causal Intervened Likelihood (CIL) is how much likelier the true answer is "
        "if its event is made to happen than if it is prevented. A question is L1, or inferable, "
        "if some article's CIL is above the threshold (0.7 in PROPHET), and otherwise L2. Every "
        f"probability was estimated by {models}, so these are not the paper's results."
    ]
    if inferability_figures.mixed_methods(results):
        paragraphs.append(
            "These questions were assessed under different settings, and are pooled all the same. "
            "The method column of the inferability view tells them apart."
        )
    if dataset.scope.since or dataset.scope.until:
        paragraphs.append("The period narrows the cruxes and the board, but no other question.")
    return paragraphs


_COUNTS = Table(
    "inferability",
    "Questions by level",
    [
        text("kind", "from", _KINDS),
        *(count(s, s.replace("_", " ")) for s in inferability_figures.STATUSES),
    ],
    note="undetermined: no article is above the threshold, but some could not be judged. "
    "stale: the outcome or its day has since been corrected. Only L1 and L2 count below.",
)

_VALIDITY = Table(
    "inferability_tests",
    "Brier score times 100, from no news and from the top-CIL articles",
    [
        text("level"),
        text("unit", "by"),
        count("n"),
        times_100("brier_no_news", "no news"),
        times_100("brier_top_cil", "top CIL"),
        times_100("gain", "gain"),
        p_value("p_any_gain", "p: gain > 0"),
        p_value("p_large_gain", f"p: gain > {100 * LARGE_GAIN:.1f}"),
        p_value("p_small_gain", f"p: gain < {100 * SMALL_GAIN:.1f}"),
    ],
    note="One-sided paired t-tests, as in PROPHET's Table 2. It counts by reply, which takes "
    "repeats for new evidence. CIL is worked out from the true answer, so the gain is not one "
    "that a forecaster could have had.",
)

_STATISTICS = Table(
    "inferability_statistics",
    "The articles that were kept",
    [
        text("level"),
        text("earliest"),
        text("latest"),
        count("questions"),
        number("articles", "articles each", ".1f"),
        number("words", "words each", ",.0f"),
        number("mean_cil", "mean CIL", "z.3f"),
        number("mean_positive", "if positive", ".3f"),
        number("mean_negative", "if negative", ".3f"),
    ],
    note="Laid out like PROPHET's Table 1. A CIL of 0 counts as positive.",
)

_SPLIT_BOARD = Table(
    "scoreboard_by_inferability",
    "Value of information in bits, by level, over final windows",
    [
        text("level_of", "level of the"),
        text("level"),
        text("model"),
        count("n"),
        number("voi_kl", "VOI"),
        number("random_kl", "random"),
        number("oracle_kl", "oracle"),
    ],
    note="Plain means, over assessed questions only. By the level of the crux they leave out every "
    "crux that did not resolve, so they are no ranking.",
)


def _data(name: str, caption: str, rows: Records) -> Table:
    return Table(name, caption, [text(key) for key in (rows or [{}])[0]], rows, shown=False)


def _draw(sizes: list[int], bins: Records, stages: Records, canvas: plots.Canvas) -> None:
    (per_question, spread), (density, means) = canvas.subplots(2, 2)
    width = max(sizes) // 20 + 1
    edges = [edge - 0.5 for edge in range(0, max(sizes) + width + 1, width)]
    per_question.hist(sizes, edges, color=plots.BLUE, rwidth=0.9)
    per_question.set(xlabel="articles kept", ylabel="questions")
    centres = [(row["low"] + row["high"]) / 2 for row in bins]
    spread.bar(centres, [row["articles"] for row in bins], 0.09, color=plots.BLUE)
    spread.set(xlabel="CIL", ylabel="articles")
    for sign, colour in (("positive", plots.BLUE), ("negative", plots.RED)):
        own = [row for row in stages if row["sign"] == sign]
        at, n, mean, sd = ([r[k] for r in own] for k in ("progress", "articles", "mean_cil", "sd"))
        density.plot(at, n, "o-", color=colour, label=f"{sign} CIL")
        means.errorbar(at, mean, sd, fmt="o-", color=colour, capsize=2)
    density.set(xlabel="progress", ylabel="articles", xlim=(0, 1), ylim=(0, None))
    density.legend()
    means.set(xlabel="progress", ylabel="mean CIL", xlim=(0, 1))
    for axis in (per_question.xaxis, per_question.yaxis, spread.yaxis, density.yaxis):
        axis.get_major_locator().set_params(integer=True)
