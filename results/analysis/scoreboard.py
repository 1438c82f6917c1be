"""The paper's Table 1, and beside it the statistics for a board that is watched daily."""

from functools import partial

from msgspec.structs import asdict

from cruxd.results.analysis import plots
from cruxd.results.analysis.dataset import NO_RESULTS, Dataset
from cruxd.results.board import Analysis, ModelRow
from cruxd.results.headline import headline
from cruxd.results.output.columns import Column, count, interval, number, p_value, text
from cruxd.results.output.tables import Figure, Section, Table
from cruxd.results.output.wording import NOTHING, SETTLED, counted, formatted, rough
from cruxd.scoring.contests import SHARE_TIMING_MARGIN, TIMING_MARGIN
from cruxd.scoring.means import MIN_SCORING_EVENTS, MIN_WINDOWS
from cruxd.state.analysis import baseline_means
from cruxd.state.records.benchmark import Board

OTHER_BOARDS: dict[Board, str] = {
    "open": "The open board. Its scores do not compare with another board's.",
    "categorical": "The categorical board. Its scores do not compare with another board's.",
}
_SHARE = (
    "The share is the part of each window's best possible score that a model got. Unlike bits, it "
    "weighs quiet and lively windows alike."
)


def section(dataset: Dataset) -> Section:
    analysis = dataset.analysis
    title = "Scoreboard" if dataset.board == "closed" else f"Scoreboard: {dataset.board}"
    if not analysis.models:
        return Section(title, [NO_RESULTS], _baseline_tables(dataset))
    intro = (
        "A model's value of information (VOI) is the mean, over its final windows, of how far the "
        "market moved when its crux resolved: KL(posterior || prior), in bits. A crux that was "
        "invalid or could not be resolved counts 0. Scores are conditional on the market staying "
        "open."
    )
    scored = [row for row in analysis.models if row.n]
    figure = Figure(
        _named("scoreboard", analysis),
        "VOI by model, with the baselines on that model's own windows.",
        partial(_draw, scored, analysis.groups),
        plots.height_for(len(scored)) + 0.2,
    )
    return Section(
        title,
        [OTHER_BOARDS.get(dataset.board, intro), headline(analysis), *cautions(analysis)],
        [paper_table(analysis), daily_table(analysis), share_table(analysis)],
        [figure] if scored else [],
    )


def summary_table(analysis: Analysis) -> Table:
    return Table(
        _named("summary", analysis),
        "Value of information in bits, over final windows",
        [
            *_lead_columns(analysis),
            _ranks(),
            count("n"),
            number("voi_kl", "VOI"),
            interval("clustered_low", "clustered_high", "95% CI", none="too few"),
            number("random_kl", "random"),
            number("voi_share", "share", ".1%"),
            _settled(),
        ],
        [asdict(row) for row in analysis.models],
        f"{_SHARE} {SETTLED}",
    )


def paper_table(analysis: Analysis) -> Table:
    return Table(
        _named("scoreboard", analysis),
        "Value of information in bits, over final windows",
        [
            *_lead_columns(analysis),
            count("n"),
            number("voi_kl", "VOI"),
            interval("ci_low", "ci_high", "95% CI"),
            p_value(),
            number("random_kl", "random"),
            number("oracle_kl", "oracle"),
            count("resolved"),
            count("missed"),
            _settled(),
        ],
        [asdict(row) for row in analysis.models],
        "The paper's t-interval and one-sided test against random timing. Both are overconfident. "
        + SETTLED,
    )


def daily_table(analysis: Analysis) -> Table:
    return Table(
        _named("standing", analysis),
        "What holds on a board that is watched daily",
        [
            *_lead_columns(analysis),
            _ranks(),
            interval("clustered_low", "clustered_high", "clustered CI", none="too few"),
            number("voi_kl_audited", "audited"),
            number("adjusted_kl", "adjusted"),
            number("deadline_kl", "deadline"),
            number("best_five_share", "top 5", ".0%"),
            _against_timing(),
        ],
        [asdict(row) for row in analysis.models if row.n],
        "rank: those still possible. clustered CI: 95%, by event; needs "
        f"{MIN_WINDOWS} windows and {MIN_SCORING_EVENTS} events that scored. "
        "audited: flagged cruxes count 0. adjusted: for the difficulty of a model's windows. "
        "deadline: a crux that never happens. top 5: the share of VOI from the five best windows. "
        f"vs timing: whether it beats the deadline and {TIMING_MARGIN} times random timing, or "
        "about how many more windows it needs to.",
    )


