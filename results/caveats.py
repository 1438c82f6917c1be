"""What a reader must know about a file's scores. Every output that gives scores gives these.

To add one, write a function like `_feeds_only` and list it in `_CHECKS`. It must rest on what the
file records, never on today's configuration, and be quick, since the site asks after each change.
`verify --release` checks the labels, so an older format's files must keep those that they had.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from cruxd.results.output.wording import counted
from cruxd.state import analysis, backtests, choices, models, scores
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board
from cruxd.state.records.choice import PLAIN, Choice
from cruxd.state.records.times import format_day


class Caveat(Struct, frozen=True):
    label: str  # a few words, for a CSV's cell or a figure's corner
    text: str  # whole sentences, which start with the label


def caveats(db: Database, board: Board | None = None, *, provisional: bool = False) -> list[Caveat]:
    """Those of one board, or of all. With `provisional`, unfinished windows count too."""
    return [found for check in _CHECKS if (found := check(db, board, provisional))]


def labels(found: Iterable[Caveat]) -> str:
    return "; ".join(caveat.label for caveat in found)


def _feeds_only(db: Database, board: Board | None, provisional: bool) -> Caveat | None:
    without, searched = scores.evidence_counts(db, board, provisional=provisional)
    if not without:
        return None
    lack = "no outside search (of the web, beyond our news feeds)"
    effect = "Feeds miss most of the events that settle real cruxes, so scores are likely too low."
    if not searched:
        return Caveat("feeds only", f"Feeds only: {lack} backed any verdict. {effect}")
    part = f"{without:,} of {counted(without + searched, 'verdict')}"
    return Caveat("partly feeds only", f"Partly feeds only: {lack} backed {part}. {effect}")


def _stated_cutoff(db: Database, board: Board | None, provisional: bool) -> Caveat | None:
    if not (tested := backtests.every(db)):
        return None
    stated = ", ".join(f"{format_day(each.knowledge_cutoff)} for {each.model}" for each in tested)
    text = f"Stated cutoff: {stated}. A model that knows of later events can score by hindsight."
    if tested[0].source_mode == "demo":
        return Caveat("stated cutoff, simulated", f"{text} The windows are SIMULATED.")
    if tested[0].source_mode == "replay":
        text += " The windows are a tape's, whose dates may have let later news into a brief."
    return Caveat("stated cutoff", text)


def _unequal_terms(db: Database, board: Board | None, provisional: bool) -> Caveat | None:
    if not backtests.every(db):
        return None
    prompts = models.prompts(db)
    used = {prompts[m].digest for m in analysis.models_with_cruxes(db, board) if m in prompts}
    differences = {
        "the models had different prompts": len(used) > 1,
        "more than one resolver settled the cruxes": len(backtests.resolvers(db)) > 1,
        "an operator corrected some verdicts, perhaps only recorded ones": (
            backtests.has_corrections(db)
        ),
    }
    found = "; ".join(words for words, holds in differences.items() if holds)
    return Caveat("unequal terms", f"Unequal terms: {found}.") if found else None


def _chosen(db: Database, board: Board | None, provisional: bool) -> Caveat | None:
    counts = choices.counts(db, board, provisional=provisional)
    ways: Counter[tuple[str, str]] = Counter()
    for choice, n in counts.items():
        ways.update(dict.fromkeys(_ways(choice), n))
    if not ways:
        return None
    label = ", ".join(dict.fromkeys(label for label, _ in sorted(ways)))
    parts = "; ".join(f"{n:,} {words}" for (_, words), n in sorted(ways.items()))
    text = f"{label.capitalize()}: of {counted(sum(counts.values()), 'window')}, {parts}."
    if any(replace(choice, spread=False) != PLAIN for choice in counts):
        text += " Scores may not compare with those of another run."
    return Caveat(label, text)


def _ways(choice: Choice) -> Iterator[tuple[str, str]]:
    """Each way in which it differs from the plain draw, as a label and in words."""
    sources = [f"a watch list of {choice.watched:,}"] if choice.watched else []
    if sources := sources + [f"the tag {tag}" for tag in choice.include_tags]:
        yield "chosen markets", f"drawn only from {' or '.join(sources)}"
    if choice.exclude_tags:
        yield "chosen markets", f"drawn without the tag {' or '.join(choice.exclude_tags)}"
    if choice.days != PLAIN.days:
        yield (
            f"{choice.days}-day windows",
            f"set to {counted(choice.days, 'day')}, not {PLAIN.days}",
        )
    if choice.spread:
        yield "spread draw", "drawn at a pace that made scarce markets last"


_CHECKS: tuple[Callable[[Database, Board | None, bool], Caveat | None], ...] = (
    _stated_cutoff,
    _unequal_terms,
    _feeds_only,
    _chosen,
)
