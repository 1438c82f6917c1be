"""Where cruxd's method is not the paper's, and where this database's settings are not cruxd's."""

from collections import Counter

from msgspec.structs import asdict

from cruxd.results.analysis.dataset import Dataset
from cruxd.results.output.tables import Section
from cruxd.results.output.wording import counted
from cruxd.state import backtests, meta, windows
from cruxd.state.records.rules import ScoringSettings

_METHOD = (
    "Markets are chosen from what is known on the day, and one can have several windows in turn. "
    "The paper chose resolved markets with hindsight, one window each. So scores here can be on "
    "another scale: compare each with its own random baseline.",
    "Topic filters match whole words. The authors' code matches inside words, and so drops every "
    "question with “election” in it. An ambiguous word such as “SEC” needs a hint of its topic.",
    "A generator sees the market's planned end. The authors' code shows the date of its last "
    "price, which gives away an early closure. The prompts are cruxd's own.",
    "A window whose market closes early, or whose prices have a gap, is void. The paper ends such "
    "a window before the closure, which takes hindsight.",
    "The baselines cover the window's own hours. The authors' code runs 23 hours past its end.",
    "A crux whose event came at or before its seal scores 0. The authors' code scores a time "
    "outside the window wherever it has prices.",
    "A model that gives no reply in time is left out of that window, and counted as missed. The "
    "paper scores a failed generation 0.",
    "Prices are midpoints, and volume counts each trade once. The authors add up on-chain fills, "
    "so the same threshold of volume trusts a price sooner there.",
    "Briefs and verdicts rest on the configured news sources and resolver, and a crux is resolved "
    "as news arrives. The paper searched AskNews afterwards.",
    "Similarity uses a local embedding model and cruxd's own rule for thresholds, and matches the "
    "names of sources as whole words.",
    "Clustered intervals, anytime-valid verdicts, rank ranges, audited and adjusted scores and the "
    "deadline baseline are additions. The paper's columns are computed as it computes them.",
)
_REPLAY = (
    "This is a replay. Whatever its tape recorded, be it windows, cruxes, verdicts or volumes, was "
    "made by the tape's method and not by the rules above."
)


def section(dataset: Dataset) -> Section:
    mode = next((each.source_mode for each in backtests.every(dataset.db)), meta.mode(dataset.db))
    usual = asdict(ScoringSettings().in_mode(mode))
    changed = Counter(
        (name, value)
        for window in windows.every(dataset.db)
        if window.status == "final"
        for name, value in asdict(window.rules.in_mode(mode)).items()
        if value != usual[name]
    )
    settings = [
        f"{counted(n, 'final window')} opened under scoring.{name} = {value:g}, "
        f"not the default of {usual[name]:g}."
        for (name, value), n in sorted(changed.items())
    ]
    replayed = [_REPLAY] if mode == "replay" else []
    return Section("Departures from the paper", [], points=[*_METHOD, *replayed, *settings])