def share_table(analysis: Analysis) -> Table:
    return Table(
        _named("share", analysis),
        "The share of each window's oracle",
        [
            *_lead_columns(analysis),
            _ranks("share_"),
            number("voi_share", "share", ".1%"),
            interval("share_low", "share_high", "clustered CI", ".1%", none="too few"),
            number("random_share", "random", ".1%"),
            _against_timing("share_"),
        ],
        [asdict(row) for row in analysis.models if row.n],
        f"{_SHARE} Its ranks and verdicts are its own, and beating timing takes "
        f"{SHARE_TIMING_MARGIN} times the random share.",
    )


def cautions(analysis: Analysis) -> list[str]:
    found = [
        f"{row.model}: {counted(row.no_coverage, 'crux', 'cruxes')} "
        f"({row.no_coverage / row.cruxes:.0%}) scored 0 on subjects that our news never covered."
        for row in analysis.models
        if row.no_coverage
    ]
    if analysis.groups > 1:
        found.append(
            f"These {analysis.groups} groups share no window, so they are not ranked against each "
            "other. To link them, run a model from each at the same time."
        )
    return found


def _baseline_tables(dataset: Dataset) -> list[Table]:
    """What a run without models still measures."""
    means = baseline_means(dataset.db, dataset.board)
    columns = [
        count("windows"),
        *(number(f"{name}_kl", name) for name in ("random", "deadline", "oracle")),
    ]
    caption = "The baselines in bits, over final windows"
    table = Table(_named("baselines", dataset.analysis), caption, columns, [means])
    return [table] if means["windows"] else []


def _named(name: str, analysis: Analysis) -> str:
    return name if analysis.board == "closed" else f"{name}_{analysis.board}"


def _lead_columns(analysis: Analysis) -> list[Column]:
    group = Column("group", ("group",), lambda group: str(group or NOTHING), is_text=True)
    return [group, text("model")] if analysis.groups > 1 else [text("model")]


def _settled() -> Column:
    keys = "settled_share", "paper_settled_low", "paper_settled_high"
    return Column("settled", keys, lambda share, *_: formatted(share, ".0%"))


def _ranks(prefix: str = "") -> Column:
    keys = "rank_best", "rank_worst", "tied_with"
    return Column("rank", tuple(prefix + key for key in keys), _rank_range)


def _against_timing(prefix: str = "") -> Column:
    keys = "timing", "timing_more_windows", "timing_e_value"
    return Column("vs timing", tuple(prefix + key for key in keys), _timing)


def _rank_range(best: int | None, worst: int | None, _tied_with: object) -> str:
    return str(best or NOTHING) if best == worst else f"{best}-{worst}"


def _timing(verdict: str, more_windows: int | None, _e_value: object) -> str:
    return f"needs {rough(more_windows):,}" if more_windows else verdict


def _draw(rows: list[ModelRow], groups: int, canvas: plots.Canvas) -> None:
    axes, places = canvas.subplots(), range(len(rows))
    lows, highs = [row.clustered_low for row in rows], [row.clustered_high for row in rows]
    plots.bars(axes, lows, highs, label="clustered 95% interval")
    lows, highs = [row.ci_low for row in rows], [row.ci_high for row in rows]
    plots.bars(axes, lows, highs, linewidth=5, alpha=0.25, label="t-interval")
    for key, style, colour, name in (
        ("voi_kl", "o", plots.BLUE, "VOI"),
        ("random_kl", "|", "black", "random timing"),
        ("deadline_kl", "x", plots.RED, "deadline"),
    ):
        values = [getattr(row, key) for row in rows]
        axes.plot(values, places, style, color=colour, markersize=5, label=name)
    for place in places[1:]:
        if rows[place].group != rows[place - 1].group:
            axes.axhline(place - 0.5, color=plots.GREY, linewidth=0.5, linestyle=":")
    plots.name_rows(axes, [row.model for row in rows])
    axes.set_xlabel("bits" if groups < 2 else "bits; groups between dotted lines do not compare")
    canvas.legend(loc="outside lower center", ncols=5, columnspacing=1.2)
